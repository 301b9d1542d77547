"""Ctrl-C and SIGTERM, where there is work to save."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _handling(number: int, handler: Callable[..., object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def deferred(heard: threading.Event, worth_saving: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """The first Ctrl-C only sets `heard`, if there is anything to save. Any other raises KeyboardInterrupt."""

    def interrupt(*_: object) -> None:
        if heard.is_set() or not worth_saving():
            raise KeyboardInterrupt
        heard.set()

    with _handling(signal.SIGINT, interrupt):
        yield


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """SIGTERM acts as one Ctrl-C, however often it comes: launchers send it to a process and again to its group."""

    def terminate(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(number, None)

    with _handling(signal.SIGTERM, terminate):
        yield
