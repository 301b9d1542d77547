"""Writes, reads, checks and times a runtime's file, whichever format it has."""

from __future__ import annotations

import codecs
import gc
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from synth.errors import CheckError, InputError
from synth.files.text import write_atomically
from synth.files.units import format_size
from synth.formats.loaded import RuntimeFile
from synth.formats.targets import Exported, ExportOptions, LimitError, Target
from synth.formats.turns import previous_on_links, sender_turns
from synth.hardware.fabric import NO_HOST, Fabric
from synth.plan.pacing import by_clock, by_sharing, time_in_order
from synth.problem.routes import Routes, find_routes
from synth.schedule.schedule import Schedule
from synth.sketch.rules import Rules

if TYPE_CHECKING:
    from synth.runtime.run import RunResult
    from synth.solve.options import Runtime

CALLS = 3  # enough for a fast rank to be a call ahead, and for double buffers to come round
_TILES_CHECKED, _TILES_COMPARED, _TILES_TIMED = 3, 4, 16
_JITTER = 0.1
_CLOSE = 1.04
# Link windows and pacings, in the order tried.
_MANNERS = {
    "msccl": ((1, by_clock), (None, by_clock), (3, by_clock), (None, by_sharing)),
    "mscclpp": ((1, by_clock), (None, by_clock)),
}
_BY_ONE_SWITCH = ("allreduce", "allgather", "broadcast")


@dataclass(frozen=True)
class Times:
    """Predicted seconds of a lowered plan that no clock guides."""

    links_only: float
    with_local_costs: float
    with_jitter: float  # local costs too


@dataclass(frozen=True)
class Written:
    blocks: int  # the most on any rank
    scratch_bytes: int
    notes: tuple[str, ...]  # how to load the file, and when the runtime would not use it
    schedule_time: float
    times: Times


