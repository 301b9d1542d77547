"""When a schedule keeps each link busy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.schedule.arrivals import links_used, transfer_bytes
from synth.schedule.schedule import Schedule


class Occupancy(NamedTuple):
    """One row for each link of each transfer, in order of start."""

    link: Ints
    transfer: Ints
    start: Floats
    seconds: Floats  # the overhead included
    bytes: Floats
    routes: Ragged  # `link`, by transfer

    @property
    def ends(self) -> Floats:
        """By transfer, when it has left all its links."""
        ends = np.zeros(len(self.routes))
        np.maximum.at(ends, self.transfer, self.start + self.seconds)
        return ends


def occupancy(schedule: Schedule) -> Occupancy:
    fabric, routes = schedule.fabric, links_used(schedule)
    link, transfer = routes.values, routes.row_of_value
    carried = transfer_bytes(schedule)[transfer]
    seconds = fabric.overhead[link] + carried / fabric.bandwidth[link]
    return Occupancy(link, transfer, schedule.transfers.start[transfer], seconds, carried, routes)


def link_loads(schedule: Schedule) -> Floats:
    """By link, the share of the schedule's time for which it is busy."""
    held = occupancy(schedule)
    return np.bincount(held.link, held.seconds, schedule.fabric.link_count) / (schedule.time or 1.0)
