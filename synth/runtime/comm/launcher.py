"""Starts ranks on this machine, and ends them all as soon as one fails."""

from __future__ import annotations

import math
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, NoReturn

from synth.errors import CheckError
from synth.runtime.children import fork
from synth.runtime.transport import Array
from synth.runtime.transports.diagnosis import PeerError
from synth.runtime.transports.segment import Segment, create_segment
from synth.runtime.transports.shared_memory import world_block

_PATROL_SECONDS = 0.002, 0.05  # at first, and in a long job, whose ranks need the cores
_CAUSE_SECONDS = 2.0  # to wait for the rank that failed first, once another has echoed it
_ECHO = 75  # the exit status of such another


def run_ranks(work: Callable[[int, Segment], Any], ranks: int) -> list[Any]:
    """Fork a process per rank for `work(rank, segment)`, and return their results."""
    with ExitStack() as stack:
        descriptor = create_segment(ranks)
        stack.callback(os.close, descriptor)
        segment = Segment(descriptor, ranks)
        block = world_block(segment).initialise()
        answers: list[IO[bytes]] = [
            stack.enter_context(os.fdopen(os.memfd_create("synth-answer"), "w+b")) for _ in range(ranks)
        ]
        children: dict[int, int] = {}  # ranks by process id
        stack.callback(_end, children)
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # no exit status would be kept
            stack.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_DFL))
        _flush()
        # Ctrl-C must not reach a child before it can no longer return into the caller's code.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for rank in range(ranks):
                if (child := fork()) == 0:
                    _serve(work, rank, segment, answers[rank], mask)
                children[child] = rank
        except OSError as error:
            raise CheckError(f"rank {len(children)} cannot be started: {error.strerror}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _watch(children, answers, block.left)
        return list(map(_read, answers))


def _watch(children: dict[int, int], answers: list[IO[bytes]], left: Array) -> None:
    (pause, longest), echoes, deadline = _PATROL_SECONDS, [], math.inf
    while children and time.monotonic() < deadline:
        time.sleep(pause := min(1.1 * pause, longest))
        for child in list(children):
            ended, status = os.waitpid(child, os.WNOHANG)
            if not ended:
                continue
            rank, code = children.pop(child), os.waitstatus_to_exitcode(status)
            if code == _ECHO and _read(answers[rank]):
                echoes.append(rank)
                deadline = min(deadline, time.monotonic() + _CAUSE_SECONDS)
            else:
                _raise_if_failed(rank, code, answers[rank])
                left[rank] = 1
    for rank in echoes:
        _raise_if_failed(rank, _ECHO, answers[rank])


def _serve(
    work: Callable[[int, Segment], Any], rank: int, segment: Segment, answer: IO[bytes], mask: set[Any]
) -> NoReturn:
    """Never returns into the caller's code, of which this process has a copy."""
    status = 1
    try:
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            message, outcome = pickle.dumps(work(rank, segment)), 0
        except SystemExit as stop:
            message, outcome = pickle.dumps(f"exit status {stop.code}" if stop.code else None), int(bool(stop.code))
        except BaseException as error:
            trace = "".join(traceback.format_exception(error))
            message = pickle.dumps(f"{type(error).__name__}: {error}\n\n{trace}")
            outcome = _ECHO if isinstance(error, PeerError) else 1
        answer.write(message)
        answer.flush()
        _flush()
        status = outcome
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
        with suppress(ProcessLookupError):  # Ctrl-C came just as it was collected
            os.kill(child, signal.SIGKILL)
    for child in children:
        with suppress(ChildProcessError):
            os.waitpid(child, 0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
