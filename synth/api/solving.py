"""Makes schedules: by search, from a transfer list, or for a range of sizes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from synth import clock
from synth.api.hardware import load_hardware
from synth.api.subjects import check, checked_schedule
from synth.errors import InputError
from synth.io.arguments import amount, optional, refuse_budgets, unused, whole_number
from synth.io.documents import read_json
from synth.io.units import parse_size
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry

if TYPE_CHECKING:
    from synth.analysis.tuning.sweep import TunedPlan
    from synth.model.traffic.load import Traffic
    from synth.solve.options import Outcome, Progress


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
    workers: int | None = None,
) -> Outcome:
    """Search for a fast schedule, and verify it. `size` and `chunks` take the place of the sketch's own."""
    deadline = clock.now() + amount("the time limit", time_limit)
    from synth.model.traffic.load import load_traffic

    gap, seed = amount("the gap", gap), whole_number("the seed", seed, 0)
    chunks, workers = optional("the chunk count", chunks, 1), optional("the number of workers", workers, 1)
    work_limit = None if work_limit is None else amount("the work limit", work_limit)
    size = None if size is None else parse_size(size)
    fabric = load_hardware(hardware)
    rules = Rules() if sketch is None else load_rules(sketch, fabric, size, chunks)
    wanted = load_traffic(collective, fabric, size or rules.size, root=root, ranks=ranks, counts=counts)

    objective = None
    if target is not None:
        from synth.gpu.objective import as_seen_by, objective_for
        from synth.gpu.targets import export_options, target_named

        limits = target_named(target)
        limits.check_collective(wanted.name)
        fabric = as_seen_by(limits, fabric, wanted.name)
        objective = objective_for(limits, export_options(in_place, max_blocks, max_scratch), fabric.rank_count)
    else:
        refuse_budgets(in_place, max_blocks, max_scratch)
    earlier = None if start_from is None else checked_schedule(start_from)

    from synth.solve import search
    from synth.solve.options import Options

    if algorithm is not None:
        given = {"--gap": gap != 1, "--seed": seed, "--work-limit": work_limit, "--start-from": earlier}
        unused(given, "--algorithm gives one answer, with no search")
    seconds = max(deadline - clock.now(), 0.0)
    options = Options(chunks or rules.chunks, seconds, gap, seed, work_limit, algorithm, earlier, objective, workers)
    return search.synthesize(fabric, wanted, rules, options, on_progress, check)


def load_rules(sketch: str | Path, fabric: Fabric, size: int | None, chunks: int | None) -> Rules:
    from synth.model.sketch.load import load_sketch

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
    from synth.model.traffic.load import load_traffic
    from synth.schedule.transfer_list import transfer_list_from_document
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
    on_size: Callable[[int], None] | None = None,
    work_limit: float | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> tuple[TunedPlan, ...]:
    """Write plans for all sizes up to `max_size`, for `target` or else the communicator. Solved sizes are kept."""
    from synth.analysis.tuning.sweep import STEP, Sweep, ladder
    from synth.analysis.tuning.target_sweep import TargetSweep
    from synth.gpu.targets import export_options, target_named
    from synth.model.collective.standard import standard
    from synth.runtime.tuning_table import as_processes_see
    from synth.solve.budget import Budget

    fabric, smallest, largest = load_hardware(hardware), parse_size(min_size), parse_size(max_size)
    name = standard(collective, fabric.rank_count, 1).name
    if smallest > largest:
        raise InputError("--min-size is above --max-size: swap them")

    sizes = ladder(smallest, largest, STEP)
    budget = Budget(amount("the time limit", time_limit) * len(sizes))

    def announce(activity: str, seconds: float) -> None:
        logging.getLogger(__name__).info(activity)
        budget.needs(seconds, f"for {activity}")

    def solve(size: int) -> Schedule:
        if on_size:
            on_size(size)
        # A target's plans take about as long to write and check as to find.
        seconds = min(time_limit, budget.seconds_left / (len(sizes) - sizes.index(size))) * (0.6 if target else 1)
        outcome = synthesize(
            fabric, name, size, time_limit=seconds, target=target, in_place=in_place, max_blocks=max_blocks,
            max_scratch=max_scratch, work_limit=work_limit, seed=seed, workers=workers,
        )  # fmt: skip
        if outcome.interrupted:
            raise KeyboardInterrupt
        return outcome.schedule

    if target is None:
        refuse_budgets(in_place, max_blocks, max_scratch)
        fabric = as_processes_see(fabric)
        return Sweep(fabric, name, smallest, largest, solve, Path(folder), announce).run()
    runtime, options = target_named(target), export_options(in_place, max_blocks, max_scratch)
    runtime.check_collective(name)
    return TargetSweep(fabric, name, smallest, largest, solve, Path(folder), announce, runtime, options).run()
