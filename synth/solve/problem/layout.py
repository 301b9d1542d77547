"""What the algorithms know of a fabric: who reaches whom, at what cost, and how the ranks nest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints, Ragged
from synth.compiled import inner, kernel
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.routes import Routes
from synth.solve.problem.network import Network

_PROBE_BYTES = 4096  # pairs are compared by the time of a message of this size
_LEVEL_JUMP = 1.2  # pairs are a level farther apart where that time jumps by this factor
_MOST_PADDING = 4  # places in the grid for each rank


class Reach(NamedTuple):
    """Routes in one direction. A reduction runs against its tree's edges, so that tree grows on reversed routes."""

    route: IntMatrix  # node by node, or -1
    cost: Floats  # by route
    delay: Floats  # by route: the time of an empty message
    neighbour_start: Ints
    neighbours: Ints  # the ranks to which each rank has a route
    distance: IntMatrix  # [b, a]: the fewest transfers from rank a to rank b, or -1
    inside: IntMatrix  # the same, but by the routes inside a host if some host's ranks are also joined from outside


@dataclass(frozen=True, eq=False)
class Layout:
    fabric: Fabric
    routes: Routes

    @property
    def count(self) -> int:
        return self.fabric.rank_count

    @cached_property
    def cost(self) -> Floats:
        """By route, then infinity for the -1 of a pair with none."""
        fabric, along = self.fabric, self.routes.along
        probe = along(fabric.latency + _PROBE_BYTES / fabric.bandwidth).sum(axis=1)
        return np.append(probe + along(fabric.overhead).max(axis=1), np.inf)

    @cached_property
    def outward(self) -> Reach:
        along = self.routes.along
        delay = along(self.fabric.latency).sum(axis=1) + along(self.fabric.overhead).max(axis=1)
        route, inside = self._without_detours()
        neighbours = self._neighbours(route)
        distance = _distances(route, *neighbours)
        return Reach(route, self.cost, delay, *neighbours, distance, distance if inside is None else inside)

    @cached_property
    def inward(self) -> Reach:
        reach = self.outward
        route, distance, inside = (table.T.copy() for table in (reach.route, reach.distance, reach.inside))
        return Reach(route, reach.cost, reach.delay, *self._neighbours(route), distance, inside)

    def _without_detours(self) -> tuple[Ints, Ints | None]:
        """Drop the routes that leave a host to join ranks that relays inside it can join. Also those distances."""
        fabric, routes = self.fabric, self.routes
        home, between_ranks = fabric.host_of[routes.src], np.maximum(routes.src, routes.dst) < self.count
        local = np.flatnonzero((home != NO_HOST) & (home == fabric.host_of[routes.dst]) & between_ranks)
        links = routes.links[local]
        leaves = ((fabric.host_of[fabric.link_dst[links]] != home[local, None]) & (links >= 0)).any(axis=1)
        if not leaves.any():
            return routes.between, None
        staying, detours = np.where(np.isin(routes.between, local[~leaves]), routes.between, -1), local[leaves]
        inside = _distances(staying, *self._neighbours(staying))
        needless = detours[inside[routes.dst[detours], routes.src[detours]] > 0]
        return np.where(np.isin(routes.between, needless), -1, routes.between), inside

    def _neighbours(self, route: Ints) -> tuple[Ints, Ints]:
        src, dst = np.nonzero(route[: self.count, : self.count] >= 0)
        return np.searchsorted(src, np.arange(self.count + 1)), dst.copy()

    @cached_property
    def levels(self) -> list[Ints]:
        """Nested clusters, the outermost first. Each level labels a rank with the least rank of its cluster."""
        count, host = self.count, self.fabric.host_of[: self.count]
        costs = np.unique(self.cost[:-1])
        jumps = costs[1:][costs[1:] > _LEVEL_JUMP * costs[:-1]]
        tier = np.append(np.searchsorted(jumps, self.cost[:-1], "right"), 2 * len(jumps) + 2)
        apart = tier[self.routes.between[:count, :count]] + (len(jumps) + 1) * (host[:, None] != host)
        order, gap = _nearest_first(np.minimum(apart, apart.T))
        levels = []
        for width in np.unique(gap[1:])[:0:-1]:
            starts = np.flatnonzero(np.append(True, gap[1:] >= width))
            labels = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=count))
            levels.append(labels[np.argsort(order)])
        return levels

    @cached_property
    def order(self) -> Ints:
        """The ranks, with each cluster's together."""
        return np.lexsort([np.arange(self.count), *self.levels[::-1]])

    @cached_property
    def grid(self) -> Ints:
        """The ranks with one axis per level. A cluster smaller than its like repeats its members."""
        for depth in range(len(self.levels), 0, -1):
            grid = self._padded(self.levels[:depth])
            if grid is not None:
                return grid
        return self.order

    def _padded(self, levels: list[Ints]) -> Ints | None:
        grid = np.arange(self.count)
        for labels in [*levels[::-1], np.zeros(self.count, np.int64)]:
            names, cluster = np.unique(labels[grid.reshape(len(grid), -1)[:, 0]], return_inverse=True)
            members = Ragged.group(cluster, len(names))
            places = np.arange(members.lengths.max()) % members.lengths[:, None]
            if places.size * grid[0].size > _MOST_PADDING * self.count:
                return None
            grid = grid[members.values[members.offsets[:-1, None] + places]]
        whole: Ints = grid[0]
        return whole

    @cached_property
    def boxes(self) -> list[Ints]:
        """The hosts, or the innermost clusters where hosts do not group the ranks."""
        labels = self.fabric.host_of[: self.count]
        if len(np.unique(labels)) in (1, self.count):
            labels = self.levels[-1] if self.levels else np.zeros(self.count, np.int64)
        firsts = np.sort(np.unique(labels[self.order], return_index=True)[1])
        return [np.flatnonzero(labels == label) for label in labels[self.order[firsts]]]


