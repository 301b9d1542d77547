"""Export, second step: deal one rank's tasks into lanes of operations, and cut the lanes into blocks.

A lane takes its tasks in the plan's order and so cannot deadlock. With signals, each receiver tells its senders at the
start of a call that its buffers may be written. Packets need neither signals nor that leave.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import NOP, End, Instruction, Lane, RankBlocks, Run, batches
from synth.gpu.mscclpp.tasks import Cell, Task
from synth.program.plan.plan import NO_PEER, RECEIVES, Op

Semaphores = dict[Task, list[int]]


class Dealer:
    """`sharing` is the number of peers to a lane, or 0 for a lane for each direction of each peer.

    In a pipeline every operand is one chunk, since a pass covers the same bytes from the start of each.
    """

    def __init__(
        self, ports: Sequence[bool], packets: bool, shard: int | None, room: int, sharing: int, pipelined: bool
    ) -> None:
        self._ports, self._packets, self._shard, self._sharing = ports, packets, shard, sharing
        self._pipelined = pipelined
        self._semaphores: list[None] = []
        self._lanes: dict[int, Lane] = defaultdict(lambda: Lane(room, self._semaphores))

    def deal(self, tasks: list[Task], acknowledged: set[int]) -> RankBlocks:
        """`acknowledged` are the peers that wait to hear that this rank has all their messages."""
        lane_of = self._assign(tasks)
        acquires, releases = self._dependencies(lane_of, lambda task: task.after)
        turns, passed_on = self._dependencies(lane_of, lambda task: [t.after for t in task.takes if t.giver == t.taker])
        ends = {End(task.peer, task.op == Op.SEND, ""): lane for task, lane in lane_of.items() if task.peer != NO_PEER}
        if not self._packets:
            self._handshake("signal", "ready", {end: lane for end, lane in ends.items() if not end.sends_data})
        cleared: set[int] = set()
        for task, number in lane_of.items():
            lane = self._lanes[number]
            if task.op == Op.SEND and task.peer not in cleared and not self._packets:
                cleared.add(task.peer)
                lane.add(Instruction("wait", ends=(End(task.peer, True, "ready"),)))
            # A send is staged while it waits for its turn.
            early, late = ([], turns[task]) if task.staged else (turns[task], [])
            self._use_semaphores("sem_acquire", acquires[task] + early, lane)
            if any(lane_of[earlier] == number for earlier in task.after):
                lane.settle()
            if task.staged:
                self._local(lane, "cpkt" if self._packets else "copy", task.src, task.staged)
            self._use_semaphores("sem_acquire", late, lane)
            self._use_channels("wait", [End(t.giver, False, t) for t in task.takes if t.giver != t.taker], lane)
            self._perform(task, lane)
            self._use_semaphores("sem_release", releases[task] + passed_on[task], lane)
            self._use_channels("signal", [End(t.taker, True, t) for t in task.gives if t.giver != t.taker], lane)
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
        busy = {t.peer for t in tasks if t.op in RECEIVES and (t.awaited or t.other or self._pipelined)}
        lanes = {}
        for task in sorted(tasks, key=lambda task: task.op == Op.RECV and task.peer not in busy):
            if task.peer == NO_PEER:
                lanes[task] = 0 if self._sharing else -1
            elif self._sharing:
                lanes[task] = peers[task.peer] // self._sharing
            else:
                lanes[task] = 2 * task.peer + (task.op != Op.SEND and task.peer in busy)
        return lanes

    def _dependencies(
        self, lane_of: dict[Task, int], after: Callable[[Task], list[Task]]
    ) -> tuple[Semaphores, Semaphores]:
        """A semaphore for each dependency that the order of lanes leaves open."""
        acquires: Semaphores = defaultdict(list)
        releases: Semaphores = defaultdict(list)
        places = {task: place for place, task in enumerate(lane_of)}
        waited: dict[tuple[int, int], int] = {}
        for task, lane in lane_of.items():
            for earlier in sorted(after(task), key=places.__getitem__, reverse=True):
                pair = lane, lane_of[earlier]
                if lane != pair[1] and waited.get(pair, -1) < places[earlier]:
                    waited[pair] = places[earlier]
                    acquires[task].append(len(self._semaphores))
                    releases[earlier].append(len(self._semaphores))
                    self._semaphores.append(None)
        return acquires, releases

    def _handshake(self, name: str, word: str, lanes: dict[End, int]) -> None:
        groups: dict[int, list[End]] = defaultdict(list)
        for end, lane in lanes.items():
            groups[lane].append(end._replace(event=word))
        for lane, ends in groups.items():
            self._use_channels(name, ends, self._lanes[lane])

    def _use_channels(self, name: str, ends: list[End], lane: Lane) -> None:
        for port in (False, True):
            for batch in batches([end for end in ends if self._ports[end.peer] == port], capacities.CHANNELS_PER_OP):
                lane.add(Instruction(name, ends=batch))

    def _use_semaphores(self, name: str, semaphores: list[int], lane: Lane) -> None:
        for batch in batches(semaphores, capacities.SEMAPHORES_PER_OP):
            lane.add(Instruction(name, semaphores=batch))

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
        starts_shard = self._shard and cell[0] in "io" and cell[1] % self._shard == 0
        return cell == (before[0], before[1] + 1) and not starts_shard and not self._pipelined

    def _local(self, lane: Lane, name: str, *columns: list[Cell]) -> None:
        for *src, dst in self._runs(*columns):
            lane.add(Instruction(name, tuple(src), (dst,)))

    def _perform(self, task: Task, lane: Lane) -> None:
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
                self._local(lane, "re", task.src, *task.addends, task.other, task.dst)

    def _send(self, task: Task, receiver: Task, lane: Lane) -> None:
        end, landing = End(task.peer, True, receiver), receiver.other or receiver.dst
        if task.addends:
            for *operands, kept, sent in self._runs(task.src, *task.addends, task.dst, landing):
                lane.add(Instruction("res", tuple(operands), (kept, sent._replace(rank=task.peer))))
            lane.add(Instruction("signal", ends=(end,)))
            return
        runs = self._runs(task.staged or task.src, landing)
        pairs = [(src, dst._replace(rank=task.peer)) for src, dst in runs]
        if not self._ports[task.peer]:
            for buffer in dict.fromkeys(src.buffer for src, _ in pairs):  # one operation reads one buffer
                for batch in batches([pair for pair in pairs if pair[0].buffer == buffer], capacities.CHANNELS_PER_OP):
                    lane.add(Instruction("ppkt" if self._packets else "put", *zip(*batch, strict=True)))
            if not self._packets:
                lane.add(Instruction("signal", ends=(end,)))
        elif self._packets:  # `ppkt` on a port is right only in an executor's first context
            for src, dst in pairs:
                lane.add(Instruction("rppkt", (src,), (dst,), (end,)))
        else:
            *leading, (src, dst) = pairs
            groups = list(batches(leading, capacities.CHANNELS_PER_OP))
            lane.reserve(len(groups) + 2 + bool(groups))  # a signal covers only the puts of its own channel
            for batch in groups:
                sources, targets = zip(*batch, strict=True)
                lane.append(Instruction("put", sources, targets, (end,) * len(batch)))
            if groups:
                lane.append(NOP)
            # A turn is given once the proxy has finished, and not when it has been asked.
            lane.append(Instruction("pwsf" if task.gives else "pws", (src,), (dst,), (end,)))


def lenders(tasks: list[Task], ports: Sequence[bool]) -> set[int]:
    """The peers to which the proxy sends cells that the next call may overwrite before it has their leave."""
    return {task.peer for task in tasks if task.op == Op.SEND and ports[task.peer] and not task.staged}
