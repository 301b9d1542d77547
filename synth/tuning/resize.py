"""A schedule's time at other sizes, with its routes, messages and order kept."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from synth.arrays import Floats
from synth.schedule.arrivals import SLACK, arrival_times, links_used, transfer_bytes
from synth.schedule.schedule import Schedule


def times_at(schedule: Schedule, sizes: Floats) -> Floats:
    fabric, transfers, routes = schedule.fabric, schedule.transfers, links_used(schedule)
    own_bytes, own_arrival, chunks = transfer_bytes(schedule), arrival_times(schedule), transfers.chunks.tolist()
    scale = sizes / schedule.collective.size
    free, finish = np.zeros((fabric.link_count, len(sizes))), np.zeros(len(sizes))
    ready: dict[tuple[int, int], Floats] = defaultdict(lambda: np.zeros(len(sizes)))
    in_flight: list[tuple[float, int, Floats]] = []
    for step, (src, began) in enumerate(zip(transfers.src.tolist(), transfers.start.tolist(), strict=True)):
        # The schedule's own times say which arrivals a transfer reads.
        while in_flight and in_flight[0][0] <= began * (1 + SLACK):
            _, landed, arrival = heapq.heappop(in_flight)
            for chunk in chunks[landed]:
                slot = int(transfers.dst[landed]), chunk
                ready[slot] = np.maximum(ready[slot], arrival)
        links = routes[step]
        start = np.max([*free[links], *(ready[src, chunk] for chunk in chunks[step])], axis=0)
        free[links] = start + fabric.overhead[links, None] + own_bytes[step] * scale / fabric.bandwidth[links, None]
        arrival = free[links].max(axis=0) + fabric.latency[links].sum()
        finish = np.maximum(finish, arrival)
        heapq.heappush(in_flight, (float(own_arrival[step]), step, arrival))
    return finish
