from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.errors import CheckError
from synth.schedule.bound import Bound
from synth.verify import history
from synth.verify.schedule import verify_schedule
from tests.fabrics import full_mesh, star
from tests.schedules import on_ring, ring_orbit, ring_rows, written

RINGS = ["allgather", "reducescatter", "allreduce"]


def refused(schedule, message):
    with pytest.raises(CheckError, match=message):
        verify_schedule(schedule)


@pytest.mark.parametrize("name", RINGS)
@pytest.mark.parametrize("count", [2, 3, 70])
def test_a_ring_passes_whole_and_as_an_orbit_but_not_without_its_last_transfer(name, count):
    verify_schedule(on_ring(name, count))
    verify_schedule(ring_orbit(name, count))
    refused(on_ring(name, count, ring_rows(name, count)[:-1]), r"rank 0 \(r0\) (needs|ends with) chunk")


def test_one_rank_needs_no_transfer():
    verify_schedule(written(full_mesh(1), "allreduce", []))
    refused(written(full_mesh(2), "broadcast", []), "rank 1 .* needs chunk 0")


@given(st.sampled_from(RINGS), st.integers(3, 5), st.sampled_from(["drop", "double", "reorder", "redirect"]), st.data())
def test_every_mutation_is_caught(name, count, mutation, data):
    rows = ring_rows(name, count)
    # The first round waits for nothing, and an early reduce may rightly skip a rank.
    place = data.draw(st.integers({"reorder": count, "redirect": len(rows) - count}.get(mutation, 0), len(rows) - 1))
    path, chunks, op, start = rows[place]
    src = path.split()[0]
    rows[place : place + 1] = {
        "drop": [],
        "double": [rows[place], (path, chunks, op, start + (5 if op == "reduce" else 0))],
        "reorder": [(path, chunks, op, start - 15 if start > 10 else 1)],
        "redirect": [(f"{src} r{(int(src[1:]) + 2) % count}", chunks, op, start)],
    }[mutation]
    refused(written(full_mesh(count), name, rows, count if name == "allreduce" else 1), r"chunk \d")


@pytest.mark.parametrize("name", RINGS)
def test_every_batch_of_chunks_is_checked(name, monkeypatch):
    monkeypatch.setattr(history, "_BATCH_EVENTS", 1)
    rows = ring_rows(name, 4)
    verify_schedule(on_ring(name, 4))
    for place in range(len(rows)):
        refused(on_ring(name, 4, rows[:place] + rows[place + 1 :]), f"chunk {rows[place][1][0]}")


def test_a_relay_may_start_on_arrival_and_no_sooner():
    def relay(start):  # 0.5 us of overhead, 1.2 us of bytes, 1 us of latency
        return written(full_mesh(3), "broadcast", [("r0 r1", [0], "copy", 0), ("r1 r2", [0], "copy", start)])

    verify_schedule(relay(2.7 * (1 - 1e-12)))
    refused(relay(2.6999), r"step 1 .* sends chunk 0, which rank 1 \(r1\) does not hold then: .* step 0")


def test_transfers_share_the_links_of_a_switch():
    def scatter(start):
        return written(star(3), "scatter", [("r0 sw r1", [1], "copy", 0), ("r0 sw r2", [2], "copy", start)])

    verify_schedule(scatter(0.9))
    refused(scatter(0.8999), "step 1 .* overlaps on the link r0 -> sw with step 0")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("r0 r1", [0], "copy", 0), "needs a link from rank 0"),
        (("r0 sw r1", [0, 0], "copy", 0), "lists chunk 0 twice"),
        (("r0 sw r1", [], "copy", 0), "carries no chunk"),
        (("r0 sw r1", [1], "copy", 0), "names chunk 1"),
        (("r0 sw r1", [0], "copy", -1), "finite time"),
        (("r0 sw r1", [0], "copy", float("nan")), "finite time"),
        (("r0 sw r0", [0], "copy", 0), "ends where it starts"),
        (("r0 sw r1 sw r2", [0], "copy", 0), "passes through rank 1"),
        (("r0 sw", [0], "copy", 0), "cannot multicast"),
        (("r0 sw", [0], "reduce", 0), "cannot reduce"),
    ],
)
def test_malformed_transfers(row, message):
    refused(written(star(3), "broadcast", [row]), message)


def test_a_switch_sends_a_value_twice_only_if_it_can_multicast():
    rows = [("r0 sw", [0], "reduce", 0), ("r1 sw", [0], "reduce", 0), ("sw r0", [0], "copy", 5)]
    fabric = star(2, computing=True)
    forgetful = replace(fabric, can_multicast=np.array([True, True, False]))
    verify_schedule(written(fabric, "allreduce", [*rows, ("sw r1", [0], "copy", 5)]))
    verify_schedule(written(forgetful, "allreduce", [*rows, ("r0 sw r1", [0], "copy", 10)]))
    refused(written(forgetful, "allreduce", [*rows, ("sw r1", [0], "copy", 5)]), "step 3 .* cannot multicast")


def test_a_contribution_reduced_twice_or_overwritten():
    first = ("r1 r0", [0], "reduce", 0)
    refused(written(full_mesh(2), "reduce", [first, ("r1 r0", [0], "reduce", 5)]), "step 1 .* holds from rank 1")
    refused(written(full_mesh(2), "reduce", [("r1 r0", [0], "copy", 0)]), "without the contribution of rank 0")


def test_all_ranks_must_reduce_in_one_tree():
    def pairs(*rounds):
        rows = [(f"r{a} r{b}", [0], "reduce", 10 * turn) for turn, sends in enumerate(rounds) for a, b in sends]
        return written(full_mesh(1 + max(map(max, rounds[0]))), "allreduce", rows)

    verify_schedule(pairs([(a, a ^ 1) for a in range(4)], [(a, a ^ 2) for a in range(4)]))
    # All pairs: two reduces between sends are one step.
    verify_schedule(pairs([(a, b) for a in range(3) for b in range(3) if a != b]))
    # Rank 1 reduces in rank 0, sends, then reduces in rank 2; rank 2 takes all three in one step.
    rows = [("r0 r1", 0), ("r0 r2", 0), ("r1 r2", 0), ("r2 r1", 2), ("r1 r0", 3), ("r2 r0", 20)]
    rows = [(path, [0], "copy" if path.endswith("r0") else "reduce", start) for path, start in rows]
    refused(written(full_mesh(3), "allreduce", rows), "reduced in another order")
    verify_schedule(written(full_mesh(3), "allreduce", rows[:4] + rows[5:]))


def test_the_claimed_time_and_bound():
    schedule = on_ring("allgather", 3)
    refused(replace(schedule, time=schedule.time * 0.9999), "claims to take")
    refused(replace(schedule, bound=Bound(schedule.time * 1.0001, "wishful")), "lower bound")
    refused(replace(schedule, bound=Bound(schedule.time, "wishful", {"kind": "none"})), "bound")
