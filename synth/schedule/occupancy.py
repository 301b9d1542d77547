"""When a schedule keeps each link busy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats, Ints
from synth.schedule.arrivals import links_used, transfer_bytes
from synth.schedule.schedule import Schedule


class Occupancy(NamedTuple):
    """One row for each link of each transfer, in order of start."""

    link: Ints
    transfer: Ints
    start: Floats
    seconds: Floats


def occupancy(schedule: Schedule) -> Occupancy:
    fabric, routes = schedule.fabric, links_used(schedule)
    link, transfer = routes.values, routes.row_of_value
    seconds = fabric.overhead[link] + transfer_bytes(schedule)[transfer] / fabric.bandwidth[link]
    return Occupancy(link, transfer, schedule.transfers.start[transfer], seconds)


def link_loads(schedule: Schedule) -> Floats:
    """By link, the share of the schedule's time for which it is busy."""
    held = occupancy(schedule)
    return np.bincount(held.link, held.seconds, schedule.fabric.link_count) / (schedule.time or 1.0)
