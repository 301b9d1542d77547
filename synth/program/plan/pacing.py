"""The order in which a plan takes a schedule's transfers, and when it expects each to happen."""

from __future__ import annotations

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints
from synth.compiled import kernel
from synth.schedule.arrivals import SLACK, arrival_times, links_used, transfer_bytes
from synth.schedule.schedule import Schedule
from synth.schedule.sharing import fair_rates

_ROUNDS = 2  # of playing backwards and then forwards


@kernel
def _fair_rates(links: IntMatrix, needs: FloatMatrix, link_count: int) -> Floats:
    return fair_rates(links, needs, link_count)


class Pacing(NamedTuple):
    order: Ints  # the transfers, each after those whose data it sends on
    start: Floats  # by transfer
    end: Floats


def by_clock(schedule: Schedule) -> Pacing:
    transfers = schedule.transfers
    return Pacing(np.arange(len(transfers)), transfers.start * (1 + SLACK), arrival_times(schedule))


def by_sharing(schedule: Schedule) -> Pacing:
    """As if each connection sent its most urgent ready transfer whenever it was idle, and links were shared fairly.

    Without a clock, chunks do not arrive in the schedule's order, and a connection that kept that order would stand
    idle behind a late one. Playing the transfers backwards shows which are urgent: those that end last.
    """
    network, (_, start, end) = _Network(schedule), by_clock(schedule)
    needs = _needs(schedule, start, end)
    feeds = _reversed(needs)
    tries = [network.play(needs, feeds, start)]
    for _ in range(_ROUNDS):
        end = tries[-1].end if len(tries) > 1 else end
        tries.append(network.play(needs, feeds, -network.play(feeds, needs, -end).end))
    return min(tries, key=lambda pacing: pacing.end.max(initial=0.0))


def time_in_order(schedule: Schedule, turns: list[list[int]]) -> float:
    """Predicted seconds if each connection keeps the schedule's order, and each transfer waits for its `turns`.

    It ignores latency and what a runtime adds, and is many times quicker to find than a lowered plan's own time.
    """
    network, (_, start, end) = _Network(schedule), by_clock(schedule)
    needs, latest = _needs(schedule, start, end), dict[int, int]()
    for transfer, (connection, earlier) in enumerate(zip(network.connection, turns, strict=True)):
        needs[transfer] += [other for other in (latest.get(connection, -1), *earlier) if other >= 0]
        latest[connection] = transfer
    return float(network.play(needs, _reversed(needs), start).end.max(initial=0.0))


def _reversed(needs: list[list[int]]) -> list[list[int]]:
    feeds: list[list[int]] = [[] for _ in needs]
    for transfer, earlier in enumerate(needs):
        for other in earlier:
            feeds[other].append(transfer)
    return feeds


def _needs(schedule: Schedule, start: Floats, end: Floats) -> list[list[int]]:
    """For each transfer, those that brought its chunks to the sender before it left."""
    transfers, ends = schedule.transfers, end.tolist()
    brought: dict[tuple[int, int], list[int]] = defaultdict(list)
    needs = []
    rows = zip(transfers.src.tolist(), transfers.dst.tolist(), transfers.chunks.tolist(), start.tolist(), strict=True)
    for transfer, (src, dst, chunks, leaves) in enumerate(rows):
        needs.append(sorted({other for chunk in chunks for other in brought[src, chunk] if ends[other] <= leaves}))
        for chunk in chunks:
            brought[dst, chunk].append(transfer)
    return needs


class _Network:
    def __init__(self, schedule: Schedule) -> None:
        fabric, transfers, routes = schedule.fabric, schedule.transfers, links_used(schedule)
        links, rows = routes.values, routes.row_of_value
        places = rows, np.arange(len(links)) - routes.offsets[rows]
        shape = len(routes), int(routes.lengths.max(initial=1))
        self._links, self._seconds = np.zeros(shape, np.int64), np.zeros(shape)
        self._links[places] = links
        self._seconds[places] = fabric.overhead[links] + transfer_bytes(schedule)[rows] / fabric.bandwidth[links]
        self._link_count = fabric.link_count
        self.connection: list[int] = (transfers.src * fabric.node_count + transfers.dst).tolist()

    def play(self, needs: list[list[int]], feeds: list[list[int]], priority: Floats) -> Pacing:
        """The lowest priority goes first."""
        connection, keys, missing = self.connection, priority.tolist(), [len(earlier) for earlier in needs]
        start, end, left = np.zeros(len(needs)), np.zeros(len(needs)), np.ones(len(needs))
        queues: dict[int, list[tuple[float, int]]] = defaultdict(list)
        ready, freed = [transfer for transfer, count in enumerate(missing) if not count], list[int]()
        order, busy, moving, now = list[int](), set[int](), np.zeros(0, np.int64), 0.0
        while True:
            for transfer in ready:
                heapq.heappush(queues[connection[transfer]], (keys[transfer], transfer))
            idle = [each for each in {*freed, *(connection[t] for t in ready)} - busy if queues[each]]
            begun = [transfer for _, transfer in sorted(heapq.heappop(queues[each]) for each in idle)]
            busy.update(idle)
            order += begun
            start[begun] = now
            if not len(moving := np.append(moving, np.array(begun, np.int64))):
                return Pacing(np.array(order, np.int64), start, end)
            rates = _fair_rates(self._links[moving], self._seconds[moving], self._link_count)
            remaining = left[moving] / rates
            passed = float(remaining.min())
            now += passed
            left[moving] -= passed * rates
            done = remaining <= passed + SLACK * now
            end[moving[done]] = now
            ended, moving, ready = moving[done].tolist(), moving[~done], []
            busy.difference_update(freed := [connection[transfer] for transfer in ended])
            for transfer in ended:
                for later in feeds[transfer]:
                    missing[later] -= 1
                    ready += [later] * (not missing[later])
