"""`synth hardware list` and `synth hardware show`."""

from __future__ import annotations

from argparse import Namespace

from synth.cli import options
from synth.cli.output import Report, table


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("hardware", help="list the catalogue, or show a model")
    actions = parser.add_subparsers(metavar="list|show", required=True)
    options.add_command(actions, "list", "list the machines in the catalogue", list_catalogue)
    show = options.add_command(actions, "show", "sum up a model, or with --json print its flat form", show_model)
    show.add_argument("hardware", metavar="HARDWARE", help=options.HARDWARE_HELP)


def list_catalogue(_: Namespace) -> Report:
    from synth.hardware.load import catalogue

    machines = catalogue()
    data = [{"name": name, "description": description} for name, description in machines.items()]
    return Report(data, table("NAME is one node; NAME:COUNT is several on one network", machines))


def show_model(arguments: Namespace) -> Report:
    from synth.hardware.flat import to_flat
    from synth.hardware.load import load_hardware
    from synth.hardware.summary import summary

    fabric = load_hardware(arguments.hardware)
    return Report(to_flat(fabric), summary(fabric))
