"""Packs trees so that no link is busier than it must be: a link costs more the more the other trees load it."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints, Ragged
from synth.compiled import inner, kernel
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes
from synth.solve.compose.host import loads

ALL_RANKS = ANY_TREE = -1
Direction = Literal["down", "up", "both"]  # in which data passes through a tree: from its root, or to it


class TreeArcs(NamedTuple):
    """The routes that a tree may take, as seen from the end that is nearer its root."""

    offsets: Ints  # by near end
    near: Ints
    far: Ints
    links: IntMatrix  # of its routes down and up, padded with -1
    only_for: Ints  # a tree, or ANY_TREE
    down: Ints  # a route, or -1
    up: Ints


def arcs_of(
    fabric: Fabric, routes: Routes, usable: Ints, direction: Direction, only_for: Ints | None = None
) -> TreeArcs:
    """`only_for` is by route."""
    src, dst, count = routes.src[usable], routes.dst[usable], fabric.node_count
    owner = np.full(len(usable), ANY_TREE) if only_for is None else only_for[usable]
    keys, wanted = ((owner + 1) * count**2 + one * count + other for one, other in ((src, dst), (dst, src)))
    order, none = np.argsort(keys), np.full(len(usable), -1)
    back = order[np.searchsorted(keys[order], wanted) % max(len(keys), 1)]
    down, up = {"down": (usable, none), "up": (none, usable), "both": (usable, usable[back])}[direction]
    near, far = (dst, src) if direction == "up" else (src, dst)
    able = (keys[back] == wanted) | (direction != "both")
    able &= (fabric.can_multicast[far] | (down < 0)) & (fabric.can_reduce[far] | (up < 0))
    by_near = Ragged.group(near[able], count)
    rows = np.flatnonzero(able)[by_near.values]
    links = np.hstack([routes.links[way[rows]] for way in (down, up) if way is not none])
    return TreeArcs(by_near.offsets, near[rows], far[rows], links, owner[rows], down[rows], up[rows])


@dataclass(frozen=True, eq=False)
class Forest:
    """The arcs of all trees. Within a tree, an arc comes after the one that leads to it."""

    arcs: TreeArcs
    tree: Ints
    arc: Ints
    load: Floats  # by link, in seconds


@dataclass(frozen=True)
class TreePrices:
    full: float  # the load at which a link costs 1
    steepness: float  # a link costs e times as much for each 1 / steepness of that load
    haste: float  # the cost of arriving one message later
    sweeps: int = 2


def pack(
    fabric: Fabric,
    arcs: TreeArcs,
    roots: Ints,
    targets: Ints,
    size: Floats,
    prices: TreePrices,
    booked: Floats | None = None,
) -> Forest | None:
    """A tree from each root to its target, which is a node or ALL_RANKS. None if one cannot be reached."""
    load = np.zeros(fabric.link_count) if booked is None else booked.copy()
    trees, best = [np.zeros(0, np.int64)] * len(roots), None
    history = np.zeros(fabric.link_count)  # links that stay too full get dearer, which ends a tug of war
    byte_time, overhead = 1 / fabric.bandwidth, np.array(fabric.overhead)
    for _ in range(prices.sweeps):
        for tree, (root, target, bytes_) in enumerate(
            zip(roots.tolist(), targets.tolist(), size.tolist(), strict=True)
        ):
            trees[tree] = _regrow(
                arcs, overhead, byte_time, load, history, trees[tree], tree, root, target, fabric.rank_count, bytes_,
                prices.full, prices.steepness, prices.haste,
            )  # fmt: skip
            if not len(trees[tree]) and target != root and (target != ALL_RANKS or fabric.rank_count > 1):
                return None
        if best is None or load.max() < best.load.max() * (1 + 1e-9):
            whole = Ragged.joined([Ragged(np.array([0, len(each)]), each) for each in trees])
            best = Forest(arcs, whole.row_of_value, whole.values, load.copy())
        if not (too_full := load > prices.full * (1 + 1e-9)).any():
            break
        history += too_full * 0.3
    return best


def reloaded(fabric: Fabric, forest: Forest, size: float) -> Floats:
    """The links' loads with messages of another size."""
    return loads(fabric, forest.arcs.links[forest.arc], size)


