"""What the solver needs to know of a target."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from synth.gpu.exporting import CLOSE, write
from synth.gpu.targets import ExportOptions, Target
from synth.gpu.turns import previous_on_links, sender_turns
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.program.plan.pacing import by_clock, time_in_order
from synth.schedule.schedule import Schedule

if TYPE_CHECKING:
    from synth.solve.options import Runtime

_BY_ONE_SWITCH = ("allreduce", "allgather", "broadcast")


def runtime_of(target: Target, options: ExportOptions, ranks: int) -> Runtime:
    """A transfer takes a step at each end, unless fused with the next."""
    from synth.solve.options import Runtime

    steps = ranks * min(target.blocks, options.max_blocks or target.blocks) * target.steps_per_block
    xml = target.format == "msccl"
    trial = replace(options, link_window=None) if xml else options

    def lower(schedule: Schedule, full_speed: bool) -> None:
        write(schedule, target, replace(trial, full_speed=full_speed))

    return Runtime(target.name, lower, steps, _xml_time if xml else _mscclpp_time)


def as_seen_by(target: Target, fabric: Fabric, collective: str) -> Fabric:
    """The fabric without the switches' abilities that plans for the target cannot use."""
    one_switch = len(fabric.hosts) == 1 and collective in _BY_ONE_SWITCH and target.has_switches
    usable = (fabric.host_of != NO_HOST) & fabric.can_multicast & fabric.can_reduce & one_switch
    usable[: fabric.rank_count] = True
    return replace(fabric, can_multicast=usable, can_reduce=usable)


def _xml_time(schedule: Schedule) -> float:
    """An estimate, for the better of two windows. XML cannot make one rank's send wait for another's."""
    order = by_clock(schedule).order
    strict = time_in_order(schedule, sender_turns(schedule, order, 1)[:, None].tolist())
    if strict <= CLOSE * schedule.time:
        return strict
    return min(strict, time_in_order(schedule, sender_turns(schedule, order, 3)[:, None].tolist()))


def _mscclpp_time(schedule: Schedule) -> float:
    """An estimate. Turns do not hold apart transfers that take a link at less than its rate."""
    return time_in_order(schedule, previous_on_links(schedule))
