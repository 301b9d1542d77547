"""Gives each chunk a tree to reduce up and a tree to spread down, re-growing one at a time under link prices."""

import heapq
from typing import Annotated, NamedTuple

import numpy as np

from synth.arrays import BoolMatrix, Bools, Floats, IntMatrix, Ints
from synth.compiled import allocating, inner, kernel, largest
from synth.solve.candidate import Flow
from synth.solve.construct.arcs import LONG, Arcs, arcs_along, arcs_of, permitted
from synth.solve.construct.inheritance import Inheritance
from synth.solve.construct.prices import (
    LEVEL,
    PEAK,
    STEEPNESS,
    LinkPrices,
    book,
    book_at_price,
    connection_price,
    quote_for,
)
from synth.solve.problem.feasibility import hops_from, joined_nodes
from synth.solve.problem.limits import FREE, UNLIMITED, Limits
from synth.solve.problem.problem import Problem

UP, DOWN = 0, 1
_STALE = 1.02  # a price may have risen this much since it was quoted and still be taken


class _TreeDemand(NamedTuple):
    size: Floats  # by chunk
    sides: IntMatrix  # chunk by UP and DOWN: the group of ranks that the tree must reach
    members: BoolMatrix  # group by node
    pin_row: Ints  # by chunk
    owner: Ints  # by chunk: its only source, or FREE
    depth_limit: IntMatrix  # root by UP and DOWN
    rank_count: int


