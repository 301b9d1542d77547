"""What each transfer must be on its own."""

import numpy as np

from synth.arrays import Ints
from synth.errors import CheckError
from synth.schedule.schedule import Schedule
from synth.verify.wording import node_name, step_error


def check_range(noun: str, numbers: Ints, count: int) -> None:
    for number in numbers[(numbers < 0) | (numbers >= count)][:1]:
        raise CheckError(f"a transfer names {noun} {number}, but they are numbered 0 to {count - 1}")


def check_endpoints(schedule: Schedule) -> None:
    fabric, transfers = schedule.fabric, schedule.transfers
    for wrong, problem in (
        (~np.isfinite(transfers.start) | (transfers.start < 0), "must start at a finite time from 0 on"),
        (transfers.chunks.lengths == 0, "carries no chunk"),
        (transfers.src == transfers.dst, "ends where it starts"),
        (transfers.reduce & ~fabric.can_reduce[transfers.dst], "reduces into a switch that cannot reduce"),
        (~transfers.reduce & ~fabric.can_multicast[transfers.dst], "copies to a switch that cannot multicast"),
    ):
        for step in np.flatnonzero(wrong)[:1].tolist():
            raise step_error(schedule, step, problem)
    for place in np.flatnonzero(transfers.via.values < fabric.rank_count)[:1]:
        problem = f"passes through {node_name(schedule, transfers.via.values[place])}: a relay takes two transfers"
        raise step_error(schedule, transfers.via.row_of_value[place], problem)
