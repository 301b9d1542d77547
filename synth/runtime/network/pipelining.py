"""Cuts a call into tiles, and works out a tile's timetable on a model's links."""

from __future__ import annotations

import heapq
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from synth.arrays import FloatMatrix, Floats
from synth.model.hardware.fabric import Fabric
from synth.model.routes import occupation, plain_routes
from synth.runtime.network.timetable import TICK, SendTimetable, messages_of
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.transports.engine import CHANNELS

MESSAGE_SECONDS = 100e-6  # about what the interpreter and an engine take to send one, and again to receive it
# A message has at least so many bytes, and at most the usual ones or those that its link carries in so many seconds.
_LEAST_PIECE, _USUAL_PIECE, _PIECE_SECONDS = 64 << 10, 256 << 10, 4e-3
_COPY_RATE = 2e9
_MOST_MESSAGES = 20_000  # in a call
# TCP shares a link unevenly from one moment to the next. So a message's data is counted on only so long after it is
# due, and receives are posted so far ahead that a short link always has a backlog.
_SLACK, _LEAD = 10e-3, 40e-3
# On a long link a loss takes many round trips to recover from, so little more than bandwidth times delay is in flight.
LONG_LATENCY, _LONG_LEAD, _LEAD_LATENCIES = 2e-3, 20e-3, 1.6
_FIRST_WINDOW = 128 << 10  # about the bytes that a TCP connection sends in its first round trip
_START_LATENCIES = 16
# Below this rate, messages queue for so long that each needs a connection of its own, or a loss that TCP only suspects
# holds up those behind it. Above it, further connections overflow a short queue.
_SLOW_RATE = 25e6
_SLOW_LEAD = 1.4  # times the interval of a route's messages, so that a connection is idle when its next one begins
_CROWDING, _MOST_CROWDING = 0.02, 1.25  # what each further connection loses on a short link, whose queue then drops
_OFTEN_FULL = 0.45  # of the busiest link's load. Messages come in bursts, so such a link's crowding holds all others up


class Tiled(NamedTuple):
    seconds: float  # an estimate, which only guides the choice of a plan
    tiles: int


def as_run(fabric: Fabric) -> Fabric:
    """Adds the runtime's own cost of a message, which a model of GPUs' links knows nothing of."""
    least = MESSAGE_SECONDS * (fabric.link_src < fabric.rank_count)
    overhead, latency = np.maximum(fabric.overhead, least), np.maximum(fabric.latency, least)
    return replace(fabric.without_in_network(), overhead=overhead, latency=latency, profile=None)


