"""`synth import`."""

from __future__ import annotations

from argparse import Namespace

from synth.cli import options
from synth.cli.output import Report


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "import", "verify a transfer list and save it as a schedule", execute)
    parser.add_argument("transfers", metavar="TRANSFERS", help="a transfer list, in JSON")
    parser.add_argument("--hardware", required=True, help=options.HARDWARE_HELP)
    parser.add_argument("--collective", required=True, help=options.COLLECTIVE_HELP)
    parser.add_argument("--size", required=True, metavar="BYTES", help=options.SIZE_HELP)
    options.add_root(parser)
    options.add_faults(parser)
    options.add_output(parser, "SCHEDULE")


def execute(arguments: Namespace) -> Report:
    from synth import api
    from synth.cli.figures import schedule_report

    options.check_output(arguments.output, arguments.transfers, arguments.hardware, arguments.collective)
    fabric = api.load_hardware(arguments.hardware, faults=arguments.fault)
    schedule = api.import_transfers(
        arguments.transfers, fabric, arguments.collective, arguments.size, root=arguments.root
    )
    api.save(schedule, arguments.output)
    return schedule_report(schedule, {"output": arguments.output}, {"saved": arguments.output})
