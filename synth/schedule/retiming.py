"""A schedule's time at other sizes or link rates, with its routes, messages and order kept."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from synth.arrays import Floats
from synth.model.hardware.fabric import Fabric
from synth.schedule.arrivals import SLACK, arrival_times, links_used, transfer_bytes
from synth.schedule.schedule import Schedule


def times_at(schedule: Schedule, sizes: Floats) -> Floats:
    return _retimed(schedule, sizes / schedule.collective.size, schedule.fabric.bandwidth[:, None])


def times_on(schedule: Schedule, fabrics: Sequence[Fabric]) -> Floats:
    """On fabrics that differ from its own in rates and missing parts. Infinite where a link that it uses is gone."""
    rates = np.stack([rates_on(schedule.fabric, other) for other in fabrics], axis=1)
    broken = (rates[np.unique(links_used(schedule).values)] == 0).any(axis=0)
    return np.where(broken, np.inf, _retimed(schedule, np.ones(len(fabrics)), np.where(rates > 0, rates, np.inf)))


def rates_on(fabric: Fabric, other: Fabric) -> Floats:
    """By link of `fabric`, the rate of the link between the same names in `other`, or 0."""
    node = np.array([other.node_index.get(name, -1) for name in fabric.nodes])
    src, dst = node[fabric.link_src], node[fabric.link_dst]
    links = np.where(np.minimum(src, dst) < 0, -1, other.links_between(src, dst))
    return np.append(other.bandwidth, 0.0)[links]


def _retimed(schedule: Schedule, scale: Floats, rates: Floats) -> Floats:
    """One time for each scale of the size, with its column of the links' rates."""
    fabric, transfers, routes = schedule.fabric, schedule.transfers, links_used(schedule)
    own_bytes, own_arrival, chunks = transfer_bytes(schedule), arrival_times(schedule), transfers.chunks.tolist()
    free, finish = np.zeros((fabric.link_count, len(scale))), np.zeros(len(scale))
    ready: dict[tuple[int, int], Floats] = defaultdict(lambda: np.zeros(len(scale)))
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
        free[links] = start + fabric.overhead[links, None] + own_bytes[step] * scale / rates[links]
        arrival = free[links].max(axis=0) + fabric.latency[links].sum()
        finish = np.maximum(finish, arrival)
        heapq.heappush(in_flight, (float(own_arrival[step]), step, arrival))
    return finish