class Pipeline:
    """A plan's messages on a model."""

    def __init__(self, ordered: OrderedPlan, fabric: Fabric) -> None:
        self._messages = messages = messages_of(ordered)
        self._fabric, routes, plan = fabric, plain_routes(fabric), ordered.plan
        route = np.array([routes.between[each.src, each.dst] for each in messages], np.int64)
        self.is_routed = len(route) > 0 and bool((route >= 0).all())
        self._links, self._latency = routes.links[route], routes.along(fabric.latency).sum(axis=1)[route]
        distinct, place, counts = np.unique(route, return_inverse=True, return_counts=True)
        taken, self._on_route = routes.links[distinct], counts[place]  # by message: how many of a tile take its route
        self._connections = np.bincount(taken[taken >= 0], minlength=fabric.link_count)  # by link
        shares = plan.collective.shard_bytes / plan.collective.shard_bytes.sum() / plan.chunks_per_shard
        self._shares = np.array([shares[np.array(each.chunks) // plan.chunks_per_shard].sum() for each in messages])
        # A tile's part of each shard lies apart, so a message with several is copied together and apart again.
        apart = [len({chunk // plan.chunks_per_shard for chunk in each.chunks}) > 1 for each in messages]
        self._copied = 2 * float(self._shares[apart].sum()) / fabric.rank_count
        self._per_rank = 2 * len(messages) / fabric.rank_count  # sends and receives

    def fastest(self, total_bytes: float) -> Tiled:
        """Small tiles fill a pipeline soon, but cost processor time."""
        message = total_bytes * float(self._shares @ self._shares / self._shares.sum())  # that the mean byte is in
        whole = self._by_link(occupation(self._fabric, self._links, self._shares * total_bytes))
        # While TCP starts on a long link, it should get whole messages through.
        usual = min(_FIRST_WINDOW * max(whole.max() / (_START_LATENCIES * self._latency.max()), 1), _USUAL_PIECE)
        longest = max(usual, _PIECE_SECONDS * float(self._fabric.bandwidth[whole.argmax()]))
        most = max(min(message / _LEAST_PIECE, _MOST_MESSAGES / len(self._messages)), 1)
        counts = np.unique(np.geomspace(min(max(message / longest, 1), most), most, 6).round().astype(np.int64))
        crowding = np.minimum(1 + _CROWDING * (self._connections - 1), _MOST_CROWDING)
        is_crowded = (self._fabric.latency <= LONG_LATENCY) & (whole >= _OFTEN_FULL * whole.max())
        slowdown = crowding[is_crowded].max(initial=1.0)
        best = Tiled(math.inf, 1)
        for tiles in counts.tolist():
            seconds = occupation(self._fabric, self._links, self._shares * total_bytes / tiles)
            busy = self._by_link(seconds)
            work = tiles * self._per_rank * MESSAGE_SECONDS / 2 + self._copied * total_bytes / _COPY_RATE
            filling = self._times(seconds, 0 * self._latency + _SLACK / 3 * (tiles > 1))[1].max() - busy.max()
            if (estimate := float(tiles * busy.max() * slowdown + filling + work)) > 1.05 * best.seconds:
                break
            best = min(best, Tiled(estimate, tiles))
        return best

    def timetable(self, total_bytes: float, tiles: int) -> SendTimetable:
        seconds = occupation(self._fabric, self._links, self._shares * total_bytes / tiles)
        period = float(self._by_link(seconds).max())
        is_long = self._latency > LONG_LATENCY
        slack = (_SLACK + self._latency / 2) * (tiles > 1)
        leads = np.where(is_long, np.maximum(_LONG_LEAD + _LEAD_LATENCIES * self._latency, period), _LEAD)
        is_slow = ~is_long & (np.append(self._fabric.bandwidth, np.inf)[self._links].min(axis=1) < _SLOW_RATE)
        leads[is_slow] = np.minimum(_LEAD, _SLOW_LEAD * period / self._on_route[is_slow])
        times = *self._times(seconds, slack), leads, leads * is_long
        starts, arrivals, ahead, standing = (np.rint(each / TICK).astype(np.int64).tolist() for each in times)
        # So many connections fill a long link in their first round trip.
        windows = 2 * self._fabric.latency * self._fabric.bandwidth / _FIRST_WINDOW / np.maximum(self._connections, 1)
        wanted = np.ceil(np.append(windows, 0)[self._links].max(axis=1)) * is_long
        channels = np.where(is_slow, CHANNELS, np.clip(wanted, 1, CHANNELS)).astype(np.int64).tolist()
        return SendTimetable(starts, arrivals, ahead, standing, channels, round(period / TICK) + 1, total_bytes / tiles)

    def _times(self, seconds: FloatMatrix, slack: Floats) -> tuple[Floats, Floats]:
        """Returns one tile's starts and arrivals, if each link serves messages as they come."""
        messages, held, links = self._messages, seconds.tolist(), self._links.tolist()
        start, arrival, free = [0.0] * len(messages), [0.0] * len(messages), [0.0] * (self._fabric.link_count + 1)
        waits, followers = [len(each.after) for each in messages], [list[int]() for _ in messages]
        for number, message in enumerate(messages):
            for earlier in message.after:
                followers[earlier].append(number)
        ready = [(0.0, number) for number, count in enumerate(waits) if not count]
        while ready:
            now, number = heapq.heappop(ready)
            for link, busy in zip(links[number], held[number], strict=True):
                free[link] = max(free[link], now) + busy if link >= 0 else 0.0
            end = max(free[link] for link in links[number])
            start[number], arrival[number] = end - max(held[number]), end + self._latency[number]
            for later in followers[number]:
                start[later], waits[later] = max(start[later], arrival[number] + slack[number]), waits[later] - 1
                if not waits[later]:
                    heapq.heappush(ready, (start[later], later))
        return np.array(start), np.array(arrival)

    def _by_link(self, figures: FloatMatrix) -> Floats:
        used = self._links >= 0
        return np.bincount(self._links[used], figures[used], self._fabric.link_count).astype(float)
