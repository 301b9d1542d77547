"""The vectorised history against a replay of one slot at a time."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import CheckError
from synth.verify.schedule import verify_schedule
from tests.fabrics import duplex, make, names
from tests.schedules import written

RANKS = names(3)
NODES = [*RANKS, "sw"]
PAIRS = [(a, b) for a in NODES for b in NODES if a != b]
FABRIC = make(
    RANKS, [link for a, b in PAIRS if a < b for link in duplex(a, b, 10, 1, 0.5)], switches=["sw"], computing=["sw"]
)


def leaves(tree):
    return [tree] if isinstance(tree, str) else [leaf for branch in tree for leaf in leaves(branch)]


def replay(rounds, multicast):
    """Whether the rounds make an allreduce. A slot is the list of operands reduced since it was last read."""
    slots = {rank: [rank] for rank in RANKS} | {"sw": []}

    def read(node):
        tree = slots[node][0] if len(slots[node]) == 1 else frozenset(slots[node])
        slots[node] = [tree] if tree and (multicast or node != "sw") else []
        return tree

    for sends in rounds:
        for tree, dst, op in [(read(src), dst, op) for (src, dst), op in sends.items()]:
            slots[dst] = [*slots[dst], tree] if op == "reduce" else [tree]
            held = leaves(slots[dst])
            if not tree or len(set(held)) < len(held) or (dst == "sw" and op == "copy" and not multicast):
                return False
    results = {read(rank) for rank in RANKS}
    return len(results) == 1 and sorted(leaves(results)) == RANKS


def accepts(rounds, multicast):
    fabric = replace(FABRIC, can_multicast=np.array([True, True, True, multicast]))
    rows = [(" ".join(pair), [0], op, 10 * turn) for turn, sends in enumerate(rounds) for pair, op in sends.items()]
    try:
        verify_schedule(written(fabric, "allreduce", rows))
    except CheckError:
        return False
    return True


sends = st.dictionaries(st.sampled_from(PAIRS), st.sampled_from(["reduce", "reduce", "copy"]), max_size=3)
STARTS = [
    [{("r1", "r0"): "reduce"}, {("r2", "r0"): "reduce"}],
    [{(rank, "sw"): "reduce" for rank in RANKS}, {("sw", "r0"): "copy"}],
    [{(a, b): "reduce" for a, b in PAIRS if "sw" not in (a, b)}],
    [{("r0", "r1"): "reduce", ("r1", "r0"): "reduce"}, {("r2", "r0"): "reduce", ("r1", "r2"): "reduce"}],
]


@settings(max_examples=200)
@given(
    st.sampled_from(STARTS), st.sets(st.sampled_from(RANKS[1:]), min_size=1), sends, st.integers(0, 3), st.booleans()
)
def test_agrees_with_a_plain_replay(start, copied_to, extra, place, multicast):
    rounds = [*start, {("r0", rank): "copy" for rank in sorted(copied_to)}]
    rounds.insert(place, extra)
    assert accepts(rounds, multicast) == replay(rounds, multicast)
