"""A device program's time with no clock to follow: each step starts when it can, and links are shared fairly."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints, offsets_of
from synth.compiled import kernel
from synth.errors import CheckError, InputError
from synth.gpu.device.program import DeviceProgram, Move, Signal
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes
from synth.schedule.sharing import fair_rates


@dataclass(frozen=True)
class LocalCosts:
    """What work inside one GPU costs a thread block. The defaults are estimates: none was measured."""

    step: float = 0.2e-6  # seconds, for each copy or fold
    byte: float = 1 / 200e9  # seconds, for each byte that it reads
    signal: float = 0.3e-6


FREE = LocalCosts(0.0, 0.0, 0.0)
_MOVE, _SIGNAL, _WAIT = range(3)


class Timer:
    """The first call of a program, as columns. Moves of one kind differ only in their place in the program."""

    def __init__(self, program: DeviceProgram, fabric: Fabric, routes: Routes, size: int) -> None:
        self._fabric, self._routes, threads = fabric, routes, program.calls[0]
        self._counters = np.array(program.counters, np.int64)
        self._ends = offsets_of(np.array([len(thread.steps) for thread in threads], np.int64))
        kinds: dict[tuple[object, ...], int] = {}
        examples: list[tuple[int, Move]] = []
        rows = []
        for own, steps, _ in threads:
            for step in steps:
                if isinstance(step, Move):
                    ranks = tuple(span.rank for span in step.sources), tuple(span.rank for span in step.targets)
                    key = own, ranks, step.sources[0].length, step.tile is None, step.by_switch
                    if (kind := kinds.setdefault(key, len(kinds))) == len(examples):
                        examples.append((own, step))
                    rows.append((_MOVE, kind, own))
                else:
                    rows.append((_SIGNAL if isinstance(step, Signal) else _WAIT, step.counter, own))
        self._action, self._subject, self._rank = np.array(rows, np.int64).reshape(-1, 3).T.copy()
        chunk = size / program.collective.largest_weight / program.chunks_per_shard
        self._describe(examples, chunk, program.tiles)

    def time(self, costs: LocalCosts, jitter: float = 0.0) -> float:
        """Predicted seconds. `jitter` varies each move's time by up to that share, with a fixed seed."""
        action, subject = self._action, self._subject
        moves, signals, waits = (np.flatnonzero(action == each) for each in (_MOVE, _SIGNAL, _WAIT))
        scale = 1 + jitter * np.random.default_rng(0).uniform(-1, 1, len(action))
        local = np.where(self._read > 0, costs.step + self._read * costs.byte, 0.0)
        # A fold keeps pace with the link that it reads or writes, unless it is the slower of the two.
        rest, kind = np.maximum(local - self._needs.max(axis=1), 0.0), subject[moves]
        after = np.zeros(len(action))
        after[moves] = self._reply[kind] + rest[kind] * scale[moves]
        waiter = np.full(len(self._counters), -1)
        waiter[subject[waits]] = self._rank[waits]
        heard_by = waiter[subject[signals]]
        route = np.where(heard_by < 0, -1, self._routes.between[self._rank[signals], heard_by])
        after[signals] = costs.signal + np.append(self._latency, 0.0)[route]
        links, needs, count = self._links, self._needs, self._fabric.link_count
        time = _simulate(self._ends, action, subject, after, scale, links, needs, self._counters.copy(), count)
        if time < 0:
            raise CheckError("the plan deadlocks, so it has no time")
        return time

    def _describe(self, examples: list[tuple[int, Move]], chunk: float, tiles: int) -> None:
        """For each kind: its links, its seconds on each, the wait for a reply, and the bytes of its local work."""
        fabric, routes = self._fabric, self._routes
        self._latency = routes.along(fabric.latency).sum(axis=1)
        self._reply, self._read = np.zeros((2, len(examples)))
        rows = []
        for kind, (own, move) in enumerate(examples):
            size = move.sources[0].length * chunk / (1 if move.tile is None else tiles)
            reads = [self._route(span.rank, own) for span in move.sources if span.rank != own]
            writes = [self._route(own, span.rank) for span in move.targets if span.rank != own]
            # A read from a peer needs its reply; a write is on its way while the thread goes on.
            self._reply[kind] = self._latency[reads].max(initial=0.0)
            folds = (len(move.sources) - 1) * (not move.by_switch)
            self._read[kind] = size * (1 + folds) if folds or not reads + writes else 0.0
            links = routes.links[reads + writes].ravel()
            links = np.unique(links[links >= 0]) if move.by_switch else links[links >= 0]
            rows.append((links, fabric.overhead[links] + size / fabric.bandwidth[links]))
        shape = len(rows), max([1, *(len(links) for links, _ in rows)])
        self._links, self._needs = np.zeros(shape, np.int64), np.zeros(shape)
        for kind, (links, needs) in enumerate(rows):
            self._links[kind, : len(links)], self._needs[kind, : len(links)] = links, needs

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
def _simulate(
    ends: Ints, action: Ints, subject: Ints, after: Floats, scale: Floats, links: IntMatrix, needs: FloatMatrix,
    counters: Ints, link_count: int,
) -> float:  # fmt: skip
    """When the last thread ends, or -1 if one never does."""
    threads = len(ends) - 1
    at, unfinished, now, finish = ends[:-1].copy(), threads, 0.0, 0.0
    # The threads blocked on each counter, as a linked queue.
    first, last, behind = np.full(len(counters), -1), np.full(len(counters), -1), np.full(threads, -1)
    # A thread that may go on, or (below zero) a signal that reaches its counter.
    events = [(0.0, thread) for thread in range(threads)]
    # Each thread has at most one move on the links.
    moving, movers, left, rates, stale = 0, np.full(threads, 0), np.zeros(threads), np.zeros(0), False
    its_links, its_needs = np.full((threads, links.shape[1]), 0), np.zeros((threads, links.shape[1]))
    while len(events) or moving:
        while len(events) and events[0][0] <= now * (1 + 1e-9):
            thread = heapq.heappop(events)[1]
            if thread < 0:
                counter, thread = ~thread, first[~thread]
                if thread < 0:
                    counters[counter] += 1
                    continue
                first[counter] = behind[thread]
            while True:
                step = at[thread]
                if step == ends[thread + 1]:
                    unfinished, finish = unfinished - 1, now
                    break
                at[thread] += 1
                which = subject[step]
                if action[step] == _SIGNAL:
                    heapq.heappush(events, (now + after[step], ~which))
                elif action[step] == _WAIT and counters[which]:
                    counters[which] -= 1
                elif action[step] == _WAIT:
                    if first[which] < 0:
                        first[which] = thread
                    else:
                        behind[last[which]] = thread
                    last[which], behind[thread] = thread, -1
                    break
                elif needs[which, 0] == 0:
                    heapq.heappush(events, (now + after[step], thread))
                    break
                else:
                    movers[moving], left[moving] = thread, 1.0
                    for place in range(links.shape[1]):
                        its_links[moving, place] = links[which, place]
                        its_needs[moving, place] = needs[which, place] * scale[step]
                    moving, stale = moving + 1, True
                    break
        if stale:
            rates, stale = fair_rates(its_links[:moving], its_needs[:moving], link_count), False
        passed = events[0][0] - now if len(events) else np.inf
        for move in range(moving):
            passed = min(passed, left[move] / rates[move])
        now += passed if passed < np.inf else 0.0
        for move in range(moving - 1, -1, -1):
            left[move] -= passed * rates[move]
            if left[move] <= 1e-9 * now * rates[move]:
                heapq.heappush(events, (now + after[at[movers[move]] - 1], movers[move]))
                moving, stale = moving - 1, True
                movers[move], left[move] = movers[moving], left[moving]
                for place in range(links.shape[1]):
                    its_links[move, place], its_needs[move, place] = its_links[moving, place], its_needs[moving, place]
    return -1.0 if unfinished else finish
