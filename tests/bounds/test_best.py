from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.arrays import Ragged
from synth.bounds.best import lower_bound
from synth.bounds.usable import usable_links
from synth.model.collective.collective import Collective
from synth.model.collective.standard import NAMES, standard
from synth.model.sketch.rules import Rules
from synth.schedule.symmetry import Symmetry
from tests.fabrics import boxes, connected_fabrics, duplex, full_mesh, grid, make, names, one_way_ring, star

GB = 10**9
IDEAL = (1, 0, 0)  # 1 GB/s, no latency and no overhead


def bound(fabric, name, size=GB, chunks=None, rules=None, **options):
    collective = standard(name, fabric.rank_count, size) if isinstance(name, str) else name
    return lower_bound(fabric, collective, chunks_per_shard=chunks, rules=rules or Rules(), **options)


def custom(rank_count, size, shards):
    """Each shard is (sources, sinks, weight)."""
    groups = Ragged.from_rows(side for shard in shards for side in shard[:2])
    rows = 2 * np.arange(len(shards))
    return Collective("custom", rank_count, size, groups, rows, rows + 1, np.array([shard[2] for shard in shards]))


def ideal(fabric):
    return replace(fabric, latency=0 * fabric.latency, overhead=0 * fabric.overhead)


@pytest.mark.parametrize("name", NAMES)
def test_a_one_way_ring_meets_its_closed_forms(name):
    seconds = {"broadcast": 1, "reduce": 1, "allreduce": 8 / 5, "alltoall": 2}.get(name, 4 / 5)
    assert bound(one_way_ring(5, IDEAL), name).seconds == pytest.approx(seconds)


@pytest.mark.parametrize("name", NAMES)
def test_one_rank_takes_no_time(name):
    assert bound(star(1), name, chunks=2).seconds == 0


@pytest.mark.parametrize(("name", "way"), [("allgather", "into"), ("reducescatter", "out of")])
def test_the_reason_names_the_host_that_lost_a_nic(name, way):
    found = bound(boxes([[25] * 8, [0] + [25] * 7, [25] * 8, [25] * 8]), name)
    assert found.reason == f"the 7 links {way} host h1, 175 GB/s"
    assert found.seconds == pytest.approx(0.75 / 175 + 2.7e-6)  # one overhead and both latencies


@given(connected_fabrics(), st.booleans())
def test_max_flow_finds_the_worst_of_all_cuts(fabric, reduces):
    fabric, ranks, worst = ideal(fabric), fabric.rank_count, 0
    usable = usable_links(fabric, Rules())  # a switch may have links that no pair's route takes
    for inside in map(np.array, product([False, True], repeat=fabric.node_count)):
        if 0 < inside[:ranks].sum() < ranks:
            shards = inside[:ranks].sum() if reduces else ranks - inside[:ranks].sum()
            capacity = fabric.bandwidth[usable & inside[fabric.link_dst] & ~inside[fabric.link_src]].sum()
            worst = max(worst, shards * GB / ranks / capacity)
    assert bound(fabric, "reducescatter" if reduces else "allgather").seconds == pytest.approx(worst)


def test_a_reducing_switch_lifts_the_partition_bound():
    assert bound(star(8, IDEAL), "allreduce").seconds == pytest.approx(2 * 7 / 8)
    assert bound(star(8, IDEAL, computing=True), "allreduce").seconds == pytest.approx(1)


@pytest.mark.parametrize("lacks", ["can_reduce", "can_multicast"])
def test_a_switch_needs_both_powers_to_halve_allreduce(lacks):
    fabric = replace(star(8, IDEAL, computing=True), **{lacks: np.arange(9) < 8})
    assert bound(fabric, "allreduce").seconds == pytest.approx(2 * 7 / 8)


def test_merging_finds_groups_that_are_not_hosts():
    links = [link for a in range(0, 8, 2) for link in duplex(f"r{a}", f"r{a + 1}", 100, 0, 0)]
    links += [link for a, b in combinations(range(0, 8, 2), 2) for link in duplex(f"r{a}", f"r{b}", *IDEAL)]
    found = bound(make(names(8), links), "allreduce")
    assert found.seconds == pytest.approx(6 / 12)
    assert found.reason == "the 12 links between 4 groups of ranks, 12 GB/s"


def test_ranks_outside_any_host_are_parts_of_their_own():
    fabric = replace(full_mesh(4, IDEAL), hosts=("a", "b"), host_of=np.array([0, 1, -1, -1]))
    assert bound(fabric, "allreduce").seconds == pytest.approx(6 / 12)


def test_groups_that_run_at_once_add_up():
    everyone = [0, 1, 2]
    assert bound(star(4, IDEAL), custom(4, GB, [(everyone, everyone, 1)])).seconds == pytest.approx(1)
    crossed = custom(4, GB, [([0, 2], [0, 2], 1), ([1, 3], [1, 3], 1)])
    assert bound(grid((4,), IDEAL), crossed).seconds == pytest.approx(2)


