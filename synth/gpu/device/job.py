"""A device program as a job: each process takes turns among its rank's strands, on memory that all share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from synth.errors import CheckError
from synth.gpu.device.cells import Cells
from synth.gpu.device.contents import quote
from synth.gpu.device.counters import SharedCounters
from synth.gpu.device.program import INPUT, OUTPUT, Move, Signal, Wait
from synth.gpu.device.strands import Action, Collect, Enter, Refill, Strand
from synth.runtime.inherited import Inbox, shared_array
from synth.runtime.operations import REDUCERS, element_type
from synth.runtime.reference import Sample, poison
from synth.runtime.transport import Array

Turns = Iterator[tuple[int, int, int]]  # a running strand, which yields its call, counter and step when it must wait


@dataclass(frozen=True)
class DeviceJob:
    """A rank's steps are numbered through its strands, one strand after another."""

    cells: Cells
    strands: list[Strand]
    counters: list[int]
    cell_length: int  # in elements
    dtype: str
    op: str

    @property
    def process_count(self) -> int:
        return self.cells.program.collective.rank_count

    def actions_of(self, rank: int) -> list[list[Action]]:
        return [strand.actions for strand in self.strands if strand.rank == rank]

    def describe(self, process: int, step: int | None = None) -> str:
        if step is None:
            return f"rank {process}"
        actions = [action for strand in self.actions_of(process) for action in strand][: step + 1]
        return quote(actions[-1].where, [a.call for a in actions if isinstance(a, Enter | Refill)][-1])

    def shared_state(self) -> _DeviceState:
        return _DeviceState(self)


class _DeviceState:
    def __init__(self, job: DeviceJob) -> None:
        self.job, cells, program, dtype = job, job.cells, job.cells.program, element_type(job.dtype)
        self.memory = poison(shared_array(cells.count * job.cell_length, dtype)).reshape(-1, job.cell_length)
        self.counters = SharedCounters(job.strands, job.counters, job.process_count)
        ranks, calls = range(job.process_count), range(len(program.calls))
        self._shard_length = program.chunks_per_shard * program.tiles * job.cell_length
        shards = np.full(program.collective.shard_count, self._shard_length)
        inputs = [self.buffer(rank, INPUT).size for rank in ranks]
        self.samples = [Sample(program.collective, shards, inputs, dtype, job.op, seed=call) for call in calls]
        # By call and rank: the output as it was when the call returned.
        self.returned = [[shared_array(self.buffer(rank, OUTPUT).size, dtype) for rank in ranks] for _ in calls]

    def view(self, cells: range) -> Array:
        return self.memory[cells.start : cells.stop : cells.step]

    def buffer(self, rank: int, buffer: str) -> Array:
        return self.view(self.job.cells.whole(rank, buffer)).reshape(-1)

    def worker(self, process: int, lifeline: int) -> _RankWorker:
        return _RankWorker(self, process, lifeline)

    def compare(self) -> int:
        for call, outputs in enumerate(self.returned):
            for rank, output in enumerate(outputs):
                shards = self.job.cells.shards[rank, OUTPUT].tolist()
                for shard, found in zip(shards, output.reshape(-1, self._shard_length), strict=True):
                    self._compare_shard(call, rank, shard, found)
        return sum(len(output) for outputs in self.returned for output in outputs)

    def _compare_shard(self, call: int, rank: int, shard: int, found: Array) -> None:
        sample, count = self.samples[call], self.job.cells.program.chunks_per_shard
        if not (right := sample.matches(found, shard)).all():
            wrong = int(right.argmin())
            part, element = divmod(wrong, self._shard_length // count)
            raise CheckError(
                f"rank {rank} has a wrong result in chunk {shard * count + part} of call {call + 1}: "
                f"element {element} is {found[wrong]!s} where NumPy gives {sample.results[shard][wrong]!s}"
            )


class _RankWorker:
    def __init__(self, shared: _DeviceState, rank: int, lifeline: int) -> None:
        self._shared, self._rank, self._counters, self._cells = shared, rank, shared.counters, shared.job.cells
        self._inbox, self._fold = Inbox(shared.counters.pipes[rank][0], lifeline), REDUCERS[shared.job.op]
        self._ready: deque[Turns] = deque()
        self._blocked: dict[int, list[tuple[int, int, Turns]]] = {}  # by counter: the call, step and strand
        self.step = self.moves = 0

    def run(self, watch: Callable[[], None]) -> None:
        first = 0
        for actions in self._shared.job.actions_of(self._rank):
            self._ready.append(self._strand(actions, first, watch))
            first += len(actions)
        while self._ready or self._blocked:
            if not self._ready:
                self._sleep(watch)
            elif paused := next(strand := self._ready.popleft(), None):
                call, counter, step = paused
                self._blocked.setdefault(counter, []).append((call, step, strand))

    def _sleep(self, watch: Callable[[], None]) -> None:
        own = len(self._cells.program.counters)  # a wait in the file says more than one for a thread's start or end
        self.step = min((counter >= own, *waiting[0][:2]) for counter, waiting in self._blocked.items())[2]
        watch()
        self._inbox.read()
        for counter in list(filter(self._counters.is_raised, self._blocked)):
            self._wake(counter)

    def _wake(self, counter: int) -> None:
        self._ready.extend(strand for _, _, strand in self._blocked.pop(counter, ()))

    def _strand(self, actions: list[Action], first: int, watch: Callable[[], None]) -> Turns:
        call = 0
        for step, action in enumerate(actions, first):
            self.step = step
            if isinstance(action, Wait):
                while not self._counters.take(action.counter):
                    yield call, action.counter, step
            elif isinstance(action, Signal):
                self._counters.signal(action.counter, self._rank)
                self._wake(action.counter)
            elif isinstance(action, Move):
                watch()
                self._move(action)
            else:
                call = action.call
                if isinstance(action, Refill):
                    self._refill(call)
                elif isinstance(action, Collect):
                    self._collect(call)
            self.moves += 1

    def _move(self, move: Move) -> None:
        result, *operands = (self._shared.view(self._cells.of(span, move.tile)) for span in move.sources)
        for operand in operands:
            result = self._fold(result, operand)
        if not operands and len(move.targets) > 1:
            result = result.copy()  # a target may overlap the source
        for span in move.targets:
            self._shared.view(self._cells.of(span, move.tile))[:] = result

    def _refill(self, call: int) -> None:
        poison(self._shared.buffer(self._rank, OUTPUT))
        self._shared.buffer(self._rank, INPUT)[:] = self._shared.samples[call].inputs[self._rank]

    def _collect(self, call: int) -> None:
        shared, rank = self._shared, self._rank
        shared.returned[call][rank][:] = shared.buffer(rank, OUTPUT)
        source = shared.buffer(rank, INPUT)
        if not (self._cells.program.in_place or np.array_equal(source, shared.samples[call].inputs[rank])):
            raise CheckError("the input has been written, but out of place it is read-only")
        poison(source)
