"""Turns a pattern into hops: relays where a pair has no route, and drops the branches that a chunk does not need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Bools, FloatMatrix, Floats, IntMatrix, Ints, Ragged
from synth.compiled import kernel
from synth.solve.baselines.pattern import Pattern
from synth.solve.candidate import Flow
from synth.solve.problem.layout import Layout, Reach, best_relays
from synth.solve.problem.problem import Problem, least_hops

MOST_HOPS = 4_500_000


@dataclass(frozen=True, eq=False)
class RoutedSteps:
    """Hops in steps. Those of one step and connection may share a message."""

    problem: Problem
    chunk: Ints
    route: Ints
    reduce: Bools
    step: Ints
    wave: Ints  # by chunk: how many chunks take its tree before it
    depth: float  # the time that the longest chain of hops takes with empty messages

    def __len__(self) -> int:
        return len(self.chunk)

    @cached_property
    def connection(self) -> Ints:
        return self.problem.network.connection_of[self.route]

    def flow(self) -> Flow:
        return Flow.of_trees(self.problem, self.chunk, self.route, self.reduce)

    def floor(self) -> float:
        """No merging or pipelining of these hops is faster."""
        network = self.problem.network
        carried = np.bincount(self.connection, self.problem.size[self.chunk])
        used = np.flatnonzero(carried)
        return max(self.depth, float(network.loads(used, carried[used].astype(float)).max(initial=0.0)))

    def messages(self) -> Ragged:
        key = self.step * len(self.problem.network.connection_route) + self.connection
        hops = np.argsort(key, kind="stable")
        return Ragged.runs(key[hops], hops)


def routed_hops(problem: Problem) -> int:
    """About the fewest hops that any routing of this problem has."""
    return least_hops(problem.collective) * problem.chunks_per_shard // problem.network.symmetry.order


def route_pattern(pattern: Pattern, layout: Layout, problem: Problem) -> RoutedSteps | None:
    """None if some rank is out of reach, or the hops are too many."""
    if routed_hops(problem) > MOST_HOPS:
        return None
    collective, nodes = problem.collective, layout.fabric.node_count
    root, channel, wave = _assign(pattern, problem)
    keys, tree = np.unique(channel * nodes + root, return_inverse=True)
    chunks: list[Ints] = []
    routes, steps, depth = [], [], np.zeros(len(root))
    for inward, side in ((True, collective.sources), (False, collective.sinks)):
        group, groups = side[problem.shard], collective.groups
        if (groups.lengths[group] == 1).all() and (groups.firsts[group] == root).all():
            chunk = route = step = root[:0]
        else:
            reach = layout.inward if inward else layout.outward
            parent, when, delay = _trees(pattern, reach, keys % nodes, keys // nodes, inward=inward)
            chunk, far = np.empty((2, MOST_HOPS - sum(map(len, chunks))), np.int64)
            count = _prune(parent, delay, tree, root, group, groups.offsets, groups.values, chunk, far, depth)
            if count < 0:
                return None
            chunk, far = chunk[:count], far[:count]
            place = tree[chunk] * nodes + far
            route, step = reach.route[parent.ravel()[place], far], when.ravel()[place]
        chunks.append(chunk)
        routes.append(route)
        steps.append(step)
    last = steps[0].max(initial=0)
    chunk, step = np.concatenate(chunks), np.concatenate([last - steps[0], last + steps[1]])
    reduce = np.arange(len(chunk)) < len(chunks[0])
    return RoutedSteps(problem, chunk, np.concatenate(routes), reduce, step, wave, float(depth.max()))


def _assign(pattern: Pattern, problem: Problem) -> tuple[Ints, Ints, Ints]:
    """Each chunk's root, channel and wave."""
    collective, home = problem.collective, problem.home
    round_trip = ((collective.source_counts > 1) & (collective.sink_counts > 1))[problem.shard]
    place = np.arange(len(home))
    key = problem.shard if pattern.hubs is not None else problem.shard * collective.rank_count + home
    index = place - np.maximum.accumulate(np.where(np.diff(key, prepend=-1), place, 0))
    # With too few chunks to go round, the roots share out the channels.
    channel = (index + (home * (index.max() + 1) if pattern.hubs is None else 0)) % pattern.channels
    root = home if pattern.hubs is None else np.where(round_trip, pattern.hubs[channel], home)
    return root, channel, index // pattern.channels


