"""Forks ranks on this Linux machine, and ends them all as soon as one fails."""

import ctypes
import math
import mmap
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any, NoReturn, TypeVar

import numpy as np

from synth.errors import CheckError
from synth.runtime.transport import Array
from synth.runtime.transports.diagnosis import PeerError
from synth.runtime.transports.segment import Segment, create_segment
from synth.runtime.transports.shared_memory import world_block

T = TypeVar("T")
_SET_PARENT_DEATH_SIGNAL = 1
_PATROL_SECONDS = 0.002, 0.05  # at first, and in a long job, whose ranks need the cores
_CAUSE_SECONDS = 2.0  # to wait for the rank that failed first, once another has echoed it
_ECHO = 75  # the exit status of such another


def shared_array(length: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that stay shared with processes forked later."""
    try:
        return np.frombuffer(mmap.mmap(-1, max(1, length * dtype.itemsize)), dtype, length)
    except OSError as error:
        raise CheckError(f"the run could not be set up: {error}") from None


@contextmanager
def open_segment(ranks: int) -> Iterator[Segment]:
    descriptor = create_segment(ranks)
    try:
        world_block(segment := Segment(descriptor, ranks)).initialise()
        yield segment
    finally:
        os.close(descriptor)


def run_ranks(work: Callable[[int, Segment], T], ranks: int) -> list[T]:
    """Fork a process per rank for `work(rank, segment)`, and return their results."""
    with open_segment(ranks) as segment:
        left = world_block(segment).left
        return run_forked(lambda rank: work(rank, segment), ranks, "rank {}".format, lambda ended: left.put(ended, 1))


def run_forked(
    work: Callable[[int], T], count: int, name: Callable[[int], str], patrol: Callable[[list[int]], None]
) -> list[T]:
    """Fork `count` processes, and return their results. `patrol` is called often, with those that have just ended."""
    with ExitStack() as stack:
        answers: list[IO[bytes]] = [
            stack.enter_context(os.fdopen(os.memfd_create("synth-answer"), "w+b")) for _ in range(count)
        ]
        children: dict[int, int] = {}  # by process id
        stack.callback(_end, children)
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # no exit status would be kept
            stack.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_DFL))
        _flush()
        # Ctrl-C must not reach a child before it can no longer return into the caller's code.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for process in range(count):
                if (child := _fork()) == 0:
                    _serve(partial(work, process), answers[process], mask)
                children[child] = process
        except OSError as error:
            raise CheckError(f"{name(len(children))} cannot be started: {error.strerror}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _watch(children, answers, name, patrol)
        return list(map(_read, answers))


def _fork() -> int:
    """The kernel kills the child when the forking thread ends, even after an exec."""
    parent, system = os.getpid(), ctypes.CDLL(None)
    if (child := os.fork()) == 0:
        system.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
    return child


def _watch(
    children: dict[int, int], answers: list[IO[bytes]], name: Callable[[int], str], patrol: Callable[[list[int]], None]
) -> None:
    (pause, longest), echoes, deadline = _PATROL_SECONDS, [], math.inf
    while children and time.monotonic() < deadline:
        time.sleep(pause := min(1.1 * pause, longest))
        finished = []
        for child in list(children):
            ended, status = os.waitpid(child, os.WNOHANG)
            if not ended:
                continue
            process, code = children.pop(child), os.waitstatus_to_exitcode(status)
            if code == _ECHO and _read(answers[process]):
                echoes.append(process)
                deadline = min(deadline, time.monotonic() + _CAUSE_SECONDS)
            elif code:
                raise _failure(name(process), code, answers[process])
            else:
                finished.append(process)
        patrol(finished)
    if echoes:
        raise _failure(name(echoes[0]), _ECHO, answers[echoes[0]])


def _serve(work: Callable[[], object], answer: IO[bytes], mask: set[Any]) -> NoReturn:
    """Never returns into the caller's code, of which this process has a copy."""
    status = 1
    try:
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            message, outcome = pickle.dumps(work()), 0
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


def _failure(name: str, code: int, answer: IO[bytes]) -> CheckError:
    if code < 0:
        return CheckError(f"{name} was killed by signal {-code} ({signal.strsignal(-code)})")
    return CheckError(f"{name} failed with {_read(answer) or f'exit status {code}'}")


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
