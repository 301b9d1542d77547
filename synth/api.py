"""What the commands do, as functions. Each imports only what it needs, since start-up time counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from synth.errors import InputError
from synth.files.documents import brief, read_json, suggestion
from synth.files.text import check_writable
from synth.files.units import parse_size
from synth.hardware.fabric import Fabric
from synth.plan.plan import Plan
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.sketch.rules import Rules

if TYPE_CHECKING:
    from networkx import Graph

    from synth.importers.cluster import Imported
    from synth.runtime.run import RunResult
    from synth.solve.options import Outcome, Progress
    from synth.traffic.load import Traffic

_checked: WeakSet[Schedule | Plan] = WeakSet()  # both are immutable, so one check holds for good


def load_hardware(hardware: str | Path | Fabric, *, faults: str | Sequence[str] = ()) -> Fabric:
    """A model file, or a catalogue name such as `dgx1` or `ndv2:2`."""
    from synth.hardware import load
    from synth.hardware.faults import apply_faults

    lines = [faults] if isinstance(faults, str) else faults
    if isinstance(hardware, Fabric):
        return apply_faults(hardware, [("faults", line) for line in lines])
    return load.load_hardware(str(hardware), lines)


def import_hardware(
    *sources: str | Path | Graph[Any], count: int | None = None, settings: Mapping[str, str] | None = None
) -> Imported:
    """A model from other tools' files or a networkx graph. `settings` replace the figures that it would assume."""
    from synth.importers import cluster

    return cluster.import_hardware(sources, None if count is None else _count("the node count", count, 1), settings)


