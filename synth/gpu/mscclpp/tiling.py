"""How pipelines and groups of blocks cut chunks, in equal tiles."""

from __future__ import annotations

from collections.abc import Collection
from math import gcd, lcm
from typing import NamedTuple

from synth.gpu.mscclpp.operations import KernelOp

Pipeline = tuple[int, int]  # the bytes of a pass, and the chunks of the longest operand


def pipeline_of(op: KernelOp) -> Pipeline:
    context, lengths = op.raw["iter_context"], (entry.length for inner in op.body for entry in inner.entries)
    return context["unit_size"], max([context["num_chunks"], *lengths])


class ChunkTiling(NamedTuple):
    tiles: int
    per_pass: frozenset[tuple[Pipeline, int]]  # tiles, for each pipeline that takes more than one pass

    @classmethod
    def of(cls, pipelines: Collection[Pipeline], parts: int, chunk_bytes: int, most_tiles: int) -> ChunkTiling:
        """Groups of blocks cut each tile into `parts` more."""
        cut = {(unit, chunks): unit for unit, chunks in pipelines if chunks * chunk_bytes > unit}
        if chunk_bytes // gcd(chunk_bytes, *cut.values()) > most_tiles:
            # Stand in a chunk of a few whole passes, which keeps the pipelines in step with each other.
            whole = lcm(*cut.values())
            chunk_bytes = whole * min(-(-chunk_bytes // whole), max(1, most_tiles * gcd(*cut.values()) // whole))
        tile = gcd(chunk_bytes, *cut.values())
        return cls(chunk_bytes // tile * parts, frozenset((each, unit // tile * parts) for each, unit in cut.items()))

    def passes(self, op: KernelOp) -> list[slice]:
        """The tiles of its operands that each pass of a pipeline covers."""
        step, stop = dict(self.per_pass).get(pipeline_of(op)), op.raw["iter_context"]["num_chunks"] * self.tiles
        return [slice(start, start + step) for start in range(0, stop, step)] if step else [slice(None)]

    def part(self, op: KernelOp, chunks: int, window: slice) -> range:
        """The tiles of an operand that a block moves in one pass."""
        start, stop = 0, chunks * self.tiles
        if group := op.raw.get("tbg_info"):
            start, stop = (stop * part // group["tbg_size"] for part in (group["tb_id"], group["tb_id"] + 1))
        return range(start, stop) if op.uses_packets else range(start, stop)[window]
