"""Non-blocking calls. One thread runs them in order, for a communicator and all that were split from it."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent import futures
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
T = TypeVar("T")


class Handle(Generic[T]):
    """A call that was made with `async_op=True`."""

    def __init__(self, future: futures.Future[T]) -> None:
        self._future = future

    def wait(self) -> T:
        """Returns what the blocking call returns, or raises what it raises."""
        return self._future.result()

    def is_completed(self) -> bool:
        return self._future.done()


class ProgressThread:
    def __init__(self) -> None:
        self.unfinished = deque[futures.Future[Any]]()
        self._own = threading.local()
        self._pool = futures.ThreadPoolExecutor(1, "synth", lambda: setattr(self._own, "runs_calls", True))

    def start(self, call: Callable[..., object], *args: object, **options: object) -> Handle[Any]:
        self.unfinished.append(future := self._pool.submit(call, *args, **options))
        future.add_done_callback(self.unfinished.remove)
        return Handle(future)

    def finish(self) -> None:
        """Before a blocking call, so that calls run in the order in which they were made."""
        if self.unfinished and not hasattr(self._own, "runs_calls"):
            futures.wait(self.unfinished.copy())


class _Nonblocking(Protocol[P, T]):
    @overload
    def __call__(self, *args: Any, async_op: Literal[True], **options: Any) -> Handle[T]: ...
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> T: ...


def nonblocking(method: Callable[Concatenate[Any, P], Handle[Any] | T]) -> _Nonblocking[P, T]:
    """Only tells type checkers that `async_op=True` gives a handle. A wrapper would slow small calls down."""
    return cast(_Nonblocking[P, T], method)
