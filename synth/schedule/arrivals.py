"""When a valid schedule's transfers arrive. The verifier works this out for itself."""

from __future__ import annotations

import numpy as np

from synth.arrays import Floats, Ragged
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


def arrival_times(schedule: Schedule) -> Floats:
    fabric, routes = schedule.fabric, links_used(schedule)
    links, owner = routes.values, routes.row_of_value
    longest = np.zeros(len(routes))
    np.maximum.at(longest, owner, fabric.overhead[links] + transfer_bytes(schedule)[owner] / fabric.bandwidth[links])
    return schedule.transfers.start + longest + np.bincount(owner, fabric.latency[links], len(routes))
