"""`synth tune`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from synth.api.hardware import load_hardware
from synth.api.tuning import tune
from synth.cli import options
from synth.cli.output import Report, note
from synth.io.units import format_size, format_time
from synth.io.wording import table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("hardware", metavar="HARDWARE", help=options.HARDWARE_HELP)
    add("collective", metavar="COLLECTIVE", help="a standard collective, such as allreduce")
    options.add_target(parser)
    options.add_target_limits(parser)
    options.add_faults(parser)
    add("--min-size", default="64KiB", metavar="BYTES", help="the smallest size to solve for (default 64KiB)")
    add("--max-size", default="1GiB", metavar="BYTES", help="where the last plan's range ends (default 1GiB)")
    options.add_limits(parser, "each size solved", 10)
    options.add_executor(parser)
    add("-o", "--output", required=True, metavar="FOLDER", help="the folder; run the command again to resume")


def execute(arguments: Namespace) -> Report:
    plans = tune(
        load_hardware(arguments.hardware, faults=arguments.fault), arguments.collective, arguments.output,
        **options.keywords(tune, arguments), on_size=lambda size: note(f"solving for {format_size(size)}"),
    )  # fmt: skip
    times = {
        plan.file: (format_size(plan.max_bytes), format_time(plan.predicted_times[plan.max_bytes])) for plan in plans
    }
    rows = {file: f"for sizes up to {size}, where its link time is {time}" for file, (size, time) in times.items()}
    shared = [line for line in plans[0].notes if all(line in plan.notes for plan in plans)]
    own = [f"{plan.file}: {line}" for plan in plans for line in plan.notes if line not in shared]
    text = "\n".join([table(f"wrote {arguments.output}", rows), *shared, *own])
    return Report({"output": arguments.output, "plans": list(map(asdict, plans))}, text)
