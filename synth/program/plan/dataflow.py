"""Lowering, first half: replace a schedule's clock by the values that each transfer reads and makes."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np

from synth.arrays import Ints
from synth.errors import CheckError
from synth.program.plan.pacing import by_clock
from synth.program.plan.plan import shards_by_process
from synth.schedule.schedule import Schedule

AT_START = -1


@dataclass(slots=True, eq=False)
class Value:
    """One version of a chunk on one node. It is written once, so no read has to race a later fold."""

    chunk: int
    content: int  # equal wherever the same operands were folded in the same order
    position: int  # in the plan's order: that of the last transfer that it needs, or AT_START
    operands: tuple[Value, Value] | None = None  # of a fold; the later one is second
    reads: int = 0
    folded_into: Value | None = None
    input_index: int | None = None
    output_index: int | None = None


@dataclass(frozen=True)
class Dataflow:
    sent: list[list[Value]]  # by transfer: what it reads on the sender
    received: list[list[Value]]  # by transfer: what it brings to the receiver
    folds: dict[int, list[Value]]  # by position, each after its operands
    kept: dict[int, list[Value]]  # by rank: inputs that are outputs as they stand


class _Replay:
    """The slots of every node, each a list of operands that are folded when the slot is next read."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.slots: dict[tuple[int, int], list[Value]] = {}
        self.folds: dict[int, list[Value]] = {}
        self.orders: dict[frozenset[int], tuple[int, list[int]]] = {}  # operands: their fold's content and order
        self.contents = 0

    def new_content(self) -> int:
        self.contents += 1
        return self.contents

    def read(self, node: int, chunk: int) -> Value:
        operands = self.slots.get((node, chunk))
        if not operands:
            raise CheckError(f"{self.schedule.fabric.nodes[node]} lacks chunk {chunk} when it is needed")
        if len(operands) > 1:
            operands[:] = [self._fold(node, operands)]
        return operands[0]

    def _fold(self, node: int, operands: list[Value]) -> Value:
        """The first node to fold a set of operands takes them as they come; every other follows its order."""
        by_content = {value.content: value for value in sorted(operands, key=lambda value: value.position)}
        if len(by_content) < len(operands):
            raise CheckError(f"{self.schedule.fabric.nodes[node]} folds a part of chunk {operands[0].chunk} twice")
        key = frozenset(by_content)
        if key not in self.orders:
            self.orders[key] = self.new_content(), list(by_content)
        content, order = self.orders[key]
        total = by_content[order[0]]
        for operand in map(by_content.__getitem__, order[1:]):
            early, late = (total, operand) if total.position <= operand.position else (operand, total)
            total = Value(total.chunk, content, late.position, (early, late))
            early.reads += 1
            late.reads += 1
            late.folded_into = total
            self.folds.setdefault(total.position, []).append(total)
        return total

    def deliver(self, node: int, values: list[Value], reduce: bool) -> None:
        for value in values:
            if reduce:
                self.slots.setdefault((node, value.chunk), []).append(value)
            else:
                self.slots[node, value.chunk] = [value]


def trace(schedule: Schedule, order: Ints) -> Dataflow:
    """A transfer reads whatever has arrived by its departure in the schedule. `order` is the plan's."""
    positions, (_, departures, arrivals) = np.argsort(order).tolist(), by_clock(schedule)
    replay, transfers, fabric = _Replay(schedule), schedule.transfers, schedule.fabric
    for rank, index, chunk in _buffer_cells(schedule, outputs=False):
        replay.slots[rank, chunk] = [Value(chunk, replay.new_content(), AT_START, input_index=index)]
    sent: list[list[Value]] = []
    received: list[list[Value]] = []
    in_flight: list[tuple[float, int]] = []
    dst, reduce, keeps = transfers.dst.tolist(), transfers.reduce.tolist(), fabric.can_multicast.tolist()

    def deliver(until: float) -> None:
        while in_flight and in_flight[0][0] <= until:
            step = heapq.heappop(in_flight)[1]
            replay.deliver(dst[step], received[step], reduce[step])

    rows = zip(transfers.src.tolist(), transfers.chunks.tolist(), departures.tolist(), arrivals.tolist(), strict=True)
    for step, (src, chunks, departure, arrival) in enumerate(rows):
        deliver(departure)
        values = [replay.read(src, chunk) for chunk in chunks]
        for value in values:
            value.reads += 1
            if not keeps[src]:
                replay.slots.pop((src, value.chunk), None)
        sent.append(values)
        received.append([Value(value.chunk, value.content, positions[step]) for value in values])
        heapq.heappush(in_flight, (arrival, step))
    deliver(float("inf"))

    kept: dict[int, list[Value]] = {}
    for rank, index, chunk in _buffer_cells(schedule, outputs=True):
        result = replay.read(rank, chunk)
        result.output_index = index
        if result.input_index is not None:
            kept.setdefault(rank, []).append(result)
    return Dataflow(sent, received, replay.folds, kept)


def _buffer_cells(schedule: Schedule, *, outputs: bool) -> list[tuple[int, int, int]]:
    """The rank, index and chunk of every input or output cell."""
    collective, count = schedule.collective, schedule.chunks_per_shard
    shards = shards_by_process(collective, collective.sinks if outputs else collective.sources, collective.rank_count)
    return [
        (rank, place * count + part, shard * count + part)
        for rank, row in enumerate(shards.tolist())
        for place, shard in enumerate(row)
        for part in range(count)
    ]
