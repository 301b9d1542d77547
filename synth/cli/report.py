"""`synth report`."""

from __future__ import annotations

from argparse import Namespace

from synth.cli import options
from synth.cli.output import Report


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "report", "show a schedule on one HTML page that works offline", execute)
    parser.add_argument("schedule", metavar="SCHEDULE", help="a file from `synth solve` or `synth import`")
    options.add_output(parser, "PAGE.html")


def execute(arguments: Namespace) -> Report:
    from synth.analysis.report.page import write_report

    options.check_output(arguments.output, arguments.schedule)
    write_report(arguments.schedule, arguments.output)
    return Report({"output": arguments.output}, f"wrote the report of {arguments.schedule} to {arguments.output}")
