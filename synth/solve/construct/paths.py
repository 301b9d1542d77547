"""Gives each chunk with one source and one sink a path, moving one at a time under link prices.

Unlike trees, a source's chunks share one shortest-path search until its prices have gone stale.
"""

import heapq

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints
from synth.compiled import allocating, inner, kernel
from synth.solve.candidate import Flow
from synth.solve.construct.arcs import LONG, Arcs, arcs_along, arcs_of, permitted
from synth.solve.construct.inheritance import Inheritance
from synth.solve.construct.prices import LinkPrices, book_at_price, connection_price, quote_for
from synth.solve.problem.feasibility import hops_from, joined_nodes
from synth.solve.problem.limits import UNLIMITED, Limits
from synth.solve.problem.problem import Problem

_STALE = 1.05
_SEARCH_WORK = 2e7  # arcs scanned in a sweep, beyond one search per source


class PathPacking:
    def __init__(self, problem: Problem, limits: Limits, prices: LinkPrices, rng: np.random.Generator) -> None:
        self._problem, self._limits, self._prices, self._rng = problem, limits, prices, rng
        fabric, groups = problem.fabric, problem.collective.groups
        self._arcs = arcs_of(problem, rng, outward=True, sample=False)
        self._sink = groups.firsts[problem.collective.sinks[problem.shard]]
        hops = hops_from(joined_nodes(fabric, problem.network.routes, outward=True), int(problem.home[0]))
        longest = fabric.node_count if problem.rules.document else 2 * int(hops[hops < UNLIMITED].max()) + 3
        if not problem.rules.document and (hops[: fabric.rank_count] == UNLIMITED).any():
            longest = fabric.node_count
        self._path = np.full((len(self._sink), min(longest, limits.max_hops)), -1)  # arcs, from the sink backwards
        sources, arcs = len(np.unique(problem.home)), len(self._arcs.near) + 20 * fabric.node_count
        self._searches = sources * int(np.clip(_SEARCH_WORK / (sources * arcs), 1, 1 + len(self._sink) / sources / 4))
        self.work = float(self._searches * arcs / 2 + 60 * len(self._sink))

    def adopt(self, inherited: Inheritance) -> None:
        entry, chunks = arcs_along(self._arcs, self._problem, inherited.route[:, 1]), np.arange(len(self._sink))
        node = self._sink
        for place in range(self._path.shape[1]):
            arc = self._path[:, place] = entry[chunks, node]
            node = np.where(arc >= 0, self._arcs.near[arc], node)
        self._path[node != self._problem.home] = -1

    def sweep(self, depth_weight: float) -> bool:
        """Offer every chunk a new path; `depth_weight` prices a second on the way. False if a chunk has none."""
        problem = self._problem
        source, nodes = problem.home, problem.fabric.node_count
        source_order = self._rng.permutation(problem.fabric.rank_count)[source]
        pin_row = self._limits.pin_row[problem.shard]
        order = np.lexsort((self._rng.random(len(source)), pin_row, source_order))
        order = order[source[order] != self._sink[order]]
        _sweep(
            self._arcs, self._prices, self._limits, source, self._sink, problem.size, pin_row, self._path, order,
            self._searches, depth_weight, np.zeros(nodes), np.full(nodes, -1), np.full(self._path.shape[1], -1),
        )  # fmt: skip
        return bool((self._path[order, 0] >= 0).all())

    def flow(self) -> Flow:
        chunk, place = np.nonzero(self._path >= 0)
        route = self._arcs.route[self._path[chunk, place]]
        return Flow.of_trees(self._problem, np.ascontiguousarray(chunk), route, np.zeros(len(route), bool))


@allocating
def _search(
    arcs: Arcs, prices: LinkPrices, limits: Limits, source: int, pin_row: int, longest: int, depth_weight: float,
    by_hops: bool, cost: Floats, entry: Ints,
) -> None:  # fmt: skip
    _, far, _, connection, duration, out_start, _, _ = arcs
    resources, price, hop_counts, markup = prices.resources, prices.price, prices.hop_counts, prices.markup
    depth, restricted = np.full(len(entry), 0), pin_row > 0 or limits.has_exits
    for node in range(len(entry)):
        cost[node], entry[node] = np.inf, -1
    cost[source] = 0.0
    offers = [(0.0, source)]
    while offers:
        reached, node = heapq.heappop(offers)
        if reached > cost[node] or depth[node] == longest:
            continue
        for arc in range(out_start[node], out_start[node + 1]):
            child = far[arc]
            if cost[child] > reached:
                total = reached + connection_price(resources, price, hop_counts, markup, connection[arc])
                total += depth_weight * (LONG if by_hops else duration[arc])
                if total < cost[child] and (not restricted or permitted(limits, pin_row, source, node, child)):
                    cost[child], entry[child], depth[child] = total, arc, depth[node] + 1
                    heapq.heappush(offers, (total, child))


@inner
def _book_path(arcs: Arcs, prices: LinkPrices, path: Ints, sign: int, depth_weight: float) -> float:
    """Put a path's hops on the prices or take them off, and return what they cost."""
    cost = 0.0
    for arc in path:
        if arc < 0:
            break
        cost += book_at_price(prices, arcs.connection[arc], sign) + depth_weight * arcs.duration[arc]
    return cost


@kernel
@inner
def _sweep(
    arcs: Arcs, prices: LinkPrices, limits: Limits, source: Ints, sink: Ints, size: Floats, pin_row: Ints,
    path: IntMatrix, order: Ints, searches: int, depth_weight: float, cost: Floats, entry: Ints, fresh: Ints,
) -> None:  # fmt: skip
    """`cost`, `entry` and `fresh` are room to work in."""
    longest = len(fresh)
    searched_for, credit, each = (-1, -1), 0.0, searches / max(len(order), 1)
    for chunk in order:
        quote_for(prices, size[chunk])
        credit += each
        held = _book_path(arcs, prices, path[chunk], -1, depth_weight) if path[chunk, 0] >= 0 else np.inf
        for attempt in range(3):
            if attempt or searched_for != (source[chunk], pin_row[chunk]):
                searched_for, credit = (source[chunk], pin_row[chunk]), credit - 1
                # A first path that runs into the limit on hops is sought again, by hops alone.
                _search(
                    arcs,
                    prices,
                    limits,
                    source[chunk],
                    pin_row[chunk],
                    longest,
                    depth_weight,
                    attempt == 2,
                    cost,
                    entry,
                )
            arc = entry[sink[chunk]]
            for place in range(longest):
                fresh[place] = arc
                arc = entry[arcs.near[arc]] if arc >= 0 else -1
            offered = _book_path(arcs, prices, fresh, 1, depth_weight) if fresh[0] >= 0 else np.inf
            _book_path(arcs, prices, fresh, -1, depth_weight)
            if offered < held:
                held = offered
                for place in range(longest):
                    path[chunk, place] = fresh[place]
            if held < np.inf and (attempt or credit < 1 or held <= cost[sink[chunk]] * _STALE):
                break
        _book_path(arcs, prices, path[chunk], 1, depth_weight)
