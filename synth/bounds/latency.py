"""Bounds for small messages: the quickest way between two ranks, and how fast a chunk's holders can multiply."""

import heapq
from collections.abc import Iterator

import numpy as np

from synth.arrays import Bools, Floats, Ragged
from synth.bounds.demand import Demand
from synth.model.hardware.fabric import Fabric
from synth.schedule.bound import Bound

_LINKS_PER_SECOND = 1e4


def path_bounds(demand: Demand, chunks_per_shard: int | None, effort: float) -> Iterator[Bound]:
    """From each of as many sources as the effort allows, the time to its farthest sink."""
    fabric, groups = demand.fabric, demand.groups
    sources = demand.distinct_ranks[demand.bytes_by_node(demand.sources)[demand.distinct_ranks] > 0]
    cost = 1 + fabric.link_count + len(demand.volume) // 100
    for source in sources[: 1 + int(effort * _LINKS_PER_SECOND / cost)].tolist():
        streams = demand.streams_at(source, demand.sources)
        piece = demand.largest[streams].min() / chunks_per_shard if chunks_per_shard else 0.0
        sinks = groups.take(np.unique(demand.sinks[streams])).values
        arrival = np.nan_to_num(_earliest_arrivals(fabric, source, piece)[sinks], posinf=0)
        sink = int(sinks[arrival.argmax()])
        subject = "the fastest path of one chunk" if piece else "the latency and overheads"
        reason = f"{subject} from {fabric.nodes[source]} to {fabric.nodes[sink]}"
        yield Bound(float(arrival.max()), reason, {"kind": "path", "source": source, "sink": sink}, chunks_per_shard)


def _earliest_arrivals(fabric: Fabric, source: int, piece: float) -> Floats:
    """A message's head and tail each take their quickest way. A rank sends on only once it has the tail."""
    src, dst, busy = fabric.link_src, fabric.link_dst, fabric.overhead + piece / fabric.bandwidth
    times = np.full((2, fabric.node_count), np.inf)
    times[:, source] = 0
    head, tail = times
    while True:
        before = times.copy()
        np.minimum.at(tail, dst, np.maximum(tail[src], head[src] + busy) + fabric.latency)
        np.minimum.at(head, dst, head[src] + fabric.latency)
        head[: fabric.rank_count] = tail[: fabric.rank_count]
        if np.array_equal(before, times):
            return np.asarray(tail)


def doubling_bounds(demand: Demand, chunks_per_shard: int | None) -> Iterator[Bound]:
    """Let every holder of a chunk send as fast as the best node can, each message to a rank that lacks it."""
    for view in (demand, demand.reverse):
        reach = view.groups.lengths[view.sinks]
        widest = np.flatnonzero(reach == reach.max())
        stream = int(widest[view.largest[widest].argmax()])
        ranks = len(np.union1d(view.groups[view.sinks[stream]], view.groups[view.sources[stream]][:1]))
        if ranks < 3:
            continue
        piece = view.largest[stream] / chunks_per_shard if chunks_per_shard else 0.0
        seconds = float(np.nan_to_num(holder_times(delivery_times(view, piece, ranks), ranks)[-1], posinf=0))
        reason = f"the messages that {'reduce a chunk from' if view.backwards else 'spread a chunk over'} {ranks} ranks"
        certificate = {"kind": "doubling", "ranks": ranks, "direction": "in" if view.backwards else "out"}
        yield Bound(seconds, reason, certificate, chunks_per_shard)


def delivery_times(demand: Demand, piece: float, count: int, links: Bools | bool = True) -> Floats:
    """The soonest after getting a chunk that any node can deliver it over `links` once, twice, ... `count` times."""
    fabric = demand.fabric
    figures = np.column_stack([fabric.overhead + piece / fabric.bandwidth, demand.route_latency])
    outgoing = Ragged.group(fabric.link_src, fabric.node_count)
    outgoing = outgoing.where(np.broadcast_to(links, fabric.link_count)[outgoing.values])
    senders = np.flatnonzero((fabric.can_multicast | fabric.can_reduce) & (outgoing.lengths > 0))
    soonest = np.full(count, np.inf)
    for ports in {tuple(sorted(map(tuple, figures[outgoing[node]].tolist()))) for node in senders.tolist()}:
        busy, latency = np.array(ports).T
        soonest = np.minimum(soonest, np.sort(np.arange(1, count + 1)[:, None] * busy + latency, axis=None)[:count])
    return soonest


def holder_times(deliveries: Floats, count: int) -> Floats:
    """When each of the first `count` nodes can hold what one holds at time 0. There are `count` deliveries."""
    delivery, times = deliveries.tolist(), [0.0]
    pending = [(delivery[0], 0.0, 1)]  # arrival, when its sender got the chunk, the sender's message count
    while len(times) < count:
        now, since, sent = heapq.heappop(pending)
        times.append(now)
        heapq.heappush(pending, (now + delivery[0], now, 1))
        heapq.heappush(pending, (since + delivery[sent], since, sent + 1))
    return np.array(times)
