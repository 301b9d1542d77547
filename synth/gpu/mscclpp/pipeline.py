"""Export: decide whether the runtime should run the whole plan on one piece of each chunk after another.

Every block makes the same passes, so signals balance at any size, and passes share no bytes. A pass can start on a link
that the one before has finished with, which pays where links stand idle while data makes its way to them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from synth.gpu.mscclpp import capacities
from synth.gpu.turns import link_holds
from synth.schedule.schedule import Schedule

_PASSES = (2, 4, 8, 16)  # at the schedule's size
_WORTH_PIPELINING = 0.9  # of the schedule's time
_SYNCHRONISATION = 2e-6  # seconds that a block is taken to lose around each message


class Pipeline(NamedTuple):
    passes: int  # at the schedule's size
    unit: int  # bytes of a chunk in each


def choose_pipeline(schedule: Schedule, chunks: int, largest: int) -> Pipeline | None:
    """`chunks` are those of the larger buffer, and `largest` the most bytes that it may have."""
    if not schedule.transfer_count:
        return None
    (routes, holds, ends), fabric = link_holds(schedule), schedule.fabric
    first, last = np.full(fabric.link_count, np.inf), np.zeros(fabric.link_count)
    np.minimum.at(first, routes.values, schedule.transfers.start[routes.row_of_value])
    np.maximum.at(last, routes.values, ends[routes.row_of_value])
    # Blocks keep their order, so a pass takes a link from its first use to its last, gaps included.
    period = float((last - first).max())
    fixed = np.bincount(routes.values, fabric.overhead[routes.values] + _SYNCHRONISATION).max()
    # The way to the last link shortens with the pieces only as far as it is bytes, and not latency or overhead.
    delays = np.bincount(routes.row_of_value, (fabric.latency + fabric.overhead)[routes.values]) + _SYNCHRONISATION
    scaling = holds.sum() / (holds.sum() + delays[routes.row_of_value].sum())
    chunk = schedule.collective.size // chunks
    least = -(-(largest // chunks) // capacities.PASSES)
    best, choice = _WORTH_PIPELINING * schedule.time, None
    for passes in _PASSES:
        unit = -(-chunk // (passes * capacities.ALIGNMENT)) * capacities.ALIGNMENT
        time = period + (schedule.time - period) * (1 - scaling + scaling / passes) + passes * fixed
        if time < best and unit >= max(least, 1):
            best, choice = time, Pipeline(passes, unit)
    return choice
