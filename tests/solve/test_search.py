import os
import signal
from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.bounds.best import lower_bound
from synth.errors import InputError
from synth.model.collective.standard import NAMES, standard
from synth.model.sketch.rules import Rules
from synth.solve import baselines
from synth.solve.construct.arcs import arcs_of
from synth.solve.options import Options
from synth.solve.search import synthesize
from synth.verify.schedule import verify_schedule
from tests.fabrics import boxes, connected_fabrics, duplex, full_mesh, grid, make, names, one_way_ring, star
from tests.solving import MIB, prepare, rules_of, solve

GIB = 1 << 30
SMALL = {f"{count} ranks": full_mesh(count) for count in (1, 2, 3, 5)} | {"one-way ring": one_way_ring(4)}


@pytest.mark.parametrize(
    ("machine", "collective"), [*product(["dgx1", *SMALL], NAMES), *zip(cycle(["ndv2:2", "dgx2", "dgx-a100:2"]), NAMES)]
)
def test_every_collective_solves_and_runs(machine, collective):
    fabric = synth.load_hardware(SMALL.get(machine, machine))
    schedule = solve(fabric, collective, root=fabric.rank_count - 1, work_limit=0.1)
    assert synth.run(schedule, size=10_007 * 4).ranks == fabric.rank_count


@settings(max_examples=20)
@given(connected_fabrics(), st.sampled_from(NAMES), st.sampled_from([1000, MIB, GIB]), st.sampled_from([None, 1, 3]))
def test_random_fabrics_solve_and_run(fabric, collective, size, chunks):
    schedule = solve(fabric, collective, size, chunks=chunks, work_limit=0.1)
    assert schedule.chunks_per_shard == (chunks or schedule.chunks_per_shard)
    assert synth.run(schedule, size=4096).ranks == fabric.rank_count


@settings(max_examples=20)
@given(connected_fabrics(3), st.sampled_from([name for name in NAMES if name != "allreduce"]), st.integers(1, 2))
def test_bounds_stay_below_proven_optima(fabric, collective, chunks):
    schedule = solve(fabric, collective, 60_000, chunks=chunks, gap=0, work_limit=5)
    for count in (chunks, None):
        bound = lower_bound(fabric, schedule.collective, chunks_per_shard=count, rules=Rules())
        assert bound.seconds <= schedule.time * (1 + 1e-9)


def test_merging_on_a_costly_link_is_found_and_proven():
    links = duplex("r0", "r1", 10, 0, 0) + duplex("r1", "r2", 10, 0, 10)
    schedule = solve(make(names(3), links), "gather", 30_000, root=2, chunks=1, gap=0, work_limit=5)
    # 1 us to r1, then one message of two chunks: 10 + 2 us. Two messages would take 22 us.
    assert schedule.time == pytest.approx(13e-6)
    assert schedule.bound.seconds == pytest.approx(13e-6)


@pytest.mark.parametrize(
    ("fabric", "collective", "within"),
    [
        (boxes([[25] * 4, [0, 25, 25, 25], [25] * 4]), "allgather", 1.03),
        (boxes([[25] * 4, [0, 25, 25, 25], [25] * 4]), "reducescatter", 1.03),
        (boxes([[25] * 4, [0, 25, 25, 25], [25] * 4]), "alltoall", 1.03),
        (grid((3, 3)), "allreduce", 1.06),
        (grid((3, 3)), "broadcast", 1.05),
        (star(4, (100, 1, 0.1), computing=True), "allreduce", 1.05),
    ],
)
def test_large_messages_come_near_the_bound(fabric, collective, within):
    schedule = solve(fabric, collective, GIB, work_limit=4, gap=100 * (within - 1))
    assert schedule.time <= within * schedule.bound.seconds


@pytest.mark.parametrize("collective", ["allgather", "allreduce", "alltoall", "broadcast"])
def test_never_slower_than_a_textbook_algorithm(collective):
    fabric, defined = boxes([[25] * 2] * 4), 0
    ours = solve(fabric, collective, 32_768, work_limit=0.5).time
    for name in baselines.NAMES:
        try:
            theirs = solve(fabric, collective, 32_768, algorithm=name, work_limit=5)
        except InputError:
            continue
        defined += 1
        assert ours <= theirs.time * (1 + 1e-9), name
    assert defined >= 3


