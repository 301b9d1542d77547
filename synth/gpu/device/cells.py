"""All of a program's memory as one row of cells, each a tile of a chunk."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from synth.arrays import Ints
from synth.errors import CheckError, InputError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, Move, Span

MOST_CELLS = 10_000_000
MOST_TOUCHES = 50_000_000  # reads and writes of a cell, over all calls
_NAMES = {INPUT: "input", OUTPUT: "output", SCRATCH: "scratch"}


def require_within(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"this program has at least {count:,} {what}, and the limit is {most:,}: "
            "use fewer ranks, chunks or instances, or a smaller size"
        )


class Cells:
    """Making one raises CheckError if a move does not fit its buffers, and InputError past the limits."""

    def __init__(self, program: DeviceProgram) -> None:
        self.program, self.count = program, 0
        self._places: dict[tuple[int, str], tuple[int, int, int]] = {}  # first cell, chunks, and cells a chunk
        collective = program.collective
        if len(np.unique(collective.weights)) > 1:
            raise InputError(f"the shards of this {collective.name} differ in length, and a runtime's chunks cannot")
        shards = max(collective.source_counts.sum(), collective.sink_counts.sum())
        require_within(int(shards) * program.chunks_per_shard * program.tiles, MOST_CELLS, "tiles of chunks")
        self.shards: dict[tuple[int, str], Ints] = {}  # those that make up each rank's INPUT and OUTPUT
        for rank in range(collective.rank_count):
            groups = collective.groups.row_of_value[collective.groups.values == rank]
            for buffer, side in ((INPUT, collective.sources), (OUTPUT, collective.sinks)):
                self.shards[rank, buffer] = np.flatnonzero(np.isin(side, groups))
            self._add_callers(rank)
        for key, chunks in program.buffers.items():
            self._add(key, max(0, chunks))
        require_within(self.count, MOST_CELLS, "tiles of chunks in its buffers")
        self._check_moves()

    def of(self, span: Span, tile: int | None) -> range:
        base, _, width = self._places[span.rank, span.buffer]
        first = base + span.first * width
        if tile is None or width == 1:
            return range(first, first + span.length * width)
        return range(first + tile, first + span.length * width, width)

    def whole(self, rank: int, buffer: str) -> range:
        base, chunks, width = self._places[rank, buffer]
        return range(base, base + chunks * width)

    def name(self, cell: int) -> str:
        """In place, a cell is named after the larger of the two buffers."""
        for (rank, buffer), (base, chunks, width) in self._places.items():
            if base <= cell < base + chunks * width:
                chunk, tile = divmod(cell - base, width)
                return f"{_buffer_name(rank, buffer)}[{chunk}]" + (f" (tile {tile})" if width > 1 else "")
        raise IndexError(cell)

    def _add(self, key: tuple[int, str], chunks: int) -> None:
        width = 1 if key[1] in self.program.tile_sized else self.program.tiles
        self._places[key] = self.count, chunks, width
        self.count += chunks * width

    def _add_callers(self, rank: int) -> None:
        count = self.program.chunks_per_shard
        small, large = sorted([(rank, INPUT), (rank, OUTPUT)], key=lambda key: len(self.shards[key]))
        inner, outer = self.shards[small].tolist(), self.shards[large].tolist()
        self._add(large, len(outer) * count)
        if not (self.program.in_place and inner):
            self._add(small, len(inner) * count)
            return
        place = min(max(0, bisect_right(outer, inner[0]) - 1), len(outer) - len(inner))
        base, _, width = self._places[large]
        self._places[small] = base + place * count * width, len(inner) * count, width

    def _check_moves(self) -> None:
        tiles, touches = self.program.tiles, 0
        for threads in self.program.calls:
            for thread in threads:
                for step in thread.steps:
                    if isinstance(step, Move):
                        self._check_move(step)
                        spans = len(step.sources) + len(step.targets)
                        touches += spans * step.sources[0].length * (tiles if step.tile is None else 1)
                require_within(touches, MOST_TOUCHES, "reads and writes of chunks")

    def _check_move(self, move: Move) -> None:
        tiles = self.program.tiles
        if not move.sources:
            raise CheckError(f"{move.where} has no source")
        if move.tile is not None and not 0 <= move.tile < tiles:
            raise CheckError(f"{move.where} moves tile {move.tile}, and a chunk has {tiles}")
        for rank, buffer, first, length in move.sources + move.targets:
            _, chunks, width = self._places.get((rank, buffer), (0, 0, 0))
            if not (width and 0 <= first <= first + length <= chunks):
                raise CheckError(
                    f"{move.where} is out of bounds: it uses {_buffer_name(rank, buffer)}[{first}:{first + length}], "
                    f"and that buffer has {chunks} chunk{'s' * (chunks != 1)}"
                )
            if length != move.sources[0].length:
                raise CheckError(f"{move.where} has operands of {move.sources[0].length} and of {length} chunks")
            if move.tile is None and width < tiles:
                raise CheckError(f"{move.where} moves whole chunks, and {_buffer_name(rank, buffer)} holds only tiles")


def _buffer_name(rank: int, buffer: str) -> str:
    return f"rank {rank}'s {_NAMES.get(buffer, buffer)}"
