"""A device program's time with no clock to follow: each step starts when it can, and links are shared fairly."""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from synth.arrays import Floats, Ints
from synth.compiled import kernel
from synth.device.program import DeviceProgram, Move, Signal, Wait
from synth.errors import CheckError, InputError
from synth.hardware.fabric import Fabric
from synth.problem.routes import Routes


@dataclass(frozen=True)
class LocalCosts:
    """What work inside one GPU costs a thread block. The defaults are estimates: none was measured."""

    step: float = 0.2e-6  # seconds, for each copy or fold
    byte: float = 1 / 200e9  # seconds, for each byte that it reads
    signal: float = 0.3e-6


FREE = LocalCosts(0.0, 0.0, 0.0)


def self_timed(
    program: DeviceProgram, fabric: Fabric, routes: Routes, size: int, costs: LocalCosts, jitter: float = 0.0
) -> float:
    """Predicted seconds for the first call. `jitter` varies each move's time by up to that share, with a fixed seed."""
    return _Simulation(program, fabric, routes, size, costs, jitter).run()


class _Simulation:
    def __init__(
        self, program: DeviceProgram, fabric: Fabric, routes: Routes, size: int, costs: LocalCosts, jitter: float
    ) -> None:
        self._program, self._fabric, self._routes, self._costs, self._jitter = program, fabric, routes, costs, jitter
        self._threads, self._rng = program.calls[0], np.random.default_rng(0)
        self._chunk = size / program.collective.largest_weight / program.chunks_per_shard
        self._latency = routes.along(fabric.latency).sum(axis=1)
        self._counters, self._at = list(program.counters), [0] * len(self._threads)
        self._blocked: dict[int, deque[int]] = defaultdict(deque)
        self._waiter = {s.counter: thread.rank for thread in self._threads for s in thread.steps if isinstance(s, Wait)}
        # A thread that may go on, or (below zero) a signal that reaches its counter.
        self._events = [(0.0, thread) for thread in range(len(self._threads))]
        # Each thread has at most one move on the links: the share of it left, and the seconds it needs on each link.
        self._left = np.zeros(len(self._threads))
        self._links = np.zeros((len(self._threads), 1), np.int64)
        self._needs = np.zeros((len(self._threads), 1))
        self._after = np.zeros(len(self._threads))
        self._now, self._finish, self._stale = 0.0, 0.0, False

    def run(self) -> float:
        moving, rates = np.zeros(0, np.int64), np.zeros(0)
        while True:
            while self._events and self._events[0][0] <= self._now * (1 + 1e-9):
                self._happen(heapq.heappop(self._events)[1])
            if self._stale:
                moving, self._stale = np.flatnonzero(self._left), False
                rates = _fair_rates(self._links[moving], self._needs[moving], self._fabric.link_count)
            if not self._events and not len(moving):
                break
            ends = self._left[moving] / rates
            passed = min(float(ends.min(initial=np.inf)), self._events[0][0] - self._now if self._events else np.inf)
            self._now += passed
            self._left[moving] -= passed * rates
            for thread in moving[ends <= passed + 1e-9 * self._now].tolist():
                self._left[thread], self._stale = 0.0, True
                heapq.heappush(self._events, (self._now + self._after[thread], thread))
        if any(self._blocked.values()):
            raise CheckError("the plan deadlocks, so it has no time")
        return float(self._finish)

    def _happen(self, event: int) -> None:
        if event >= 0:
            self._go_on(event)
        elif self._blocked[~event]:
            self._go_on(self._blocked[~event].popleft())
        else:
            self._counters[~event] += 1

    def _go_on(self, number: int) -> None:
        thread = self._threads[number]
        while self._at[number] < len(thread.steps):
            step = thread.steps[self._at[number]]
            self._at[number] += 1
            if isinstance(step, Move):
                return self._begin(number, step)
            if isinstance(step, Signal):
                waiter = self._waiter.get(step.counter, thread.rank)
                route = self._routes.between[thread.rank, waiter]
                delay = self._costs.signal + (self._latency[route] if route >= 0 else 0.0)
                heapq.heappush(self._events, (self._now + delay, ~step.counter))
            elif self._counters[step.counter]:
                self._counters[step.counter] -= 1
            else:
                return self._blocked[step.counter].append(number)
        self._finish = self._now
        return None

    def _begin(self, number: int, move: Move) -> None:
        own, fabric, program = self._threads[number].rank, self._fabric, self._program
        size = move.sources[0].length * self._chunk / (1 if move.tile is None else program.tiles)
        pairs = [(span.rank, own) for span in move.sources if span.rank != own]
        # A read from a peer needs its reply; a write is on its way while the thread goes on.
        self._after[number] = max((self._latency[self._route(*pair)] for pair in pairs), default=0.0)
        pairs += [(own, span.rank) for span in move.targets if span.rank != own]
        scale = 1 + self._jitter * self._rng.uniform(-1, 1) if self._jitter else 1.0
        folds = (len(move.sources) - 1) * (not move.by_switch)
        local = (self._costs.step + size * self._costs.byte * (1 + folds)) * scale if folds or not pairs else 0.0
        if not pairs:
            heapq.heappush(self._events, (self._now + local, number))
            return
        links = self._routes.links[[self._route(*pair) for pair in pairs]].ravel()
        links = np.unique(links[links >= 0]) if move.by_switch else links[links >= 0]
        if len(links) > self._links.shape[1]:
            wider = ((0, 0), (0, len(links) - self._links.shape[1]))
            self._links, self._needs = np.pad(self._links, wider), np.pad(self._needs, wider)
        self._links[number, : len(links)], self._needs[number] = links, 0.0
        self._needs[number, : len(links)] = (fabric.overhead[links] + size / fabric.bandwidth[links]) * scale
        self._left[number], self._stale = 1.0, True
        self._after[number] += local

    def _route(self, src: int, dst: int) -> int:
        route = int(self._routes.between[src, dst])
        if route < 0:
            names = self._fabric.nodes
            raise InputError(
                f"the plan sends from {names[src]} to {names[dst]}, and {self._fabric.name} has no route between "
                "them: give the model that it was written for"
            )
        return route


@kernel
def _fair_rates(links: Ints, needs: Floats, link_count: int) -> Floats:
    """Max-min fair shares of time: all moves speed up together, and each stops when one of its links is full."""
    moves, width = links.shape
    pace, rates, spare = np.zeros(moves), np.zeros(moves), np.ones(link_count)
    for move in range(moves):
        pace[move] = 1 / needs[move].max()
    rising = moves
    while rising:
        demand = np.zeros(link_count)
        for move in range(moves):
            for place in range(width):
                demand[links[move, place]] += pace[move] * needs[move, place]
        rise = np.inf
        for link in range(link_count):
            if demand[link] > 0:
                rise = min(rise, spare[link] / demand[link])
        for link in range(link_count):
            spare[link] -= rise * demand[link]
        for move in range(moves):
            rates[move] += rise * pace[move]
            for place in range(width):
                if pace[move] > 0 and needs[move, place] > 0 and spare[links[move, place]] <= 1e-9:
                    pace[move], rising = 0.0, rising - 1
    return rates
