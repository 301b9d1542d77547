"""`synth launch`."""

import shutil
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from synth.api.communicator import launch_command
from synth.cli.output import Report
from synth.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-n", "--ranks", type=int, required=True, metavar="RANKS", help="how many processes")
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="a program or .py file, and its arguments")


def execute(arguments: Namespace) -> Report:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        raise InputError("no program to launch: give one, as in `synth launch -n 4 train.py`")
    if command[0].lower().endswith(".py") and Path(command[0]).is_file():
        command = [sys.executable, *command]
    elif not shutil.which(command[0]):
        raise InputError(f"cannot launch {command[0]}: give a .py file, an executable file, or a program on the PATH")

    launch_command(command, arguments.ranks)
    return Report({"ranks": arguments.ranks, "command": command}, "")
