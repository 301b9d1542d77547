import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.arrays import Ragged
from synth.model.collective.collective import Collective
from synth.model.collective.standard import NAMES as COLLECTIVES
from synth.model.collective.standard import standard
from synth.model.routes import find_routes
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.solve.baselines import NAMES, SEARCHED, best_baseline
from synth.solve.baselines.logarithmic import binary_tree
from synth.solve.budget import Budget
from synth.solve.problem.layout import layout_of
from synth.solve.problem.limits import chunk_limits
from synth.solve.problem.network import Network
from synth.solve.problem.setting import Setting
from synth.solve.problem.symmetry import find_symmetry
from synth.verify.schedule import verify_schedule
from tests.fabrics import boxes, connected_fabrics, duplex, full_mesh, grid, make, names, one_way_ring, star

SIZE, OVERHEAD, RATE = 1_200_000, 0.5e-6, 10e9
NO_LATENCY = (10, 0, 0.5)
SPREADING = {"allreduce", "allgather", "reducescatter"}
ROOTED = {"broadcast", "reduce", "gather", "scatter"}
PERSONAL = {"gather", "scatter", "alltoall"}
DEFINED = {
    "ring": set(COLLECTIVES),
    "multi-ring": set(COLLECTIVES),
    "hierarchical": set(COLLECTIVES),
    "all-pairs": set(COLLECTIVES),
    "reduce-to-root": set(COLLECTIVES),
    "dimensional": set(),
    "weighted-hierarchical": set(),
    "chain": ROOTED | {"allreduce"},
    "binomial-tree": ROOTED | {"allreduce"},
    "double-binary-tree": {"broadcast", "reduce", "allreduce"},
    "recursive-doubling": {"allreduce", "allgather"},
    "halving-doubling": set(COLLECTIVES) - PERSONAL,
    "bruck": SPREADING | {"alltoall"},
    "pairwise": {"allgather", "reducescatter", "alltoall"},
    "pat": SPREADING,
    "swing": SPREADING,
    "bine": set(COLLECTIVES),
    "nvls": set(COLLECTIVES) - PERSONAL,
    "collnet": set(COLLECTIVES) - PERSONAL,
}


def quotients(fabric, collective, rules):
    routes, none = find_routes(fabric, rules), Symmetry.none(fabric.node_count)
    found = find_symmetry(fabric, routes, rules, none) if collective.rank_digits else none
    return [Network.quotient(fabric, routes, group) for group in ([found, none] if found.order > 1 else [none])]


