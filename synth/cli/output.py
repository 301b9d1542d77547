"""Results go to standard output, as text or JSON; everything else goes to standard error."""

import json
import logging
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple


class Report(NamedTuple):
    data: Any  # what --json prints
    text: str


def show(report: Report, arguments: Namespace) -> None:
    stream = sys.stderr if _is_standard_output(getattr(arguments, "output", None)) else sys.stdout
    print(json.dumps(report.data, indent=2) if arguments.json else report.text, file=stream)


def _is_standard_output(path: str | None) -> bool:
    """With `-o /dev/stdout` the file is the result, and a report after it would spoil it."""
    with suppress(OSError, ValueError):
        return path is not None and os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))  # noqa: PTH116
    return False


def note(text: str, end: str = "\n") -> None:
    with suppress(OSError):  # nobody listening is no reason to lose the work
        print(text, end=end, file=sys.stderr, flush=True)


@contextmanager
def logs_as_notes() -> Iterator[None]:
    """Progress, and each kind of warning once: a study's many solves would repeat it."""
    said: set[str] = set()

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno < logging.WARNING:
                note(record.getMessage())
            elif (kind := re.sub(r"[\d.,]+", "", record.getMessage())) not in said:
                said.add(kind)
                note("\r\x1b[K" * sys.stderr.isatty() + f"synth: {record.getMessage()}")

    logger, handler = logging.getLogger("synth"), Notes()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
