"""Small composed schedules, on faulty clusters whose ranks are in any order."""

from dataclasses import replace

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import synth
from synth.model.collective.standard import standard
from synth.schedule.bound import Bound
from synth.solve.compose.composition import Composer

MACHINES = ["dgx-h100:3", "dgx-a100:2", "mi300x:2", "ndv2:2", "pcie:2", "leaf-spine", "rail-optimised", "sharp"]
MACHINES += ["torus:3x3", "mesh:2x3", "dgx1", "gb200-tray:3"]
NAMES = ["allgather", "reducescatter", "alltoall", "allreduce", "broadcast", "reduce"]


def shuffled(fabric, seed):
    new = np.arange(fabric.node_count)
    new[: fabric.rank_count] = np.random.default_rng(seed).permutation(fabric.rank_count)
    old = np.argsort(new)
    nodes = tuple(fabric.nodes[node] for node in old)
    ends = {"link_src": new[fabric.link_src], "link_dst": new[fabric.link_dst]}
    return replace(fabric, nodes=nodes, host_of=fabric.host_of[old], **ends)


def composed(fabric, name, size):
    """With a bound that only guides the composition, and claims nothing."""
    collective = standard(name, fabric.rank_count, size, fabric.rank_count // 2)
    if not (composer := Composer.of(fabric, collective)):
        return None
    schedule = next(composer.schedules(Bound(size / np.median(fabric.bandwidth) / 3, "a guess")), None)
    return schedule and replace(schedule, bound=Bound(0.0, "none"))


@st.composite
def composed_schedules(draw):
    machine = draw(st.sampled_from(MACHINES))
    healthy, faults = synth.load_hardware(machine), []
    for link in draw(st.lists(st.integers(0, healthy.link_count - 1), max_size=3, unique=True)):
        one, other = healthy.nodes[healthy.link_src[link]], healthy.nodes[healthy.link_dst[link]]
        lines = [f"drop {one} {other}", f"slow {one} -> {other} to 40%", f"drop {healthy.nodes[link % 5]}"]
        faults.append(draw(st.sampled_from(lines)))
    fabric = shuffled(synth.load_hardware(machine, faults=faults), draw(st.integers(0, 9)))
    schedule = composed(fabric, draw(st.sampled_from(NAMES)), draw(st.sampled_from([1000, 1 << 20, 1 << 23])))
    assume(schedule is not None)
    return schedule
