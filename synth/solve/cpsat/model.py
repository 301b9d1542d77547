"""The CP-SAT model of a window: each chunk's route, the order on each link, and which chunks share a message."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from ortools.sat.python import cp_model

from synth.arrays import Floats, Ints
from synth.solve.cpsat.window import Window
from synth.solve.problem.limits import UNLIMITED

_TICKS = 2**22  # in the span of a window whose times have no common unit


@dataclass
class _Message:
    """A message that may be sent. Its first hop leads it: the others may join only if that one is carried."""

    connection: int
    hops: dict[int, cp_model.IntVar]
    sent: cp_model.IntVar
    start: cp_model.IntVar


def one_parent_per_place(sat: cp_model.CpModel, window: Window, hops: list[cp_model.IntVar]) -> None:
    parents, children = defaultdict(list), defaultdict(list)
    for taken, near, far in zip(hops, window.near.tolist(), window.far.tolist(), strict=True):
        parents[far].append(taken)
        children[near].append(taken)
    relays = set(window.far[window.optional].tolist())
    for place, options in parents.items():
        if place in relays:
            sat.add_at_most_one(options)
            sat.add(sum(options) <= sum(children[place]))
        else:
            sat.add_exactly_one(options)
    for place in sorted(relays | window.unreachable):
        for child in children[place]:
            sat.add_bool_or([~child, *parents.get(place, [])])


class Model:
    """Times are rounded down to whole ticks, so a bound on the model bounds the real problem."""

    def __init__(self, window: Window, lower_bound: float, max_hops: int) -> None:
        self.window, self.sat = window, cp_model.CpModel()
        problem = window.candidate.problem
        self._network, self._connection = problem.network, problem.network.connection_of[window.route]
        self._resources, self._reads, self._writes = self._network.connections.resources, window.reads, window.writes
        wire = problem.size[window.chunk, None] * self._network.connections.byte_time[self._resources[self._connection]]
        wire[self._resources[self._connection] < 0] = 0.0
        self.tick = self._choose_tick(wire)
        self._wire, self._overhead = self._ticks(wire), self._ticks(self._network.connections.overhead)
        self._latency, self._free = self._ticks(self._network.connections.latency), self._ticks(window.free)
        self._horizon = self._tick_of(window.candidate.time) + 1
        self._least = min(self._tick_of(lower_bound), self._horizon - 1)
        self._finish = self.sat.new_int_var(self._least, self._horizon, "")
        self._taken = [self.sat.new_bool_var("") for _ in window.route]
        self._complete = {
            place: self.sat.new_int_var(self._tick_of(window.ready.get(place, 0.0)), self._horizon, "")
            for place in np.union1d(window.near, window.far).tolist()
        }
        self._messages: list[_Message] = []
        self._intervals: dict[int, list[cp_model.IntervalVar]] = defaultdict(list)
        self._work: dict[int, list[cp_model.LinearExprT]] = defaultdict(list)

        one_parent_per_place(self.sat, window, self._taken)
        self._each_hop_is_in_a_message()
        for message in self._messages:
            self._message_holds_its_links(message)
        self._links_carry_one_message_at_a_time()
        self._hops_take_their_time()
        self._finish_follows_every_value()
        if window.is_whole:
            self._equal_chunks_keep_their_order()
            self._paths_stay_short(max_hops)
        self._hint_the_candidate()
        self.sat.minimize(self._finish)

    def messages_of(self, solver: cp_model.CpSolver) -> list[list[int]]:
        """The solution's messages in order of start, as lists of the window's candidates."""
        sent = sorted((m for m in self._messages if solver.value(m.sent)), key=lambda m: solver.value(m.start))
        return [[hop for hop, carried in message.hops.items() if solver.value(carried)] for message in sent]

    def _choose_tick(self, wire: Floats) -> float:
        """The common unit of all times if they have one, which makes proofs exact and much shorter."""
        window, connections = self.window, self._network.connections
        around = [*window.ready.values(), *window.follows.values()]
        times = np.concatenate(
            [wire.ravel(), connections.overhead, connections.latency, window.free, window.resource_follows, around]
        )
        picoseconds = times * 1e12
        if times.max() < 1e3 and np.allclose(picoseconds, np.round(picoseconds), rtol=1e-12, atol=0):
            unit = float(np.gcd.reduce(np.round(picoseconds).astype(np.int64))) * 1e-12
            if unit * _TICKS >= window.candidate.time:
                return unit
        return min(window.candidate.time / _TICKS, float(wire.max(axis=1).min()) / 4)

    def _ticks(self, seconds: Floats) -> Ints:
        return np.floor(seconds / self.tick + 1e-6).astype(np.int64)

    def _tick_of(self, seconds: float) -> int:
        return int(seconds / self.tick + 1e-6)

    def _each_hop_is_in_a_message(self) -> None:
        window, rewards_merging = self.window, self._network.rewards_merging
        open_on: dict[tuple[int, bool], list[_Message]] = defaultdict(list)
        for hop, connection in enumerate(self._connection.tolist()):
            merges = window.mergeable[hop] and rewards_merging[connection]
            earlier = open_on[connection, bool(window.reduce[hop])] if merges else []
            leads = self.sat.new_bool_var("") if earlier else self._taken[hop]
            for message in earlier:
                message.hops[hop] = self.sat.new_bool_var("")
                self.sat.add_implication(message.hops[hop], message.sent)
            if earlier:
                self.sat.add_exactly_one([~self._taken[hop], leads, *(message.hops[hop] for message in earlier)])
            free = int(self._free[self._resources[connection][self._resources[connection] >= 0]].max())
            start = self.sat.new_int_var(free, max(free, self._horizon), "")
            self._messages.append(_Message(connection, {hop: leads}, leads, start))
            earlier.append(self._messages[-1])

    def _message_holds_its_links(self, message: _Message) -> None:
        leader, *joiners = message.hops
        ends = []
        for step, resource in enumerate(self._resources[message.connection].tolist()):
            if resource < 0:
                break
            alone, extra = int(self._overhead[resource] + self._wire[leader, step]), self._wire[joiners, step].tolist()
            added = cp_model.LinearExpr.weighted_sum([message.hops[hop] for hop in joiners], extra)
            end: cp_model.LinearExprT = message.start + alone
            if joiners:
                length = self.sat.new_int_var(alone, alone + sum(extra), "")
                end = self.sat.new_int_var(0, self._horizon + alone, "")
                self.sat.add(length == alone + added)
                interval = self.sat.new_optional_interval_var(message.start, length, end, message.sent, "")
            else:
                interval = self.sat.new_optional_fixed_size_interval_var(message.start, alone, message.sent, "")
            self._intervals[resource].append(interval)
            self._work[resource].append(alone * message.sent + added)
            if follows := self._tick_of(self.window.resource_follows[resource]):
                self.sat.add(self._finish >= end + follows).only_enforce_if(message.sent)
            ends.append(end)
        for hop, carried in message.hops.items():
            self.sat.add(message.start >= self._complete[self._reads[hop]]).only_enforce_if(carried)
            for end in ends:
                arrival = end + int(self._latency[message.connection])
                self.sat.add(self._complete[self._writes[hop]] >= arrival).only_enforce_if(carried)

    def _links_carry_one_message_at_a_time(self) -> None:
        for resource, intervals in self._intervals.items():
            self.sat.add_no_overlap(intervals)
            # Implied, but it shows the linear relaxation that a link's whole load must fit.
            latency = int(
                self._latency[self._connection[(self._resources[self._connection] == resource).any(axis=1)]].min()
            )
            after = max(latency, self._tick_of(self.window.resource_follows[resource]))
            # It must also hold of a link that stays unused.
            if self._free[resource] + after <= (self._least if self.window.is_whole else self._horizon):
                self.sat.add(sum(self._work[resource]) + int(self._free[resource]) + after <= self._finish)

    def _hops_take_their_time(self) -> None:
        """Implied, but it holds before a hop's message is chosen."""
        resources = self._resources[self._connection]
        least = np.where(resources >= 0, self._wire + self._overhead[resources], 0).max(axis=1)
        for hop, ticks in enumerate((least + self._latency[self._connection]).tolist()):
            sent, arrived = self._complete[self._reads[hop]], self._complete[self._writes[hop]]
            self.sat.add(arrived >= sent + ticks).only_enforce_if(self._taken[hop])

    def _finish_follows_every_value(self) -> None:
        for place in np.unique(self._writes).tolist():
            self.sat.add(self._finish >= self._complete[place] + self._tick_of(self.window.follows.get(place, 0.0)))

    def _equal_chunks_keep_their_order(self) -> None:
        """A shard's chunks are interchangeable, so fix the order in which they reach one node: the candidate's."""
        window, problem = self.window, self.window.candidate.problem
        if problem.network.symmetry.order > 1 or (window.reduce.any() and not window.reduce.all()):
            return
        reached = self._candidate_times()
        for chunks in np.arange(len(problem.size)).reshape(-1, problem.chunks_per_shard):
            stride = 2 * problem.fabric.node_count
            known = [place for place in reached if place // stride == chunks[0]]
            if known:
                places = (max(known, key=reached.__getitem__) % stride + chunks * stride).tolist()
                for one, other in pairwise(sorted(places, key=lambda place: reached.get(place, 0))):
                    self.sat.add(self._complete[one] <= self._complete[other])

    def _paths_stay_short(self, max_hops: int) -> None:
        if max_hops < UNLIMITED:
            depth = {place: self.sat.new_int_var(0, max_hops, "") for place in self._complete}
            for hop, taken in enumerate(self._taken):
                self.sat.add(depth[self._writes[hop]] > depth[self._reads[hop]]).only_enforce_if(taken)

    def _candidate_times(self) -> dict[int, int]:
        reached: dict[int, int] = {}
        for hop in np.flatnonzero(self.window.held >= 0).tolist():
            place, arrival = int(self._writes[hop]), self._tick_of(self.window.candidate.arrival[self.window.held[hop]])
            reached[place] = max(reached.get(place, 0), arrival)
        return reached

    def _hint_the_candidate(self) -> None:
        held, hints = self.window.held, {}
        leader: dict[int, int] = {}
        for hop, message in enumerate(self._messages):
            hints[self._taken[hop].index] = self._taken[hop], int(held[hop] >= 0)
            merges = self.window.mergeable[hop] and self._network.rewards_merging[message.connection]
            leads = held[hop] >= 0 and (leader.setdefault(held[hop], hop) == hop or not merges)
            for other, carried in message.hops.items():
                hints[carried.index] = carried, int(leads and held[other] == held[hop])
            start = self._tick_of(self.window.candidate.start[held[hop]]) if leads else message.start.proto.domain[0]
            hints[message.start.index] = message.start, start
        reached = self._candidate_times()
        for place, complete in self._complete.items():
            hints[complete.index] = complete, max(reached.get(place, 0), complete.proto.domain[0])
        for variable, value in hints.values():
            self.sat.add_hint(variable, value)