class TreePacking:
    def __init__(self, problem: Problem, limits: Limits, prices: LinkPrices, rng: np.random.Generator) -> None:
        self._problem, self._limits, self._prices, self._rng = problem, limits, prices, rng
        collective, groups, nodes = problem.collective, problem.collective.groups, problem.fabric.node_count
        self._arcs = tuple(arcs_of(problem, rng, outward=side == DOWN, sample=True) for side in (UP, DOWN))
        members = groups.membership(nodes)
        sources, sinks = collective.source_counts[problem.shard], collective.sink_counts[problem.shard]
        self._movable = (sources > 1) & (sinks > 1)
        self._root = problem.home.copy()
        self._demand = _TreeDemand(
            problem.size, np.stack([collective.sources, collective.sinks], axis=1)[problem.shard], members,
            limits.pin_row[problem.shard], np.where(sources == 1, self._root, FREE), self._depth_limits(),
            problem.fabric.rank_count,
        )  # fmt: skip
        self._entry = np.full((len(self._root), 2, nodes), -1)  # the arc by which each node joins each tree
        self._planted = np.zeros(len(self._root), bool)
        self.work = float(self._entry.size / 2 * (1 + self._movable.mean()) * (8 + len(self._arcs[UP].near) / nodes))

    def _depth_limits(self) -> Ints:
        """Share the sketch's longest path between the two trees, and move roots that cannot meet it."""
        fabric, most = self._problem.fabric, self._limits.max_hops
        limit = np.full((fabric.node_count, 2), most)
        if most == UNLIMITED or not self._movable.any():
            return limit
        for side in (UP, DOWN):
            joined = joined_nodes(fabric, self._problem.network.routes, side == DOWN)
            for root in range(fabric.rank_count):
                limit[root, side] = hops_from(joined, root)[: fabric.rank_count].max()
        spare = most - limit.sum(axis=1)
        central = np.flatnonzero(spare[: fabric.rank_count] >= 0)
        if len(central):
            lost = self._movable & (spare[self._root] < 0)
            self._root[lost] = np.resize(central, lost.sum())
        limit += np.stack([spare // 2, spare - spare // 2], axis=1)
        return limit

    def adopt(self, inherited: Inheritance) -> None:
        entry = np.stack(
            [arcs_along(self._arcs[side], self._problem, inherited.route[:, side]) for side in (UP, DOWN)], 1
        )
        self._planted = kept = inherited.whole & (entry > -2).all(axis=(1, 2))
        self._entry[kept], self._root[kept] = entry[kept], inherited.root[kept]

    def sweep(self, depth_weight: float) -> bool:
        """Re-grow every tree once; `depth_weight` is the price of a second of depth. False if a chunk has no tree."""
        groups, order = self._problem.collective.groups, self._rng.permutation(len(self._root))
        sinks = self._demand.sides[:, DOWN]
        other = groups.values[groups.offsets[sinks] + self._rng.integers(groups.lengths[sinks])]
        tried = np.where(self._movable & self._planted & (self._rng.random(len(order)) < 0.4), other, self._root)
        _sweep(
            self._arcs[UP], self._arcs[DOWN], self._prices, self._limits, self._demand, self._entry, self._root,
            self._planted, order, tried, depth_weight, self._entry[0].copy(),
        )  # fmt: skip
        return bool(self._planted.all())

    def flow(self) -> Flow:
        chunk, side, node = np.nonzero(self._entry >= 0)
        arc = self._entry[chunk, side, node] + side * len(self._arcs[UP].route)
        route = np.concatenate([arcs.route for arcs in self._arcs])[arc]
        return Flow.of_trees(self._problem, np.ascontiguousarray(chunk), route, side == UP)


@inner
def _book_tree(arcs: Arcs, prices: LinkPrices, entry: Ints, sign: int, depth_weight: float) -> float:
    """Put a tree's hops on the prices or take them off, and return what they cost, depth included."""
    cost = 0.0
    for arc in entry:
        if arc >= 0:
            cost += book_at_price(prices, arcs.connection[arc], sign)
            above = arc
            while above >= 0:
                cost += depth_weight * arcs.duration[above]
                above = entry[arcs.near[above]]
    return cost


@allocating
def _grow(
    arcs: Arcs, prices: LinkPrices, limits: Limits, wanted: Bools, root: int, pin_row: int, owner: int, deepest: int,
    rank_count: int, depth_weight: float, by_hops: bool, entry: Ints,
) -> bool:  # fmt: skip
    """Prim's rule, booking each hop as it is taken. A rank that only relays passes its price on to those it serves."""
    near, far, _, connection, duration, out_start, in_start, inward = arcs
    resources, price, hop_counts, markup = prices.resources, prices.price, prices.hop_counts, prices.markup
    nodes, terms = len(entry), prices.terms
    if by_hops:
        duration = np.zeros(len(duration))
        for arc in range(len(duration)):
            duration[arc] = LONG
    # With few trees, taking one away lowers every price, so depth is priced against the highest that is left.
    terms[PEAK] = np.exp(min(terms[STEEPNESS] * (largest(prices.load) - terms[LEVEL]), 0.0))
    depth, reach, toll, quote = np.full(nodes, -1), np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    booked = np.full(nodes, 0)
    lacking, restricted = 0, pin_row > 0 or (owner != FREE and limits.has_exits)
    for node in range(nodes):
        entry[node], quote[node] = -1, np.inf
        lacking += wanted[node] and node != root
    offers = [(0.0, root)]
    while offers and lacking:
        quoted, node = heapq.heappop(offers)
        if depth[node] >= 0:
            continue
        if node == root:
            depth[node], booked[node] = 0, 1
        else:
            best, cost, fee = -1, np.inf, 0.0
            for place in range(in_start[node], in_start[node + 1]):
                arc = inward[place]
                parent = near[arc]
                if not 0 <= depth[parent] < deepest:
                    continue
                paid = toll[parent] + connection_price(resources, price, hop_counts, markup, connection[arc])
                total = paid + depth_weight * terms[PEAK] * (reach[parent] + duration[arc])
                if total < cost and (not restricted or permitted(limits, pin_row, owner, parent, node)):
                    best, cost, fee = arc, total, paid
            if cost > quoted * _STALE:
                quote[node] = cost
                heapq.heappush(offers, (cost, node))
                continue
            entry[node], depth[node], reach[node] = best, depth[near[best]] + 1, reach[near[best]] + duration[best]
            toll[node] = fee if node < rank_count else 0.0
            lacking -= wanted[node]
            above = node
            while wanted[node] and not booked[above]:
                book(prices, connection[entry[above]], 1)
                booked[above], toll[above], above = 1, 0.0, near[entry[above]]
        for arc in range(out_start[node], out_start[node + 1] if depth[node] < deepest else 0):
            child = far[arc]
            if depth[child] < 0:
                total = toll[node] + connection_price(resources, price, hop_counts, markup, connection[arc])
                total += depth_weight * terms[PEAK] * (reach[node] + duration[arc])
                if total < quote[child] and (not restricted or permitted(limits, pin_row, owner, node, child)):
                    quote[child] = total
                    heapq.heappush(offers, (total, child))
    for node in range(nodes):
        if not booked[node]:
            entry[node] = -1
    return lacking == 0


@inner
def _regraft(arcs: Arcs, prices: LinkPrices, wanted: Bools, root: int, depth_weight: float, entry: Ints) -> None:
    """Move each branch to a cheaper parent: Prim's rule misses those that joined the tree later."""
    near, far, _, connection, duration, out_start, in_start, inward = arcs
    resources, price, hop_counts, markup = prices.resources, prices.price, prices.hop_counts, prices.markup
    for node in range(len(entry)):
        held = entry[node]
        if held < 0 or not (wanted[near[held]] or near[held] == root):
            continue
        weight = 0
        for arc in range(out_start[node], out_start[node + 1]):
            weight += entry[far[arc]] == arc
        book(prices, connection[held], -1)
        best, cost = held, np.inf
        for place in range(in_start[node] - 1, in_start[node + 1]):
            arc = held if place < in_start[node] else inward[place]
            total, above = connection_price(resources, price, hop_counts, markup, connection[arc]), arc
            while total < cost and above >= 0 and near[above] != node:
                total += depth_weight * (1 + weight) * duration[above]
                if near[above] == root and total < cost:
                    best, cost = arc, total
                above = entry[near[above]]
        entry[node] = best
        book(prices, connection[best], 1)


@kernel
@inner
def _sweep(
    up: Arcs, down: Arcs, prices: LinkPrices, limits: Limits, demand: _TreeDemand, entry: Annotated[Ints, 3],
    root: Ints, planted: Bools, order: Ints, tried: Ints, depth_weight: float, fresh: IntMatrix,
) -> None:  # fmt: skip
    """`fresh` is room for one chunk's two trees."""
    for chunk in order:
        quote_for(prices, demand.size[chunk])
        pin_row, owner = demand.pin_row[chunk], demand.owner[chunk]
        unlimited = pin_row == 0 and not limits.has_exits and limits.max_hops == UNLIMITED
        # A first tree that runs into the depth limit is grown again, breadth first.
        for attempt in range(1 if planted[chunk] else 2):
            gain, whole = 0.0, True
            for side in range(2):
                gain += _book_tree(down if side else up, prices, entry[chunk, side], -1, depth_weight)
            for side in range(2):
                arcs, wanted = down if side else up, demand.members[demand.sides[chunk, side]]
                whole &= _grow(
                    arcs, prices, limits, wanted, tried[chunk], pin_row, owner,
                    demand.depth_limit[tried[chunk], side], demand.rank_count, depth_weight, attempt > 0, fresh[side],
                )  # fmt: skip
            for side in range(2):
                gain -= _book_tree(down if side else up, prices, fresh[side], -1, depth_weight)
            if whole and (gain > 0 or not planted[chunk]):
                root[chunk], planted[chunk] = tried[chunk], True
                for side in range(2):
                    for node in range(fresh.shape[1]):
                        entry[chunk, side, node] = fresh[side, node]
            for side in range(2):
                _book_tree(down if side else up, prices, entry[chunk, side], 1, depth_weight)
            for side in range(2 if unlimited else 0):
                wanted = demand.members[demand.sides[chunk, side]]
                _regraft(down if side else up, prices, wanted, root[chunk], depth_weight, entry[chunk, side])
            if planted[chunk]:
                break