def _trees(pattern: Pattern, reach: Reach, roots: Ints, channels: Ints, *, inward: bool) -> tuple[Ints, Ints, Floats]:
    """Tree by node: its parent, the step that brings it the chunk, and the delay from the root."""
    grow = pattern.reduce if inward and pattern.reduce else pattern.spread
    shape = len(roots), len(reach.route)
    parent, when, delay = np.full(shape, -1), np.full(shape, -1), np.zeros(shape)
    pace = max(int(reach.distance.max()), int(reach.inside.max()), 1)
    for channel in np.unique(channels).tolist():
        rows = slice(*np.searchsorted(channels, [channel, channel + 1]))
        src, dst, step = (np.array(part, np.int64, order="C") for part in grow(roots[rows], channel))
        rotation = (roots[rows] + channel + 1) * pattern.rotates_relays
        _embed(reach, roots[rows], rotation, src, dst, step * pace + 1, parent[rows], when[rows], delay[rows])
    return parent, when, delay


@kernel
def _embed(
    reach: Reach, roots: Ints, rotation: Ints, src: IntMatrix, dst: IntMatrix, step: Ints, parent: IntMatrix,
    when: IntMatrix, delay: FloatMatrix,
) -> None:  # fmt: skip
    """A node has one slot for a chunk, so a relayed send starts from the last rank on its way that has it."""
    ranks = len(reach.distance)
    way, tied = np.full(ranks + 1, 0), np.full(ranks, 0)
    for tree in range(len(roots)):
        when[tree, roots[tree]] = 0
        for edge in range(len(step)):
            node, goal = src[tree, edge], dst[tree, edge]
            if node < 0 or goal < 0 or when[tree, goal] >= 0 or when[tree, node] < 0:
                continue
            if reach.route[node, goal] < 0 and (max(node, goal) >= ranks or reach.distance[goal, node] < 0):
                continue
            way[0], length, first = node, 0, 0
            while node != goal:
                if reach.route[node, goal] >= 0:
                    node = goal
                else:
                    count = best_relays(reach, node, goal, tied)
                    node = tied[(rotation[tree] + goal) % count if rotation[tree] else 0]
                length += 1
                way[length] = node
                if when[tree, node] >= 0:
                    first = length
            for place in range(first, length):
                near, far = way[place], way[place + 1]
                parent[tree, far], when[tree, far] = near, max(step[edge] + place, when[tree, near] + 1)
                delay[tree, far] = delay[tree, near] + reach.delay[reach.route[near, far]]


@kernel
def _prune(
    parent: IntMatrix, delay: FloatMatrix, tree: Ints, root: Ints, group: Ints, group_start: Ints, members: Ints,
    chunks: Ints, nodes: Ints, depth: Floats,
) -> int:  # fmt: skip
    """List the nodes between each chunk's root and its group. Returns their number, or -1 on failure."""
    marked, count = np.full(parent.shape[1], -1), 0
    for chunk in range(len(tree)):
        marked[root[chunk]], deepest = chunk, 0.0
        for place in range(group_start[group[chunk]], group_start[group[chunk] + 1]):
            node = members[place]
            deepest = max(deepest, delay[tree[chunk], node])
            while marked[node] != chunk:
                if count == len(chunks) or parent[tree[chunk], node] < 0:
                    return -1
                marked[node], chunks[count], nodes[count] = chunk, chunk, node
                node = parent[tree[chunk], node]
                count += 1
        depth[chunk] += deepest
    return count