def synthesize(
    hardware: str | Path | Fabric,
    collective: Traffic,
    size: int | str | None = None,
    *,
    sketch: str | Path | None = None,
    chunks: int | None = None,
    root: int | None = None,
    ranks: str | Sequence[int | str] | None = None,
    counts: str | Path | None = None,
    time_limit: float = 30.0,
    gap: float = 1.0,
    seed: int = 0,
    work_limit: float | None = None,
    algorithm: str | None = None,
    start_from: Schedule | str | Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Outcome:
    """Search for a fast schedule, and verify it. `size` and `chunks` take the place of the sketch's own."""
    deadline = monotonic() + _amount("the time limit", time_limit)
    from synth.traffic.load import load_traffic

    gap, seed = _amount("the gap", gap), _count("the seed", seed, 0)
    chunks = None if chunks is None else _count("the chunk count", chunks, 1)
    work_limit = None if work_limit is None else _amount("the work limit", work_limit)
    size = None if size is None else parse_size(size)
    fabric = load_hardware(hardware)
    rules = Rules() if sketch is None else _load_rules(sketch, fabric, size, chunks)
    wanted = load_traffic(collective, fabric, size or rules.size, root=root, ranks=ranks, counts=counts)

    earlier = None if start_from is None else _checked_schedule(start_from)

    from synth.solve import search
    from synth.solve.options import Options

    options = Options(
        chunks or rules.chunks, max(deadline - monotonic(), 0.0), gap, seed, work_limit, algorithm, earlier
    )
    outcome = search.synthesize(fabric, wanted, rules, options, on_progress)
    check(outcome.schedule)
    return outcome


def _amount(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0 on, not {brief(value)}")
    return float(value)


def _count(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise InputError(f"{name} must be a whole number from {least} to {2**31 - 1}, not {brief(value)}")
    return int(value)


def _load_rules(sketch: str | Path, fabric: Fabric, size: int | None, chunks: int | None) -> Rules:
    from synth.sketch.load import load_sketch

    rules = load_sketch(str(sketch), fabric)
    given = {"size": size, "chunks": chunks}
    document = {key: value for key, value in (rules.document or {}).items() if given.get(key) is None}
    return replace(rules, size=None if size else rules.size, chunks=None if chunks else rules.chunks, document=document)


def import_transfers(
    path: str | Path,
    hardware: str | Path | Fabric,
    collective: Traffic,
    size: int | str,
    *,
    root: int | None = None,
) -> Schedule:
    """Verify someone's transfer list. Its time and lower bound are worked out afresh."""
    from synth.schedule.transfer_list import transfer_list_from_document
    from synth.traffic.load import load_traffic
    from synth.verify.links import timeline_of

    fabric = load_hardware(hardware)
    wanted = load_traffic(collective, fabric, parse_size(size), root=root)
    chunks, transfers = transfer_list_from_document(read_json(path), fabric, wanted, str(path))
    unproven = Bound(0.0, "not yet known")
    schedule = Schedule(fabric, wanted, chunks, transfers, Symmetry.none(fabric.node_count), 0.0, unproven, "import")
    time = timeline_of(schedule).time

    from synth.solve.search import bound_for

    schedule = replace(schedule, time=time, bound=bound_for(fabric, wanted))
    check(schedule)
    return schedule


def load(path: str | Path) -> Schedule | Plan:
    """Read a schedule or a plan, told apart by content. It is not checked until it is used."""
    document = read_json(path)
    keys = document if isinstance(document, Mapping) else {}
    if keys.get("format") == "synth-schedule":
        from synth.schedule.storage import schedule_from_document

        return schedule_from_document(document, str(path))
    if keys.get("format") == "synth-plan":
        from synth.plan.storage import plan_from_document

        return plan_from_document(document, str(path))
    if "transfers" in keys:
        raise InputError(f"{path} is a transfer list, which names no hardware: make it a schedule with `synth import`")
    raise InputError(f"{path} is neither a schedule nor a plan: `synth solve` writes the one, `synth export` the other")


def _loaded(subject: Schedule | Plan | str | Path) -> Schedule | Plan:
    return subject if isinstance(subject, Schedule | Plan) else load(subject)


def check(subject: Schedule | Plan | str | Path) -> None:
    """Raise `CheckError`, naming the chunk, rank and step, unless a schedule or a plan is correct."""
    subject = _loaded(subject)
    if subject in _checked:
        return
    if isinstance(subject, Schedule):
        from synth.verify.schedule import verify_schedule

        verify_schedule(subject)
    else:
        from synth.plan.check import check_plan

        check_plan(subject)
    _checked.add(subject)


def save(subject: Schedule | Plan, path: str | Path) -> None:
    """Write a schedule or a plan, if it is correct."""
    check_writable(path)
    check(subject)
    if isinstance(subject, Schedule):
        from synth.schedule.storage import save_schedule

        save_schedule(subject, path)
    else:
        from synth.plan.storage import save_plan

        save_plan(subject, path)


def export(schedule: Schedule | str | Path, format: str, path: str | Path) -> None:
    """Write a schedule, if it is correct, as `transfers` or as a `plan`."""
    if format not in _EXPORTERS:
        raise InputError(f"unknown format {brief(format)}: {suggestion(format, _EXPORTERS)}")
    check_writable(path)
    _EXPORTERS[format](_checked_schedule(schedule), path)


def _checked_schedule(schedule: Schedule | str | Path) -> Schedule:
    subject = _loaded(schedule)
    if not isinstance(subject, Schedule):
        name = schedule if isinstance(schedule, str | Path) else "this"
        raise InputError(f"{name} is a plan: give the schedule it came from")
    check(subject)
    return subject


def _export_transfers(schedule: Schedule, path: str | Path) -> None:
    from synth.schedule.transfer_list import save_transfer_list

    save_transfer_list(schedule, path)


def _export_plan(schedule: Schedule, path: str | Path) -> None:
    save(_plan_of(schedule), path)


_EXPORTERS = {"transfers": _export_transfers, "plan": _export_plan}


def _plan_of(subject: Schedule | Plan) -> Plan:
    if isinstance(subject, Plan):
        return subject
    from synth.plan.lower import lower

    check(subject)
    return lower(subject)


def run(
    subject: Schedule | Plan | str | Path,
    *,
    size: int | str | None = None,
    dtype: str = "float32",
    op: str = "sum",
    timeout: float = 10.0,
) -> RunResult:
    """Run on one process a rank, and raise `CheckError` unless every output is what NumPy gives."""
    from synth.runtime.run import run_plan

    size, timeout = None if size is None else parse_size(size), _amount("the timeout", timeout)
    plan = _plan_of(_loaded(subject))
    return run_plan(plan, size=size, dtype=dtype, op=op, timeout=timeout, check=plan not in _checked)
