"""Export, second step: deal one rank's tasks into lanes of operations, and cut the lanes into blocks.

A lane takes its tasks in the plan's order and so cannot deadlock. With signals, each receiver tells its senders at the
start of a call that its buffers may be written. Packets need neither signals nor that leave.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from synth.formats.mscclpp import capacities
from synth.formats.mscclpp.tasks import Cell, Task
from synth.formats.targets import LimitError
from synth.plan.plan import NO_PEER, RECEIVES, Op

T = TypeVar("T")
EVERY_RANK = -2  # through a switch channel
SOLVE_AGAIN = "solve with `synth solve --target mscclpp`"


class Run(NamedTuple):
    buffer: str
    first: int
    length: int
    rank: int = NO_PEER  # a peer or EVERY_RANK, if it is remote


class End(NamedTuple):
    """A use of a channel. Its other end is in whichever block has the same `event` on the peer."""

    peer: int
    sends_data: bool
    event: Task | str  # the receive, or a word of the handshake


class Instruction(NamedTuple):
    name: str
    src: tuple[Run, ...] = ()
    dst: tuple[Run, ...] = ()
    ends: tuple[End, ...] = ()
    semaphores: tuple[int, ...] = ()


class RankBlocks(NamedTuple):
    blocks: list[list[Instruction]]
    semaphores: int


NOP = Instruction("nop")
_HANDOVER = 2  # a nop and a release, with which a full block passes on to the next


def batches(items: Sequence[T], most: int) -> Iterator[tuple[T, ...]]:
    return (tuple(items[start : start + most]) for start in range(0, len(items), most))


class _Lane:
    """Adds the nops that the threads of a block need, and continues in a new block when one is full."""

    def __init__(self, room: int, semaphores: list[None]) -> None:
        self.blocks: list[list[Instruction]] = [[]]
        self._room, self._semaphores = room, semaphores
        self._moving = False  # since the last nop
        self._waiting = 0  # threads, since the last nop

    def reserve(self, count: int) -> None:
        """Keep the next `count` operations in one block."""
        if len(self.blocks[-1]) + count + _HANDOVER <= self._room:
            return
        if 1 + count + _HANDOVER > self._room:
            raise LimitError(
                f"one scattered message needs {count + 3} operations in a block, {count + 3 - self._room} more than "
                f"MSCCL++'s {self._room}: {SOLVE_AGAIN}, or with fewer --chunks"
            )
        handover = (len(self._semaphores),)
        self._semaphores.append(None)
        self.append(Instruction("sem_release", semaphores=handover))
        self.blocks.append([Instruction("sem_acquire", semaphores=handover)])
        self._moving, self._waiting = False, 1

    def add(self, instruction: Instruction) -> None:
        self.reserve(2)
        self.append(instruction)

    def settle(self) -> None:
        """What follows uses data that this lane has moved."""
        if self._moving:
            self.add(NOP)

    def append(self, instruction: Instruction) -> None:
        entries = len(instruction.ends or instruction.semaphores)
        if instruction is NOP:
            self._moving, self._waiting = False, 0
        elif instruction.name in ("wait", "sem_acquire"):
            self._waiting = max(self._waiting, entries)
        elif not entries:
            if self._waiting:
                self.append(NOP)
            self._moving = True
        elif self._moving or (self._waiting and max(self._waiting, entries) > 1):
            self.append(NOP)
        self.blocks[-1].append(instruction)


class Dealer:
    """`sharing` is the number of peers to a lane, or 0 for a lane for each direction of each peer."""

    def __init__(self, ports: Sequence[bool], packets: bool, shard: int | None, room: int, sharing: int) -> None:
        self._ports, self._packets, self._shard, self._sharing = ports, packets, shard, sharing
        self._semaphores: list[None] = []
        self._lanes: dict[int, _Lane] = defaultdict(lambda: _Lane(room, self._semaphores))

    def deal(self, tasks: list[Task], acknowledged: set[int]) -> RankBlocks:
        """`acknowledged` are the peers that wait to hear that this rank has all their messages."""
        lane_of = self._assign(tasks)
        acquires, releases = self._dependencies(lane_of)
        ends = {End(task.peer, task.op == Op.SEND, ""): lane for task, lane in lane_of.items() if task.peer != NO_PEER}
        if not self._packets:
            self._handshake("signal", "ready", {end: lane for end, lane in ends.items() if not end.sends_data})
        cleared: set[int] = set()
        for task, number in lane_of.items():
            lane = self._lanes[number]
            if task.op == Op.SEND and task.peer not in cleared and not self._packets:
                cleared.add(task.peer)
                lane.add(Instruction("wait", ends=(End(task.peer, True, "ready"),)))
            for batch in batches(acquires[task], capacities.SEMAPHORES_PER_OP):
                lane.add(Instruction("sem_acquire", semaphores=batch))
            if any(lane_of[earlier] == number for earlier in task.after):
                lane.settle()
            self._perform(task, lane)
            for batch in batches(releases[task], capacities.SEMAPHORES_PER_OP):
                lane.add(Instruction("sem_release", semaphores=batch))
        if not self._packets:
            lent = lenders(tasks, self._ports)
            self._handshake(
                "signal", "done", {e: n for e, n in ends.items() if not e.sends_data and e.peer in acknowledged}
            )
            self._handshake("wait", "done", {e: n for e, n in ends.items() if e.sends_data and e.peer in lent})
        return RankBlocks([block for lane in self._lanes.values() for block in lane.blocks], len(self._semaphores))

    def _assign(self, tasks: list[Task]) -> dict[Task, int]:
        """Each task's lane, in order. Receives that nothing waits for need no lane: they follow the sends."""
        peers = {peer: place for place, peer in enumerate(sorted({task.peer for task in tasks} - {NO_PEER}))}
        busy = {t.peer for t in tasks if t.op in RECEIVES and (t.awaited or t.other)}
        lanes = {}
        for task in sorted(tasks, key=lambda task: task.op == Op.RECV and task.peer not in busy):
            if task.peer == NO_PEER:
                lanes[task] = 0 if self._sharing else -1
            elif self._sharing:
                lanes[task] = peers[task.peer] // self._sharing
            else:
                lanes[task] = 2 * task.peer + (task.op != Op.SEND and task.peer in busy)
        return lanes

    def _dependencies(self, lane_of: dict[Task, int]) -> tuple[dict[Task, list[int]], dict[Task, list[int]]]:
        """A semaphore for each dependency that the order of lanes leaves open."""
        acquires: dict[Task, list[int]] = defaultdict(list)
        releases: dict[Task, list[int]] = defaultdict(list)
        places = {task: place for place, task in enumerate(lane_of)}
        waited: dict[tuple[int, int], int] = {}
        for task, lane in lane_of.items():
            for earlier in sorted(task.after, key=places.__getitem__, reverse=True):
                pair = lane, lane_of[earlier]
                if lane != pair[1] and waited.get(pair, -1) < places[earlier]:
                    waited[pair] = places[earlier]
                    acquires[task].append(len(self._semaphores))
                    releases[earlier].append(len(self._semaphores))
                    self._semaphores.append(None)
        return acquires, releases

    def _handshake(self, name: str, word: str, lanes: dict[End, int]) -> None:
        groups: dict[tuple[int, bool], list[End]] = defaultdict(list)
        for end, lane in lanes.items():
            groups[lane, self._ports[end.peer]].append(end._replace(event=word))
        for (lane, _), ends in groups.items():
            for batch in batches(ends, capacities.CHANNELS_PER_OP):
                self._lanes[lane].add(Instruction(name, ends=batch))

    def _runs(self, *columns: list[Cell]) -> list[tuple[Run, ...]]:
        """The stretches over which every column goes on to the next cell."""
        rows = sorted(zip(*columns, strict=True))
        starts = [n for n, row in enumerate(rows) if not n or not all(map(self._follows, rows[n - 1], row))]
        stops = [*starts[1:], len(rows)]
        return [
            tuple(Run(buffer, at, stop - n) for buffer, at in rows[n]) for n, stop in zip(starts, stops, strict=True)
        ]

    def _follows(self, before: Cell, cell: Cell) -> bool:
        # Instances share out each shard, so with several, a stretch of input or output ends with its shard.
        return cell == (before[0], before[1] + 1) and not (
            self._shard and cell[0] in "io" and cell[1] % self._shard == 0
        )

    def _local(self, lane: _Lane, name: str, *columns: list[Cell]) -> None:
        for *src, dst in self._runs(*columns):
            lane.add(Instruction(name, tuple(src), (dst,)))

    def _perform(self, task: Task, lane: _Lane) -> None:
        if task.receiver:
            self._send(task, task.receiver, lane)
        elif task.op == Op.COPY:
            self._local(lane, "copy", task.src, task.dst)
        elif task.op in RECEIVES and self._packets:
            columns = [task.src] if task.src else []
            self._local(lane, "repkt" if columns else "upkt", *columns, task.other, task.dst)
        else:
            if task.op in RECEIVES:
                lane.add(Instruction("wait", ends=(End(task.peer, False, task),)))
            if task.other:
                self._local(lane, "re", task.src, task.other, task.dst)

    def _send(self, task: Task, receiver: Task, lane: _Lane) -> None:
        if task.staged:
            self._local(lane, "cpkt" if self._packets else "copy", task.src, task.staged)
        end = End(task.peer, True, receiver)
        runs = self._runs(task.staged or task.src, receiver.other or receiver.dst)
        pairs = [(src, dst._replace(rank=task.peer)) for src, dst in runs]
        if not self._ports[task.peer]:
            for buffer in dict.fromkeys(src.buffer for src, _ in pairs):  # one operation reads one buffer
                for batch in batches([pair for pair in pairs if pair[0].buffer == buffer], capacities.CHANNELS_PER_OP):
                    lane.add(Instruction("ppkt" if self._packets else "put", *zip(*batch, strict=True)))
            if not self._packets:
                lane.add(Instruction("signal", ends=(end,)))
        elif self._packets or len(pairs) == 1:  # `ppkt` on a port is right only in an executor's first context
            for src, dst in pairs:
                lane.add(Instruction("rppkt" if self._packets else "pws", (src,), (dst,), (end,)))
        else:
            groups = list(batches(pairs, capacities.CHANNELS_PER_OP))
            lane.reserve(len(groups) + 3)  # a signal covers only the puts of its own channel
            for batch in groups:
                sources, targets = zip(*batch, strict=True)
                lane.append(Instruction("put", sources, targets, (end,) * len(batch)))
            lane.append(NOP)
            lane.append(Instruction("signal", ends=(end,)))


def lenders(tasks: list[Task], ports: Sequence[bool]) -> set[int]:
    """The peers to which the proxy sends cells that the next call may overwrite before it has their leave."""
    return {task.peer for task in tasks if task.op == Op.SEND and ports[task.peer] and not task.staged}
