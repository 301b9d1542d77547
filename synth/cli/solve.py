"""`synth solve`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing
from time import monotonic

from synth.cli import options
from synth.cli.output import Report


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "solve", "search for a fast schedule, verify it and save it", execute)
    add = parser.add_argument
    add("hardware", metavar="HARDWARE", help=options.HARDWARE_HELP)
    add("collective", metavar="COLLECTIVE", help=options.COLLECTIVE_HELP)
    add("--size", metavar="BYTES", help=f"{options.SIZE_HELP}; needed unless a sketch or traffic file has one")
    add("--sketch", metavar="FILE", help="a sketch file, or the name of a shipped one such as ndv2-relay")
    add("--chunks", type=int, metavar="K", help="chunks a shard (default: the sketch's, or chosen for the size)")
    options.add_root(parser)
    add("--ranks", metavar="LIST", help="the ranks that take part, such as 0-3,node1; the others may relay")
    add("--counts", metavar="FILE", help="a table of relative shard lengths, for an uneven collective")
    add("--time-limit", type=float, default=30.0, metavar="SECONDS", help="for the whole command (default 30)")
    add("--gap", type=float, default=1.0, metavar="PERCENT", help="stop this close to the lower bound (default 1)")
    add("--seed", type=int, default=0, metavar="N", help="for the search's random choices (default 0)")
    add("--work-limit", type=float, metavar="UNITS", help="stop by counted work, not the clock, so that runs repeat")
    add("--algorithm", metavar="NAME", help="return this named algorithm as it is, such as ring")
    options.add_target(parser)
    options.add_budgets(parser)
    options.add_faults(parser)
    add("--start-from", metavar="SCHEDULE", help="repair this schedule of the healthy cluster, and search on from it")
    options.add_output(parser, "SCHEDULE")


def execute(arguments: Namespace) -> Report:
    from synth import api
    from synth.cli.figures import schedule_report
    from synth.cli.progress import ProgressPrinter
    from synth.files.units import format_time

    options.check_output(arguments.output, arguments.hardware, arguments.sketch, arguments.collective, arguments.counts)
    limit = arguments.time_limit
    with closing(ProgressPrinter()) as printer:
        outcome = api.synthesize(
            api.load_hardware(arguments.hardware, faults=arguments.fault),
            arguments.collective,
            arguments.size,
            sketch=arguments.sketch,
            chunks=arguments.chunks,
            root=arguments.root,
            ranks=arguments.ranks,
            counts=arguments.counts,
            time_limit=max(limit - (monotonic() - arguments.began), 0.0) if limit > 0 else limit,
            gap=arguments.gap,
            seed=arguments.seed,
            work_limit=arguments.work_limit,
            algorithm=arguments.algorithm,
            start_from=arguments.start_from,
            target=arguments.target,
            on_progress=printer,
            **options.budgets(arguments),
        )
    api.save(outcome.schedule, arguments.output)
    elapsed, rows = monotonic() - arguments.began, {}
    if outcome.ring_time and outcome.schedule.time:
        ratio = outcome.ring_time / outcome.schedule.time
        rows["one ring"] = (
            f"{format_time(outcome.ring_time)} predicted, {ratio:.2f} times as long; `synth compare` has more"
        )
    rows["saved"] = (
        f"{arguments.output}, after {elapsed:.1f} s{' (interrupted: the best so far)' * outcome.interrupted}"
    )
    if elapsed > 1.1 * limit + 0.5:
        rows["saved"] += ", past the time limit: a first schedule took that long to build and verify"
    data = {
        "ring_time": outcome.ring_time,
        "stage_times": dict(outcome.stage_times),
        "interrupted": outcome.interrupted,
        "wall_time": elapsed,
        "output": arguments.output,
    }
    return schedule_report(outcome.schedule, data, rows)
