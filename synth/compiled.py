"""Inner loops that numba compiles on first use and caches on disk."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_unregistered: list[Callable[..., Any]] = []


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call."""
    _unregistered.append(function)
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a loop over arrays that Python calls. numba is imported by the first call, not before."""

    @functools.cache
    def machine_code() -> Callable[P, R]:
        import numba
        from numba.extending import register_jitable

        while _unregistered:
            register_jitable(_unregistered.pop())
        compiled: Callable[P, R] = numba.njit(cache=True, nogil=True)(function)
        return compiled

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return machine_code()(*args, **kwargs)

    return call
