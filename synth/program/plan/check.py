"""The static check: a plan finishes, and gives the collective's result, in every interleaving.

If every two steps that conflict on a slot are ordered, all interleavings compute the same thing. So one pass in
one possible order, with reduction trees in place of numbers, speaks for them all.
"""

import numpy as np

from synth.errors import CheckError
from synth.program.plan.form import first_malformation
from synth.program.plan.order import NO_STEP, StepGraph
from synth.program.plan.plan import RECEIVES, Op, Plan
from synth.program.slots import BUFFERS, INPUT, NO_SLOT, OUTPUT, slot_at, slot_name
from synth.verify.hazards import SymbolicMemory


def check_plan(plan: Plan) -> None:
    """Raise CheckError, naming the rank, step and chunk, unless the plan is correct."""
    if fault := first_malformation(plan):
        raise CheckError(fault)
    graph, trees = StepGraph(plan), _ReductionTrees(plan.collective.rank_count)
    memories = [_ProcessMemory(graph, process, trees) for process in range(len(plan.programs))]
    message: list[tuple[int, int]] = []
    for step in graph.sequence:
        graph.enter(step)
        message = memories[graph.process[step]].run(step, message)
    _check_outputs(plan, memories, trees)


class _ReductionTrees:
    """Numbers for reduction trees, equal for equal trees. Tree `r` is the contribution of rank `r` alone."""

    def __init__(self, rank_count: int) -> None:
        self.ranks = [1 << rank for rank in range(rank_count)]  # by tree: a bit for each contribution in it
        self._known: dict[tuple[int, int], int] = {}

    def reduce(self, left: int, right: int) -> int:
        key = (left, right) if left < right else (right, left)  # reductions commute, but do not associate
        if key not in self._known:
            self._known[key] = len(self.ranks)
            self.ranks.append(self.ranks[left] | self.ranks[right])
        return self._known[key]


class _ProcessMemory:
    """One process's slots. Each holds a chunk's id and a tree."""

    def __init__(self, graph: StepGraph, process: int, trees: _ReductionTrees) -> None:
        self.graph, self.process, self.trees = graph, process, trees
        self.slots = SymbolicMemory[int, tuple[int, int]](graph.precedes, graph.describe, slot_name)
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
            values = [self._reduce(step, *pair) for pair in zip(values, operands, strict=True)]
        if len(dst) > 1:
            self._check_apart(step, dst, src, other)
        for slot, value in zip(dst, values, strict=True):
            self.slots.write(slot, step, value)
        return []

    def _check_homes(self, plan: Plan) -> None:
        """The input is never written, and a slot of the input or output has the length of one chunk alone."""
        program = plan.programs[self.process]
        steps = program.chunks.row_of_value + self.graph.first[self.process]
        for piece in np.flatnonzero((program.dst != NO_SLOT) & (program.dst % BUFFERS == INPUT))[:1]:
            raise self._fault(steps[piece], f"writes {slot_name(program.dst[piece])}, but the input is read-only")
        for slots in (program.src, program.other, program.dst):
            for buffer in (INPUT, OUTPUT):
                pieces = np.flatnonzero((slots != NO_SLOT) & (slots % BUFFERS == buffer))
                homes = plan.chunks_at(self.process, buffer, slots[pieces] // BUFFERS)
                for wrong in np.flatnonzero(homes != program.chunks.values[pieces])[:1]:
                    name = slot_name(slots[pieces[wrong]])
                    raise self._fault(steps[pieces[wrong]], f"uses {name}, which is the place of chunk {homes[wrong]}")

    def _check_apart(self, step: int, dst: list[int], src: list[int], other: list[int]) -> None:
        """A step's chunks may be taken in any order, so a slot that it writes belongs to one of them."""
        owner = {slot: piece for piece, slot in enumerate(dst)}
        for slots in (dst, src, other):
            for piece, slot in enumerate(slots):
                if owner.get(slot, piece) != piece:
                    raise self._fault(step, f"uses {slot_name(slot)} for two chunks at once")

    def _read(self, step: int, chunks: list[int], slots: list[int]) -> list[tuple[int, int]]:
        values = []
        for chunk, slot in zip(chunks, slots, strict=True):
            values.append((chunk, self.process) if slot % BUFFERS == INPUT else self.slots.read(slot, step))
            if values[-1][0] != chunk:
                raise self._fault(step, f"reads {slot_name(slot)}, which holds chunk {values[-1][0]}")
        return values

    def _reduce(self, step: int, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int]:
        if twice := self.trees.ranks[left[1]] & self.trees.ranks[right[1]]:
            raise self._fault(step, f"counts rank {_lowest(twice)}'s contribution to chunk {left[0]} twice")
        return left[0], self.trees.reduce(left[1], right[1])

    def _fault(self, step: int, what: str) -> CheckError:
        return CheckError(f"{self.graph.describe(step)} {what}")


def _check_outputs(plan: Plan, memories: list[_ProcessMemory], trees: _ReductionTrees) -> None:
    collective, count = plan.collective, plan.chunks_per_shard
    wholes = [sum(1 << rank for rank in group) for group in collective.groups.tolist()]
    first: dict[int, tuple[int, int]] = {}  # by chunk: a rank that needs it, and that rank's tree
    for rank, memory in enumerate(memories[: collective.rank_count]):
        shards = plan.shards_in(rank, OUTPUT)
        needed = list(zip(shards.tolist(), collective.sources[shards].tolist(), strict=True))
        for index in range(len(needed) * count):
            (shard, group), slot = needed[index // count], slot_at(OUTPUT, index)
            chunk = shard * count + index % count
            writer, held = memory.slots.written.get(slot, (NO_STEP, None))
            if held is None:
                raise CheckError(f"rank {rank} ends without chunk {chunk}: no step writes {slot_name(slot)}")
            tree = held[1]
            model, expected = first.setdefault(chunk, (rank, tree))
            if lost := wholes[group] & ~trees.ranks[tree]:
                fault = f"leaves chunk {chunk} without rank {_lowest(lost)}'s contribution"
            elif tree != expected and not plan.any_order:
                fault = f"leaves chunk {chunk} reduced in another order than on rank {model}, so floats would differ"
            else:
                continue
            raise CheckError(f"{memory.graph.describe(writer)} {fault}")


def _lowest(ranks: int) -> int:
    return (ranks & -ranks).bit_length() - 1
