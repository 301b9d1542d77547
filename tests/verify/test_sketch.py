from dataclasses import replace

import numpy as np
import pytest

from synth.errors import CheckError
from synth.model.sketch.rules import Rules
from synth.verify.schedule import verify_schedule
from tests.fabrics import boxes, full_mesh
from tests.schedules import SIZE, on_ring, written


def holds(schedule, field, kept, broken, message):
    verify_schedule(replace(schedule, rules=Rules(**{field: kept})))
    with pytest.raises(CheckError, match=message):
        verify_schedule(replace(schedule, rules=Rules(**{field: broken})))


def test_chunks_and_size():
    holds(on_ring("allgather", 3), "chunks", 1, 2, "breaks chunks")
    holds(on_ring("allgather", 3), "size", SIZE, 5, "breaks size")


def test_banned_pairs_and_links():
    forward = np.roll(np.eye(3, dtype=bool), 1, axis=1)
    holds(on_ring("allgather", 3), "banned_pairs", {"keep": ~forward}, {"keep": forward}, "step 0 .* breaks keep")
    schedule = written(full_mesh(2), "broadcast", [("r0 r1", [0], "copy", 0)])
    holds(schedule, "banned_links", {"forbid[0]": np.array([1])}, {"forbid[0]": np.array([0])}, "link r0 -> r1")


@pytest.mark.parametrize(("name", "hops"), [("allgather", 3), ("reducescatter", 3), ("allreduce", 6)])
def test_max_hops(name, hops):
    holds(on_ring(name, 4), "max_hops", hops, hops - 1, f"breaks longest_path .* has taken {hops} transfers")


@pytest.mark.parametrize("name", ["allgather", "reducescatter"])
def test_pins(name):
    holds(on_ring(name, 4), "pinned", {"pin": ((1, 2, 3),)}, {"pin": ((1, 3),)}, "goes r1 -> r2 -> r3, not r1 -> r3")
    verify_schedule(on_ring("allreduce", 4, rules=Rules(pinned={"pin": ((1, 3),)})))


@pytest.mark.parametrize("name", ["allgather", "allreduce"])
def test_symmetry(name):
    turn, swap = {"symmetry[0]": np.array([1, 2, 3, 0])}, {"symmetry[0]": np.array([1, 0, 3, 2])}
    holds(on_ring(name, 4), "symmetry", turn, swap, "no step likewise")
    verify_schedule(written(full_mesh(2), "broadcast", [("r0 r1", [0], "copy", 0)], rules=Rules(symmetry=swap)))


def test_exits():
    rows = [("h0g0 nv0 h0g1", [0], "copy", 0), ("h0g1 net h1g0", [0], "copy", 5)]
    relay = np.zeros((3, 3), bool)
    relay[0, 1] = True
    schedule = written(boxes([[25, 25], [25]]), "broadcast", rows)
    holds(schedule, "exits", relay, relay.T, "step 1 .* may not leave its host")
