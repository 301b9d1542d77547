"""`synth export`."""

from argparse import ArgumentParser, Namespace

from synth.api.exporting import export
from synth.cli import options
from synth.cli.figures import lowered_times
from synth.cli.output import Report, counted, table
from synth.io.units import format_size, format_time


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("schedule", metavar="SCHEDULE", help="a file from `synth solve` or `synth import`")
    formats = (
        "transfers (a timed list), plan (a program for each rank), msccl (XML), mscclpp (JSON) or trace (Perfetto)"
    )
    add("--format", required=True, type=str.lower, help=formats)
    options.add_target(parser)
    options.add_budgets(parser)
    add("--instances", type=int, metavar="N", help="copies of the plan that run side by side (default 1)")
    add("--protocol", metavar="NAME", help="Simple (the default), LL or LL128")
    add("--min-bytes", metavar="BYTES", help="the smallest size at which the runtime should choose the plan")
    add("--max-bytes", metavar="BYTES", help="the largest")
    options.add_output(parser, "FILE")


def execute(arguments: Namespace) -> Report:
    options.check_output(arguments.output, arguments.schedule)
    given = {name: getattr(arguments, name) for name in ("target", "instances", "protocol", "min_bytes", "max_bytes")}
    result = export(arguments.schedule, arguments.format, arguments.output, **given, **options.budgets(arguments))
    data = {"format": arguments.format, "output": arguments.output}
    title = f"wrote the {arguments.format} of {arguments.schedule} to {arguments.output}"
    if result is None:
        return Report(data, title)
    more_data, time_rows = lowered_times(result.times)
    rows = {
        "a rank needs": f"{counted(result.blocks, 'thread block')} and {format_size(result.scratch_bytes)} of scratch",
        "verified": "read back and checked under the runtime's rules; it has not run on a GPU",
        "the schedule": f"{format_time(result.schedule_time)} predicted",
    }
    sizes = {"blocks": result.blocks, "scratch_bytes": result.scratch_bytes, "predicted_time": result.schedule_time}
    return Report(
        data | sizes | more_data | {"notes": result.notes}, "\n".join([table(title, rows | time_rows), *result.notes])
    )