def side_by_side(clusters: list[Ints]) -> Ints:
    """One row per cluster. The smaller ones repeat their members."""
    width = max(map(len, clusters))
    return np.array([np.resize(ranks, width) for ranks in clusters])


_known: WeakKeyDictionary[Network, Layout] = WeakKeyDictionary()


def layout_of(network: Network) -> Layout:
    """One layout serves all the algorithms."""
    return _known.setdefault(network, Layout(network.fabric, network.routes))


def _nearest_first(apart: Ints) -> tuple[Ints, Ints]:
    """Prim's order, in which every cluster is a run, and how far each rank is from those before it."""
    order, gap, nearest = np.zeros(len(apart), np.int64), np.zeros(len(apart), np.int64), apart[0].astype(float)
    left = np.ones(len(apart), bool)
    for place in range(1, len(apart)):
        left[order[place - 1]] = False
        nearest = np.where(left, np.minimum(nearest, apart[order[place - 1]]), np.inf)
        order[place], gap[place] = nearest.argmin(), nearest.min()
    return order, gap


@inner
def best_relays(reach: Reach, node: int, goal: int, tied: Ints) -> int:
    """Fill `tied` with the next ranks on the cheapest ways with the fewest transfers. Returns their number."""
    distance = reach.inside if reach.inside[goal, node] > 0 else reach.distance
    least, count = np.inf, 0
    for place in range(reach.neighbour_start[node], reach.neighbour_start[node + 1]):
        rank = reach.neighbours[place]
        if distance[goal, rank] == distance[goal, node] - 1:
            cost = reach.cost[reach.route[node, rank]]
            if reach.route[rank, goal] >= 0:
                cost += reach.cost[reach.route[rank, goal]]
            if cost < least * (1 - 1e-9):
                least, count = cost, 0
            if cost <= least * (1 + 1e-9):
                tied[count] = rank
                count += 1
    return count


@kernel
def _distances(route: IntMatrix, start: Ints, neighbours: Ints) -> Ints:
    """Searches from the ranks not yet reached, which is quick on dense fabrics too."""
    count = len(start) - 1
    distance, left = np.full((count, count), -1), np.full(count, 0)
    for goal in range(count):
        waiting, before, depth = 0, -1, 1
        for rank in range(count):
            if rank == goal or route[rank, goal] >= 0:
                distance[goal, rank] = rank != goal
            else:
                left[waiting] = rank
                waiting += 1
        while waiting != before:
            before, waiting = waiting, 0
            for entry in range(before):
                rank = left[entry]
                for place in range(start[rank], start[rank + 1]):
                    if distance[goal, neighbours[place]] == depth:
                        distance[goal, rank] = depth + 1
                        break
                if distance[goal, rank] < 0:
                    left[waiting] = rank
                    waiting += 1
            depth += 1
    return distance
