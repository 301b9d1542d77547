"""Lays several tiles of a plan over each other on a model's links, and simulates the outcome."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints, Ragged
from synth.compiled import kernel
from synth.cost.simulation import JITTER, Simulation
from synth.cost.workload import Work, Workload
from synth.model.hardware.fabric import Fabric
from synth.model.routes import occupation, plain_routes
from synth.runtime.network.interpreter import RECEIVES_AHEAD
from synth.runtime.network.timetable import TICK, SendTimetable, messages_of
from synth.runtime.ordered_plan import OrderedPlan

_QUEUE = 0.5  # of a message: so much may wait at a link, so that a late successor leaves no gap
_SLACK = 0.5  # of a message's time: how much later than its arrival its data is counted on
_STAGGERS = (0.05, 0.3, 1.0, 4.0)  # by how many of its periods a tile is less urgent than the one before


class Pipeline:
    """A plan's messages on a model that has a route for each."""

    def __init__(self, ordered: OrderedPlan, fabric: Fabric) -> None:
        self.messages = messages = messages_of(ordered)
        self._fabric, self._routes, plan = fabric, plain_routes(fabric), ordered.plan
        route = np.array([self._routes.between[each.src, each.dst] for each in messages], np.int64)
        self.is_routed = bool((route >= 0).all())
        self._links, self._latency = self._routes.links[route], self._routes.along(fabric.latency).sum(axis=1)[route]
        taken = self._routes.links[np.unique(route)]
        rates = np.append(fabric.bandwidth, np.inf)[taken]
        # Connections share a link, or one runs into a link that is slower than its first.
        self.crowds = bool((np.bincount(taken[taken >= 0]) > 1).any() or (rates < rates[:, :1]).any())
        shares = plan.collective.shard_bytes / plan.collective.shard_bytes.sum() / plan.chunks_per_shard
        self._shares = np.array([shares[np.array(each.chunks) // plan.chunks_per_shard].sum() for each in messages])
        after = Ragged.from_rows(each.after for each in messages)
        by_need = Ragged.group(after.values, len(messages))
        self._waits, self._followers = after.lengths, Ragged(by_need.offsets, after.row_of_value[by_need.values])

    def mean_message(self, total_bytes: float) -> float:
        """Its bytes, in a call of one tile."""
        return float(self._shares.mean()) * total_bytes

    def load(self, total_bytes: float, tiles: int) -> float:
        """The seconds for which the busiest link is busy."""
        return tiles * float(self._by_link(self._seconds(total_bytes / tiles)).max())

    def timetable(self, total_bytes: float, tiles: int, holds: bool) -> SendTimetable:
        """By list scheduling, with the messages first that have the longest way to go."""
        seconds = self._seconds(total_bytes / tiles)
        busy, longest = self._by_link(seconds), seconds.max(axis=1)
        queue = _QUEUE * busy / np.maximum(self._by_link(np.ones_like(seconds)), 1)
        slack, followers = _SLACK * longest, self._followers
        remaining = longest + self._latency + slack
        for message in reversed(range(len(remaining))):
            remaining[message] += remaining[followers[message]].max(initial=0.0)
        trials = []
        for stagger in _STAGGERS[: 1 if tiles == 1 else None]:
            urgency = (stagger * busy.max() * np.arange(tiles)[:, None] - remaining).ravel()
            trials.append(
                _list_schedule(
                    self._links, seconds, self._latency, slack, queue, np.tile(self._waits, tiles), followers.offsets,
                    followers.values, urgency,
                )
            )  # fmt: skip
        # Of those about as fast, the one with the fewest tiles open at once.
        least = min(arrival.max() for _, arrival in trials)
        times = next(each for each in reversed(trials) if each[1].max() <= least * 1.005)
        starts, arrivals = (np.rint(each / TICK).astype(np.int64).reshape(tiles, -1).tolist() for each in times)
        period = round(max(tiles * busy.max(), least / 2) / TICK) + 1
        spans = np.rint(longest / TICK).astype(np.int64).tolist()
        return SendTimetable(starts, arrivals, period, total_bytes / tiles, spans if holds else None)

    def simulated(self, timetable: SendTimetable, total_bytes: float, tiles: int) -> float:
        """The seconds of a call as the interpreter runs it, with every message's time varied."""
        workload, connections, heard = Workload(), defaultdict(list), self._followers.tolist()
        tick, shares = TICK * total_bytes / tiles / timetable.tile_bytes, self._shares.tolist()
        for number, message in enumerate(self.messages):
            connections[message.src, message.dst].append(number)
        for (src, dst), numbers in connections.items():
            workload.begin_thread(src)
            workload.first_values[src, dst, "room"] = RECEIVES_AHEAD
            for start, tile, number, _ in timetable.departures(timetable.pattern(numbers), tiles):
                for _ in self.messages[number].after:
                    workload.wait((tile, number))
                workload.wait((src, dst, "room"))
                if timetable.holds:
                    workload.hold(start * tick)
                workload.move(Work(src, (src,), (dst,), shares[number]))
                workload.signal((src, dst, "data"))
                for follower in heard[number]:
                    workload.signal((tile, follower))
            workload.begin_thread(dst)
            for _ in range(len(numbers) * tiles):
                workload.wait((src, dst, "data"))
                workload.signal((src, dst, "room"))
        return Simulation(workload, self._fabric, self._routes).time(total_bytes / tiles, jitter=JITTER)

    def _seconds(self, tile_bytes: float) -> FloatMatrix:
        """By message and place on its route."""
        return occupation(self._fabric, self._links, self._shares * tile_bytes)

    def _by_link(self, figures: FloatMatrix) -> Floats:
        used = self._links >= 0
        return np.bincount(self._links[used], figures[used], self._fabric.link_count).astype(float)


@kernel
def _list_schedule(
    links: IntMatrix, seconds: FloatMatrix, latency: Floats, slack: Floats, queue: Floats, waits: Ints, offsets: Ints,
    followers: Ints, urgency: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Starts and arrivals, tile by tile. A message goes once no link on its route has a longer backlog than `queue`."""
    start, arrival, free = np.zeros(len(waits)), np.zeros(len(waits)), np.zeros(len(queue))
    events = [(0.0, 0.0, 0)]
    events.pop()
    for each in range(len(waits)):
        if not waits[each]:
            heapq.heappush(events, (0.0, urgency[each], each))
    while events:
        now, _, each = heapq.heappop(events)
        message, earliest = each % len(links), now
        for place in range(links.shape[1]):
            if links[message, place] >= 0:
                earliest = max(earliest, free[links[message, place]] - queue[links[message, place]])
        if earliest > now:
            heapq.heappush(events, (earliest, urgency[each], each))
            continue
        for place in range(links.shape[1]):
            link = links[message, place]
            if link >= 0:
                free[link] = max(free[link], now) + seconds[message, place]
                arrival[each] = max(arrival[each], free[link] + latency[message])
        start[each] = now
        for entry in range(offsets[message], offsets[message + 1]):
            follower = each - message + followers[entry]
            start[follower] = max(start[follower], arrival[each] + slack[message])
            waits[follower] -= 1
            if not waits[follower]:
                heapq.heappush(events, (start[follower], urgency[follower], follower))
    return start, arrival
