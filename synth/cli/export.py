"""`synth export`."""

from __future__ import annotations

from argparse import Namespace

from synth.cli import options
from synth.cli.output import Report


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "export", "verify a schedule and write it in another format", execute)
    parser.add_argument("schedule", metavar="SCHEDULE", help="a file from `synth solve` or `synth import`")
    parser.add_argument(
        "--format", required=True, type=str.lower, help="transfers (a timed list) or plan (a program for each rank)"
    )
    options.add_output(parser, "FILE")


def execute(arguments: Namespace) -> Report:
    from synth import api

    options.check_output(arguments.output, arguments.schedule)
    api.export(arguments.schedule, arguments.format, arguments.output)
    data = {"format": arguments.format, "output": arguments.output}
    return Report(data, f"wrote the {arguments.format} of {arguments.schedule} to {arguments.output}")
