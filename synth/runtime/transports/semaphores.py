"""POSIX semaphores in shared memory. They order memory on any CPU, and enter the kernel only to sleep or wake."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable
from functools import partial

BYTES = 64  # a cache line each
_SPINS = 2000  # about half a millisecond
_YIELDS = 200
_NAP_SECONDS = 0.1

# Calls that return at once keep the interpreter's lock, which is quicker.
_quick, _blocking = ctypes.PyDLL(None), ctypes.CDLL(None)


def initialise(address: int) -> None:
    if _quick.sem_init(ctypes.c_void_p(address), 1, 0):
        raise OSError("this system has no semaphores that processes can share")


def poster(address: int) -> Callable[[], object]:
    return partial(_quick.sem_post, _pointer(address))


def waiter(address: int, crowded: bool, after_nap: Callable[[Callable[[], bool], float], None]) -> Callable[[], None]:
    """`crowded`: there are more processes than cores. `after_nap` gets a last try, and when it began."""
    pointer = _pointer(address)
    is_empty = partial(_quick.sem_trywait, pointer)
    patience, pause = range(_YIELDS if crowded else _SPINS), os.sched_yield

    def wait() -> None:
        for _ in patience:
            if not is_empty():
                return
            if crowded:
                pause()
        began = time.monotonic()
        while _blocking.sem_timedwait(pointer, _deadline()):
            after_nap(lambda: not is_empty() and not _quick.sem_post(pointer), began)

    return wait


def _pointer(address: int) -> object:
    return ctypes.byref(ctypes.c_char.from_address(address))


def _deadline() -> ctypes.Array[ctypes.c_long]:
    return (ctypes.c_long * 2)(*divmod(time.time_ns() + int(_NAP_SECONDS * 1e9), 1_000_000_000))
