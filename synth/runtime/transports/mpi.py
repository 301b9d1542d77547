"""An engine on mpi4py's sends and receives."""

import atexit
import math
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from synth.errors import CheckError
from synth.runtime.transport import Action, Array, Call
from synth.runtime.transports.engine import timed_out
from synth.runtime.transports.messages import MessageTransport

T = TypeVar("T")
_Request = tuple[MPI.Request, int]  # with its peer
_SPIN_SECONDS, _YIELD_SECONDS, _NAP_SECONDS = 20e-6, 1.0, 200e-6


def world_rank() -> int:
    return MPI.COMM_WORLD.rank


class MpiEngine:
    def __init__(self, timeout: float) -> None:
        _abort_on_uncaught_exceptions()
        self._comm, self._process = MPI.COMM_WORLD.Dup(), os.getpid()
        self.rank, self.size, self.timeout = self._comm.rank, self._comm.size, timeout
        self.failure: str | None = None
        self.most_tag: int = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767
        self._watched: dict[Hashable, deque[tuple[list[_Request], Action]]] = {}
        self._unfinished: dict[int, MPI.Request] = {}  # they keep alive the memory that MPI may still use
        # MPI_Finalize deletes this attribute first, so the ranks part in the same way whoever calls it.
        self._key = MPI.Comm.Create_keyval(delete_fn=lambda *_: self._part())
        MPI.COMM_SELF.Set_attr(self._key, True)
        atexit.register(self.close)

    def send(self, peer: int, data: Array, tag: int) -> _Request:
        return self._keep(self._comm.Isend([data.view(np.uint8), MPI.BYTE], peer, tag), peer)

    def receive(self, peer: int, data: Array, tag: int) -> _Request:
        return self._keep(self._comm.Irecv([data.view(np.uint8), MPI.BYTE], peer, tag), peer)

    def wait(self, request: _Request) -> None:
        if not (self._is_over(request) or _poll(partial(self._is_over, request), self.timeout)):
            raise timed_out(self, request[1])

    def watch(self, requests: Sequence[_Request], queue: Hashable, action: Action) -> None:
        self._watched.setdefault(queue, deque()).append((list(requests), action))

    def completed(self, seconds: float) -> list[Action]:
        return _poll(self._sweep, seconds)

    def needs_order(self, dtype: Any) -> bool:
        return False

    def empty(self, length: int, dtype: Any) -> Array:
        return np.empty(length, dtype)

    def abort(self) -> None:
        """The job aborts when this rank exits."""

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() == self._process and not MPI.Is_finalized():
            MPI.COMM_SELF.Delete_attr(self._key)

    def _part(self) -> None:
        """One last call, so that a rank that ends early disagrees with those that wait for it."""
        self.timeout = math.inf
        try:
            if self.failure:
                raise CheckError(self.failure)
            MessageTransport(self).meet(Call.of("exit"))
        except (CheckError, MPI.Exception) as error:
            print(f"synth: check failed: {error}", file=sys.stderr)
            _abort()
        self._comm.Free()

    def _keep(self, request: MPI.Request, peer: int) -> _Request:
        self._unfinished[id(request)] = request
        return request, peer

    def _is_over(self, request: _Request) -> bool:
        if over := request[0].Test():
            del self._unfinished[id(request[0])]
        return over

    def _sweep(self) -> list[Action]:
        actions = []
        for key, queue in list(self._watched.items()):
            while queue:
                requests, action = queue[0]
                while requests and self._is_over(requests[-1]):
                    requests.pop()
                if requests:
                    break
                actions.append(action)
                queue.popleft()
            else:
                del self._watched[key]
        if not actions and not self._watched:
            self._comm.Iprobe()  # sends move only inside MPI's calls
        return actions


def _poll(attempt: Callable[[], T], seconds: float) -> T:
    """MPI's own wait has no timeout, and is deaf to Ctrl-C."""
    began = time.monotonic()
    while not (found := attempt()) and (waited := time.monotonic() - began) < seconds:
        if waited > _YIELD_SECONDS:
            time.sleep(_NAP_SECONDS)
        elif waited > _SPIN_SECONDS:
            os.sched_yield()
    return found


@cache
def _abort_on_uncaught_exceptions() -> None:
    """Python would go on to MPI_Finalize, which waits for ranks that wait for this one."""
    report = sys.excepthook

    def hook(*exception: Any) -> None:
        try:
            report(*exception)
        finally:
            if MPI.Is_initialized() and not MPI.Is_finalized() and MPI.COMM_WORLD.size > 1:
                _abort()

    sys.excepthook = hook


def _abort() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    MPI.COMM_WORLD.Abort(1)
