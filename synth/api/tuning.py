"""Solves for a range of sizes."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

from synth.analysis.solves import finished
from synth.analysis.tuning.sweep import STEP, Sweep, TunedPlan
from synth.analysis.tuning.target_sweep import TargetSweep
from synth.analysis.workers import Workers
from synth.api.hardware import Hardware, load_hardware
from synth.api.solving import synthesize
from synth.gpu.targets import export_options, target_named
from synth.io.arguments import amount, optional, refuse_budgets
from synth.io.units import parse_size, size_ladder
from synth.model.collective.standard import standard
from synth.schedule.schedule import Schedule
from synth.solve.budget import Budget


def tune(
    hardware: Hardware,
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
    executor: Executor | str | None = None,
) -> tuple[TunedPlan, ...]:
    """Write plans for all sizes up to `max_size`, for `target` or else the communicator. Solved sizes are kept."""
    fabric, smallest, largest = load_hardware(hardware), parse_size(min_size), parse_size(max_size)
    name = standard(collective, fabric.rank_count, 1).name
    sizes = size_ladder(smallest, largest, STEP)
    budget = Budget(amount("the time limit", time_limit) * len(sizes))

    def announce(activity: str, seconds: float) -> None:
        logging.getLogger(__name__).info(activity)
        budget.needs(seconds, f"for {activity}")

    def job_for(size: int) -> Callable[[], Schedule]:
        if on_size:
            on_size(size)
        # A target's plans take about as long to write and check as to find.
        seconds = min(time_limit, budget.seconds_left / (len(sizes) - sizes.index(size))) * (0.6 if target else 1)
        return lambda: finished(synthesize(
            fabric, name, size, time_limit=seconds, target=target, in_place=in_place, max_blocks=max_blocks,
            max_scratch=max_scratch, work_limit=work_limit, seed=seed, workers=workers,
        ))  # fmt: skip

    pool = Workers(executor, optional("the number of workers", workers, 1))
    solve = partial(pool.run, job_for=job_for, budget=budget, noun="sizes")

    if target is None:
        refuse_budgets(in_place, max_blocks, max_scratch)
        fabric = fabric.without_in_network()  # no process stands for a switch
        return Sweep(fabric, name, smallest, largest, solve, Path(folder), announce).run()
    runtime, options = target_named(target), export_options(in_place, max_blocks, max_scratch)
    runtime.check_collective(name)
    return TargetSweep(fabric, name, smallest, largest, solve, Path(folder), announce, runtime, options).run()
