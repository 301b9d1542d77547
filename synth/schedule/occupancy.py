"""When a valid schedule keeps each link busy, and when its transfers arrive. The verifier works this out itself."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.schedule.schedule import Schedule

SLACK = 1e-9  # relative rounding allowed when an arrival is compared with a start


def links_used(schedule: Schedule) -> Ragged:
    """By transfer, the links of its route."""
    transfers, via = schedule.transfers, schedule.transfers.via
    tails = np.insert(via.values, via.offsets[:-1], transfers.src)
    heads = np.insert(via.values, via.offsets[1:], transfers.dst)
    return Ragged(via.offsets + np.arange(len(via.offsets)), schedule.fabric.links_between(tails, heads))


def transfer_bytes(schedule: Schedule) -> Floats:
    chunks, count = schedule.transfers.chunks, schedule.chunks_per_shard
    each = schedule.collective.shard_bytes[chunks.values // count] / count
    return np.bincount(chunks.row_of_value, each, len(chunks)).astype(float)


class Occupancy(NamedTuple):
    """One row for each link of each transfer, in order of start."""

    link: Ints
    transfer: Ints
    start: Floats
    seconds: Floats  # the overhead included
    bytes: Floats
    routes: Ragged  # `link`, by transfer


def occupancy(schedule: Schedule) -> Occupancy:
    fabric, routes = schedule.fabric, links_used(schedule)
    link, transfer = routes.values, routes.row_of_value
    carried = transfer_bytes(schedule)[transfer]
    seconds = fabric.overhead[link] + carried / fabric.bandwidth[link]
    return Occupancy(link, transfer, schedule.transfers.start[transfer], seconds, carried, routes)


def arrival_times(schedule: Schedule) -> Floats:
    held, ends = occupancy(schedule), np.zeros(schedule.transfer_count)
    np.maximum.at(ends, held.transfer, held.start + held.seconds)
    return ends + np.bincount(held.transfer, schedule.fabric.latency[held.link], len(ends))


def link_loads(schedule: Schedule) -> Floats:
    """By link, the share of the schedule's time for which it is busy."""
    held = occupancy(schedule)
    return np.bincount(held.link, held.seconds, schedule.fabric.link_count) / (schedule.time or 1.0)
