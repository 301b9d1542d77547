"""A schedule's time at other sizes or link rates, with its routes, messages and order kept."""

from collections.abc import Iterable, Sequence

import numpy as np

from synth.arrays import FloatMatrix, Floats
from synth.model.hardware.fabric import Fabric
from synth.schedule.occupancy import SLACK, arrival_times, links_used
from synth.schedule.schedule import Schedule
from synth.schedule.timing import Connections, earliest_times, number_slots, number_values


def times_at(schedule: Schedule, sizes: Floats) -> Floats:
    return _retimed(schedule, ((size / schedule.collective.size, schedule.fabric.bandwidth) for size in sizes))


def times_with(schedule: Schedule, shard_bytes: FloatMatrix) -> Floats:
    """With other lengths of its shards, one row of them at a time."""
    shard = schedule.transfers.chunks.values // schedule.chunks_per_shard
    scales = shard_bytes / schedule.collective.shard_bytes
    return _retimed(schedule, ((scale[shard], schedule.fabric.bandwidth) for scale in scales))


def times_on(schedule: Schedule, fabrics: Sequence[Fabric]) -> Floats:
    """On fabrics that differ from its own in rates and missing parts. Infinite where a link that it uses is gone."""
    rates, used = [rates_on(schedule.fabric, other) for other in fabrics], np.unique(links_used(schedule).values)
    times = _retimed(schedule, ((1.0, np.where(each > 0, each, np.inf)) for each in rates))
    return np.where([(each[used] == 0).any() for each in rates], np.inf, times)


def rates_on(fabric: Fabric, other: Fabric) -> Floats:
    """By link of `fabric`, the rate of the link between the same names in `other`, or 0."""
    node = np.array([other.node_index.get(name, -1) for name in fabric.nodes])
    src, dst = node[fabric.link_src], node[fabric.link_dst]
    links = np.where(np.minimum(src, dst) < 0, -1, other.links_between(src, dst))
    return np.append(other.bandwidth, 0.0)[links]


def _retimed(schedule: Schedule, trials: Iterable[tuple[float | Floats, Floats]]) -> Floats:
    """One time for each scale of the size or of each hop, with its rates of the links."""
    fabric, transfers, links = schedule.fabric, schedule.transfers, links_used(schedule).padded()
    latency, message = np.append(fabric.latency, 0.0)[links].sum(axis=1), transfers.chunks.row_of_value
    scratch = None if transfers.scratch is None else transfers.scratch[message]
    reads, writes = number_slots(
        transfers.chunks.values, transfers.src[message], transfers.dst[message], fabric.node_count, scratch
    )
    # The schedule's own times say which arrivals a transfer reads.
    lands_after = np.searchsorted(transfers.start * (1 + SLACK), arrival_times(schedule)) - 1
    values = number_values(reads, message, writes, lands_after[message])
    size = (
        schedule.collective.shard_bytes[transfers.chunks.values // schedule.chunks_per_shard]
        / schedule.chunks_per_shard
    )
    times = []
    for scale, rates in trials:
        connections = Connections(links, latency, np.array(fabric.overhead), 1 / rates)
        arrival = earliest_times(
            connections, transfers.chunks.offsets, message, size * scale, *values, np.zeros(len(links))
        )[1]
        times.append(arrival.max(initial=0.0))
    return np.array(times)
