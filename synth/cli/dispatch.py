"""From the command line to a subcommand, and from its failures to exit codes."""

from __future__ import annotations

import argparse
import io
import os
import sys
import time
from collections.abc import Sequence

from synth import clock
from synth.cli import (
    bench,
    compare,
    explain,
    export,
    hardware,
    import_,
    launch,
    report,
    run,
    solve,
    step,
    tune,
    verify,
    whatif,
)
from synth.cli.output import logs_as_notes, note, show
from synth.errors import CheckError, SynthError

_CHECK_FAILED, _BAD_INPUT = 1, 2
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports these signals


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="synth",
        description="Synthesize, verify and run collective-communication schedules.",
        epilog="Start with: synth solve dgx1 allreduce --size 64MiB -o schedule.json",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    analyses = (compare, explain, whatif, step, report)
    for module in (solve, export, import_, verify, run, launch, bench, tune, *analyses, hardware):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # As a program of its own, its clock began with the interpreter, which has been busy ever since.
    began = clock.now() - (time.process_time() if argv is None else 0.0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with logs_as_notes():
            status = _dispatch(argv, began)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on exit
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        note("synth: interrupted")
        return _INTERRUPTED
    return status


def _dispatch(argv: Sequence[str] | None, began: float) -> int:
    parser = build_parser()
    arguments = parser.parse_args(argv, argparse.Namespace(began=began, silent=False))
    if arguments.version:
        from importlib.metadata import version

        print(f"synth {version('synth')}")
        return 0
    if "execute" not in arguments:
        note(parser.format_help())
        return _BAD_INPUT
    try:
        result = arguments.execute(arguments)
        if not arguments.silent and (result.text or arguments.json):  # of a job's ranks, only the first speaks
            show(result, arguments)
    except SynthError as error:
        failed = isinstance(error, CheckError)
        if not arguments.silent:
            note(f"synth: {'check failed' if failed else 'error'}: {error}")
        return _CHECK_FAILED if failed else _BAD_INPUT
    except MemoryError:
        note("synth: error: out of memory: use fewer ranks, fewer chunks or a smaller size")
        return _BAD_INPUT
    return 0
