"""Writes a schedule as a runtime's file, in the manner that is predicted to be fastest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from synth.gpu.files import JITTER, Times, check, parse, plain_routes, times, without_collecting
from synth.gpu.loaded import RuntimeFile
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target
from synth.io.text import write_atomically
from synth.program.plan.pacing import by_clock, by_sharing
from synth.schedule.schedule import Schedule

_TILES_COMPARED = 4
CLOSE = 1.04  # of the lowered time over the schedule's
# Link windows, pacings and whether to fuse, in the order tried.
_MANNERS = {
    "msccl": ((1, by_clock, True), (None, by_clock, False), (3, by_clock, False), (None, by_sharing, True)),
    "mscclpp": ((1, by_clock, True), (None, by_clock, True)),
}


@dataclass(frozen=True)
class Written:
    blocks: int  # the most on any rank
    scratch_bytes: int
    notes: tuple[str, ...]  # how to load the file, and when the runtime would not use it
    schedule_time: float
    times: Times


@without_collecting()
def write(schedule: Schedule, target: Target, options: ExportOptions) -> Exported:
    if target.format == "msccl":
        from synth.gpu.msccl.write import write_msccl

        return write_msccl(schedule, target, options)
    from synth.gpu.mscclpp.write import write_mscclpp

    return write_mscclpp(schedule, target, options)


def write_checked(
    schedule: Schedule, target: Target, options: ExportOptions, origin: str
) -> tuple[Exported, RuntimeFile]:
    exported, file = write_fastest(schedule, target, options, origin)
    check(file)
    return exported, file


@without_collecting()
def write_fastest(
    schedule: Schedule, target: Target, options: ExportOptions, origin: str
) -> tuple[Exported, RuntimeFile]:
    """The text, and the same read back.

    Turns on a link help ranks that move in step, and make a convoy of those that do not. So ever looser ways of taking
    them are simulated, until one is close to the schedule's time. The fastest is kept; jitter settles near ties.
    """
    from synth.gpu.device.timing import FREE, LocalCosts, Timer

    fabric, size, routes = schedule.fabric, schedule.collective.size, plain_routes(schedule.fabric)
    tried: dict[Exported, tuple[float, RuntimeFile]] = {}
    for window, pacing, fuses in _MANNERS[target.format]:
        try:
            exported = write(schedule, target, replace(options, link_window=window, pacing=pacing, fuses=fuses))
        except LimitError:
            if not tried:
                raise
            continue
        if exported not in tried:
            file = parse(exported.text, origin, target, schedule.collective.root or 0)
            timer = Timer(file.programs(size, 1, _TILES_COMPARED)[0], fabric, routes, size)
            ideal, shaken = timer.time(FREE), timer.time(LocalCosts(), JITTER)
            tried[exported] = ideal + shaken / 4, file
            if ideal <= CLOSE * schedule.time and shaken <= (CLOSE + JITTER) * schedule.time:
                break
    exported = min(tried, key=lambda each: tried[each][0])
    return exported, tried[exported][1]


def save(schedule: Schedule, target: Target, options: ExportOptions, path: str | Path) -> Written:
    exported, file = write_checked(schedule, target, options, str(path))
    predicted = times(file, schedule.fabric, schedule.collective.size)
    write_atomically(path, exported.text)
    return Written(exported.blocks, exported.scratch_bytes, exported.notes, schedule.time, predicted)
