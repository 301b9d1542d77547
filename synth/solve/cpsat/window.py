"""The part of a schedule that CP-SAT may rearrange: all of it, or a stretch of its messages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synth.arrays import Bools, Floats, Ints, Ragged, offsets_of
from synth.solve.candidate import Candidate, Flow
from synth.solve.problem.limits import FREE, Limits
from synth.solve.problem.problem import Problem
from synth.solve.timing import remaining_times, time_trees


@dataclass(frozen=True, eq=False)
class Window:
    """Candidate hops, of which the model takes one for each place that a node has in a chunk's tree.

    A place is `(chunk * nodes + node) * 2`, plus 1 in the tree that spreads. It also names the value held there.
    """

    candidate: Candidate  # with its messages in order of start
    first: int  # the messages `first .. last - 1` are replaced
    last: int
    chunk: Ints
    route: Ints
    reduce: Bools
    near: Ints  # the place nearer the root
    far: Ints  # the place that this hop would fill
    optional: Bools  # the far node only relays, so its place may stay empty
    held: Ints  # the candidate's message that has this hop, or -1
    mergeable: Bools
    is_whole: bool
    unreachable: set[int]  # places, other than roots, that no candidate can fill
    ready: dict[int, float]  # by place: when the messages before the window have done their part of it
    follows: dict[int, float]  # by place: how long the messages after the window need once it is complete
    free: Floats  # the same two by resource
    resource_follows: Floats

    @property
    def reads(self) -> Ints:
        return np.where(self.reduce, self.far, self.near)

    @property
    def writes(self) -> Ints:
        return np.where(self.reduce, self.near, self.far)

    @cached_property
    def size(self) -> int:
        """About how many Boolean variables its model has: one for each hop, and one for each pair that may merge."""
        network = self.candidate.problem.network
        connection = network.connection_of[self.route]
        together = np.bincount((2 * connection + self.reduce)[self.mergeable & network.rewards_merging[connection]])
        return len(self.route) + int((together * (together - 1) // 2).sum())

    def rebuilt(self, messages: list[list[int]]) -> Candidate:
        """The candidate with these messages of candidates in place of the window's."""
        flow, old = self.candidate.flow, self.candidate.messages
        chosen = Ragged.from_rows(messages)
        before, after = old.span(0, self.first), old.span(self.last, len(old))

        def spliced(kept: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([kept[before], new[chosen.values], kept[after]])

        chunk, route = spliced(flow.chunk, self.chunk), spliced(flow.route, self.route)
        lengths = np.concatenate([old.lengths[: self.first], chosen.lengths, old.lengths[self.last :]])
        new_flow = Flow.of_trees(flow.problem, chunk, route, spliced(flow.reduce, self.reduce))
        return time_trees(new_flow, Ragged(offsets_of(lengths), np.arange(len(chunk))))


class Windows:
    """Cuts windows from one candidate."""

    def __init__(self, candidate: Candidate, limits: Limits) -> None:
        order = np.argsort(candidate.start, kind="stable")
        self.candidate = candidate = Candidate(
            candidate.flow, candidate.messages.take(order), candidate.start[order], candidate.arrival[order]
        )
        flow, problem = candidate.flow, candidate.problem
        self._limits, self._nodes = limits, problem.fabric.node_count
        self._message = np.empty(len(flow), np.int64)
        self._message[candidate.messages.values] = candidate.messages.row_of_value
        routes = problem.network.routes
        self._src, self._dst = routes.src[flow.route], routes.dst[flow.route]
        self._root = problem.home.copy()
        read, written = np.zeros(flow.value_count, bool), np.zeros(flow.value_count, bool)
        read[flow.reads[flow.reduce]], written[flow.writes[~flow.reduce]] = True, True
        into_root, from_root = flow.reduce & ~read[flow.writes], ~flow.reduce & ~written[flow.reads]
        self._root[flow.chunk[into_root]] = self._dst[into_root]
        self._root[flow.chunk[from_root]] = self._src[from_root]
        self._near, self._far = self._places(flow.chunk, flow.route, flow.reduce)
        self._by_chunk = Ragged.group(flow.chunk, len(problem.size))

    def whole(self) -> Window:
        """Every hop that any pair of trees with the candidate's roots could have."""
        problem = self.candidate.problem
        collective, count = problem.collective, len(problem.network.routes)
        reduces = np.flatnonzero(collective.source_counts[problem.shard] > 1)
        spreads = np.flatnonzero(_spreads(problem))
        chunk = np.repeat(np.concatenate([reduces, spreads]), count)
        route = np.tile(np.arange(count), len(reduces) + len(spreads))
        reduce = np.arange(len(chunk)) < len(reduces) * count
        return self._window(
            0, len(self.candidate.messages), chunk, route, reduce, np.ones(len(chunk), bool), whole=True
        )

    def stretch(self, first: int, last: int, loose: Bools, choices: int, rng: np.random.Generator) -> Window:
        """Reorder these messages. The `loose` hops may also merge anew, or take one of a few other parents."""
        candidate, flow = self.candidate, self.candidate.flow
        hops = candidate.messages.span(first, last)
        between = candidate.problem.network.routes.between
        sources, routes = [hops], [flow.route[hops]]
        # Taking a branch from a relay could leave the relay with nothing to send.
        for hop in hops[loose[hops] & self._wanted(self._near[hops], flow.reduce[hops])].tolist():
            tree = self._by_chunk[flow.chunk[hop]]
            tree, root = tree[flow.reduce[tree] == flow.reduce[hop]], self._root[flow.chunk[hop]]
            if flow.reduce[hop]:
                others = between[self._src[hop], np.append(self._src[tree[self._message[tree] >= first]], root)]
            else:
                others = between[np.append(self._dst[tree[self._message[tree] < last]], root), self._dst[hop]]
            others = others[(others >= 0) & (others != flow.route[hop])]
            takes = candidate.problem.network.duration(candidate.problem.network.connection_of[others], flow.size[hop])
            others = others[np.argsort(takes * rng.lognormal(0, 0.7, len(others)))[:choices]]
            sources.append(np.full(len(others), hop))
            routes.append(others)
        like = np.concatenate(sources)
        shared = candidate.messages.lengths[self._message[like]] > 1
        route = np.concatenate(routes)
        return self._window(first, last, flow.chunk[like], route, flow.reduce[like], loose[like] | shared, whole=False)

    def _places(self, chunk: Ints, route: Ints, reduce: Bools) -> tuple[Ints, Ints]:
        routes = self.candidate.problem.network.routes
        src, dst = routes.src[route], routes.dst[route]
        near, far = (
            (chunk * self._nodes + node) * 2 + (~reduce & (node != self._root[chunk]))
            for node in (np.where(reduce, dst, src), np.where(reduce, src, dst))
        )
        return near, far

    def _wanted(self, place: Ints, reduce: Bools) -> Bools:
        problem = self.candidate.problem
        collective, groups = problem.collective, problem.collective.groups
        chunk, node = np.divmod(place // 2, self._nodes)
        group = np.where(reduce, collective.sources[problem.shard[chunk]], collective.sinks[problem.shard[chunk]])
        member = np.isin(group * self._nodes + node, groups.row_of_value * self._nodes + groups.values)
        wanted: Bools = member | (node == self._root[chunk])
        return wanted

    def _window(
        self, first: int, last: int, chunk: Ints, route: Ints, reduce: Bools, mergeable: Bools, *, whole: bool
    ) -> Window:
        candidate, flow, problem = self.candidate, self.candidate.flow, self.candidate.problem
        near, far = self._places(chunk, route, reduce)
        near_node, far_node, shard = near // 2 % self._nodes, far // 2 % self._nodes, problem.shard[chunk]
        able = np.stack([problem.fabric.can_multicast, problem.fabric.can_reduce])
        owner = np.where(problem.collective.source_counts[shard] == 1, self._root[chunk], FREE)
        keep = (
            able[reduce.astype(int), near_node] & able[reduce.astype(int), far_node] & (far_node != self._root[chunk])
        )
        keep &= self._limits.permits(shard, owner, near_node, far_node)
        chunk, route, reduce, near, far = chunk[keep], route[keep], reduce[keep], near[keep], far[keep]

        inside = candidate.messages.span(first, last)
        now = zip(self._far[inside].tolist(), flow.route[inside].tolist(), strict=True)
        message_of = dict(zip(now, self._message[inside].tolist(), strict=True))
        held = np.array([message_of.get(hop, -1) for hop in zip(far.tolist(), route.tolist(), strict=True)], np.int64)
        optional = ~self._wanted(far, reduce) & whole
        rootless = near[(near // 2 % self._nodes != self._root[chunk]) & whole]
        unreachable = set(np.setdiff1d(rootless, far).tolist())
        return Window(
            candidate, first, last, chunk, route, reduce, near, far, optional, held, mergeable[keep], whole,
            unreachable, *self._surroundings(first, last, np.unique(chunk)),
        )  # fmt: skip

    def _surroundings(
        self, first: int, last: int, chunks: Ints
    ) -> tuple[dict[int, float], dict[int, float], Floats, Floats]:
        candidate, flow, network = self.candidate, self.candidate.flow, self.candidate.problem.network
        needs, resource_follows = remaining_times(candidate, last)
        ready: dict[int, float] = {}
        follows: dict[int, float] = {}
        for hop in self._by_chunk.take(chunks).values.tolist():
            message, near, far = self._message[hop], int(self._near[hop]), int(self._far[hop])
            reads, writes = (far, near) if flow.reduce[hop] else (near, far)
            if message < first:
                ready[writes] = max(ready.get(writes, 0.0), candidate.arrival[message])
            elif message >= last:
                follows[reads] = max(follows.get(reads, 0.0), needs[message])
        connection = candidate.connection[:first]
        free = np.zeros(network.resource_count + 1)
        ends = candidate.start[:first, None] + network.occupation(connection, candidate.size[:first])
        np.maximum.at(free, network.connections.resources[connection], ends)
        return ready, follows, free[:-1], resource_follows


def whole_hops(problem: Problem) -> int:
    """About how many candidates the window of a whole problem has."""
    return _trees(problem) * len(problem.network.routes)


def whole_size(problem: Problem) -> int:
    """About how many Boolean variables the model of a whole problem has."""
    on_connection, merging = _trees(problem) * problem.network.symmetry.order, problem.network.rewards_merging
    return whole_hops(problem) + int(merging.sum()) * on_connection * (on_connection - 1) // 2


def _trees(problem: Problem) -> int:
    return int((problem.collective.source_counts[problem.shard] > 1).sum() + _spreads(problem).sum())


def _spreads(problem: Problem) -> Bools:
    collective = problem.collective
    spreads: Bools = ((collective.sink_counts > 1) | (collective.source_counts == 1))[problem.shard]
    return spreads
