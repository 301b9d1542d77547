"""Memory and pipes that processes share because they are forked after these are made."""

from __future__ import annotations

import mmap
import os
import select
from typing import Any

import numpy as np

from synth.runtime.transport import Array

_NAP_MILLISECONDS = 100


def shared_array(length: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that stay shared with processes forked later."""
    return np.frombuffer(mmap.mmap(-1, max(1, length * dtype.itemsize)), dtype, length)


class Inbox:
    """The reading end of a process's pipe, on which it sleeps."""

    def __init__(self, pipe: int, lifeline: int) -> None:
        self._pipe, self._lifeline, self._poll = pipe, lifeline, select.poll()
        for descriptor in (pipe, lifeline):
            self._poll.register(descriptor, select.POLLIN)

    def read(self) -> bytes:
        """What has come, or nothing after a nap. Raises EOFError once the lifeline has no writer."""
        ready = dict(self._poll.poll(_NAP_MILLISECONDS))
        if self._lifeline in ready:
            raise EOFError("its launcher has gone")
        return os.read(self._pipe, 4096) if ready else b""
