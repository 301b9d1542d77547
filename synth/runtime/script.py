"""A plan as one sequence of steps for each process, on cells that are written once.

With nothing overwritten, a peer may read a value where it lies, and a receive can wait until its value is needed.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from synth.errors import CheckError
from synth.program.plan.plan import BUFFERS, INPUT, NO_CELL, OUTPUT, RECEIVES, SCRATCH, Op, Plan, cell_at, cell_name


class Value(NamedTuple):
    process: int
    cell: int
    first_rank: int  # the lowest that contributed to it


class Row(NamedTuple):
    """What a step does with one chunk."""

    chunk: int
    result: Value | None  # None in a send
    operands: tuple[Value, ...]  # of a fold, by first rank, so that all ranks get the same zero's sign and NaN's bits


class Step(NamedTuple):
    number: int  # in the plan's program
    op: Op
    peer: int
    rows: list[Row]


class Script:
    """Each step waits only for those that come earlier in one order across all processes, so none can deadlock."""

    def __init__(self, plan: Plan) -> None:
        self.plan, count = plan, len(plan.programs)
        self.steps: list[list[Step]] = [[] for _ in range(count)]
        self.scratch: list[list[int]] = [[] for _ in range(count)]  # the chunk in each cell
        self.shards = [[plan.shards_in(each, buffer).tolist() for buffer in (INPUT, OUTPUT)] for each in range(count)]
        self._mail: dict[tuple[int, int], deque[tuple[list[Row], int]]] = defaultdict(deque)
        self._heard = [1 << process for process in range(count)]  # bits: the processes known to have begun
        # The same by value. A send waits only for the values in it, so it vouches for no other message.
        self._vouched: dict[Value, int] = {}
        self._follow([_Cursor(plan, process) for process in range(count)])
        self.folds = bool(plan.collective.source_counts.max(initial=0) > 1)
        self.synchronises = all(heard == (1 << count) - 1 for heard in self._heard)
        folds = sum(len(row.operands) == 2 for steps in self.steps for step in steps for row in step.rows)
        # Ranks that make the same fold must cut it alike: which of two NaNs NumPy keeps depends on the place.
        self.repeats_folds = folds > int((plan.collective.source_counts - 1).sum()) * plan.chunks_per_shard

    def _follow(self, cursors: list[_Cursor]) -> None:
        """In the order of the programs, and out of it only when no process can go on."""
        awake = set(range(len(cursors)))
        while True:
            while awake:
                cursor = cursors[awake.pop()]
                while (number := cursor.first()) is not None and self._can_take(cursor, number):
                    awake.update(self._take(cursor, number))
            later = ((cursor, number) for cursor in cursors for number in cursor.heads())
            if not (found := next((each for each in later if self._can_take(*each)), None)):
                break
            awake.update((found[0].process, *self._take(*found)))
        for cursor in cursors:
            if (number := cursor.first()) is not None:
                raise CheckError(f"the plan hangs: {self.plan.describe(cursor.process, number)} waits for ever")
        for (sender, receiver), unread in self._mail.items():
            if unread:
                raise CheckError(f"the plan hangs: {self.plan.describe(sender)} sends more than {receiver} receives")

    def _can_take(self, cursor: _Cursor, number: int) -> bool:
        waits = cursor.ops[number] in RECEIVES and not self._mail[cursor.peers[number], cursor.process]
        return not waits and all(cursor.done[earlier] for earlier in cursor.after[number])

    def _take(self, cursor: _Cursor, number: int) -> list[int]:
        """Returns the processes that may now go on."""
        process, op, peer = cursor.process, Op(cursor.ops[number]), cursor.peers[number]
        pieces = list(cursor.take(number))
        operands = [[self._read(cursor, number, cell) for cell in cells if cell != NO_CELL] for _, *cells, _ in pieces]
        heard = 1 << process
        if op in RECEIVES:
            message, heard = self._mail[peer, process].popleft()
            if len(message) != len(pieces):
                raise CheckError(f"{self.plan.describe(process, number)} gets a message of {len(message)} chunks")
            self._heard[process] |= heard
            for values, row in zip(operands, message, strict=True):
                values += row.operands
        for values in operands:
            for value in values:
                heard |= self._vouched.get(value, 0)
        rows = []
        for (chunk, *_, dst), values in zip(pieces, operands, strict=True):
            values.sort(key=lambda value: value.first_rank)
            if op != Op.SEND and dst % BUFFERS == INPUT:
                raise CheckError(f"{self.plan.describe(process, number)} writes the input, which is read-only")
            result = None if op == Op.SEND else self._write(cursor, chunk, dst, values[0].first_rank)
            if result:
                self._vouched[result] = heard
            rows.append(Row(chunk, result, tuple(values)))
        self.steps[process].append(Step(number, op, peer, rows))
        if op == Op.SEND:
            self._mail[process, peer].append((rows, heard))
        return [peer] * (op == Op.SEND)

    def _read(self, cursor: _Cursor, number: int, cell: int) -> Value:
        if cell % BUFFERS == INPUT:
            return Value(cursor.process, cell, cursor.process)
        if cell not in cursor.values:
            raise CheckError(f"{self.plan.describe(cursor.process, number)} reads {cell_name(cell)}, never written")
        return cursor.values[cell]

    def _write(self, cursor: _Cursor, chunk: int, cell: int, first_rank: int) -> Value:
        cursor.writes_left[cell] -= 1
        place, scratch = cell, self.scratch[cursor.process]
        if cell % BUFFERS != OUTPUT or cursor.writes_left[cell]:
            place = cell_at(SCRATCH, len(scratch))
            scratch.append(chunk)
        value = cursor.values[cell] = Value(cursor.process, place, first_rank)
        return value


class _Cursor:
    """How far one program has come."""

    def __init__(self, plan: Plan, process: int) -> None:
        program, self.process = plan.programs[process], process
        self.ops: list[int] = program.op.tolist()
        self.peers: list[int] = program.peer.tolist()
        self.after, self.done = program.after.tolist(), [False] * len(program)
        self.values: dict[int, Value] = {}  # by the plan's cell
        self.writes_left = Counter[int](program.dst.tolist())
        self._lanes = [deque(lane) for lane in program.lanes.tolist()]
        self._lane_of = {number: lane for lane in self._lanes for number in lane}
        self._offsets, self._first = program.chunks.offsets.tolist(), 0
        self._columns = [each.tolist() for each in (program.chunks.values, program.src, program.other, program.dst)]

    def first(self) -> int | None:
        while self._first < len(self.done) and self.done[self._first]:
            self._first += 1
        return self._first if self._first < len(self.done) else None

    def heads(self) -> list[int]:
        return [lane[0] for lane in self._lanes if lane]

    def take(self, number: int) -> Iterator[tuple[int, ...]]:
        self.done[self._lane_of[number].popleft()] = True
        return zip(*(each[self._offsets[number] : self._offsets[number + 1]] for each in self._columns), strict=True)
