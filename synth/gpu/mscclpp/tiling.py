"""How pipelines and groups of blocks cut chunks, in equal tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd, lcm
from typing import NamedTuple

from synth.gpu.mscclpp.operations import Operation


class Piece(NamedTuple):
    offset: int  # chunks from the operand's start
    length: int
    tile: int | None


def group_parts(operations: Sequence[Operation]) -> int:
    return lcm(*{op.raw.tbg_info.tbg_size for op in operations if op.raw.tbg_info and op.flows})


def _unit(pipeline: Operation, chunk_bytes: int) -> int | None:
    """The bytes of a pass, or None if one pass covers everything."""
    context = pipeline.raw.iter_context
    if context is None:
        return None
    widest = max([context.num_chunks, *(place.length for op in pipeline.body for place in op.places())])
    return context.unit_size if widest * chunk_bytes > context.unit_size else None


class Tiling:
    def __init__(self, operations: Sequence[Operation], chunk_bytes: int, most_tiles: int) -> None:
        units = {unit for op in operations if (unit := _unit(op, chunk_bytes))}
        self._real_bytes = chunk_bytes
        if chunk_bytes // gcd(chunk_bytes, *units) > most_tiles and units:
            # Stand in a chunk of a few whole passes, which keeps the pipelines in step with each other.
            whole = lcm(*units)
            chunk_bytes = whole * min(-(-chunk_bytes // whole), max(1, most_tiles * gcd(*units) // whole))
        self._chunk_bytes = chunk_bytes
        self.tiles = chunk_bytes // gcd(chunk_bytes, *units) * group_parts(operations)

    def passes(self, pipeline: Operation) -> list[range | None]:
        """The tiles of its operands that each pass covers."""
        unit, context = _unit(pipeline, self._real_bytes), pipeline.raw.iter_context
        if unit is None or context is None:
            return [None]
        step = unit * self.tiles // self._chunk_bytes
        return [range(start, start + step) for start in range(0, context.num_chunks * self.tiles, step)]

    def pieces(self, operation: Operation, length: int, window: range | None) -> Iterator[Piece]:
        tiles, share = self.tiles, operation.raw.tbg_info
        start, stop = 0, length * tiles
        if share:
            start, stop = (stop * part // share.tbg_size for part in (share.tb_id, share.tb_id + 1))
        if window is not None and not operation.uses_packets:
            start, stop = start + window.start, min(stop, start + window.stop)
        while start < stop:
            chunk, tile = divmod(start, tiles)
            whole = 0 if tile else (stop - start) // tiles
            yield Piece(chunk, whole or 1, None if whole else tile)
            start += whole * tiles or 1
