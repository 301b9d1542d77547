"""Checks a call's arguments, and works out its shards."""

import math
import operator
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from synth.errors import InputError
from synth.io.documents import brief
from synth.runtime.comm.routine import Shape
from synth.runtime.operations import kind_of
from synth.runtime.transport import Array

_MOST_LISTED = 120


def rank(given: int, size: int) -> int:
    with suppress(TypeError):
        if 0 <= (found := operator.index(given)) < size:
            return found
    raise InputError(f"{brief(given)} is not a rank: use 0 to {size - 1}")


def array_like(shape: int | Sequence[int], dtype: DTypeLike) -> Array:
    """An array of this shape and type that takes no memory."""
    try:
        like = np.broadcast_to(np.zeros((), dtype), shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"no array has the shape {brief(shape)} and the type {brief(dtype)}: {error}") from None
    kind_of(like.dtype)
    return like


def counts(given: Sequence[int] | None, size: int) -> tuple[int, ...] | None:
    if given is None:
        return None
    try:
        found = tuple(map(operator.index, given))
    except TypeError:
        found = ()
    if len(found) != size or min(found) < 0:
        raise InputError(f"`counts` must be {size} whole numbers from 0 on, one for each rank, not {brief(given)}")
    return found


def pairs(given: Iterable[tuple[int, int]], size: int) -> tuple[tuple[int, int], ...]:
    try:
        found = sorted((rank(source, size), rank(destination, size)) for source, destination in given)
    except (TypeError, ValueError):
        raise InputError(f"`pairs` must be pairs of a source and a destination, not {brief(given)}") from None
    if len({destination for _, destination in found}) < len(found):
        raise InputError(f"a rank is the destination of two pairs in {brief(found)}: give it one source")
    return tuple(found)


def color_and_key(color: int | None, key: int) -> list[int]:
    with suppress(TypeError):
        found = [operator.index(0 if color is None else color), operator.index(key)]
        if max(map(abs, found)) < 1 << 63:
            return [color is None, *found]
    raise InputError(f"a color and a key must be whole numbers of 64 bits, not {brief(color)} and {brief(key)}")


def listed(values: Sequence[object]) -> str:
    """Short, and yet different for different lists."""
    text = str(list(values))
    return text if len(text) <= _MOST_LISTED else f"{text[:_MOST_LISTED]}... (checksum {zlib.crc32(text.encode()):08x})"


def rows_of(shape: Shape, name: str) -> int:
    if not shape:
        raise InputError(f"{name} cuts its input along the first axis, and a scalar has none: pass an array")
    return shape[0]


def equal_counts(rows: int, size: int, name: str) -> tuple[int, ...]:
    if rows % size:
        raise InputError(f"{name} cannot cut {rows} rows into {size} equal shards: pass `counts`")
    return (rows // size,) * size


def require_rows(shape: Shape, rows: int, name: str) -> None:
    if rows_of(shape, name) != rows:
        raise InputError(f"by its `counts`, {name} takes {rows} rows here, and the array has {shape[0]}")


def shards(
    name: str, shape: Shape, own: int, size: int, root: int | None, rows: tuple[int, ...] | None
) -> tuple[list[int], Shape | None, str]:
    """Each shard's elements, this rank's result's shape if it gets one, and the shape as all ranks say it."""
    gets = name not in ("reduce", "gather") or own == root
    if name in ("allreduce", "reduce", "broadcast"):
        return [math.prod(shape)], shape if gets else None, str(list(shape))
    gathers = name in ("allgather", "gather")
    shape = shape or (1,) * gathers
    if rows is None:
        text, length = str(list(shape)), rows_of(shape, name)
        rows = (length,) * size if gathers else equal_counts(length, size, name) * (size if name == "alltoall" else 1)
    else:
        text = f"[{', '.join(['counts', *map(str, shape[1:])])}] with the counts {listed(rows)}"
        if gathers or name == "reducescatter" or own == root:
            require_rows(shape, rows[own] if gathers else sum(rows), name)
    result = sum(rows) if gathers else sum(rows[own::size]) if name == "alltoall" else rows[own]
    return [count * math.prod(shape[1:]) for count in rows], (result, *shape[1:]) if gets else None, text