@inner
def _book(
    arcs: TreeArcs, overhead: Floats, byte_time: Floats, load: Floats, arc: int, size: float, times: float
) -> None:
    for place in range(arcs.links.shape[1]):
        link = arcs.links[arc, place]
        if link >= 0:
            load[link] += times * (overhead[link] + size * byte_time[link])


@inner
def _price(
    arcs: TreeArcs, overhead: Floats, byte_time: Floats, load: Floats, history: Floats, arc: int, size: float,
    full: float, steepness: float,
) -> float:  # fmt: skip
    price = 0.0
    for place in range(arcs.links.shape[1]):
        link = arcs.links[arc, place]
        if link >= 0:
            share = (load[link] + overhead[link] + size * byte_time[link]) / full
            price += np.exp(min(steepness * (share - 1) + history[link], 200.0))
    return price


@kernel
def _regrow(
    arcs: TreeArcs, overhead: Floats, byte_time: Floats, load: Floats, history: Floats, old: Ints, tree: int, root: int,
    target: int, ranks: int, size: float, full: float, steepness: float, haste: float,
) -> Ints:  # fmt: skip
    """Prim's algorithm, or Dijkstra's for one target. A node's children wait for each other on the links they share."""
    for arc in old:
        _book(arcs, overhead, byte_time, load, arc, size, -1.0)
    nodes = len(arcs.offsets) - 1
    entry, order, arrival, paid = np.full(nodes, -1), np.full(nodes, 0), np.zeros(nodes), np.zeros(nodes)
    free, heap = np.zeros(len(load) if target < 0 else 0), [(0.0, 0)]
    heap.pop()
    node, count, missing = root, 0, ranks - 1 if target < 0 else int(target != root)
    while missing and node >= 0:
        for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
            if (
                entry[arcs.far[arc]] < 0
                and arcs.far[arc] != root
                and (arcs.only_for[arc] < 0 or arcs.only_for[arc] == tree)
            ):
                price = paid[node] + _price(arcs, overhead, byte_time, load, history, arc, size, full, steepness)
                heapq.heappush(heap, (price + haste * arrival[node], arc))
        node = -1
        while heap and node < 0:
            key, arc = heapq.heappop(heap)
            near, far = arcs.near[arc], arcs.far[arc]
            if entry[far] >= 0:
                continue
            price, start = (
                paid[near] + _price(arcs, overhead, byte_time, load, history, arc, size, full, steepness),
                arrival[near],
            )
            for place in range(arcs.links.shape[1] if target < 0 else 0):
                start = max(start, free[arcs.links[arc, place]]) if arcs.links[arc, place] >= 0 else start
            if price + haste * start > key * (1 + 1e-12):
                heapq.heappush(heap, (price + haste * start, arc))
                continue
            node, entry[far], arrival[far], order[count] = far, arc, start + 1, far
            count += 1
            missing -= far < ranks if target < 0 else far == target
            if target >= 0:
                paid[far] = price
                continue
            _book(arcs, overhead, byte_time, load, arc, size, 1.0)
            for place in range(arcs.links.shape[1]):
                if arcs.links[arc, place] >= 0:
                    free[arcs.links[arc, place]] = start + 1
    needed, kept = np.full(nodes, 0), 0
    for place in range(count - 1, -1, -1):
        node = order[place]
        if not missing and (needed[node] or node == target or (target < 0 and node < ranks)):
            needed[node] = needed[arcs.near[entry[node]]] = 1
            kept += 1
        if target >= 0 and needed[node]:
            _book(arcs, overhead, byte_time, load, entry[node], size, 1.0)
        elif target < 0 and not needed[node]:
            _book(arcs, overhead, byte_time, load, entry[node], size, -1.0)
    new = np.full(kept, 0)
    for place in range(count - 1, -1, -1):
        if needed[order[place]]:
            kept -= 1
            new[kept] = entry[order[place]]
    return new
