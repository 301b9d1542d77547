"""Where a plan's cells lie in the buffers that the runtime is given."""

from __future__ import annotations

from collections.abc import Iterator

from synth.program.plan.plan import BUFFERS, INPUT, NO_CELL, OUTPUT, SCRATCH, Op, Plan, cell_at

Piece = tuple[int, int, int]  # the cells `src`, `other` and `dst` of one chunk of a step


class PlacedProgram:
    """A rank's steps with the cells that they really use. In place, input and output cells may be the same."""

    def __init__(self, plan: Plan, rank: int, in_place: bool) -> None:
        program = plan.programs[rank]
        self.ops: list[int] = program.op.tolist()
        self.kept: dict[int, int] = {}  # input cells that are copied to the output at the start
        self.put_off: dict[int, int] = {}  # output cells whose chunks wait in scratch until the input has been read
        self._scratch = program.scratch
        self._offsets: list[int] = program.chunks.offsets.tolist()
        self._chunks: list[int] = program.chunks.values.tolist()
        columns = [column.tolist() for column in (program.src, program.other, program.dst)]
        if in_place:
            columns = self._overlap(columns, program.chunks.row_of_value.tolist(), _aliases(plan, rank))
        self._pieces: list[Piece] = list(zip(*columns, strict=True))
        if self.ops[:1] == [Op.COPY]:
            self.kept = {src: dst for src, _, dst in self.pieces(0) if src != dst}

    def pieces(self, step: int) -> list[Piece]:
        return self._pieces[self._offsets[step] : self._offsets[step + 1]]

    def chunks(self, step: int) -> list[int]:
        return self._chunks[self._offsets[step] : self._offsets[step + 1]]

    def new_scratch(self, length: int = 1) -> int:
        self._scratch += length
        return cell_at(SCRATCH, self._scratch - length)

    def _overlap(self, columns: list[list[int]], steps: list[int], aliases: dict[int, int]) -> list[list[int]]:
        last_read: dict[int, int] = {}
        for step, *read in zip(steps, columns[0], columns[1], strict=True):
            last_read.update((aliases.get(cell, cell), step) for cell in read if cell % BUFFERS == INPUT)
        early = [
            dst
            for step, dst in zip(steps, columns[2], strict=True)
            if dst % BUFFERS == OUTPUT and self.ops[step] != Op.COPY and last_read.get(aliases.get(dst, dst), -1) > step
        ]
        moved = {cell: self.new_scratch() for cell in sorted(early)}
        self.put_off = {aliases.get(cell, cell): scratch for cell, scratch in moved.items()}
        names = aliases | moved
        return [[names.get(cell, cell) for cell in column] for column in columns]


def _aliases(plan: Plan, rank: int) -> dict[int, int]:
    """The cells of the smaller buffer, as cells of the larger."""
    counts = {buffer: plan.cell_count(rank, buffer) for buffer in (OUTPUT, INPUT)}
    smaller, larger = sorted(counts, key=counts.__getitem__)
    first = 0 if counts[smaller] == counts[larger] else rank * plan.chunks_per_shard
    return {cell_at(smaller, index): cell_at(larger, first + index) for index in range(counts[smaller])}


def runs(rows: list[tuple[int, ...]], most: int, period: int | None) -> Iterator[tuple[tuple[int, ...], int]]:
    """The first row and length of each stretch in which every column's cells are neighbours.

    With a `period`, input and output cells are neighbours only inside a shard of that many.
    """
    first = 0
    for at in range(1, len(rows) + 1):
        if at == len(rows) or at - first == most or not _follows(rows[at - 1], rows[at], period):
            yield rows[first], at - first
            first = at


def _follows(earlier: tuple[int, ...], later: tuple[int, ...], period: int | None) -> bool:
    return all(
        before == after == NO_CELL
        or (
            after == before + BUFFERS and not (period and after % BUFFERS != SCRATCH and after // BUFFERS % period == 0)
        )
        for before, after in zip(earlier, later, strict=True)
    )
