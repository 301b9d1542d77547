"""Lowering, second half: give one node's values their cells, and its steps their lanes and dependencies."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from synth.arrays import Ragged, offsets_of
from synth.program.plan.dataflow import Value
from synth.program.plan.plan import BUFFERS, INPUT, NO_CELL, NO_PEER, OUTPUT, SCRATCH, Op, Program, cell_at


class ProgramBuilder:
    """Takes steps in an order that could be run one at a time, and only ever makes a step wait for an earlier one."""

    def __init__(self, name: str, weights: Sequence[int], chunks_per_shard: int) -> None:
        self._name, self._weights, self._chunks_per_shard = name, weights, chunks_per_shard
        self._steps: dict[str, list[int]] = {"op": [], "lane": [], "peer": [], "pieces": [], "waits": []}
        self._chunks: list[int] = []
        self._cells: dict[str, list[int]] = {"src": [], "other": [], "dst": []}
        self._after: list[int] = []
        self._lanes: dict[tuple[int, bool], int] = {}  # one for each direction of each peer, one for local steps
        self._waited: dict[tuple[int, int], int] = {}  # the last step that one lane has waited for in another
        self._writer: dict[int, int] = {}  # by cell
        self._readers: dict[int, list[int]] = defaultdict(list)  # by cell, since it was written
        self._cell_of: dict[Value, int] = {}
        self._busy_until: dict[int, float] = {}  # by scratch cell
        self._free: dict[int, list[tuple[float, int]]] = defaultdict(list)  # by weight: a heap of scratch cells
        self._scratch = 0

    def keep(self, values: list[Value]) -> None:
        """Copy chunks from the input to the output."""
        dst = [cell_at(OUTPUT, value.output_index) for value in values if value.output_index is not None]
        self._append(Op.COPY, NO_PEER, values, self._locate(values), [], dst)

    def send(self, peer: int, values: list[Value], end: float) -> None:
        self._append(Op.SEND, peer, values, self._locate(values), [], [])
        self._retire(values, end)

    def receive(self, peer: int, values: list[Value], start: float, end: float) -> None:
        self._append(Op.RECV, peer, values, [], [], [self._place(value, start) for value in values])
        for value in values:
            self._occupy(value, end)

    def fold(self, peer: int, totals: list[Value], start: float, end: float) -> None:
        """Fold pairs of operands. With a peer, the later of each pair comes straight from its message."""
        pairs = [total.operands for total in totals if total.operands]
        firsts, seconds = [pair[0] for pair in pairs], [pair[1] for pair in pairs] if peer == NO_PEER else []
        src, other = self._locate(firsts), self._locate(seconds)
        dst = [self._place(total, start, over=first) for total, first in zip(totals, firsts, strict=True)]
        self._append(Op.REDUCE if peer == NO_PEER else Op.RECV_REDUCE, peer, totals, src, other, dst)
        self._retire(firsts + seconds, end)
        for total in totals:
            self._occupy(total, end)

    def build(self) -> Program:
        op, lane, peer, pieces, waits = (np.array(column, np.int64) for column in self._steps.values())
        src, other, dst = (np.array(column, np.int64) for column in self._cells.values())
        after = Ragged(offsets_of(waits), np.array(self._after, np.int64))
        chunks = Ragged(offsets_of(pieces), np.array(self._chunks, np.int64))
        return Program(self._name, self._scratch, op, lane, peer, after, chunks, src, other, dst)

    def _locate(self, values: list[Value]) -> list[int]:
        return [self._cell_of[v] if v.input_index is None else cell_at(INPUT, v.input_index) for v in values]

    def _pool(self, value: Value) -> list[tuple[float, int]]:
        return self._free[self._weights[value.chunk // self._chunks_per_shard]]

    def _place(self, value: Value, start: float, over: Value | None = None) -> int:
        """Reuse only a cell that the schedule has finished with by `start`, so that reuse delays nothing."""
        pool = self._pool(value)
        if value.output_index is not None:
            cell = cell_at(OUTPUT, value.output_index)
        elif over is not None and self._is_spent(over, start):
            cell = self._cell_of.pop(over)
        elif pool and pool[0][0] <= start:
            cell = heapq.heappop(pool)[1]
        else:
            cell = cell_at(SCRATCH, self._scratch)
            self._scratch += 1
        self._cell_of[value] = cell
        return cell

    def _is_spent(self, operand: Value, start: float) -> bool:
        """Whether the fold at hand may overwrite this operand."""
        cell = self._cell_of.get(operand, INPUT)
        if cell % BUFFERS != SCRATCH or operand.reads > 1:
            return False
        return not self._readers[cell] or self._busy_until[cell] <= start

    def _retire(self, values: list[Value], end: float) -> None:
        for value in values:
            value.reads -= 1
            self._occupy(value, end)

    def _occupy(self, value: Value, end: float) -> None:
        """Note a use of a value's cell, and free the cell if no read is left."""
        cell = self._cell_of.get(value, INPUT)
        if cell % BUFFERS == SCRATCH:
            self._busy_until[cell] = end = max(end, self._busy_until.get(cell, end))
            if not value.reads:
                del self._cell_of[value]
                heapq.heappush(self._pool(value), (end, cell))

    def _append(self, op: Op, peer: int, values: list[Value], src: list[int], other: list[int], dst: list[int]) -> None:
        lane = self._lanes.setdefault((peer, op == Op.SEND), len(self._lanes))
        after = self._unawaited(lane, self._conflicts(len(self._steps["op"]), src + other, dst))
        for column, entry in zip(self._steps.values(), (op, lane, peer, len(values), len(after)), strict=True):
            column.append(entry)
        for column, cells in zip(self._cells.values(), (src, other, dst), strict=True):
            column.extend(cells or [NO_CELL] * len(values))
        self._chunks.extend(value.chunk for value in values)
        self._after.extend(after)

    def _conflicts(self, step: int, reads: list[int], writes: list[int]) -> set[int]:
        """Record a step's accesses, and return the earlier steps that it must follow."""
        earlier = {self._writer[cell] for cell in reads + writes if cell in self._writer}
        for cell in reads:
            if cell % BUFFERS == SCRATCH:  # nothing else is written twice
                self._readers[cell].append(step)
        for cell in writes:
            earlier.update(self._readers.pop(cell, ()))
            self._writer[cell] = step
        return earlier - {step}

    def _unawaited(self, lane: int, earlier: set[int]) -> list[int]:
        """Leave out the steps that the order of lanes already puts first."""
        lanes, after = self._steps["lane"], []
        for step in sorted(earlier, reverse=True):
            if lanes[step] != lane and self._waited.get((lane, lanes[step]), -1) < step:
                self._waited[lane, lanes[step]] = step
                after.append(step)
        return after[::-1]
