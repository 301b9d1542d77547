"""`synth solve`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from itertools import groupby
from threading import Event

from synth import clock, interrupts
from synth.api.files import save
from synth.api.hardware import load_hardware
from synth.api.solving import synthesize
from synth.cli import options
from synth.cli.figures import schedule_report
from synth.cli.output import Report
from synth.cli.progress import ProgressPrinter
from synth.io.units import format_time

_ENDINGS = {
    "gap": "within --gap of the bound",
    "proof": "CP-SAT searched its whole model",
    "time limit": "at the time limit",
    "work limit": "at the work limit",
    "no gain": "no stage gained any more",
    "algorithm": "--algorithm needs no search",
    "interrupt": "interrupted: this is the best so far",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("hardware", metavar="HARDWARE", help=options.HARDWARE_HELP)
    add("collective", metavar="COLLECTIVE", help=options.COLLECTIVE_HELP)
    add("--size", metavar="BYTES", help=f"{options.SIZE_HELP}; needed unless a sketch or traffic file has one")
    add("--sketch", metavar="FILE", help="a sketch file, or the name of a shipped one such as ndv2-relay")
    add("--chunks", type=int, metavar="K", help="chunks per shard (default: the sketch's, or chosen for the size)")
    options.add_root(parser)
    add("--ranks", metavar="LIST", help="the ranks that take part, such as 0-3,node1; the others may relay")
    add("--counts", metavar="FILE", help="a table of relative shard lengths, for an uneven collective")
    options.add_limits(parser, "the whole command", 30)
    add("--gap", type=float, default=1.0, metavar="PERCENT", help="stop this close to the lower bound (default 1)")
    add("--algorithm", metavar="NAME", help="return this named algorithm as it is, such as ring")
    options.add_target(parser)
    options.add_budgets(parser)
    options.add_faults(parser)
    add("--start-from", metavar="SCHEDULE", help="repair this schedule of the healthy cluster, and search on from it")
    options.add_output(parser, "SCHEDULE")


def execute(arguments: Namespace) -> Report:
    options.check_output(arguments.output, arguments.hardware, arguments.sketch, arguments.collective, arguments.counts)
    limit = arguments.time_limit
    with closing(ProgressPrinter()) as printer:
        outcome = synthesize(
            load_hardware(arguments.hardware, faults=arguments.fault),
            arguments.collective,
            arguments.size,
            sketch=arguments.sketch,
            chunks=arguments.chunks,
            root=arguments.root,
            ranks=arguments.ranks,
            counts=arguments.counts,
            time_limit=max(limit - (clock.now() - arguments.began), 0.0) if limit > 0 else limit,
            gap=arguments.gap,
            seed=arguments.seed,
            work_limit=arguments.work_limit,
            algorithm=arguments.algorithm,
            start_from=arguments.start_from,
            target=arguments.target,
            on_progress=printer,
            workers=arguments.workers,
            **options.budgets(arguments),
        )
    with interrupts.deferred(Event()):
        save(outcome.schedule, arguments.output)
    elapsed, rows = clock.now() - arguments.began, {}
    if outcome.ring_time and outcome.schedule.time:
        ratio = outcome.ring_time / outcome.schedule.time
        rows["one ring"] = (
            f"{format_time(outcome.ring_time)} predicted, {ratio:.2f} times as long; `synth compare` has more"
        )
    rows["search ended"] = _ENDINGS[outcome.stopped_by]
    if outcome.skipped:
        by_reason = groupby(sorted(outcome.skipped, key=outcome.skipped.__getitem__), outcome.skipped.__getitem__)
        rows["left out"] = "; ".join(f"{', '.join(stages)} ({reason})" for reason, stages in by_reason)
    rows["saved"] = f"{arguments.output}, after {elapsed:.1f} s"
    data = {
        "ring_time": outcome.ring_time,
        "stage_times": dict(outcome.stage_times),
        "interrupted": outcome.interrupted,
        "stopped_by": outcome.stopped_by,
        "skipped": dict(outcome.skipped),
        "wall_time": elapsed,
        "output": arguments.output,
    }
    return schedule_report(outcome.schedule, data, rows)
