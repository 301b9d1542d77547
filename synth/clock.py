"""The clock that time limits are held to. It stands still while kernels compile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

source: Callable[[], float] = time.monotonic  # tests put their own here
_paused = 0.0
_stopped_at: float | None = None  # other threads read the clock meanwhile


def now() -> float:
    return source() - _paused if (stopped := _stopped_at) is None else stopped


@contextmanager
def paused() -> Iterator[None]:
    global _paused, _stopped_at
    _stopped_at = stopped = now()
    try:
        yield
    finally:
        _paused, _stopped_at = source() - stopped, None
