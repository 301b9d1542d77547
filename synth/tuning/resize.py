"""A schedule's time at other sizes, with its routes, messages and order kept."""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from synth.arrays import Floats
from synth.schedule.schedule import Schedule


def times_at(schedule: Schedule, sizes: Floats) -> Floats:
    fabric, transfers, collective = schedule.fabric, schedule.transfers, schedule.collective
    # Column 0 is the schedule's own size, whose times say which arrivals each transfer reads.
    scale = np.append(1.0, sizes / collective.size)
    chunk_bytes = collective.shard_bytes / schedule.chunks_per_shard
    free, finish = np.zeros((fabric.link_count, len(scale))), np.zeros(len(scale))
    ready: dict[tuple[int, int], Floats] = defaultdict(lambda: np.zeros(len(scale)))
    in_flight: list[tuple[float, int, Floats]] = []
    for step, began in enumerate(transfers.start.tolist()):
        while in_flight and in_flight[0][0] <= began * (1 + 1e-9):
            _, landed, arrival = heapq.heappop(in_flight)
            for chunk in transfers.chunks[landed].tolist():
                slot = int(transfers.dst[landed]), chunk
                ready[slot] = np.maximum(ready[slot], arrival)
        src, chunks = int(transfers.src[step]), transfers.chunks[step]
        path = np.concatenate([[src], transfers.via[step], [transfers.dst[step]]])
        links = fabric.links_between(path[:-1], path[1:])
        start = np.max([*free[links], *(ready[src, chunk] for chunk in chunks.tolist())], axis=0)
        start[0] = began
        size = chunk_bytes[chunks // schedule.chunks_per_shard].sum() * scale
        free[links] = start + fabric.overhead[links, None] + size / fabric.bandwidth[links, None]
        arrival = free[links].max(axis=0) + fabric.latency[links].sum()
        finish = np.maximum(finish, arrival)
        heapq.heappush(in_flight, (float(arrival[0]), step, arrival))
    return finish[1:]
