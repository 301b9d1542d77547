"""The clock that time limits are held to. It stands still while kernels compile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

source: Callable[[], float] = time.monotonic  # tests put their own here
_paused = 0.0


def now() -> float:
    return source() - _paused


@contextmanager
def paused() -> Iterator[None]:
    global _paused
    began = source()
    try:
        yield
    finally:
        _paused += source() - began