@contextmanager
def _without_collecting() -> Iterator[None]:
    """These steps make millions of small objects and little garbage, so the collector would double their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def write(schedule: Schedule, target: Target, options: ExportOptions) -> Exported:
    if target.format == "msccl":
        from synth.formats.msccl.write import write_msccl

        return write_msccl(schedule, target, options)
    from synth.formats.mscclpp.write import write_mscclpp

    return write_mscclpp(schedule, target, options)


def recognises(text: str) -> bool:
    ours = re.search(r'"format"\s*:\s*"synth-', text[:4096])
    return not ours and (re.search(r"<algo[\s>]", text) is not None or '"threadblocks"' in text)


def _format_of(text: str) -> str:
    return "msccl" if re.search(r"<algo[\s>]", text) and not re.match(r"\s*\{", text) else "mscclpp"


def read(text: str, origin: str, target: Target | None = None, root: int = 0) -> RuntimeFile:
    """`text` was decoded from the file at `origin`, whose bytes must suit the runtime too."""
    if Path(origin).is_file():
        with Path(origin).open("rb") as file:
            head = file.read(4)
        if b"\0" in head:
            raise InputError(f"{origin} is UTF-16 or UTF-32, which no runtime reads: save it as UTF-8")
        if head.startswith(codecs.BOM_UTF8) and _format_of(text) == "msccl":  # MSCCL++'s parser skips it
            raise InputError(
                f"{origin} begins with a byte-order mark, which the runtimes' parser rejects: save it without one"
            )
    return _parse(text, origin, target, root)


@_without_collecting()
def _parse(text: str, origin: str, target: Target | None, root: int) -> RuntimeFile:
    format = _format_of(text)
    if target and target.format != format:
        raise InputError(f"{origin} is in the {format} format, which {target.name} does not load: drop --target")
    if format == "msccl":
        from synth.formats.msccl.read import read_msccl

        return read_msccl(text, origin, target, root)
    from synth.formats.mscclpp.read import parse_strictly, read_mscclpp

    return read_mscclpp(parse_strictly(text, origin), origin, root)


@_without_collecting()
def check(file: RuntimeFile) -> tuple[str, ...]:
    """Raise CheckError unless it is right at each size that its runtime treats differently. Returns remarks."""
    from synth.device.check import check_program, is_exhaustive

    remarks, proven = file.check_limits(), True
    for size in file.telling_sizes():
        for program in file.programs(size, CALLS, _TILES_CHECKED):
            try:
                check_program(program)
            except CheckError as error:
                placement = "in place" if program.in_place else "out of place"
                root = program.collective.root
                rooted = "" if root is None else f", if its root is {root} (--root names another)"
                raise CheckError(f"{file.origin}, at {format_size(size)}, {placement}{rooted}: {error}") from None
            proven &= is_exhaustive(program)
    return remarks + ("blocks contend for a semaphore: three orders of taking it were checked, not all",) * (not proven)


def write_checked(
    schedule: Schedule, target: Target, options: ExportOptions, origin: str
) -> tuple[Exported, RuntimeFile]:
    exported, file = write_fastest(schedule, target, options, origin)
    check(file)
    return exported, file


@_without_collecting()
def write_fastest(
    schedule: Schedule, target: Target, options: ExportOptions, origin: str
) -> tuple[Exported, RuntimeFile]:
    """The text, and the same read back.

    Turns on a link help ranks that move in step, and make a convoy of those that do not. So ever looser ways of taking
    them are simulated, until one is close to the schedule's time. The fastest is kept; jitter settles near ties.
    """
    from synth.device.timing import FREE, LocalCosts, Timer

    fabric, size, routes = schedule.fabric, schedule.collective.size, _routes(schedule.fabric)
    tried: dict[Exported, tuple[float, RuntimeFile]] = {}
    for window, pacing in _MANNERS[target.format]:
        try:
            exported = write(schedule, target, replace(options, link_window=window, pacing=pacing))
        except LimitError:
            if not tried:
                raise
            continue
        if exported not in tried:
            file = _parse(exported.text, origin, target, schedule.collective.root or 0)
            timer = Timer(file.programs(size, 1, _TILES_COMPARED)[0], fabric, routes, size)
            ideal, shaken = timer.time(FREE), timer.time(LocalCosts(), _JITTER)
            tried[exported] = ideal + shaken / 4, file
            if ideal <= _CLOSE * schedule.time and shaken <= (_CLOSE + _JITTER) * schedule.time:
                break
    exported = min(tried, key=lambda each: tried[each][0])
    return exported, tried[exported][1]


def save(schedule: Schedule, target: Target, options: ExportOptions, path: str | Path) -> Written:
    exported, file = write_checked(schedule, target, options, str(path))
    predicted = times(file, schedule.fabric, schedule.collective.size)
    write_atomically(path, exported.text)
    return Written(exported.blocks, exported.scratch_bytes, exported.notes, schedule.time, predicted)


def run(file: RuntimeFile, size: int | None, dtype: str, op: str, timeout: float) -> RunResult:
    """Check it, then run each placement as the runtime would at the nearest of the sizes checked."""
    from synth.device.run import run_program

    check(file)
    if file.only_sums and op.lower() != "sum":
        raise InputError(f"MSCCL++ would sum in {file.origin}, whatever the call asks: drop --op")
    nearest = min(file.telling_sizes(), key=lambda telling: abs(math.log(max(telling, 1) / (size or 1 << 20))))
    programs = file.programs(nearest, CALLS, _TILES_CHECKED)
    results = [run_program(program, size=size, dtype=dtype, op=op, timeout=timeout) for program in programs]
    return replace(results[0], elements=sum(result.elements for result in results))


def runtime_of(target: Target, options: ExportOptions, ranks: int) -> Runtime:
    """What the solver needs to know of a target. A transfer takes a step at each end, unless fused with the next."""
    from synth.solve.options import Runtime

    steps = ranks * min(target.blocks, options.max_blocks or target.blocks) * target.steps_per_block
    xml = target.format == "msccl"
    trial = replace(options, link_window=None) if xml else options

    def lower(schedule: Schedule, full_speed: bool) -> None:
        write(schedule, target, replace(trial, full_speed=full_speed))

    return Runtime(target.name, lower, steps, _xml_time if xml else _mscclpp_time)


def _xml_time(schedule: Schedule) -> float:
    """An estimate, for the better of two windows. XML cannot make one rank's send wait for another's."""
    order = by_clock(schedule).order
    strict = time_in_order(schedule, sender_turns(schedule, order, 1)[:, None].tolist())
    if strict <= _CLOSE * schedule.time:
        return strict
    return min(strict, time_in_order(schedule, sender_turns(schedule, order, 3)[:, None].tolist()))


def _mscclpp_time(schedule: Schedule) -> float:
    """An estimate. Turns do not hold apart transfers that take a link at less than its rate."""
    return time_in_order(schedule, previous_on_links(schedule))


@_without_collecting()
def times(file: RuntimeFile, fabric: Fabric, size: int) -> Times:
    from synth.device.timing import FREE, LocalCosts, Timer

    if file.rank_count != fabric.rank_count:
        raise InputError(
            f"{file.origin} has {file.rank_count} ranks and {fabric.name} {fabric.rank_count}: give its own model"
        )
    timer = Timer(file.programs(size, 1, _TILES_TIMED)[0], fabric, _routes(fabric), size)
    return Times(timer.time(FREE), timer.time(LocalCosts()), timer.time(LocalCosts(), _JITTER))


def _routes(fabric: Fabric) -> Routes:
    return find_routes(fabric, Rules())


def as_seen_by(target: Target, fabric: Fabric, collective: str) -> Fabric:
    """The fabric without the switches' abilities that plans for the target cannot use."""
    one_switch = len(fabric.hosts) == 1 and collective in _BY_ONE_SWITCH and target.has_switches
    usable = (fabric.host_of != NO_HOST) & fabric.can_multicast & fabric.can_reduce & one_switch
    usable[: fabric.rank_count] = True
    return replace(fabric, can_multicast=usable, can_reduce=usable)
