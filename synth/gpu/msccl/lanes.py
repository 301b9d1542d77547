"""Export, first part: a plan as XML operations on neighbouring cells, in lanes of any length.

Operations are made in one order, with each send just before its receive, and wait only for earlier ones. Any blocks
that keep this order therefore finish even if connections hold nothing, and so at every size and over tiles.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from synth.gpu.msccl.algo import NONE
from synth.gpu.msccl.cells import PlacedProgram, runs
from synth.gpu.targets import ExportOptions, Target
from synth.gpu.turns import sender_turns
from synth.program.plan.lower import lower
from synth.program.plan.plan import BUFFERS, CONNECTED, NO_CELL
from synth.schedule.schedule import Schedule

Lane = tuple[int, int]  # the peers that it sends to and receives from, at most one of them not NONE
LOCAL: Lane = (NONE, NONE)


@dataclass(eq=False, slots=True)
class Operation:
    kind: str
    src: int  # the first cell, or NO_CELL
    dst: int
    length: int
    lane: Lane
    position: int  # in the one order
    time: float  # in the schedule: a send's start, or a receive's end
    after: list[Operation] = field(default_factory=list)  # in other lanes of its rank
    readers: list[Operation] = field(default_factory=list)  # of what it writes
    turn: Operation | None = None  # an earlier send of the rank on the slowest link of its route


class RankLanes:
    """Follows each cell, so that an operation waits for those that wrote it or still read it."""

    def __init__(self, program: PlacedProgram, positions: count[int]) -> None:
        self.program = program
        self.lanes: dict[Lane, list[Operation]] = defaultdict(list)
        self.step = 0  # the next of the program
        self._positions = positions
        self._writer: dict[int, Operation] = {}
        self._readers: dict[int, list[Operation]] = defaultdict(list)
        self._waited: dict[tuple[Lane, Lane], int] = {}
        self._landings: dict[tuple[Lane, int], int] = {}

    def add(self, kind: str, src: int, dst: int, length: int, lane: Lane, time: float) -> Operation:
        operation = Operation(kind, src, dst, length, lane, next(self._positions), time)
        writes = _cells(dst, length)
        earlier: set[Operation] = set()
        for cell in (*_cells(src, length), *(writes if kind == "re" else ())):
            if (writer := self._writer.get(cell)) and writer not in earlier:
                earlier.add(writer)
                writer.readers.append(operation)
            self._readers[cell].append(operation)
        for cell in writes:
            earlier.update(self._readers.pop(cell, ()))
            earlier.add(self._writer.get(cell, operation))
            self._writer[cell] = operation
        for other in sorted(earlier, key=lambda each: -each.position):
            if other.lane != lane and self._waited.get((lane, other.lane), -1) < other.position:
                self._waited[lane, other.lane] = other.position
                operation.after.append(other)
        self.lanes[lane].append(operation)
        return operation

    def receive(self, src: int, dst: int, length: int, lane: Lane, time: float, folds_at_once: bool) -> None:
        if src == NO_CELL or folds_at_once:
            self.add("r" if src == NO_CELL else "rrc", src, dst, length, lane, time)
            return
        landing = dst
        if src == dst:
            if (lane, length) not in self._landings:
                self._landings[lane, length] = self.program.new_scratch(length)
            src = landing = self._landings[lane, length]
        self.add("r", NO_CELL, landing, length, lane, time)
        self.add("re", src, dst, length, lane, time)

    def work_locally(self, lane: Lane, time: float, most: int, period: int | None) -> None:
        """The copies and folds up to the program's next message. A fold shares the lane of what it waited for."""
        ops = self.program.ops
        while self.step < len(ops) and ops[self.step] not in CONNECTED:
            for (src, other, dst), length in runs(list(self.program.pieces(self.step)), most, period):
                if other == dst:
                    src, other = other, src
                if src != dst:
                    self.add("cpy", src, dst, length, lane, time)
                if other != NO_CELL:
                    self.add("re", other, dst, length, lane, time)
            self.step += 1


def _cells(first: int, length: int) -> range:
    return range(0) if first == NO_CELL else range(first, first + length * BUFFERS, BUFFERS)


def build_lanes(schedule: Schedule, target: Target, options: ExportOptions) -> list[dict[Lane, list[Operation]]]:
    pacing = options.pacing(schedule)
    plan, transfers, positions = lower(schedule, pacing), schedule.transfers, count()
    most, period = target.chunks_per_message, schedule.chunks_per_shard if options.instances > 1 else None
    ranks = [RankLanes(PlacedProgram(plan, rank, options.in_place), positions) for rank in range(len(plan.programs))]
    for rank in ranks:
        rank.work_locally(LOCAL, 0.0, most, period)
    sends: dict[int, Operation] = {}  # by transfer, its last
    turns = sender_turns(schedule, pacing.order, options.link_window or len(transfers) + 1)
    columns = np.arange(len(transfers)), transfers.src, transfers.dst, pacing.start, pacing.end, turns
    for transfer, src, dst, start, end, turn in zip(*(each[pacing.order].tolist() for each in columns), strict=True):
        sender, receiver = ranks[src], ranks[dst]
        for (sent, operand, landing), length in _messages(sender, receiver, most, period):
            send = sends[transfer] = sender.add("s", sent, NO_CELL, length, (dst, NONE), start)
            send.turn = sends.get(turn)
            receiver.receive(operand, landing, length, (NONE, src), end, "rrc" in target.operations)
        sender.step += 1
        receiver.step += 1
        receiver.work_locally((NONE, src), end, most, period)
    for rank in ranks:
        for (output, scratch), length in runs(sorted(rank.program.put_off.items()), most, period):
            rank.add("cpy", scratch, output, length, LOCAL, np.inf)
    return [dict(rank.lanes) for rank in ranks]


def _messages(
    sender: RankLanes, receiver: RankLanes, most: int, period: int | None
) -> list[tuple[tuple[int, ...], int]]:
    """Cut a transfer into as few steps as its cells allow, in the order given or in that of its chunks."""
    pairs = zip(sender.program.pieces(sender.step), receiver.program.pieces(receiver.step), strict=True)
    rows: list[tuple[int, ...]] = [(sent[0], received[0], received[2]) for sent, received in pairs]
    if len(rows) == 1:
        return [(rows[0], 1)]
    by_chunk = [row for _, row in sorted(zip(sender.program.chunks(sender.step), rows, strict=True))]
    from_output = [(sender.program.kept.get(row[0], row[0]), *row[1:]) for row in by_chunk]
    return min((list(runs(choice, most, period)) for choice in (rows, by_chunk, from_output)), key=len)
