"""What each cell holds, in symbols, and who last touched it."""

from __future__ import annotations

from collections.abc import Sequence

from synth.errors import CheckError
from synth.gpu.device.cells import Cells
from synth.gpu.device.program import INPUT, OUTPUT, Move

Access = tuple[int, int, str, int]  # a strand, its epoch, the place in the file, and the call
# The call, the piece of the collective (chunk id times tiles, plus tile), and a bit for each rank folded in.
Value = tuple[int, int, int]
Clock = Sequence[int]  # by strand: its last epoch known to be over


def quote(where: str, call: int) -> str:
    return f"{where} in call {call + 1}"


class Contents:
    def __init__(self, cells: Cells) -> None:
        self._cells, self._program = cells, cells.program
        self._held: list[Value | None] = [None] * cells.count
        self._writer: list[Access | None] = [None] * cells.count
        self._readers: dict[int, dict[int, Access]] = {}  # by cell and strand: since the last write
        self._wholes = [sum(1 << rank for rank in group) for group in self._program.collective.groups.tolist()]

    def move(self, move: Move, access: Access, clock: Clock) -> None:
        values = self._read(self._cells.of(move.sources[0], move.tile), access, clock)
        for span in move.sources[1:]:
            operands = self._read(self._cells.of(span, move.tile), access, clock)
            values = [self._fold(left, right, access) for left, right in zip(values, operands, strict=True)]
        for span in move.targets:
            cells = self._cells.of(span, move.tile)
            if span.buffer == INPUT and cells and not self._program.in_place:
                name = self._cells.name(cells[0])
                raise CheckError(f"{move.where} writes {name}, but out of place the input is read-only")
            self._write(cells, values, access, clock)

    def refill(self, rank: int, access: Access, clock: Clock) -> None:
        output = self._cells.whole(rank, OUTPUT)
        self._write(output, [None] * len(output), access, clock)
        values = [(access[3], piece, 1 << rank) for piece in self._pieces(rank, INPUT)]
        self._write(self._cells.whole(rank, INPUT), values, access, clock)

    def collect(self, rank: int, access: Access, clock: Clock) -> None:
        """Check the output. The caller may then reuse both buffers at once."""
        call, groups = access[3], self._program.collective.sources
        per_shard = self._program.chunks_per_shard * self._program.tiles
        for cell, piece in zip(self._cells.whole(rank, OUTPUT), self._pieces(rank, OUTPUT), strict=True):
            value, writer = self._held[cell], self._writer[cell]
            assert writer
            self._require_order(writer, "writes", access, "reads", cell, clock)
            if value != (wanted := (call, piece, self._wholes[groups[piece // per_shard]])):
                raise CheckError(f"wrong result: {self._difference(cell, value, wanted, writer)}")
        reuse = access[0], access[1], f"rank {rank}'s caller, reusing its buffers after the return", call
        for buffer in (INPUT, OUTPUT):
            cells = self._cells.whole(rank, buffer)
            self._write(cells, [None] * len(cells), reuse, clock)

    def _pieces(self, rank: int, buffer: str) -> list[int]:
        count = self._program.chunks_per_shard * self._program.tiles
        return [shard * count + part for shard in self._cells.shards[rank, buffer].tolist() for part in range(count)]

    def _read(self, cells: range, access: Access, clock: Clock) -> list[Value]:
        strand, _, where, call = access
        values = []
        for cell in cells:
            value, writer = self._held[cell], self._writer[cell]
            if writer and writer[0] != strand and clock[writer[0]] < writer[1]:
                raise self._race(writer, "writes", access, "reads", cell)
            if value is None:
                raise CheckError(f"{quote(where, call)} may read {self._cells.name(cell)} before it is written")
            if value[0] != call:
                assert writer
                age = "left over from an earlier" if value[0] < call else "already of a later"
                raise CheckError(
                    f"{quote(where, call)} may read {self._cells.name(cell)} while it is {age} call: "
                    f"it was written by {quote(*writer[2:])}"
                )
            self._readers.setdefault(cell, {})[strand] = access
            values.append(value)
        return values

    def _write(self, cells: range, values: Sequence[Value | None], access: Access, clock: Clock) -> None:
        for cell, value in zip(cells, values, strict=True):
            if readers := self._readers.pop(cell, None):  # each of them follows the last writer
                for reader in readers.values():
                    self._require_order(reader, "reads", access, "writes", cell, clock)
            elif writer := self._writer[cell]:
                self._require_order(writer, "writes", access, "writes", cell, clock)
            self._held[cell], self._writer[cell] = value, access

    def _fold(self, left: Value, right: Value, access: Access) -> Value:
        if left[1] != right[1]:
            fault = f"folds {self._piece_name(left[1])} with {self._piece_name(right[1])}"
        elif twice := left[2] & right[2]:
            fault = f"counts rank {twice.bit_length() - 1}'s contribution to {self._piece_name(left[1])} twice"
        else:
            return left[0], left[1], left[2] | right[2]
        raise CheckError(f"wrong result: {quote(*access[2:])} {fault}")

    def _require_order(self, earlier: Access, did: str, access: Access, does: str, cell: int, clock: Clock) -> None:
        if earlier[0] != access[0] and clock[earlier[0]] < earlier[1]:
            raise self._race(earlier, did, access, does, cell)

    def _race(self, earlier: Access, did: str, access: Access, does: str, cell: int) -> CheckError:
        return CheckError(
            f"race on {self._cells.name(cell)}: {quote(*earlier[2:])} {did} it, "
            f"{quote(*access[2:])} {does} it, and nothing orders them"
        )

    def _difference(self, cell: int, value: Value | None, wanted: Value, writer: Access) -> str:
        name, piece = self._cells.name(cell), self._piece_name(wanted[1])
        if value is None:
            return f"call {wanted[0] + 1} may return before any step has written {piece} to {name}"
        if value[0] != wanted[0]:
            fault = f"holds data of call {value[0] + 1}"
        elif value[1] != wanted[1]:
            fault = f"holds {self._piece_name(value[1])} in place of {piece}"
        else:
            fault = f"holds {piece} without rank {(wanted[2] & ~value[2]).bit_length() - 1}'s contribution"
        return f"when call {wanted[0] + 1} returns, {name} {fault}; it was written by {quote(*writer[2:])}"

    def _piece_name(self, piece: int) -> str:
        chunk, tile = divmod(piece, self._program.tiles)
        return f"tile {tile} of " * (self._program.tiles > 1) + f"chunk {chunk}"