def test_the_same_seed_and_work_give_the_same_schedule():
    fabric = boxes([[25] * 3, [0, 25, 12.5]])
    one, other = (solve(fabric, "allgather", 65_536, seed=7, work_limit=2, gap=0).transfers for _ in range(2))
    assert np.array_equal(one.start, other.start)
    assert np.array_equal(one.chunks.values, other.chunks.values)


@pytest.mark.parametrize(("collective", "chunks"), [("allgather", 600), ("allreduce", 9000), ("alltoall", 77)])
def test_many_chunks_cost_no_time(collective, chunks):
    fabric = grid((3, 3), wrap=True)
    schedule = solve(fabric, collective, GIB, chunks=chunks, work_limit=3, gap=3)
    assert schedule.chunks_per_shard == chunks
    assert schedule.time <= 1.03 * schedule.bound.seconds


def test_an_allreduce_that_cannot_keep_the_longest_path_names_it():
    with pytest.raises(InputError, match="under longest_path, chunk 0"):
        solve(one_way_ring(4), "allreduce", sketch={"longest_path": 3})


def test_no_time_at_all_still_gives_a_schedule():
    assert solve(grid((4, 4)), "allreduce", time_limit=0, work_limit=None).time > 0


@pytest.mark.parametrize("algorithm", [None, "ring", "multi-ring", "hierarchical", "double-binary-tree"])
@pytest.mark.parametrize(("collective", "size", "most"), [("reduce", 3, 3), ("allreduce", 4, 4), ("allgather", 12, 2)])
def test_no_chunk_is_under_a_byte_unless_asked_for(collective, size, most, algorithm):
    fabric = full_mesh(5, (1e-6, 0, 0))  # so slow that every further chunk would gain
    if (collective, algorithm) != ("allgather", "double-binary-tree"):
        assert solve(fabric, collective, size, algorithm=algorithm).chunks_per_shard <= most
        assert solve(fabric, collective, size, algorithm=algorithm, chunks=20).chunks_per_shard == 20


def test_a_fault_that_breaks_a_sketchs_symmetry_is_named():
    sick = synth.load_hardware("dgx-a100:4", faults="drop node1.nic3")
    with pytest.raises(InputError, match=r"since the NIC node1\.nic3 is down"):
        synth.synthesize(sick, "allgather", MIB, sketch="dgx-a100-rails")


def test_routes_are_sampled_under_a_sketch_unless_it_limits_single_chunks():
    def arcs(sketch):
        problem = prepare(star(100), "broadcast", 1, sketch=sketch).problem(-1, 1)
        return len(arcs_of(problem, np.random.default_rng(0), outward=True, sample=True).route)

    assert arcs({"chunks": 1}) == arcs(None) < arcs({"longest_path": 4}) == 9900
    rules = rules_of(star(100), {"longest_path": 4})
    outcome = synthesize(star(100), standard("broadcast", 100, MIB), rules, Options(work_limit=0, time_limit=300))
    assert "route sampling" in outcome.skipped


def test_ctrl_c_returns_the_best_so_far():
    fabric, handler, sent = grid((4, 4)), signal.getsignal(signal.SIGINT), []

    def press_once(progress):
        if not sent:
            sent.append(progress)
            os.kill(os.getpid(), signal.SIGINT)

    outcome = synthesize(fabric, standard("allreduce", 16, MIB), Rules(), Options(time_limit=600), press_once)
    verify_schedule(outcome.schedule)
    assert outcome.interrupted
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("collective", NAMES)
@pytest.mark.parametrize(
    ("machine", "sketch"),
    [("ndv2:3", "ndv2-relay"), ("dgx2:2", "dgx2-relay"), ("dgx-a100:2", "dgx-a100-rails"), ("dgx1", "dgx1-detour")],
)
def test_shipped_sketches_are_obeyed(machine, sketch, collective):
    if (sketch, collective) == ("dgx1-detour", "allreduce"):
        with pytest.raises(InputError, match=r"pin\[0\] pins a path"):
            synth.synthesize(machine, collective, MIB, sketch=sketch)
    else:
        schedule = synth.synthesize(machine, collective, MIB, sketch=sketch, work_limit=0.4, time_limit=300).schedule
        assert schedule.rules.document is not None
        verify_schedule(schedule)


@pytest.mark.parametrize("collective", NAMES)
def test_the_longest_path_is_kept(collective):
    hops = 4 if collective == "allreduce" else 2
    assert (
        solve(grid((3, 3), wrap=True), collective, sketch={"longest_path": hops}, work_limit=1).rules.max_hops == hops
    )
