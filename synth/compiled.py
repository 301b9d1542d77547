"""Inner loops that numba compiles on first use and caches on disk. Each is also plain Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_unregistered: list[tuple[Callable[..., Any], bool]] = []
_registering = Lock()
_interpreting = ContextVar("interpreting", default=False)


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call and that allocates nothing, so it can skip counting references."""
    _unregistered.append((function, False))
    return function


def allocating(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call and that makes arrays or lists."""
    _unregistered.append((function, True))
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a loop over arrays that Python calls. numba is imported by the first call, not before."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        runnable: Callable[P, R] = function if _interpreting.get() else _machine_code(function)
        return runnable(*args, **kwargs)

    return call


def _machine_code(function: Callable[..., Any]) -> Any:
    with _registering:
        return _dispatcher(function)


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        helper, allocates = _unregistered.pop()
        register_jitable(_nrt=allocates)(helper)
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # no folder for the cache can be written
        return numba.njit(nogil=True)(function)


def cache_folder() -> str | None:
    """Where numba keeps this package's machine code, if anywhere."""
    folder: str | None = _machine_code(_nothing).stats.cache_path
    return folder


def _nothing() -> None:
    pass


@contextmanager
def interpreted(wanted: bool = True) -> Iterator[None]:
    """Run kernels as plain Python: a hundred times slower, but with no wait for the compiler."""
    token = _interpreting.set(wanted)
    try:
        yield
    finally:
        _interpreting.reset(token)
