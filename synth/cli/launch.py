"""`synth launch`."""

from __future__ import annotations

import shutil
import sys
from argparse import REMAINDER, Namespace
from pathlib import Path

from synth.cli import options
from synth.cli.output import Report
from synth.errors import InputError


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "launch", "start a program once a rank, joined by shared memory", execute)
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

    from synth.runtime.comm.start import launch_command

    launch_command(command, arguments.ranks)
    return Report({"ranks": arguments.ranks, "command": command}, "")
