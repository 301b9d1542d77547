"""Start times for routed transfers, by simulation: each goes once its slots and its links allow, the most urgent first.

`solve.dispatch` does this for trees, whose chunks it may merge. Here the messages are given, and slots are reused.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.solve.algorithm.steps import READ, UntimedTransfers
from synth.solve.problem.network import Network
from synth.solve.timing import CLEARANCE

_READY, _ARRIVED, _FREED = range(3)
_MOST_ATTEMPTS = 3
_MOST_PASSES, _HOPS_IN_ALL_PASSES = 200, 1_000_000


class Starts:
    def __init__(self, steps: UntimedTransfers, network: Network, connection: Ints, size: Floats) -> None:
        runs, row, offsets = steps.runs, steps.chunks.row_of_value, steps.chunks.offsets
        self._row, self.duration = row, network.duration(connection, size)
        self._reads, self._writes = (Ragged(offsets, side).tolist() for side in (runs.reads, runs.writes))
        resources, held = network.connections.resources[connection].tolist(), network.occupation(connection, size)
        self._links = [
            [pair for pair in zip(*each, strict=True) if pair[0] >= 0]
            for each in zip(resources, held.tolist(), strict=True)
        ]
        self._link_count = network.resource_count
        # In an exchange each transfer writes what the other reads, so neither can wait for the other to start.
        before = runs.before[runs.writes]
        exchanged = (before >= 0) & (runs.kind[before] == READ) & (runs.last_step[before] == steps.step[row])
        self._exchanges, self._read_run = (row[exchanged], before[exchanged]), runs.reads
        awaited = np.append(runs.before[runs.reads], np.where(exchanged, runs.before[before], before))
        waiter, awaited = np.tile(row, 2)[awaited >= 0], awaited[awaited >= 0]
        grouped = Ragged.group(awaited, len(runs.before))
        self._waiters = Ragged(grouped.offsets, waiter[grouped.values]).tolist()
        self._waits = np.bincount(waiter, minlength=len(steps)).tolist()
        self._members = np.bincount(np.append(runs.reads, runs.writes)).tolist()

    def longest_chain_first(self) -> Ints:
        """The transfers, by how long the chain of those that wait for each one is."""
        chain, duration, waiters = [0.0] * len(self.duration), self.duration.tolist(), self._waiters
        after: dict[int, float] = {}

        def longest(runs: list[int]) -> float:
            for run in runs:
                if run not in after:
                    after[run] = max(map(chain.__getitem__, waiters[run]), default=0.0)
            return max(map(after.__getitem__, runs))

        for row in range(len(chain) - 1, -1, -1):
            chain[row] = max(duration[row] + longest(self._writes[row]), longest(self._reads[row]))
        return np.argsort(-np.round(np.array(chain) / max(chain), 9), kind="stable")

    def attempts(self, order: Ints) -> Iterator[Floats]:
        """`order` lists the most urgent first. None is found if an exchange cannot be read before it is overwritten.

        Holding back one exchange can make the delays of others needless, so the order that results is tried afresh.
        """
        for _ in range(_MOST_ATTEMPTS):
            if (found := self._find(order)) is None:
                return
            start, delayed = found
            yield start
            if not delayed:
                return
            order = np.argsort(start, kind="stable")

    def _find(self, order: Ints) -> tuple[Floats, bool] | None:
        release, (writer, read) = np.zeros(len(order)), self._exchanges
        for _ in range(min(_MOST_PASSES, max(4, _HOPS_IN_ALL_PASSES // len(self._row)))):
            start = np.array(self._simulate(order.tolist(), np.argsort(order).tolist(), release.tolist()))
            last_read, least = np.zeros(len(self._members)), np.zeros(len(order))
            np.maximum.at(last_read, self._read_run, start[self._row])
            np.maximum.at(least, writer, last_read[read] * CLEARANCE - self.duration[writer])
            if not (early := least > start).any():
                return start, bool(release.any())
            release[early] = least[early]
        return None

    def _simulate(self, order: list[int], urgency: list[int], release: list[float]) -> list[float]:
        missing, waits, duration = self._members.copy(), self._waits.copy(), self.duration.tolist()
        events = sorted((release[row], _READY, row) for row, count in enumerate(waits) if not count)
        busy, queues = [False] * self._link_count, [list[int]() for _ in range(self._link_count)]
        offers: list[tuple[int, int]] = []  # a transfer's urgency, and the link that it has queued for or -1
        start, now = [0.0] * len(order), 0.0

        def complete(runs: list[int]) -> None:
            for run in runs:
                missing[run] -= 1
                for row in () if missing[run] else self._waiters[run]:
                    waits[row] -= 1
                    if not waits[row]:
                        heappush(events, (max(now, release[row]), _READY, row))

        while events:
            soon = events[0][0] * (1 + 1e-11)
            while events and events[0][0] <= soon:
                now, kind, subject = heappop(events)
                if kind == _READY:
                    heappush(offers, (urgency[subject], -1))
                elif kind == _ARRIVED:
                    complete(self._writes[subject])
                else:
                    busy[subject] = False
                    if queues[subject]:
                        heappush(offers, (heappop(queues[subject]), subject))
            while offers:
                place, queued_for = heappop(offers)
                row = order[place]
                for link, _ in self._links[row]:
                    if busy[link]:
                        heappush(queues[link], place)
                        break
                else:
                    start[row] = now
                    for link, seconds in self._links[row]:
                        busy[link] = True
                        heappush(events, (now + seconds, _FREED, link))
                    heappush(events, (now + duration[row], _ARRIVED, row))
                    complete(self._reads[row])
                if queued_for >= 0 and queues[queued_for] and not busy[queued_for]:
                    heappush(offers, (heappop(queues[queued_for]), queued_for))
        return start