def verified(name, fabric, collective, size=SIZE, *, chunks=None, rules=None, symmetric=False, work=1e3, **options):
    """The algorithm's schedule, once the verifier has passed it, or None."""
    rules = rules or Rules()
    if isinstance(collective, str):
        collective = standard(collective, fabric.rank_count, size, root=fabric.rank_count // 2)
    networks, limits = (
        quotients(fabric, collective, rules)[: 1 if symmetric else 2],
        chunk_limits(fabric, collective, rules),
    )
    candidate = best_baseline(
        name, Setting(collective, rules, limits, networks, chunks, 0), chunks, Budget(1e3, work), **options
    )
    if candidate is None:
        return None
    count, symmetry = candidate.problem.chunks_per_shard, candidate.problem.network.symmetry
    schedule = Schedule(
        fabric, collective, count, candidate.orbit(), symmetry, candidate.time, Bound(0.0, ""), name, rules
    )
    verify_schedule(schedule)
    assert chunks in (None, count)
    return schedule


def computing(fabric):
    able = np.ones(fabric.node_count, bool)
    return replace(fabric, can_multicast=able, can_reduce=able)


def racks(count, hosts, width):
    ranks, links, members = names(count * hosts * width), [], {}
    for place, rank in enumerate(ranks):
        host, rack = place // width, place // width % count  # neighbouring hosts stand in different racks
        members.setdefault(f"h{host}", [f"nv{host}"]).append(rank)
        links += duplex(rank, f"nv{host}", 300, 0.35, 0.1) + duplex(rank, f"leaf{rack}", 25, 1, 0.7)
    leaves = [f"leaf{rack}" for rack in range(count)]
    links += [link for leaf in leaves for link in duplex(leaf, "spine", 25, 0.5, 0)]
    return make(ranks, links, switches=[*(group[0] for group in members.values()), *leaves, "spine"], hosts=members)


def renumbered(fabric):
    number = np.random.default_rng(1).permutation(fabric.rank_count)
    return replace(fabric, link_src=number[fabric.link_src], link_dst=number[fabric.link_dst])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("count", [2, 3, 6, 8])
def test_each_algorithm_verifies_exactly_where_it_is_defined(name, count):
    fabric = star(count, computing=True)
    defined = set() if name in ("swing", "bine") and count.bit_count() > 1 else DEFINED[name]
    assert {kind for kind in COLLECTIVES if verified(name, fabric, kind, 12_000)} == defined


@pytest.mark.parametrize(
    "fabric",
    [
        computing(boxes([[25, 25], [25, 25], [25, 25]])),
        computing(boxes([[25, 0, 12.5], [25], [0, 25]])),
        racks(2, 2, 2),
        grid((3, 3)),
        one_way_ring(5),
        make(["only"], []),
    ],
    ids=["boxes", "unlike", "racks", "mesh", "one-way", "one-rank"],
)
@pytest.mark.parametrize("kind", COLLECTIVES)
def test_awkward_fabrics(fabric, kind):
    found = {name for name in NAMES if verified(name, fabric, kind, 120_000)}
    assert found >= {"ring", "multi-ring", "hierarchical", "all-pairs", "reduce-to-root"}


@given(
    connected_fabrics(6), st.sampled_from(COLLECTIVES), st.sampled_from([None, 1, 2, 5]), st.sampled_from([64, SIZE])
)
def test_any_fabric_and_chunk_count(fabric, kind, chunks, size):
    found = {name for name in NAMES if verified(name, fabric, kind, size, chunks=chunks)}
    assert found >= {"ring", "hierarchical"}


@pytest.mark.parametrize("kind", [*sorted(SPREADING), "alltoall"])
def test_only_a_quotient_network(kind):
    found = {name: verified(name, computing(boxes([[25] * 2] * 4)), kind, symmetric=True) for name in NAMES}
    assert {name for name in NAMES if found[name]} == {name for name in SEARCHED if kind in DEFINED[name]}
    assert all(schedule.symmetry.order == 8 for schedule in found.values() if schedule)


@pytest.mark.parametrize("kind", sorted(SPREADING))
def test_weighting_by_the_nics_beats_an_even_share_where_one_is_slow(kind):
    fabric = boxes([[25, 25, 25, 25], [25, 25, 25, 5], [25, 25, 25, 25]])
    weighted, even = (verified(name, fabric, kind, 1 << 28) for name in ("weighted-hierarchical", "hierarchical"))
    assert weighted.time < 0.9 * even.time


def test_a_subset_of_ranks_with_uneven_shards():
    groups = Ragged.from_rows([[0], [3], [0, 3, 4]])
    mixed = Collective("custom", 6, SIZE, groups, np.array([0, 2, 2]), np.array([2, 1, 2]), np.array([1, 2, 5]))
    found = {name for name in NAMES if verified(name, computing(boxes([[25, 0, 25]] * 2)), mixed)}
    assert found >= {"ring", "hierarchical", "nvls", "collnet"}


@pytest.mark.parametrize("count", [2, 5, 8])
@pytest.mark.parametrize("build", [star, one_way_ring])
def test_ring_allreduce_closed_form(build, count):
    time = verified("ring", build(count, NO_LATENCY), "allreduce").time
    assert time == pytest.approx(2 * (count - 1) * (OVERHEAD + SIZE / count / RATE))


@pytest.mark.parametrize(
    ("name", "kind", "count", "steps", "share"),
    [
        ("binomial-tree", "broadcast", 16, 4, 4),
        ("binomial-tree", "reduce", 11, 4, 4),
        ("binomial-tree", "scatter", 16, 4, 15 / 16),
        ("recursive-doubling", "allreduce", 16, 4, 4),
        ("recursive-doubling", "allgather", 16, 4, 15 / 16),
        ("halving-doubling", "allreduce", 16, 8, 2 * 15 / 16),
        ("halving-doubling", "reducescatter", 8, 3, 7 / 8),
        ("swing", "allgather", 16, 4, 15 / 16),
        ("bine", "broadcast", 16, 4, 4),
        ("bine", "gather", 16, 4, 15 / 16),
        ("bine", "alltoall", 16, 4, 2),
        ("bruck", "allgather", 11, 4, 10 / 11),
        ("bruck", "alltoall", 16, 4, 2),
        ("pat", "allgather", 11, 4, 10 / 11),
        ("pat", "reducescatter", 16, 4, 15 / 16),
        ("pairwise", "alltoall", 7, 6, 6 / 7),
        ("all-pairs", "allgather", 7, 6, 6 / 7),
        ("reduce-to-root", "allreduce", 5, 8, 8),
        ("chain", "broadcast", 5, 4, 4),
    ],
)
def test_closed_forms_on_one_switch(name, kind, count, steps, share):
    chunks = count if (name, kind) == ("halving-doubling", "allreduce") else 1
    time = verified(name, star(count, NO_LATENCY), kind, 1200, chunks=chunks).time
    assert time == pytest.approx(steps * OVERHEAD + share * 1200 / RATE)


def test_recursive_doubling_reduces_in_the_ranks_past_a_power_of_two():
    schedule = verified("recursive-doubling", star(11, NO_LATENCY), "allreduce")
    assert schedule.transfer_count == 3 + 8 * 3 + 3
    assert schedule.time <= (3 + 2) * (OVERHEAD + SIZE / RATE) * (1 + 1e-6)


@pytest.mark.parametrize("name", ["nvls", "collnet"])
def test_in_network_reduction_sends_each_byte_once(name):
    schedule = verified(name, star(6, NO_LATENCY, computing=True), "allreduce", 2**30)
    transfers = schedule.transfers
    for ends in (transfers.src, transfers.dst):
        assert np.bincount(ends, transfers.chunks.lengths)[:6].tolist() == [schedule.chunks_per_shard] * 6
    assert schedule.time == pytest.approx(2**30 / RATE, rel=0.02)
    assert verified(name, star(6), "allreduce") is None


def test_a_chain_takes_about_its_best_chunk_count():
    best = min((chunks + 6) * (OVERHEAD + 2**24 / chunks / RATE) for chunks in range(1, 1000))
    assert verified("chain", star(8, NO_LATENCY), "broadcast", 2**24).time == pytest.approx(best, rel=0.015)


@pytest.mark.parametrize("count", [2, 7, 12, 13])
def test_at_most_one_rank_is_inside_both_binary_trees(count):
    trees = [binary_tree(count, second=second) for second in (False, True)]
    for root, edges in trees:
        assert sorted([root, *edges.far]) == list(range(count))
        assert np.bincount(edges.near).max() <= 2
    assert len(set(trees[0][1].near) & set(trees[1][1].near)) == count % 2


def test_a_double_binary_tree_sends_twice_the_bytes():
    schedule = verified("double-binary-tree", star(12, NO_LATENCY), "allreduce", 2**30)
    sent = np.bincount(schedule.transfers.src, schedule.transfers.chunks.lengths)
    assert sent.max() == 2 * schedule.chunks_per_shard
    assert schedule.time == pytest.approx(2 * 2**30 / RATE, rel=0.1)


@pytest.mark.parametrize(
    ("fabric", "rate"),
    [
        (boxes([[25] * 4] * 3), 100e9),
        (boxes([[25] * 4, [25, 0, 25, 25], [25] * 4]), 75e9),
        (full_mesh(5), 40e9),
        (renumbered(grid((4, 5), wrap=True)), 200e9),
    ],
    ids=["a ring a NIC", "dead NIC", "full mesh", "torus"],
)
def test_rings_fill_the_links(fabric, rate):
    share = 1 - 1 / fabric.rank_count
    assert verified("multi-ring", fabric, "allgather", 2**32).time <= 1.02 * share * 2**32 / rate


@pytest.mark.parametrize("scramble", [renumbered, lambda fabric: fabric])
@pytest.mark.parametrize(("shape", "wrap", "diameter"), [((3, 4), False, 5), ((5, 3), True, 3), ((2, 3, 6), True, 5)])
def test_dimensional_finds_the_grid(scramble, shape, wrap, diameter):
    fabric = scramble(grid(shape, wrap=wrap))
    for kind in ("allgather", "reducescatter", "alltoall"):
        assert verified("dimensional", fabric, kind, 1).time == pytest.approx(diameter * OVERHEAD, rel=1e-3)
    assert verified("dimensional", full_mesh(5), "allgather") is None


def test_levels_come_from_the_links():
    network = quotients(racks(2, 2, 2), standard("broadcast", 8, SIZE), Rules())[0]
    assert layout_of(network).grid.tolist() == [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]


def test_hierarchical_factorises_a_level():
    shard = 64
    across = sum(2e-6 + 3 * (0.7e-6 + shards * shard / 25e9) for shards in (1, 4))
    inside = 0.8e-6 + 16 * shard / 300e9
    assert (
        verified("hierarchical", boxes([[25] * 2] * 16), "allgather", 32 * shard).time <= (across + inside) * 1.000001
    )


def test_a_small_allreduce_crosses_the_network_once():
    assert verified("hierarchical", boxes([[25] * 4] * 3), "allreduce", 1024).time < 2 * 2.7e-6 + 0.5e-6


def test_relays_stay_inside_a_host():
    ranks, hosts = names(8), {"a": names(8)[:4], "b": names(8)[4:]}
    links = [link for a in (0, 1, 2, 4, 5, 6) for link in duplex(ranks[a], ranks[a + 1], 100, 0.5, 0.1)]
    links += [link for rank in ranks for link in duplex(rank, "net", 10, 1, 0.7)]
    schedule = verified("hierarchical", make(ranks, links, switches=["net"], hosts=hosts), "allgather", chunks=1)
    assert schedule.transfers.chunks.lengths[schedule.transfers.via.lengths > 0].sum() == 8


def test_the_sketch_is_obeyed():
    assert verified("ring", star(6), "allgather", rules=Rules(max_hops=2)) is None
    assert verified("recursive-doubling", star(8), "allreduce", rules=Rules(max_hops=2)) is None
    assert verified("all-pairs", star(6), "allgather", rules=Rules(max_hops=2))
    banned = np.roll(np.eye(6, dtype=bool), 1, axis=1)
    assert verified("ring", star(6), "allgather", rules=Rules(banned_pairs={"forbid[0]": banned}))


def test_a_time_to_beat_and_an_empty_budget():
    time = verified("ring", star(6), "allgather").time
    assert verified("ring", star(6), "allgather", to_beat=time * 0.999) is None
    assert verified("ring", star(6), "allgather", to_beat=time * 1.05).time < time * 1.05
    assert time <= verified("ring", star(6), "allgather", work=0).time < math.inf
