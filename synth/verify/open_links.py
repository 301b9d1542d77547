"""The links that a bound's proof must count: all but those that no allowed route can take."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from synth.arrays import Bools
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules

_MOST_RANKS_UNSKETCHED = 128  # larger fabrics' certificates count every link
# Nodes in the order a search through switches finds them, each with the (previous node, link) pairs it came by.
_Found = dict[int, list[tuple[int, int]]]


def open_links(fabric: Fabric, rules: Rules) -> Bools:
    searched = bool(rules.banned_pairs) or fabric.rank_count <= _MOST_RANKS_UNSKETCHED
    is_open = np.full(fabric.link_count, not searched)
    if searched:
        is_open[list(set(_links_of_allowed_pairs(fabric, rules)))] = True
    for links in rules.banned_links.values():
        is_open[links] = False
    return is_open


def _links_of_allowed_pairs(fabric: Fabric, rules: Rules) -> Iterator[int]:
    """Pairs joined by one link or inside their host take a shortest way. Others may take any way through switches."""
    ranks, nodes, src, dst = fabric.rank_count, fabric.node_count, fabric.link_src, fabric.link_dst
    endpoint = fabric.can_multicast | fabric.can_reduce
    pending = endpoint[:, None] & endpoint & ~np.eye(nodes, dtype=bool)
    pending[:ranks, :ranks] &= ~np.any(list(rules.banned_pairs.values()), axis=0)
    yield from np.flatnonzero(pending[src, dst]).tolist()
    pending[src, dst] = False
    local = defaultdict(list)
    for link in np.flatnonzero(fabric.host_of[src] == fabric.host_of[dst]).tolist():
        local[int(src[link])].append((int(dst[link]), link))
    for sender in np.flatnonzero(pending.any(axis=1)).tolist():
        found = _search(local, sender, ranks)
        wanted = {node for node in found if pending[sender, node]}
        pending[sender, list(wanted)] = False
        for node in reversed(found):
            if node in wanted:
                wanted.update(previous for previous, _ in found[node])
                yield from (link for _, link in found[node])
    # Spread each sender's remaining receivers forwards through switches, and the receivers in reach backwards.
    bound_for = _spread(pending, [(a, b) for a, b in zip(src.tolist(), dst.tolist(), strict=True) if b >= ranks])
    in_reach = _spread(
        np.eye(nodes, dtype=bool), [(b, a) for a, b in zip(src.tolist(), dst.tolist(), strict=True) if a >= ranks]
    )
    yield from np.flatnonzero((bound_for[src] & in_reach[dst]).any(axis=1)).tolist()


def _search(onward: dict[int, list[tuple[int, int]]], sender: int, ranks: int) -> _Found:
    found: _Found = {sender: []}
    frontier = [sender]
    while frontier:
        level: _Found = defaultdict(list)
        for node in frontier:
            for neighbour, link in onward[node]:
                if neighbour not in found:
                    level[neighbour].append((node, link))
        found |= level
        frontier = [node for node in level if node >= ranks]
    return found


def _spread(marks: Bools, steps: list[tuple[int, int]]) -> Bools:
    known = -1
    while known < (known := int(np.count_nonzero(marks))):
        for origin, target in steps:
            marks[target] |= marks[origin]
    return marks
