"""A workload on a fabric: the links that its steps use, what they cost, and the time that the simulator gives."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from synth.arrays import Ints
from synth.cost.simulator import MOVE, SIGNAL, WAIT, Loads, simulate
from synth.cost.workload import Workload
from synth.errors import InputError
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes

_MOST_ROUNDS = 16  # simulated. Later ones are taken to last as long as the last half of these


@dataclass(frozen=True)
class LocalCosts:
    """What work inside one GPU costs a thread block. The defaults are estimates: none was measured."""

    step: float = 0.2e-6  # seconds for each copy or reduction
    byte: float = 1 / 200e9  # seconds for each byte that it reads
    signal: float = 0.3e-6


FREE = LocalCosts(0.0, 0.0, 0.0)


class Simulation:
    """Prepared once, for any size, costs and number of instances."""

    def __init__(self, workload: Workload, fabric: Fabric, routes: Routes) -> None:
        self._workload, self._fabric, self._routes = workload, fabric, routes
        self._latency = np.append(routes.along(fabric.latency).sum(axis=1), 0.0)  # by route, then for none
        self._chunks, self._reply, self._reads = np.zeros((3, len(workload.kinds)))
        rows = []
        for kind, (rank, sources, targets, chunks, by_switch) in enumerate(workload.kinds):
            pulls = [self._route(source, rank) for source in sources if source != rank]
            pushes = [self._route(rank, target) for target in targets if target != rank]
            # A read from a peer needs its reply. A write is on its way while the thread goes on.
            self._chunks[kind], self._reply[kind] = chunks, self._latency[pulls].max(initial=0.0)
            reduces = len(sources) > 1 and not by_switch
            self._reads[kind] = len(sources) if reduces else not pulls + pushes
            links = [link for link in routes.links[pulls + pushes].ravel().tolist() if link >= 0]
            rows.append(Counter(set(links) if by_switch else links))
        shape = len(rows), max([1, *map(len, rows)])
        self._links, self._uses = np.full(shape, -1), np.zeros(shape)
        for kind, uses in enumerate(rows):
            self._links[kind, : len(uses)], self._uses[kind, : len(uses)] = list(uses), list(uses.values())
        self._signal_route = self._routes_of_signals()

    def time(
        self, chunk_bytes: float, costs: LocalCosts = FREE, *, instances: int = 1, rounds: int = 1, jitter: float = 0.0
    ) -> float:
        """Seconds, or infinity on a deadlock.

        The `instances` run side by side, and each runs `rounds` times over, on equal parts of every chunk. `jitter`
        varies each step's time by up to that share, with a fixed seed.
        """
        fabric, steps, size = self._fabric, self._workload.steps, self._chunks * chunk_bytes / instances / rounds
        held = self._uses * instances * (fabric.overhead[self._links] + size[:, None] / fabric.bandwidth[self._links])
        alone = np.maximum(held.max(axis=1), np.where(self._reads > 0, costs.step + self._reads * size * costs.byte, 0))
        with np.errstate(divide="ignore"):
            loads = Loads(size, size / alone, self._links, held / size[:, None])
        delay, moves = costs.signal + self._latency[self._signal_route], steps.action == MOVE
        delay[moves] = self._reply[steps.subject[moves]]
        steps = steps._replace(delay=delay, stretch=1 + jitter * np.random.default_rng(0).uniform(-1, 1, len(delay)))

        def after(count: int) -> float:
            return simulate(steps, loads, self._workload.first_counts.copy(), fabric.link_count, count)

        time = after(min(rounds, _MOST_ROUNDS))
        if rounds > _MOST_ROUNDS and time < np.inf:
            time += (time - after(_MOST_ROUNDS // 2)) * (rounds - _MOST_ROUNDS) / (_MOST_ROUNDS // 2)
        return time

    def _routes_of_signals(self) -> Ints:
        """By step: the route that a signal takes to whoever waits for it, or -1."""
        thread_start, action, subject, _, _ = self._workload.steps
        rank = np.repeat(np.array(self._workload.thread_ranks, np.int64), np.diff(thread_start))
        waiter, route = np.full(len(self._workload.counters), -1), np.full(len(action), -1)
        waiter[subject[action == WAIT]] = rank[action == WAIT]
        heard_by = waiter[subject[action == SIGNAL]]
        route[action == SIGNAL] = np.where(heard_by < 0, -1, self._routes.between[rank[action == SIGNAL], heard_by])
        return route

    def _route(self, src: int, dst: int) -> int:
        if (route := int(self._routes.between[src, dst])) < 0:
            names = self._fabric.nodes
            raise InputError(
                f"the plan sends from {names[src]} to {names[dst]}, and {self._fabric.name} has no route between "
                "them: give the model that it was written for"
            )
        return route
