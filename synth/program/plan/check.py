"""The static check: a plan finishes, and gives the collective's result, in every interleaving.

If every two steps that conflict on a cell are ordered, all interleavings compute the same thing. So one pass in
one possible order, with fold trees in place of numbers, speaks for them all.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from synth.errors import CheckError
from synth.program.plan.form import first_malformation
from synth.program.plan.order import StepGraph
from synth.program.plan.plan import RECEIVES, Op, Plan
from synth.program.slots import BUFFERS, INPUT, NO_SLOT, OUTPUT, slot_at, slot_name


def check_plan(plan: Plan) -> None:
    """Raise CheckError, naming the rank, step and chunk, unless the plan is correct."""
    if fault := first_malformation(plan):
        raise CheckError(fault)
    graph, trees = StepGraph(plan), _Trees(plan.collective.rank_count)
    memories = [_Memory(graph, process, trees) for process in range(len(plan.programs))]
    message: list[tuple[int, int]] = []
    for step in graph.sequence:
        graph.enter(step)
        message = memories[graph.process[step]].run(step, message)
    _check_outputs(plan, memories, trees)


class _Trees:
    """Numbers for fold trees, equal for equal trees. Tree `r` is the contribution of rank `r` alone."""

    def __init__(self, rank_count: int) -> None:
        self.ranks = [1 << rank for rank in range(rank_count)]  # by tree: a bit for each contribution in it
        self._known: dict[tuple[int, int], int] = {}

    def fold(self, left: int, right: int) -> int:
        key = (left, right) if left < right else (right, left)  # folds commute, but do not associate
        if key not in self._known:
            self._known[key] = len(self.ranks)
            self.ranks.append(self.ranks[left] | self.ranks[right])
        return self._known[key]


class _Memory:
    """One process's cells: what each holds, and which steps last touched it."""

    def __init__(self, graph: StepGraph, process: int, trees: _Trees) -> None:
        self.graph, self.process, self.trees = graph, process, trees
        self.held: dict[int, tuple[int, int]] = {}  # by cell: chunk and tree
        self.writer: dict[int, int] = {}
        self.readers: dict[int, list[int]] = defaultdict(list)
        plan, program = graph.plan, graph.plan.programs[process]
        self.offsets = program.chunks.offsets.tolist()
        self.columns = [column.tolist() for column in (program.chunks.values, program.src, program.other, program.dst)]
        self._check_homes(plan)

    def run(self, step: int, message: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Take a step, given the message last sent; return what it sends."""
        op, row = self.graph.op[step], step - self.graph.first[self.process]
        chunks, src, other, dst = (column[self.offsets[row] : self.offsets[row + 1]] for column in self.columns)
        if op in RECEIVES and chunks != [chunk for chunk, _ in message]:
            raise self._fault(step, f"is sent other chunks by {self.graph.describe(self.graph.partner[step])}")
        values = message if op == Op.RECV else self._read(step, chunks, src)
        if op == Op.SEND:
            return values
        if op in (Op.RECV_REDUCE, Op.REDUCE):
            operands = message if op == Op.RECV_REDUCE else self._read(step, chunks, other)
            values = [self._fold(step, *pair) for pair in zip(values, operands, strict=True)]
        if len(dst) > 1:
            self._check_apart(step, dst, src, other)
        for cell, value in zip(dst, values, strict=True):
            self._write(step, cell, value)
        return []

    def _check_homes(self, plan: Plan) -> None:
        """The input is never written, and a cell of the input or output has the length of one chunk alone."""
        program = plan.programs[self.process]
        steps = program.chunks.row_of_value + self.graph.first[self.process]
        for piece in np.flatnonzero((program.dst != NO_SLOT) & (program.dst % BUFFERS == INPUT))[:1]:
            raise self._fault(steps[piece], f"writes {slot_name(program.dst[piece])}, but the input is read-only")
        for cells in (program.src, program.other, program.dst):
            for buffer in (INPUT, OUTPUT):
                pieces = np.flatnonzero((cells != NO_SLOT) & (cells % BUFFERS == buffer))
                homes = plan.chunks_at(self.process, buffer, cells[pieces] // BUFFERS)
                for wrong in np.flatnonzero(homes != program.chunks.values[pieces])[:1]:
                    name = slot_name(cells[pieces[wrong]])
                    raise self._fault(steps[pieces[wrong]], f"uses {name}, which is the place of chunk {homes[wrong]}")

    def _check_apart(self, step: int, dst: list[int], src: list[int], other: list[int]) -> None:
        """A step's chunks may be taken in any order, so a cell that it writes belongs to one of them."""
        owner = {cell: piece for piece, cell in enumerate(dst)}
        for cells in (dst, src, other):
            for piece, cell in enumerate(cells):
                if owner.get(cell, piece) != piece:
                    raise self._fault(step, f"uses {slot_name(cell)} for two chunks at once")

    def _read(self, step: int, chunks: list[int], cells: list[int]) -> list[tuple[int, int]]:
        values = []
        for chunk, cell in zip(chunks, cells, strict=True):
            if cell % BUFFERS == INPUT:
                values.append((chunk, self.process))
                continue
            if cell not in self.held:
                raise self._fault(step, f"may read {slot_name(cell)} before anything has written it")
            self._require_order(self.writer[cell], step, cell)
            if self.held[cell][0] != chunk:
                raise self._fault(step, f"reads {slot_name(cell)}, which holds chunk {self.held[cell][0]}")
            self.readers[cell].append(step)
            values.append(self.held[cell])
        return values

    def _write(self, step: int, cell: int, value: tuple[int, int]) -> None:
        # Each reader follows the last writer.
        for earlier in self.readers.pop(cell, None) or ([self.writer[cell]] if cell in self.writer else ()):
            self._require_order(earlier, step, cell)
        self.held[cell], self.writer[cell] = value, step

    def _fold(self, step: int, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        if twice := self.trees.ranks[left[1]] & self.trees.ranks[right[1]]:
            raise self._fault(step, f"counts rank {_lowest(twice)}'s contribution to chunk {left[0]} twice")
        return left[0], self.trees.fold(left[1], right[1])

    def _require_order(self, earlier: int, step: int, cell: int) -> None:
        if not self.graph.precedes(earlier, step):
            both = f"{self.graph.describe(step)} and {self.graph.describe(earlier)}"
            raise CheckError(f"race on {slot_name(cell)}: nothing orders {both}")

    def _fault(self, step: int, what: str) -> CheckError:
        return CheckError(f"{self.graph.describe(step)} {what}")


def _check_outputs(plan: Plan, memories: list[_Memory], trees: _Trees) -> None:
    collective, count = plan.collective, plan.chunks_per_shard
    wholes = [sum(1 << rank for rank in group) for group in collective.groups.tolist()]
    first: dict[int, tuple[int, int]] = {}  # by chunk: a rank that needs it, and that rank's tree
    for rank, memory in enumerate(memories[: collective.rank_count]):
        shards = plan.shards_in(rank, OUTPUT)
        needed = list(zip(shards.tolist(), collective.sources[shards].tolist(), strict=True))
        for index in range(len(needed) * count):
            (shard, group), cell = needed[index // count], slot_at(OUTPUT, index)
            chunk = shard * count + index % count
            if cell not in memory.held:
                raise CheckError(f"rank {rank} ends without chunk {chunk}: no step writes {slot_name(cell)}")
            tree = memory.held[cell][1]
            model, expected = first.setdefault(chunk, (rank, tree))
            if lost := wholes[group] & ~trees.ranks[tree]:
                fault = f"leaves chunk {chunk} without rank {_lowest(lost)}'s contribution"
            elif tree != expected:
                fault = f"leaves chunk {chunk} folded in another order than on rank {model}, so floats would differ"
            else:
                continue
            raise CheckError(f"{memory.graph.describe(memory.writer[cell])} {fault}")


def _lowest(ranks: int) -> int:
    return (ranks & -ranks).bit_length() - 1
