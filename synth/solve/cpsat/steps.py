"""The CP-SAT model of a schedule in a few synchronous steps, as in SCCL. It is far smaller than one with start times.

In each step a connection carries at most one message, and the step lasts as long as its busiest link needs.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
from ortools.sat.python import cp_model

from synth.solve.cpsat.model import one_parent_per_place
from synth.solve.cpsat.window import Window

_TICKS = 12  # for a chunk on the fastest link, so that a half, a third and a quarter of its rate are exact


class StepModel:
    def __init__(self, window: Window, steps: int, to_beat: float) -> None:
        self.window, self.sat = window, cp_model.CpModel()
        problem, network = window.candidate.problem, window.candidate.problem.network
        self._links, self._connection = network.connections, network.connection_of[window.route]
        self.tick = float(problem.size.min() * self._links.byte_time.min()) / _TICKS
        self._at = [[self.sat.new_bool_var("") for _ in range(steps)] for _ in window.route]
        taken = [self.sat.new_bool_var("") for _ in window.route]
        for own, options in zip(taken, self._at, strict=True):
            self.sat.add_exactly_one([~own, *options])
        one_parent_per_place(self.sat, window, taken)
        self._values_are_complete_when_read(steps)
        most = int(min(max(to_beat - steps * self._links.latency.min(), 0.0) / self.tick, 1 << 40))
        length = sum(self._length_of(step, most) for step in range(steps))
        self.sat.add(length <= most)
        self.sat.minimize(length)

    def messages_of(self, solver: cp_model.CpSolver) -> list[list[int]]:
        messages = defaultdict(list)
        for hop, options in enumerate(self._at):
            for step in (step for step, chosen in enumerate(options) if solver.value(chosen)):
                messages[step, self._connection[hop], self.window.reduce[hop]].append(hop)
        return [messages[key] for key in sorted(messages)]

    def _values_are_complete_when_read(self, steps: int) -> None:
        reads, writes, writers = self.window.reads.tolist(), self.window.writes.tolist(), defaultdict(list)
        for hop, place in enumerate(writes):
            writers[place].append(hop)
        ready = {place: [self.sat.new_bool_var("") for _ in range(steps)] for place in writers}
        for place, before in ready.items():
            for one, other in pairwise(before):
                self.sat.add_implication(one, other)
            for step in range(steps):
                for hop in writers[place]:
                    self.sat.add_implication(self._at[hop][step], ~before[step])
                if not self.window.reduce[writers[place][0]]:
                    self.sat.add(before[step] == sum(each for hop in writers[place] for each in self._at[hop][:step]))
        for place, options in zip(reads, self._at, strict=True):
            for step, chosen in enumerate(options if place in ready else ()):
                self.sat.add_implication(chosen, ready[place][step])

    def _length_of(self, step: int, most: int) -> cp_model.IntVar:
        links, size = self._links, self.window.candidate.problem.size[self.window.chunk]
        length, loads = self.sat.new_int_var(0, most, ""), defaultdict[int, list[cp_model.LinearExprT]](list)
        for connection in np.unique(self._connection).tolist():
            hops, sent = np.flatnonzero(self._connection == connection).tolist(), self.sat.new_bool_var("")
            for hop in hops:
                self.sat.add_implication(self._at[hop][step], sent)
            for resource in (each for each in links.resources[connection].tolist() if each >= 0):
                ticks = np.rint(size[hops] * links.byte_time[resource] / self.tick).astype(np.int64).tolist()
                carried = cp_model.LinearExpr.weighted_sum([self._at[hop][step] for hop in hops], ticks)
                loads[resource] += [carried, min(round(links.overhead[resource] / self.tick), most + 1) * sent]
        for parts in loads.values():
            self.sat.add(sum(parts) <= length)
        return length
