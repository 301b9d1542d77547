"""Holds `to_jax` against `jax.lax` on CPU devices. It is a program, since JAX must not start before a fork."""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8 --xla_backend_optimization_level=0"

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import synth

MESH = Mesh(np.array(jax.devices("cpu")).reshape(4, 2), ("x", "y"))
OWN = {
    "allreduce": lambda x: lax.psum(x, "x"),
    "allgather": lambda x: lax.all_gather(x, "x", tiled=True),
    "reducescatter": lambda x: lax.psum_scatter(x, "x", tiled=True),
    "alltoall": lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True),
    "broadcast": lambda x: lax.all_gather(x, "x")[0],
    "reduce": lambda x: lax.psum(x, "x") * (lax.axis_index("x") == 0),
    "gather": lambda x: lax.all_gather(x, "x", tiled=True) * (lax.axis_index("x") == 0),
    "scatter": lambda x: lax.all_gather(x, "x")[0].reshape(4, -1, x.shape[1])[lax.axis_index("x")],
}
X = jnp.asarray(np.random.default_rng(0).integers(-9, 9, (48, 14)), jnp.float32)


def mapped(function, out=P("x", "y"), **options):  # noqa: B008
    return jax.shard_map(function, mesh=MESH, in_specs=P("x", "y"), out_specs=out, **options)


def with_gradient(function):
    return jax.jit(lambda x: (function(x), jax.grad(lambda x: (function(x) ** 2).sum())(x)))


ours = {}
for name, theirs in OWN.items():
    ours[name] = synth.to_jax(synth.synthesize("line:4", name, "1MiB", chunks=2, work_limit=0.01).schedule, "x")
    np.testing.assert_equal(*(jax.device_get(with_gradient(mapped(each))(X)) for each in (ours[name], theirs)))

total, both = ours["allreduce"], (ours["allreduce"], OWN["allreduce"])
for run in (
    lambda each: with_gradient(mapped(each, P(None, "y")))(X),  # which JAX refuses unless the result is replicated
    lambda each: with_gradient(mapped(each, check_vma=False))(X),
    lambda each: mapped(each)(X),  # with no jit
    lambda each: jax.jit(mapped(jax.vmap(each, 1, 1)))(X),
    lambda each: jax.jit(mapped(lambda x: each(x[0, 0]) * each(1.5) + x + each(x[:0]).sum()))(X),
    lambda each: jax.jit(mapped(each))(X > 0),
    lambda each: jax.jit(mapped(each))({"weights": X}),
):
    np.testing.assert_equal(*(jax.device_get(run(each)) for each in both))
np.testing.assert_array_equal(jax.jit(mapped(ours["allgather"], P(None, "y")))(X), X)
gathers = lambda x: lax.pcast(ours["allgather"](x), "x", to="varying"), OWN["allgather"]
np.testing.assert_array_equal(*(jax.jit(mapped(jax.grad(lambda x, f=f: (f(x) ** 2).sum())))(X) for f in gathers))
text = with_gradient(mapped(total, P(None, "y"))).lower(X).as_text()
assert "collective_permute" in text and "all_reduce" not in text
with pytest.raises(synth.InputError, match="the axis 'y' has 2"):
    mapped(synth.to_jax(synth.synthesize("line:4", "allgather", 1024).schedule, "y"))(X)
with pytest.raises(synth.InputError, match="that 4 divides"):
    mapped(ours["alltoall"])(X[:8])
print("agrees with lax")
