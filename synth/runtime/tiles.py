"""Cuts a call into tiles, so that its working memory is bounded and stays in the cache.

A tile is a stretch of every shard, and the whole plan runs once for each. A process keeps a tile's values in its
staging buffer: the tile's input, then its output, then its scratch.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from synth.errors import InputError
from synth.program.slots import BUFFERS, INPUT, OUTPUT, SCRATCH
from synth.runtime.ordered_plan import OrderedPlan, Value
from synth.runtime.transport import Action, Array, Reducer

STAGING = SCRATCH  # an area, beside the caller's INPUT and OUTPUT


class Address(NamedTuple):
    process: int
    area: int
    start: int  # in the first tile
    stride: int  # from tile to tile


class Tile:
    """Lengths and offsets in elements, for one length of each shard. Its chunks differ by at most one element."""

    def __init__(self, ordered: OrderedPlan, lengths: Sequence[int]) -> None:
        self._ordered, self._lengths, self._count = ordered, lengths, ordered.plan.chunks_per_shard
        self._starts: dict[int, list[list[int]]] = {}

    def length_of(self, chunk: int) -> int:
        shard, part = divmod(chunk, self._count)
        each, extra = divmod(self._lengths[shard], self._count)
        return each + (part < extra)

    def within_shard(self, value: Value) -> tuple[int, int, int]:
        """For a slot of the input or output: its shard, the shard's place there, and where the slot begins in it."""
        index, buffer = divmod(value.slot, BUFFERS)
        place, part = divmod(index, self._count)
        shard = self._ordered.shards[value.process][buffer][place]
        each, extra = divmod(self._lengths[shard], self._count)
        return shard, place, part * each + min(part, extra)

    def in_staging(self, value: Value) -> int:
        index, buffer = divmod(value.slot, BUFFERS)
        starts = self.starts(value.process)[buffer]
        if buffer == SCRATCH:
            return starts[index]
        _, place, within = self.within_shard(value)
        return starts[place] + within

    def staging_length(self, process: int) -> int:
        return self.starts(process)[SCRATCH][-1]

    def starts(self, process: int) -> list[list[int]]:
        """By buffer: where each shard or scratch slot begins in the staging buffer, followed by where the last ends."""
        if process not in self._starts:
            shards, starts = self._ordered.shards[process], [[0]]
            for lengths in (
                map(self._lengths.__getitem__, shards[INPUT]),
                map(self._lengths.__getitem__, shards[OUTPUT]),
                map(self.length_of, self._ordered.scratch[process]),
            ):
                starts.append(list(accumulate(lengths, initial=starts[-1][-1])))
            self._starts[process] = starts[1:]
        return self._starts[process]


class CallTiling:
    """The same on every process."""

    def __init__(self, ordered: OrderedPlan, lengths: Sequence[int], room: int, count: int) -> None:
        """About `count` tiles, or as many more as keep a process's staging buffer within `room` elements."""
        self._ordered, self._lengths, longest = ordered, lengths, max(lengths)
        self._shard_starts: dict[tuple[int, int], list[int]] = {}
        while True:
            self.strides = [-(-length // count) for length in lengths]
            tile = Tile(ordered, self.strides)
            needed = max(map(tile.staging_length, range(len(ordered.steps))))
            if needed <= room:
                break
            if count >= longest:
                raise InputError(f"a rank needs room for {needed:,} elements at once, and has it for {room:,}")
            count = max(count + 1, count * needed // room)
        pairs = list(zip(lengths, self.strides, strict=True))
        self.count = max([1, *(-(-length // stride) for length, stride in pairs if stride)])
        self._whole = min((length // stride for length, stride in pairs if stride), default=1)

    def lengths_in(self, tile: int) -> tuple[int, ...]:
        if tile < self._whole:
            return tuple(self.strides)
        pairs = zip(self._lengths, self.strides, strict=True)
        return tuple(max(0, min(stride, length - tile * stride)) for length, stride in pairs)

    def shard_starts(self, process: int, buffer: int) -> list[int]:
        """Where each shard begins in the caller's input or output, followed by where the last ends."""
        return list(accumulate(map(self._lengths.__getitem__, self._ordered.shards[process][buffer]), initial=0))

    def address(self, tile: Tile, value: Value) -> Address:
        """Of a slot of the input or the output, in the caller's buffer."""
        key = value.process, value.slot % BUFFERS
        if key not in self._shard_starts:
            self._shard_starts[key] = self.shard_starts(*key)
        shard, place, within = tile.within_shard(value)
        return Address(*key, self._shard_starts[key][place] + within, self.strides[shard])


def continues(earlier: tuple[Address, ...], length: int, later: Iterable[Address]) -> bool:
    return [(process, area, start + length, stride) for process, area, start, stride in earlier] == list(later)


def local_action(reducer: Reducer, views: list[Array]) -> Action:
    """Copy the second to the first or, given three, reduce the others into the first."""
    result, *sources = views
    if len(sources) == 1:
        return partial(result.__setitem__, ..., sources[0])
    if len(result) == 1 and isinstance(result, np.ndarray) and any(np.may_share_memory(result, s) for s in sources):
        # NumPy reduces one element in place by another loop, which may round otherwise than a peer's.
        return lambda: reducer(*(source.copy() for source in sources), out=result)
    return partial(reducer, *sources, out=result)
