"""Processes that cannot outlive their parent."""

from __future__ import annotations

import ctypes
import os
import signal
import sys

_SET_PARENT_DEATH_SIGNAL = 1


def fork() -> int:
    """As `os.fork`. On Linux the kernel kills the child when the forking thread ends, even after an exec."""
    parent, system = os.getpid(), ctypes.CDLL(None)
    child = os.fork()
    if child == 0 and sys.platform == "linux":
        system.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
    return child
