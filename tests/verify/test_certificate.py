import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.bounds.best import lower_bound
from synth.bounds.usable import usable_links
from synth.errors import CheckError
from synth.model.collective.standard import NAMES, standard
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.verify.certificate import check_certificate
from synth.verify.open_links import open_links
from tests.fabrics import boxes, connected_fabrics, grid, one_way_ring, star


def claiming(fabric, name, size, chunks=None, bound=None):
    """A schedule with nothing but its problem and its bound, which is all that the check reads."""
    collective = standard(name, fabric.rank_count, size)
    bound = bound or lower_bound(fabric, collective, chunks_per_shard=chunks, rules=Rules())
    bound = replace(bound, certificate=json.loads(json.dumps(bound.certificate)))
    return Schedule(fabric, collective, chunks or 1, None, Symmetry.none(fabric.node_count), 1.0, bound, "test")


def raised(schedule, factor):
    return replace(schedule, bound=replace(schedule.bound, seconds=schedule.bound.seconds * factor))


@settings(max_examples=75)
@given(connected_fabrics(6), st.sampled_from(NAMES), st.sampled_from([7, 10**5, 10**9]), st.sampled_from([None, 1, 3]))
def test_every_bound_is_proven_and_no_more(fabric, name, size, chunks):
    schedule = claiming(fabric, name, size, chunks)
    check_certificate(schedule)
    # The check follows a path exactly, where the bound lets a message's head and tail part ways.
    with pytest.raises(CheckError, match="its certificate proves"):
        check_certificate(raised(schedule, 2 if schedule.bound.certificate["kind"] == "path" else 1 + 1e-6))


@pytest.mark.parametrize(
    ("kind", "fabric", "name", "size"),
    [
        ("cut", boxes([[25, 25], [25, 0]]), "reducescatter", 10**9),
        ("partition", boxes([[25, 25]] * 3), "allreduce", 10**9),
        ("flow", grid((4, 4), wrap=True), "alltoall", 10**9),
        ("path", one_way_ring(5), "gather", 5),
        ("doubling", star(16, (10, 0, 1)), "reduce", 1),
    ],
)
def test_each_kind_is_recomputed(kind, fabric, name, size):
    schedule = claiming(fabric, name, size)
    assert schedule.bound.certificate["kind"] == kind
    check_certificate(schedule)
    with pytest.raises(CheckError, match="its certificate proves"):
        check_certificate(raised(schedule, 1 + 1e-6))


@pytest.mark.parametrize(
    "certificate",
    [
        [],
        {},
        {"kind": ["cut"]},
        {"kind": "cut", "nodes": [0]},
        {"kind": "cut", "nodes": [9], "direction": "in"},
        {"kind": "cut", "nodes": [True], "direction": "in"},
        {"kind": "partition", "parts": [0, 1], "direction": "in"},
        {"kind": "partition", "parts": [0, 1, 2, -1], "direction": "in"},  # the switch reduces
        {"kind": "flow", "lengths": [1, 1, 1, 1, 1, -1]},
        {"kind": "path", "source": 1, "sink": 2},  # rank 1 has nothing to broadcast
        {"kind": "doubling", "ranks": 4, "direction": "out"},
    ],
)
def test_a_malformed_certificate_is_refused(certificate):
    with pytest.raises(CheckError, match="malformed"):
        check_certificate(claiming(star(3, computing=True), "broadcast", 99, bound=Bound(1e-9, "", certificate)))


@pytest.mark.parametrize("seconds", [-1.0, float("nan"), float("inf")])
def test_a_bound_must_be_a_time(seconds):
    with pytest.raises(CheckError, match="not a time"):
        check_certificate(claiming(star(3), "broadcast", 99, bound=Bound(seconds, "")))


def test_only_a_positive_claim_with_a_certificate_is_checked():
    empty = {"kind": "cut", "nodes": [], "direction": "in"}
    check_certificate(claiming(star(3), "broadcast", 99, bound=Bound(1.0, "CP-SAT")))
    check_certificate(claiming(star(3), "broadcast", 99, bound=Bound(0.0, "", empty)))
    with pytest.raises(CheckError, match="proves 0 s"):
        check_certificate(claiming(star(3), "broadcast", 99, bound=Bound(1.0, "", empty)))


def test_a_bound_for_another_chunk_count_is_refused():
    schedule = claiming(grid((4, 4)), "allgather", 10**9, chunks=1)
    with pytest.raises(CheckError, match="is for 1 chunks per shard"):
        check_certificate(replace(schedule, chunks_per_shard=2))


@settings(max_examples=50)
@given(connected_fabrics() | st.just(boxes([[25, 25, 0], [25, 25]])), st.integers(0, 999), st.booleans())
def test_the_check_and_the_bound_close_the_same_links(fabric, seed, scatter_hosts):
    random = np.random.default_rng(seed)
    if scatter_hosts:
        fabric = replace(fabric, hosts=("a", "b"), host_of=random.integers(-1, 2, fabric.node_count))
    rules = Rules(banned_pairs={"keep": random.random((fabric.rank_count,) * 2) < 0.6})
    assert open_links(fabric, rules).tolist() == usable_links(fabric, rules).tolist()
