"""Starts ranks on this machine, and ends them all as soon as one fails."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, NoReturn

from synth.errors import CheckError, InputError
from synth.files.documents import brief
from synth.runtime.children import fork
from synth.runtime.transports.segment import MOST_PROCESSES, Segment, create_segment
from synth.runtime.transports.shared_memory import world_block

_PATROL_SECONDS = 0.005


def run_ranks(work: Callable[[int, int], Any], ranks: int) -> list[Any]:
    """Fork a process a rank for `work(rank, segment's descriptor)`, and return their results."""
    if not isinstance(ranks, int) or not 1 <= ranks <= MOST_PROCESSES:
        raise InputError(f"the number of ranks must be from 1 to {MOST_PROCESSES}, not {brief(ranks)}")
    with ExitStack() as stack:
        descriptor = create_segment(ranks)
        stack.callback(os.close, descriptor)
        block = world_block(Segment(descriptor, ranks)).initialise()
        answers = [stack.enter_context(os.fdopen(os.memfd_create("synth-answer"), "w+b")) for _ in range(ranks)]
        children: dict[int, int] = {}  # ranks by process id
        stack.callback(_end, children)
        _flush()
        for rank in range(ranks):
            try:
                child = fork()
            except OSError as error:
                raise CheckError(f"rank {rank} cannot be started: {error.strerror}") from None
            if child == 0:
                _serve(work, rank, descriptor, answers[rank])
            children[child] = rank
        while children:
            time.sleep(_PATROL_SECONDS)
            for child in list(children):
                ended, status = os.waitpid(child, os.WNOHANG)
                if ended:
                    rank = children.pop(child)
                    _raise_if_failed(rank, os.waitstatus_to_exitcode(status), answers[rank])
                    block.left[rank] = 1
        return list(map(_read, answers))


def _serve(work: Callable[[int, int], Any], rank: int, descriptor: int, answer: IO[bytes]) -> NoReturn:
    """Never returns into the caller's code, of which this process has a copy."""
    status = 1
    try:
        try:
            message, status = pickle.dumps(work(rank, descriptor)), 0
        except SystemExit as stop:
            message, status = pickle.dumps(stop.code and f"exit status {stop.code}"), int(bool(stop.code))
        except BaseException as error:
            trace = "".join(traceback.format_exception(error))
            message = pickle.dumps(f"{type(error).__name__}: {error}\n\n{trace}")
        answer.write(message)
        answer.flush()
        _flush()
    finally:
        os._exit(status)


def _raise_if_failed(rank: int, code: int, answer: IO[bytes]) -> None:
    if code < 0:
        raise CheckError(f"rank {rank} was killed by signal {-code} ({signal.strsignal(-code)})")
    if code:
        raise CheckError(f"rank {rank} failed with {_read(answer) or f'exit status {code}'}")


def _read(answer: IO[bytes]) -> Any:
    """Only this process's own child can have written it."""
    answer.seek(0)
    data = answer.read()
    return pickle.loads(data) if data else None


def _end(children: dict[int, int]) -> None:
    for child in children:
        os.kill(child, signal.SIGKILL)
    for child in children:
        os.waitpid(child, 0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
