import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.errors import InputError
from synth.io.yaml_syntax import parse_yaml
from synth.model.hardware.load import load_hardware
from synth.model.sketch.load import load_sketch, resolve_sketch
from tests.fabrics import boxes, star

BOXES = boxes([[25] * 4] * 3)
SHIPPED = {"ndv2": "ndv2-relay", "dgx2": "dgx2-relay", "dgx-a100": "dgx-a100-rails", "dgx1": "dgx1-detour"}


def resolve(text, fabric=BOXES):
    return resolve_sketch(parse_yaml(text, "s"), fabric, "s")


def peers(rules, rank, fabric=BOXES):
    banned = {other for pairs in rules.banned_pairs.values() for other in np.flatnonzero(pairs[rank])}
    return sorted(set(range(fabric.rank_count)) - banned - {rank})


def assert_document_resolves_alike(rules, fabric):
    again = resolve_sketch(json.loads(json.dumps(rules.document)), fabric, rules.origin)
    np.testing.assert_equal(vars(again), vars(rules))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("machine", SHIPPED)
def test_shipped_sketches_fit_any_node_count(machine, count):
    fabric = load_hardware(f"{machine}:{count}")
    assert_document_resolves_alike(load_sketch(SHIPPED[machine], fabric), fabric)


def test_ndv2_relay():
    fabric = load_hardware("ndv2:3")
    rules = load_sketch("ndv2-relay", fabric)
    assert peers(rules, 0, fabric) == [1, 2, 3, 4, 9, 17]
    assert peers(rules, 9, fabric) == [8, 10, 11, 13]
    assert (rules.exits, rules.chunks) == (None, None)
    assert rules.symmetry["symmetry[0]"].tolist() == [*range(8, 24), *range(8)]


def test_dgx2_relay_rings_nvswitch_though_a_nic_joins_each_pair():
    fabric = load_hardware("dgx2:2")
    rules = load_sketch("dgx2-relay", fabric)
    assert [peers(rules, rank, fabric) for rank in (0, 1, 15)] == [[1], [2, 16], [0, 30]]
    assert [np.flatnonzero(rules.exits[owner, :16]).tolist() for owner in (2, 3)] == [[3], [3]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("relays: same-position", [0, 2, 3, 5, 9]),
        ("relays: {sender: 0}", [0, 2, 3]),
        ("keep: [{from: 1, to: 0}, {from: 3, to: 1, both_ways: true}]", [0, *range(3, 12)]),
        ("keep: {from: 1, to: 2, hosts: different}", [0, 2, 3, 6, 10]),
        ("forbid: {from: 1, to: 0}", list(range(2, 12))),
        ("forbid: {from: h0g1, to: [h1, h2g0]}", [0, 2, 3, 9, 10, 11]),
        ("switch_policy: few", [2, *range(4, 12)]),
        ("switch_groups: {positions: [2, 1, 0], policy: few}", [0, *range(3, 12)]),
        ("{switch_policy: few, switch_groups: {positions: [0, 1], policy: many}}", [0, 2, *range(4, 12)]),
    ],
)
def test_whom_rank_1_may_send_to(text, expected):
    rules = resolve(text)
    assert peers(rules, 1) == expected
    assert_document_resolves_alike(rules, BOXES)


def test_ranks_without_hosts_are_one_host():
    assert peers(resolve("switch_policy: few", star(4)), 3, star(4)) == [0]


def test_only_the_fast_links_can_be_kept():
    fabric = load_hardware("ndv2")
    assert peers(resolve("keep: {min_bandwidth: 50 GB/s}", fabric), 0, fabric) == [1, 4]


def test_a_link_is_forbidden_by_role():
    fabric = load_hardware("ndv2:2")
    links = resolve("forbid: {link: [7, nic0], both_ways: false}", fabric).banned_links["forbid[0]"]
    assert [(fabric.nodes[fabric.link_src[link]], fabric.nodes[fabric.link_dst[link]]) for link in links] == [
        ("node0.gpu7", "node0.nic0"),
        ("node1.gpu7", "node1.nic0"),
    ]


def test_pins_and_numbers():
    text = (
        "pin: [{path: [1, 0, {rank: 0, hosts_ahead: 1}]}, {path: [h2g3, h0g0]}]\nchunks: 2\nsize: 1M\nlongest_path: 2"
    )
    rules = resolve(text)
    assert rules.pinned == {"pin[0]": ((1, 0, 4), (5, 4, 8), (9, 8, 0)), "pin[1]": ((11, 0),)}
    assert (rules.chunks, rules.size, rules.max_hops) == (2, 2**20, 2)
    assert_document_resolves_alike(rules, BOXES)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(2, 4), st.data())
def test_a_shift_turns_each_group(hosts, groups, within, data):
    shift = data.draw(st.integers(1, within - 1))
    rules = resolve(f"symmetry: {{shift: {shift}, within: {within}}}", boxes([[25] * groups * within] * hosts))
    expected = [rank - rank % within + (rank + shift) % within for rank in range(hosts * groups * within)]
    assert rules.symmetry["symmetry[0]"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{relays: {sender: 0}, forbid: {from: 0, hosts: different}}", r"relays\[0\] and forbid\[0\] conflict"),
        ("{keep: {from: 0, to: 2}, switch_policy: few}", r"keep\[0\] and switch_policy conflict"),
        ("{pin: {path: [0, 1]}, forbid: {from: 0, to: 1}}", r"pin\[0\] and forbid\[0\] conflict.*h0g0 -> h0g1"),
        ("{pin: {path: [0, 1, 2]}, longest_path: 1}", r"pin\[0\] and longest_path conflict"),
        ("pin: [{path: [0, 1, 2]}, {path: [0, 2]}]", r"pin\[0\] and pin\[1\] conflict"),
        ("{pin: {path: [h0g0, h1g0]}, relays: {sender: [0, 1], for: 1}}", r"pin\[0\] and relays conflict"),
        ("{pin: {path: [0, 1]}, symmetry: {shift: 1}, forbid: {from: 1, to: 2}}", r"symmetry\[0\] and forbid\[0\]"),
        ("symmetry: [{shift: 1}, {shift: 1, within: 2}]", r"symmetry\[0\] and symmetry\[1\] conflict"),
        ("symmetry: {shift: 1, within: 3}", "do not divide"),
        ("symmetry: {shift: 4}", "rotate_hosts"),
        ("relays: {sender: 4}", r"relays\[0\]: .*position 4: use 0 to 3"),
        ("relays: {sender: 0, recievers: 1}", "did you mean 'receivers'"),
        ("forbid: {from: h0gg1}", "did you mean 'h0g1'"),
        ("forbid: {link: [0, 1]}", "no link from 0 to 1"),
        ("forbid: {}", "either `link`"),
        ("keep: {direct: true}", "no pair of ranks"),
        ("pin: {path: [0, 1, 0]}", "twice"),
        ("pin: {path: [0, h0g1]}", "mixes"),
        ("chunks: true", "whole number"),
        ("version: 2", "upgrade"),
    ],
)
def test_faults_and_conflicts_are_named(text, message):
    with pytest.raises(InputError, match=message):
        resolve(text)


def test_unlike_hosts_cannot_rotate():
    with pytest.raises(InputError, match="hosts of 2 and 1 ranks"):
        resolve("symmetry: {rotate_hosts: 1}", boxes([[25, 25], [25]]))


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean 'ndv2-relay'"):
        load_sketch("ndv2-rely", BOXES)
