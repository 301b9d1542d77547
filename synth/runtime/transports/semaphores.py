"""POSIX semaphores in shared memory. They order memory on any CPU, and enter the kernel only to sleep or wake."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable
from functools import partial

from synth.errors import InputError

BYTES = 64  # a cache line each
_SPINS = 50  # about 10 us: the peer may be waiting for this very core
_YIELDS = 200
_NAP_SECONDS = 0.1
Patience = tuple[int, int]  # tries before sleeping: at once, then after yielding the core
SPINNING, CROWDED, SLEEPING = (_SPINS, 5 * _YIELDS), (0, _YIELDS), (0, 0)

# Calls that return at once keep the interpreter's lock, which is quicker.
_quick, _blocking = ctypes.PyDLL(None), ctypes.CDLL(None)


def initialise(address: int) -> None:
    if _quick.sem_init(ctypes.c_void_p(address), 1, 0):
        raise InputError("running over shared memory needs Linux, whose processes can share semaphores")


def poster(address: int) -> Callable[[], object]:
    return partial(_quick.sem_post, _pointer(address))


def waiter(
    address: int, patience: Patience, after_nap: Callable[[Callable[[], bool], float], None]
) -> Callable[[], None]:
    """`after_nap` gets a last try, and when it began."""
    pointer = _pointer(address)
    is_empty = partial(_quick.sem_trywait, pointer)
    spins, yields = map(range, patience)

    def wait() -> None:
        if not is_empty():
            return
        for _ in spins:
            if not is_empty():
                return
        for _ in yields:
            os.sched_yield()
            if not is_empty():
                return
        began = time.monotonic()
        while _blocking.sem_timedwait(pointer, _deadline()):
            after_nap(lambda: not is_empty() and not _quick.sem_post(pointer), began)

    return wait


def _pointer(address: int) -> object:
    return ctypes.byref(ctypes.c_char.from_address(address))


def _deadline() -> ctypes.Array[ctypes.c_long]:
    return (ctypes.c_long * 2)(*divmod(time.time_ns() + int(_NAP_SECONDS * 1e9), 1_000_000_000))