def test_groups_that_share_an_uplink_are_held_to_it():
    links = [link for rank in range(8) for link in duplex(f"r{rank}", f"leaf{rank // 4}", 2, 0, 0)]
    fabric = make(names(8), links + duplex("leaf0", "leaf1", 3, 0, 0), switches=["leaf0", "leaf1"])
    rails = custom(8, 2 * GB, [([rank], [rank % 4, rank % 4 + 4], 1) for rank in range(8)])
    found = bound(fabric, rails)
    assert (found.seconds, found.reason) == (pytest.approx(4 / 3), "the link into ranks r0, r1, r2 and r3, 3 GB/s")


def test_uneven_shards_count_by_weight():
    uneven = custom(3, 4 * GB, [([0], [2], 3), ([1], [2], 1)])
    assert bound(star(3, IDEAL), uneven, chunks=1).seconds == pytest.approx(4)


def test_flow_beats_every_cut_on_a_bipartite_fabric():
    links = [link for a, b in product(range(2), range(2, 5)) for link in duplex(f"r{a}", f"r{b}", *IDEAL)]
    found = bound(make(names(5), links), "alltoall", 5 * GB)
    assert found.certificate["kind"] == "flow"
    assert found.seconds == pytest.approx(28 / 12)  # 12 pairs one hop apart and 8 two, over 12 links


def test_the_linear_program_finds_the_middle_of_an_uneven_mesh():
    fabric = grid((6, 6), IDEAL)
    middle = (fabric.link_src < 18) != (fabric.link_dst < 18)
    uneven = 1.5 + np.random.default_rng(0).random(fabric.link_count)
    found = bound(replace(fabric, bandwidth=np.where(middle, 1, uneven) * GB), "alltoall", 36 * GB)
    assert found.seconds == pytest.approx(18 * 18 / 6, rel=3e-3)


@pytest.mark.parametrize("name", ["allgather", "allreduce", "alltoall"])
def test_symmetry_changes_nothing_but_the_work(name):
    fabric = grid((6, 4), wrap=True)
    turn = Symmetry((np.arange(24)[None, :] + 4) % 24)
    assert bound(fabric, name, symmetry=turn).seconds == pytest.approx(bound(fabric, name).seconds)


def test_whole_chunks_count_only_when_the_chunk_count_is_fixed():
    fabric = grid((4, 4), IDEAL)
    free, fixed = bound(fabric, "allgather", 16 * GB), bound(fabric, "allgather", 16 * GB, chunks=1)
    assert (free.seconds, free.chunks_per_shard) == (pytest.approx(7.5), None)
    assert (fixed.seconds, fixed.chunks_per_shard) == (pytest.approx(8), 1)
    assert bound(fabric, "allgather", 16 * GB, chunks=2).chunks_per_shard is None


def test_a_small_message_pays_each_hop():
    found = bound(one_way_ring(5, (10, 1, 0.5)), "broadcast", 1)
    assert found.seconds == pytest.approx(6e-6)
    assert found.reason == "the latency and overheads from r0 to r4"


@pytest.mark.parametrize("name", ["broadcast", "reduce"])
def test_overheads_allow_one_doubling_a_round(name):
    assert bound(star(16, (10, 0, 1)), name, 1).seconds == pytest.approx(4e-6)
    assert bound(star(17, (10, 0, 1)), name, 1).seconds == pytest.approx(5e-6)
    assert bound(star(17, (10, 0, 1), computing=True), name, 1).seconds < 2.01e-6


def test_a_banned_link_carries_nothing():
    fabric = full_mesh(3, IDEAL)
    rules = Rules(banned_links={"forbid[0]": fabric.links_between(np.array([0]), np.array([1]))})
    assert bound(fabric, "allgather", 3 * GB, rules=rules).reason == "the link into rank r1, 1 GB/s"


def test_a_rank_that_may_not_receive_from_other_hosts_loses_its_nic():
    fabric, rank = ideal(boxes([[25] * 4] * 2, inside=30)), np.arange(8)
    banned = (rank[:, None] // 4 != rank // 4) & ~((rank[:, None] % 2 == 1) & (rank % 2 == 0))
    assert bound(fabric, "allgather", 8 * GB).seconds == pytest.approx(7 / 55)
    found = bound(fabric, "allgather", 8 * GB, rules=Rules(banned_pairs={"relay": banned}))
    assert (found.seconds, found.reason) == (pytest.approx(7 / 30), "the link into rank h0g1, 30 GB/s")


def test_no_effort_still_gives_the_cheap_bounds():
    assert bound(ideal(boxes([[25, 25]] * 3)), "allreduce", seconds=0).seconds == pytest.approx(4 / 150)
