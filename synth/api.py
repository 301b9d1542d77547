"""What the commands do, as functions. Each imports only what it needs, since start-up time counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from synth.errors import InputError
from synth.files.documents import brief, parse_json, read_json, suggestion
from synth.files.text import check_writable, read_text
from synth.files.units import parse_size
from synth.hardware.fabric import Fabric
from synth.plan.plan import Plan
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.sketch.rules import Rules

if TYPE_CHECKING:
    from networkx import Graph

    from synth.formats.files import Written
    from synth.formats.loaded import RuntimeFile
    from synth.importers.cluster import Imported
    from synth.runtime.run import RunResult
    from synth.solve.options import Outcome, Progress
    from synth.traffic.load import Traffic
    from synth.tuning.sweep import TunedPlan

    Subject = Schedule | Plan | RuntimeFile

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
    target: str | None = None,
    in_place: bool = False,
    max_blocks: int | None = None,
    max_scratch: int | str | None = None,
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

    runtime = None
    if target is not None:
        from synth.formats import files
        from synth.formats.targets import export_options, target_named

        limits = target_named(target)
        limits.check_collective(wanted.name)
        fabric = files.as_seen_by(limits, fabric, wanted.name)
        runtime = files.runtime_of(limits, export_options(in_place, max_blocks, max_scratch), fabric.rank_count)
    else:
        _refuse_budgets(in_place, max_blocks, max_scratch)
    earlier = None if start_from is None else _checked_schedule(start_from)

    from synth.solve import search
    from synth.solve.options import Options

    options = Options(
        chunks or rules.chunks, max(deadline - monotonic(), 0.0), gap, seed, work_limit, algorithm, earlier, runtime
    )
    outcome = search.synthesize(fabric, wanted, rules, options, on_progress)
    check(outcome.schedule)
    return outcome


def _refuse_budgets(in_place: bool, max_blocks: int | None, max_scratch: int | str | None) -> None:
    if in_place or (max_blocks, max_scratch) != (None, None):
        raise InputError("--in-place, --max-blocks and --max-scratch are limits of a runtime: pass --target too")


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


def load(path: str | Path, *, target: str | None = None, root: int | None = None) -> Subject:
    """Read a schedule, a plan or a runtime's file, told apart by content. It is not checked until it is used.

    `target` and `root` say what a runtime's file leaves open.
    """
    from synth.formats import files
    from synth.formats.targets import target_named

    text = read_text(path)
    if files.recognises(text):
        return files.read(text, str(path), None if target is None else target_named(target), root or 0)
    if (target, root) != (None, None):
        raise InputError(f"--target and --root are for a runtime's file, which {path} is not: drop them")
    document = parse_json(text, path)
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


def _loaded(subject: Subject | str | Path) -> Subject:
    return load(subject) if isinstance(subject, str | Path) else subject


def check(subject: Subject | str | Path) -> None:
    """Raise `CheckError`, naming the chunk, rank and step, unless a schedule, plan or runtime's file is correct."""
    subject = _loaded(subject)
    if not isinstance(subject, Schedule | Plan):
        from synth.formats import files

        files.check(subject)
        return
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


def export(
    schedule: Schedule | str | Path,
    format: str,
    path: str | Path,
    *,
    target: str | None = None,
    instances: int | None = None,
    in_place: bool = False,
    protocol: str | None = None,
    min_bytes: int | str | None = None,
    max_bytes: int | str | None = None,
    max_blocks: int | None = None,
    max_scratch: int | str | None = None,
) -> Written | None:
    """Write a schedule, if it is correct. The keywords, and the result, are for `msccl` and `mscclpp`."""
    if format not in _FORMATS:
        raise InputError(f"unknown format {brief(format)}: {suggestion(format, _FORMATS)}")
    check_writable(path)
    given = (target, instances, protocol, min_bytes, max_bytes, max_blocks, max_scratch)
    if format in _EXPORTERS:
        if in_place or any(option is not None for option in given):
            raise InputError(f"the {format} format takes none of a runtime's options: drop them")
        return _EXPORTERS[format](_checked_schedule(schedule), path)
    from synth.formats import files
    from synth.formats.targets import export_options, target_named

    runtime = target_named(target or format)
    if runtime.format != format:
        raise InputError(f"{runtime.name} loads the {runtime.format} format: pass --format {runtime.format}")
    options = export_options(in_place, max_blocks, max_scratch, instances, protocol, min_bytes, max_bytes)
    return files.save(_checked_schedule(schedule), runtime, options, path)


