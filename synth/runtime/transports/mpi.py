"""An engine on mpi4py's sends and receives."""

import atexit
import math
import os
import sys
import time
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from mpi4py import MPI

from synth.errors import CheckError
from synth.runtime.transport import Action, Array, Call
from synth.runtime.transports.messages import MessageTransport

_DATA, _TRADE = 0, 1  # tags
_SPIN_SECONDS, _YIELD_SECONDS, _NAP_SECONDS = 20e-6, 1.0, 200e-6


def world_rank() -> int:
    return MPI.COMM_WORLD.rank


class MpiEngine:
    def __init__(self, timeout: float) -> None:
        _abort_on_uncaught_exceptions()
        self._comm, self._process = MPI.COMM_WORLD.Dup(), os.getpid()
        self.rank, self.size, self.timeout = self._comm.rank, self._comm.size, timeout
        self.failure: str | None = None
        self._unfinished: dict[int, MPI.Request] = {}  # they keep alive the memory that MPI may still use
        # MPI_Finalize deletes this attribute first, so the ranks part in the same way whoever calls it.
        self._key = MPI.Comm.Create_keyval(delete_fn=lambda *_: self._part())
        MPI.COMM_SELF.Set_attr(self._key, True)
        atexit.register(self.close)

    def send(self, peer: int, data: Array) -> Action:
        return self._waiter(self._comm.Isend([data.view(np.uint8), MPI.BYTE], peer, _DATA), peer)

    def receive(self, peer: int, data: Array) -> Action:
        return self._waiter(self._comm.Irecv([data.view(np.uint8), MPI.BYTE], peer, _DATA), peer)

    def empty(self, length: int, dtype: Any) -> Array:
        return np.empty(length, dtype)

    def trade(self, data: bytes, to: int, source: int, length: int) -> bytes:
        heard = bytearray(length)
        received = self._waiter(self._comm.Irecv(heard, source, _TRADE), source)
        sent = self._waiter(self._comm.Isend(data, to, _TRADE), to)
        received()
        sent()
        return bytes(heard)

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
            MessageTransport(self).share(Call.of("exit"), ())
        except (CheckError, MPI.Exception) as error:
            print(f"synth: check failed: {error}", file=sys.stderr)
            _abort()
        self._comm.Free()

    def _waiter(self, request: MPI.Request, peer: int) -> Action:
        self._unfinished[id(request)] = request
        return partial(self._wait, request, peer)

    def _wait(self, request: MPI.Request, peer: int) -> None:
        """MPI's own wait has no timeout, and is deaf to Ctrl-C."""
        began = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - began
            if waited > self.timeout:
                self.failure = f"rank {self.rank} has waited {self.timeout:g} s for rank {peer}"
                raise CheckError(self.failure)
            if waited > _YIELD_SECONDS:
                time.sleep(_NAP_SECONDS)
            elif waited > _SPIN_SECONDS:
                os.sched_yield()
        del self._unfinished[id(request)]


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
