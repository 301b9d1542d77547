"""The yardstick for groups that run at once: each has rings of its own in rank order, and all share the links.

The catalogue's rings pass through every rank of the fabric, which no library does for a group.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from synth.arrays import Ints
from synth.errors import InputError
from synth.hardware.fabric import Fabric
from synth.problem.feasibility import hops_from
from synth.problem.routes import find_routes
from synth.sketch.rules import Rules

_MOST_RINGS = 16
_MOST_STEPS = 32  # a ring's steps are all alike, so only so many are timed

Leg = list[tuple[int, float, float]]  # each link of a route, with its overhead and rate


class GroupRings:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric, self._routes = fabric, find_routes(fabric, Rules())
        self._joined = self._routes.between[: fabric.rank_count, : fabric.rank_count] >= 0
        self._hops_to: dict[int, Ints] = {}
        self._paths: dict[tuple[int, int], list[tuple[Leg, float]]] = {}

    def time(self, collective: str, groups: Ints, size: int) -> float:
        """Predicted seconds. `groups` has a row for each. All-to-all and permute send directly, as libraries do."""
        members = groups.shape[1]
        if collective == "permute":
            return self._timed([_pairs(groups, 1)], size, chained=False)
        if collective == "alltoall":
            return self._timed((_pairs(groups, shift) for shift in range(1, members)), size / members, chained=False)
        steps = (members - 1) * (2 if collective == "allreduce" else 1)
        timed = min(steps, _MOST_STEPS)
        turned = [self._turned(group, turn) for turn in range(self._ring_count(groups)) for group in groups]
        choices = [groups, np.concatenate([groups, groups[:, ::-1]]), *[np.array(turned)] * (len(turned) > len(groups))]
        times = [
            self._timed([_pairs(rings, 1)] * timed, size / members * len(groups) / len(rings), chained=True)
            for rings in choices
        ]
        return float(min(times) * steps / timed)

    def _ring_count(self, groups: Ints) -> int:
        """One for each of a group's ranks in a host, so that all their NICs carry a share."""
        counts = [np.unique(self._fabric.host_of[group], return_counts=True)[1] for group in groups]
        return min(max((int(each.max()) for each in counts if len(each) > 1), default=1), _MOST_RINGS)

    def _turned(self, group: Ints, turn: int) -> Ints:
        runs = np.split(group, np.flatnonzero(np.diff(self._fabric.host_of[group])) + 1)
        return np.concatenate([np.roll(run, -turn) for run in runs])

    def _timed(self, steps: Iterable[list[list[tuple[int, int]]]], size: float, *, chained: bool) -> float:
        """By the time rules, with each link serving its messages in turn. A chained step forwards the last one's."""
        free, finish = [0.0] * self._fabric.link_count, 0.0
        arrived: dict[tuple[int, int], float] = {}
        for step in steps:
            ready, arrived = arrived if chained else {}, {}
            sends = [(ready.get((ring, src), 0.0), ring, src, dst) for ring, row in enumerate(step) for src, dst in row]
            flying = [(time, ring, dst, self._path(src, dst)) for time, ring, src, dst in sends]
            while flying:  # a leg at a time, so that no message queues behind one that has yet to be relayed
                relayed = []
                for time, ring, dst, ((leg, latency), *rest) in sorted(flying, key=lambda message: message[0]):
                    start = max(time, *(free[link] for link, _, _ in leg))
                    for link, overhead, rate in leg:
                        free[link] = start + overhead + size / rate
                    arrived[ring, dst] = arrival = max(free[link] for link, _, _ in leg) + latency
                    finish = max(finish, arrival)
                    relayed += [(arrival, ring, dst, rest)] * bool(rest)
                flying = relayed
        return finish

    def _path(self, src: int, dst: int) -> list[tuple[Leg, float]]:
        """The routes, with their latencies, by the fewest relays."""
        if (src, dst) not in self._paths:
            self._paths[src, dst] = [self._leg(*ends) for ends in pairwise(self._stops(src, dst))]
        return self._paths[src, dst]

    def _stops(self, src: int, dst: int) -> list[int]:
        if dst not in self._hops_to:
            self._hops_to[dst] = hops_from(self._joined.T, dst)
        hops, stops = self._hops_to[dst], [src]
        while stops[-1] != dst:
            nearer = np.flatnonzero(self._joined[stops[-1]] & (hops == hops[stops[-1]] - 1))
            if not len(nearer):
                names = self._fabric.nodes
                raise InputError(f"{self._fabric.name}: nothing from {names[src]} reaches {names[dst]}: add a link")
            stops.append(int(nearer[np.abs(nearer - stops[-1]).argmin()]))  # on a mesh, one dimension after another
        return stops

    def _leg(self, src: int, dst: int) -> tuple[Leg, float]:
        fabric, links = self._fabric, self._routes.links[self._routes.between[src, dst]]
        links = links[links >= 0]
        leg = zip(links.tolist(), fabric.overhead[links].tolist(), fabric.bandwidth[links].tolist(), strict=True)
        return list(leg), float(fabric.latency[links].sum())


def _pairs(groups: Ints, shift: int) -> list[list[tuple[int, int]]]:
    return [list(zip(group, group[shift:] + group[:shift], strict=True)) for group in groups.tolist()]
