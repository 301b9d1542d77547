"""`synth compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from synth.analysis.pictures.chart import bandwidth_chart
from synth.api.analysing import compare
from synth.api.hardware import load_hardware
from synth.cli import options
from synth.cli.comparison import comparison_report, write_comparison_csv
from synth.cli.output import Report, note
from synth.errors import InputError
from synth.io.text import write_atomically
from synth.io.units import format_size, parse_size, size_ladder

_STEP = 4  # from one size of a sweep to the next


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("hardware", metavar="HARDWARE", help=options.HARDWARE_HELP)
    add("collective", metavar="COLLECTIVE", help=options.COLLECTIVE_HELP)
    add("--size", action="append", metavar="BYTES", help=f"{options.SIZE_HELP}; repeatable")
    add("--min-size", metavar="BYTES", help=f"sweep from here, in steps of {_STEP} times (default 1KiB)")
    add("--max-size", metavar="BYTES", help="sweep up to here (default 1GiB)")
    add("--with", dest="with_files", action="append", default=[], metavar="FILE",
        help="a schedule, a transfer list, MSCCL XML or MSCCL++ JSON; repeatable")  # fmt: skip
    add("--no-solve", action="store_true", help="skip synth's search, and compare only the others")
    add("--sketch", metavar="FILE", help="a sketch that every algorithm must satisfy")
    add("--chunks", type=int, metavar="K", help="chunks per shard (default: each algorithm's best)")
    options.add_root(parser)
    options.add_target(parser)
    options.add_faults(parser)
    options.add_limits(parser, "each size", 10)
    add("--csv", metavar="FILE", help="also write a row for each size and algorithm")
    add("--plot", metavar="FILE.svg", help="also draw bus bandwidth against size")


def execute(arguments: Namespace) -> Report:
    csv, plot = arguments.csv, arguments.plot
    if plot and Path(plot).suffix.lower() != ".svg":
        raise InputError(f"--plot writes SVG: give {plot} the ending .svg")
    if csv and plot and Path(csv).resolve() == Path(plot).resolve():
        raise InputError(f"--csv and --plot both name {csv}: give each its own file")
    for output in filter(None, (csv, plot)):
        options.check_output(output, arguments.hardware, arguments.collective, arguments.sketch, *arguments.with_files)
    comparison = compare(
        load_hardware(arguments.hardware, faults=arguments.fault), arguments.collective, _sizes(arguments),
        **options.keywords(compare, arguments), solve=not arguments.no_solve,
        on_size=lambda size: note(f"comparing at {format_size(size)}"),
    )  # fmt: skip
    if csv:
        write_comparison_csv(comparison, csv)
        arguments.output = csv  # if that is standard output, the table goes to standard error
    if plot:
        write_atomically(plot, bandwidth_chart(comparison) + "\n")
    return comparison_report(comparison)


def _sizes(arguments: Namespace) -> list[int] | None:
    if (arguments.min_size, arguments.max_size) == (None, None):
        return list(map(parse_size, arguments.size)) if arguments.size else None
    if arguments.size:
        raise InputError("--size names sizes, and --min-size and --max-size a sweep: give one or the other")
    size = parse_size("1KiB" if arguments.min_size is None else arguments.min_size)
    largest = parse_size("1GiB" if arguments.max_size is None else arguments.max_size)
    return size_ladder(size, largest, _STEP)
