"""Export, first step: a plan's steps on cells that are written once a call.

A put overwrites its target whether or not that has been read. Giving every value a cell of its own means that a sender
needs the receiver's leave only once a call.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH
from synth.program.plan import plan as plans
from synth.program.plan.plan import NO_PEER, Op, Plan
from synth.schedule.schedule import Schedule

Cell = tuple[str, int]


@dataclass(eq=False)
class Task:
    op: Op
    peer: int
    src: list[Cell]
    other: list[Cell]  # of a fold: the second operand, which is where a message lands
    dst: list[Cell]
    after: list[Task]
    awaited: bool = False  # a later task needs it
    staged: list[Cell] = field(default_factory=list)  # of a send: where `src` is first copied to
    receiver: Task | None = None  # of a send
    addends: list[list[Cell]] = field(default_factory=list)  # added to `src` first. A send leaves that sum in `dst`
    takes: list[Turn] = field(default_factory=list)  # of a send
    gives: list[Turn] = field(default_factory=list)
    ahead_of: Task | None = None  # of a receive: the next from its peer, if that must not share the link with it

    def columns(self) -> list[list[Cell]]:
        return [self.src, self.other, self.dst, self.staged, *self.addends]


class Turn(NamedTuple):
    """A link passes from one send to the next."""

    after: Task
    giver: int  # ranks
    taker: int
    before: Task


class RankTasks(NamedTuple):
    tasks: list[Task]  # in an order in which all ranks could run them one at a time
    scratch: int  # cells
    packets: int


def make_tasks(plan: Plan, hosts: list[int], in_place: bool, packets: bool) -> list[RankTasks]:
    ranks = [_Placer(plan, rank, hosts, in_place, packets).place() for rank in range(len(hosts))]
    receives: dict[tuple[int, int], list[Task]] = defaultdict(list)
    for rank, placed in enumerate(ranks):
        for task in reversed(placed.tasks):
            if task.op in plans.RECEIVES:
                receives[task.peer, rank].append(task)
    for rank, placed in enumerate(ranks):
        for task in placed.tasks:
            if task.op == Op.SEND:
                task.receiver = receives[rank, task.peer].pop()
    return ranks


def sends_by_transfer(schedule: Schedule, placed: list[RankTasks]) -> list[Task]:
    """The messages from one rank to another keep the schedule's order."""
    waiting: dict[tuple[int, int], list[Task]] = defaultdict(list)
    for rank, (tasks, _, _) in enumerate(placed):
        for task in reversed(tasks):
            if task.op == Op.SEND:
                waiting[rank, task.peer].append(task)
    transfers = schedule.transfers
    return [waiting[pair].pop() for pair in zip(transfers.src.tolist(), transfers.dst.tolist(), strict=True)]


PACKETS = "p"  # the part of scratch that holds packets


class _Placer:
    def __init__(self, plan: Plan, rank: int, hosts: list[int], in_place: bool, packets: bool) -> None:
        self._plan, self._rank, self._hosts, self._in_place, self._packets = plan, rank, hosts, in_place, packets
        program = plan.programs[rank]
        self._tasks: list[Task] = []
        self._used: Counter[str] = Counter()
        self._current: dict[int, Cell] = {}  # by the plan's cell
        self._writer: dict[Cell, Task] = {}
        self._readers: dict[Cell, list[Task]] = defaultdict(list)
        self._late: list[tuple[Cell, Cell]] = []  # results that wait in scratch until their input has been read
        self._input_reads: dict[Cell, list[int]] = defaultdict(list)  # the chunk, once for each read
        for column in (program.src, program.other) if in_place else ():
            for cell, chunk in zip(column.tolist(), program.chunks.values.tolist(), strict=True):
                if cell >= 0 and cell % plans.BUFFERS == plans.INPUT:
                    self._input_reads[self._home(cell)].append(chunk)

    def place(self) -> RankTasks:
        program = self._plan.programs[self._rank]
        columns = [column.tolist() for column in (program.chunks.values, program.src, program.other, program.dst)]
        ends = program.chunks.offsets.tolist()
        for op, peer, start, stop in zip(program.op.tolist(), program.peer.tolist(), ends, ends[1:], strict=False):
            self._step(Op(op), peer, *(column[start:stop] for column in columns))
        if self._late:
            src, dst = (list(side) for side in zip(*sorted(self._late, key=lambda pair: pair[1]), strict=True))
            readers = [task for cell in dst for task in self._readers[cell]]
            self._add(Task(Op.COPY, NO_PEER, src, [], dst, readers))
        return RankTasks(self._tasks, self._used[SCRATCH], self._used[PACKETS])

    def _step(self, op: Op, peer: int, chunks: list[int], src: list[int], other: list[int], dst: list[int]) -> None:
        sources, others = ([self._current.get(c) or self._home(c) for c in side if c >= 0] for side in (src, other))
        if op == Op.COPY and sources == [self._home(cell) for cell in dst]:
            return
        targets = [self._target(cell, chunk) for cell, chunk in zip(dst, chunks, strict=True) if cell >= 0]
        task = Task(op, peer, sources, others, targets, [])
        if op == Op.RECV_REDUCE or (op == Op.RECV and self._packets):
            task.other = [self._fresh(PACKETS if self._packets else SCRATCH) for _ in chunks]
        # The proxy reads input and output from the start of their allocations, so it is given scratch instead.
        by_port = op == Op.SEND and self._hosts[peer] != self._hosts[self._rank]
        if by_port and (self._packets or any(buffer != SCRATCH for buffer, _ in sources)):
            task.staged = [self._fresh(PACKETS if self._packets else SCRATCH) for _ in chunks]
        self._add(task)

    def _add(self, task: Task) -> None:
        for cell in task.src + task.other:
            self._readers[cell].append(task)
            if cell in self._writer:
                task.after.append(self._writer[cell])
        task.after = list(dict.fromkeys(task.after))
        for earlier in task.after:
            earlier.awaited = True
        self._writer.update(dict.fromkeys(task.dst, task))
        self._tasks.append(task)

    def _fresh(self, buffer: str) -> Cell:
        self._used[buffer] += 1
        return buffer, self._used[buffer] - 1

    def _home(self, cell: int) -> Cell:
        """In place, only the larger buffer is addressed: offsets into the smaller differ between ranks."""
        index, buffer = divmod(cell, plans.BUFFERS)
        letter, name = plans.BUFFER_LETTERS[buffer], self._plan.collective.name
        if not self._in_place:
            return letter, index
        inside = letter == {"allgather": INPUT, "reducescatter": OUTPUT}.get(name)
        return INPUT if name == "reducescatter" else OUTPUT, index + inside * self._rank * self._plan.chunks_per_shard

    def _target(self, cell: int, chunk: int) -> Cell:
        if cell % plans.BUFFERS == plans.SCRATCH:
            target = self._fresh(SCRATCH)
        else:
            target = home = self._home(cell)
            # A result comes after the only read of its own chunk's input. Any other read may still be to come.
            if self._input_reads.get(home, [chunk]) != [chunk]:
                target = self._fresh(SCRATCH)
                self._late.append((target, home))
        self._current[cell] = target
        return target
