"""One rank of a job that compares synth with the engine's own collectives: `against_engine.py BACKEND`."""

import sys
import time
from itertools import product

import ml_dtypes
import numpy as np
import pytest

import synth
from synth.runtime.network import objective
from synth.runtime.transports.messages import MessageTransport

SHAPES = [(0,), (1,), (5, 3), (2, 0, 3), (9001,)]
ARITHMETIC, ORDER, BITS = ["sum", "prod"], ["min", "max"], ["band", "bor", "bxor"]
LOGIC = ["land", "lor", "lxor"]


class Mpi:
    operations = (
        *product(["int8", "uint16", "int32", "int64"], ARITHMETIC + ORDER + BITS + LOGIC),
        *product(["float32", "float64"], ARITHMETIC + ORDER),
        *product(["complex64", "complex128"], ARITHMETIC),
        *product(["bool"], LOGIC),
    )

    def __init__(self):
        from mpi4py import MPI

        self.mpi, self.world = MPI, MPI.COMM_WORLD

    def allreduce(self, x, op):
        self.world.Allreduce(x, out := np.empty_like(x), getattr(self.mpi, op.upper()))
        return out

    def reduce(self, x, op, root):
        self.world.Reduce(x, out := np.empty_like(x), getattr(self.mpi, op.upper()), root)
        return out

    def reducescatter(self, x, op):
        self.world.Reduce_scatter_block(x, out := np.empty_like(x[:: self.world.size]), getattr(self.mpi, op.upper()))
        return out

    def broadcast(self, x, root):
        self.world.Bcast(x, root)
        return x

    def allgather(self, x):
        self.world.Allgather(x, out := np.empty(len(x) * self.world.size, x.dtype))
        return out

    def gather(self, x, root):
        self.world.Gather(x, out := np.empty(len(x) * self.world.size, x.dtype), root)
        return out

    def scatter(self, x, root):
        self.world.Scatter(x, out := np.empty(len(x) // self.world.size, x.dtype), root)
        return out

    def alltoall(self, x, sent, received):
        self.world.Alltoallv([x, sent], [out := np.empty(sum(received), x.dtype), received])
        return out

    def expect_any_message(self, rank, size):
        request = self.world.Irecv(box := np.zeros(1, np.int64))

        def finish():
            self.world.Send(np.array([rank]), (rank + 1) % size)
            request.Wait()
            return box[0]

        return finish


class Torch:
    operations = (
        *product(["int8", "uint8", "int32", "int64"], ARITHMETIC + ORDER + BITS),
        *product(["float16", "bfloat16", "float32", "float64"], ARITHMETIC + ORDER),
        *product(["complex64", "complex128"], ["sum"]),
        *product(["bool"], ORDER),
    )

    def __init__(self):
        import torch

        self.torch, self.dist = torch, torch.distributed
        self.size, self.rank = self.dist.get_world_size(), self.dist.get_rank()

    def tensor(self, x):
        if x.dtype == ml_dtypes.bfloat16:
            return self.torch.from_numpy(x.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(x)

    def op(self, name):
        return getattr(self.dist.ReduceOp, {"prod": "product"}.get(name, name).upper())

    def allreduce(self, x, op):
        self.dist.all_reduce(self.tensor(x), self.op(op))
        return x

    def reduce(self, x, op, root):
        self.dist.reduce(self.tensor(x), root, self.op(op))
        return x

    def reducescatter(self, x, op):
        x = x.view(x.real.dtype) if x.dtype.kind == "c" else x
        parts = [self.tensor(part) for part in np.split(x, self.size)]
        self.dist.reduce_scatter(self.tensor(out := x[:: self.size].copy()), parts, self.op(op))
        return out

    def broadcast(self, x, root):
        self.dist.broadcast(self.tensor(x), root)
        return x

    def allgather(self, x):
        out = np.empty((self.size, len(x)), x.dtype)
        self.dist.all_gather(list(self.tensor(out)), self.tensor(x))
        return out

    def gather(self, x, root):
        out = np.empty((self.size, len(x)), x.dtype)
        self.dist.gather(self.tensor(x), list(self.tensor(out)) if self.rank == root else None, root)
        return out

    def scatter(self, x, root):
        parts = [self.tensor(part) for part in np.split(x, self.size)]
        self.dist.scatter(self.tensor(out := x[:: self.size].copy()), parts if self.rank == root else None, root)
        return out

    def alltoall(self, x, sent, received):
        self.dist.all_to_all_single(
            self.tensor(out := np.empty(sum(received), x.dtype)), self.tensor(x), received, sent
        )
        return out

    def expect_any_message(self, rank, size):
        work = self.dist.irecv(box := self.torch.zeros(1, dtype=self.torch.int64), (rank - 1) % size)

        def finish():
            self.dist.send(self.torch.tensor([rank]), (rank + 1) % size)
            work.wait()
            return box.item()

        return finish


def sample(random, shape, dtype):
    """Small whole numbers, so that the order of reductions changes no value."""
    x = random.integers(0, 5, shape)
    return (x + 1j * random.integers(1, 3, shape) if "complex" in dtype else x).astype(dtype)


def same(ours, theirs, *case):
    assert np.array_equal(ours.reshape(-1), theirs.reshape(-1).view(ours.dtype)), case


def flat(x):
    return x.flatten().view(np.uint8)


def compare_reductions(comm, engine, random):
    for number, (dtype, op) in enumerate(engine.operations):
        for shape in [(5, 3), *(SHAPES if number % 19 == 0 else ())]:  # a reduction's type has no bearing on its shape
            root, case = number % comm.size, (dtype, op, shape)
            x = sample(random, (shape[0] * comm.size, *shape[1:]), dtype)
            same(comm.allreduce(x, op), expected := engine.allreduce(x.flatten(), op), *case)
            same(comm.allreduce(y := x.copy(), op, out=y), expected, *case)
            same(comm.reducescatter(x, op), engine.reducescatter(x.flatten(), op), *case)
            ours, theirs = comm.reduce(x, op, root=root), engine.reduce(x.flatten(), op, root)
            if comm.rank == root:
                same(ours, theirs, *case)


def compare_moves(comm, engine, random):
    dtypes = ["bool", "int8", "float16", "bfloat16", "float32", "complex128"]
    for number, (dtype, shape) in enumerate(list(product(dtypes, SHAPES))[::2]):
        root, case = number % comm.size, (dtype, shape)
        x = sample(random, (2 * shape[0] * comm.size, *shape[1:]), dtype)[::2]
        same(comm.broadcast(x, root=root), engine.broadcast(flat(x), root), *case)
        same(comm.allgather(x), engine.allgather(flat(x)), *case)
        same(comm.scatter(x, root=root), engine.scatter(flat(x), root), *case)
        equal = [x.nbytes // comm.size] * comm.size
        same(comm.alltoall(x), engine.alltoall(flat(x), equal, equal), *case)
        ours, theirs = comm.gather(x, root=root), engine.gather(flat(x), root)
        if comm.rank == root:
            same(ours, theirs, *case)
        counts = np.random.default_rng(number).integers(0, shape[0] + 1, (comm.size, comm.size))
        x, sizes = x[: counts[comm.rank].sum()], counts * x[:1].nbytes
        theirs = engine.alltoall(flat(x), sizes[comm.rank].tolist(), sizes[:, comm.rank].tolist())
        same(comm.alltoall(x, counts=counts[comm.rank]), theirs, *case)
        theirs = engine.alltoall(np.tile(flat(x), comm.size), [x.nbytes] * comm.size, sizes.sum(1).tolist())
        same(comm.allgather(x, counts=counts.sum(1)), theirs, *case)


def compare_tensors(comm, engine):
    import torch

    from synth.runtime.comm.tensors import sum_in_place

    for dtype, length in product([torch.float16, torch.bfloat16, torch.float32, torch.complex64], [0, 1, 7, 60001]):
        ours = torch.randint(9, (length,), generator=torch.Generator().manual_seed(comm.rank)).to(dtype)
        engine.dist.all_reduce(theirs := ours.clone())
        sum_in_place(comm, ours)
        assert torch.equal(ours, theirs), (dtype, length)


def disagree(backend):
    plain = np.ones(4)
    for odd_call in (
        lambda comm: comm.allgather(plain),
        lambda comm: comm.allreduce(np.ones(50_000)),
        lambda comm: comm.allreduce(plain.view(np.int64)),
        lambda comm: comm.allreduce(plain, "max"),
        lambda comm: comm.barrier(),
    ):
        comm = synth.connect(backend)
        comm.allreduce(plain)
        with pytest.raises(synth.CheckError, match=r"calls allreduce of float64\[4\] by sum"):
            odd_call(comm) if comm.rank == 1 else comm.allreduce(plain)


def fail_over(comm, group):
    handle = comm.allreduce(comm.rank, async_op=True)
    model = comm.reprobe()
    assert handle.is_completed() and handle.wait() == sum(range(comm.size))
    assert comm.hardware is model and model.rank_count == comm.size and group.hardware.rank_count == group.size
    assert len(set(comm.allgather(model.bandwidth.sum()))) == 1
    assert (comm.allreduce(np.ones(100_000)) == comm.size).all() and group.allreduce(1) == group.size


def main(backend):
    MessageTransport.staging_bytes = 256 << 10  # so that the longest shape takes several tiles
    objective._WORK_LIMIT = 0.03  # dozens of plans are solved, and any right one will do
    comm = synth.connect(backend)
    engine, random = Mpi() if backend == "mpi" else Torch(), np.random.default_rng(comm.rank)
    own_message = engine.expect_any_message(comm.rank, comm.size)
    compare_reductions(comm, engine, random)
    compare_moves(comm, engine, random)
    group = comm.split(comm.rank % 2, -comm.rank)
    assert group.allgather(comm.rank).tolist() == list(range(comm.rank % 2, comm.size, 2))[::-1]
    assert own_message() == (comm.rank - 1) % comm.size
    if backend == "mpi":
        fail_over(comm, group)
    else:
        compare_tensors(comm, engine)
        hasty = synth.connect(backend, timeout=0.2)
        if comm.rank == 0:
            began = time.monotonic()
            with pytest.raises(synth.CheckError, match=r"rank 0 has waited 0\.2 s for rank 2"):
                hasty.barrier()
            assert time.monotonic() - began >= 0.2
    disagree(backend)
    print(f"rank {comm.rank} agrees with {backend}")


if __name__ == "__main__":
    main(sys.argv[1])