def tune(
    hardware: str | Path | Fabric,
    collective: str,
    folder: str | Path,
    *,
    target: str | None = None,
    min_size: int | str = "64KiB",
    max_size: int | str = "1GiB",
    time_limit: float = 10.0,
    in_place: bool = False,
    max_blocks: int | None = None,
    max_scratch: int | str | None = None,
    on_size: Callable[[int], None] = lambda _: None,
) -> tuple[TunedPlan, ...]:
    """Write plans for all sizes up to `max_size`, for `target` or else the communicator. Solved sizes are kept."""
    from synth.collective.standard import standard
    from synth.formats.targets import export_options, target_named
    from synth.tuning.sweep import Sweep
    from synth.tuning.table import as_processes_see
    from synth.tuning.target_sweep import TargetSweep

    fabric, smallest, largest = load_hardware(hardware), parse_size(min_size), parse_size(max_size)
    name = standard(collective, fabric.rank_count, 1).name
    if smallest > largest:
        raise InputError("--min-size is above --max-size: swap them")

    def solve(size: int) -> Schedule:
        on_size(size)
        outcome = synthesize(
            fabric, name, size, time_limit=time_limit, target=target, in_place=in_place, max_blocks=max_blocks,
            max_scratch=max_scratch,
        )  # fmt: skip
        if outcome.interrupted:
            raise KeyboardInterrupt
        return outcome.schedule

    if target is None:
        _refuse_budgets(in_place, max_blocks, max_scratch)
        fabric = as_processes_see(fabric)
        return Sweep(fabric, name, smallest, largest, solve, Path(folder)).run()
    runtime, options = target_named(target), export_options(in_place, max_blocks, max_scratch)
    runtime.check_collective(name)
    return TargetSweep(fabric, name, smallest, largest, solve, Path(folder), runtime, options).run()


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


def _export_trace(schedule: Schedule, path: str | Path) -> None:
    from synth.formats.trace import save_predicted_trace

    save_predicted_trace(schedule, path)


_EXPORTERS = {"transfers": _export_transfers, "plan": _export_plan, "trace": _export_trace}
_FORMATS = (*_EXPORTERS, "msccl", "mscclpp")


def _plan_of(subject: Schedule | Plan) -> Plan:
    if isinstance(subject, Plan):
        return subject
    from synth.plan.lower import lower

    check(subject)
    return lower(subject)


def _checked_plan(subject: Subject | str | Path) -> Plan:
    subject = _loaded(subject)
    if not isinstance(subject, Schedule | Plan):
        raise InputError("a GPU runtime's file runs only on the shm backend: give the schedule that it came from")
    check(plan := _plan_of(subject))
    return plan


def run(
    subject: Subject | str | Path,
    *,
    size: int | str | None = None,
    dtype: str = "float32",
    op: str = "sum",
    timeout: float = 10.0,
    backend: str = "shm",
    trace: str | Path | None = None,
) -> RunResult:
    """Run on one process a rank, and raise `CheckError` unless every output is what NumPy gives.

    With the `mpi` or `torch` backend, every rank of the job calls it, and all get the same result or error.
    `trace` is a file for the measured times of its steps.
    """
    from synth.runtime.run import run_plan
    from synth.runtime.transports.engines import check_backend, open_engine

    size, timeout = None if size is None else parse_size(size), _amount("the timeout", timeout)
    check_backend(backend)
    if trace is not None:
        if backend != "shm":
            raise InputError(f"a trace is measured only over shared memory: drop --trace or --backend {backend}")
        check_writable(trace)
    if backend != "shm":
        from synth.runtime.joined_run import run_joined

        return run_joined(lambda: _checked_plan(subject), open_engine(backend, timeout), size, dtype, op, timeout)
    subject = _loaded(subject)
    if not isinstance(subject, Schedule | Plan):
        from synth.formats import files

        if trace is not None:
            raise InputError("a GPU runtime's file cannot be traced: give the schedule that it came from")
        return files.run(subject, size, dtype, op, timeout)
    plan = _plan_of(subject)
    start = partial(run_plan, plan, size=size, dtype=dtype, op=op, timeout=timeout, check=plan not in _checked)
    if trace is None:
        return start()
    from synth.formats.trace import MOST_SLICES, save_measured_trace
    from synth.runtime.step_log import open_step_log

    with open_step_log(len(plan.programs), MOST_SLICES) as log:
        result = start(log=log)
        save_measured_trace(plan, log, trace)
    return result
