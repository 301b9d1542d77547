"""Run a device program on one process per rank, and compare each call's outputs with NumPy's.

The processes share all buffers, and a semaphore for each counter. Each takes its rank's steps in the order of one
interleaving, so none waits for a step of its own.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from synth.errors import CheckError
from synth.gpu.device.buffers import BufferMap
from synth.gpu.device.interleaving import CallerStep, Interleaving
from synth.gpu.device.program import INPUT, OUTPUT, DeviceProgram, DeviceStep, Move, Signal, Wait
from synth.runtime.launcher import shared_array
from synth.runtime.operations import REDUCERS, element_type
from synth.runtime.reference import Sample, poison
from synth.runtime.run_options import DEFAULT_TIMEOUT, REFERENCE_BYTES, RunResult, check_memory, checked_options
from synth.runtime.supervisor import OnStep, Supervisor
from synth.runtime.transport import Array
from synth.runtime.transports import semaphores


def run_program(
    program: DeviceProgram,
    *,
    size: int | None = None,
    dtype: str = "float32",
    op: str = "sum",
    timeout: float = DEFAULT_TIMEOUT,
) -> RunResult:
    """Raise CheckError on a deadlock, a wrong element, a dead process, or `timeout` seconds in which no process moves.

    `size` is in bytes, as for the collective. It is rounded down to equal tiles, but never to empty ones.
    The result's seconds and elements cover all the calls. A run sees one interleaving, so it may miss a race.
    """
    ranks = program.collective.rank_count
    elements, dtype, op = checked_options(ranks, size, dtype, op, timeout)
    buffers, order = BufferMap(program), Interleaving(program)
    lengths = [len(buffers.of_caller(rank, buffer)) for rank in range(ranks) for buffer in (INPUT, OUTPUT)]
    slot_length, item_bytes, shard = max(1, elements // max(lengths)), np.dtype(dtype).itemsize, buffers.per_shard
    each_call = sum(lengths) * item_bytes + program.collective.shard_count * shard * 8
    check_memory(slot_length * (buffers.count * item_bytes + len(program.calls) * each_call + shard * REFERENCE_BYTES))
    job = _DeviceJob(program, buffers, [[] for _ in range(ranks)], slot_length, dtype, op)
    for (thread, position), step in order.steps():
        job.steps[order.ranks[thread]].append((order.calls[thread][position], step))
    shared = _DeviceState(job)
    seconds = Supervisor(ranks, job.describe, timeout).run(lambda rank, on_step: _RankWorker(shared, rank, on_step).run)
    return RunResult(seconds, ranks, ranks, max(lengths) * slot_length * item_bytes, shared.compare(), dtype, op)


@dataclass(frozen=True)
class _DeviceJob:
    program: DeviceProgram
    buffers: BufferMap
    steps: list[list[tuple[int, DeviceStep | CallerStep]]]  # by rank, each with its call
    slot_length: int  # in elements
    dtype: str
    op: str

    def describe(self, process: int, step: int | None) -> str:
        if step is None:
            return f"rank {process}"
        call, taken = self.steps[process][step]
        return f"{taken.where} in call {call + 1}"


class _DeviceState:
    def __init__(self, job: _DeviceJob) -> None:
        self.job, program, dtype = job, job.program, element_type(job.dtype)
        self._memory = poison(shared_array(job.buffers.count * job.slot_length, dtype))
        ranks, calls = range(len(job.steps)), range(len(program.calls))
        shards = np.full(program.collective.shard_count, job.buffers.per_shard * job.slot_length)
        inputs = [self.buffer(rank, INPUT).size for rank in ranks]
        self.samples = [Sample(program.collective, shards, inputs, dtype, job.op, seed=call) for call in calls]
        # By call and rank: the output as it was when the call returned.
        self.returned = [[shared_array(self.buffer(rank, OUTPUT).size, dtype) for rank in ranks] for _ in calls]
        counters = {step.counter for steps in job.steps for _, step in steps if isinstance(step, Signal | Wait)}
        self._semaphores = shared_array(len(counters) * semaphores.BYTES, np.dtype(np.uint8))
        self.addresses: dict[Hashable, int] = {}
        for number, counter in enumerate(counters):
            self.addresses[counter] = self._semaphores.ctypes.data + number * semaphores.BYTES
            semaphores.initialise(self.addresses[counter])

    def view(self, slots: range) -> Array:
        return self._memory[slots.start * self.job.slot_length : slots.stop * self.job.slot_length]

    def buffer(self, rank: int, buffer: str) -> Array:
        return self.view(self.job.buffers.of_caller(rank, buffer))

    def compare(self) -> int:
        buffers, count = self.job.buffers, self.job.program.chunks_per_shard
        for call, (sample, outputs) in enumerate(zip(self.samples, self.returned, strict=True)):
            for rank, output in enumerate(outputs):
                parts = output.reshape(-1, buffers.per_shard * self.job.slot_length)
                for shard, found in zip(buffers.shards[OUTPUT][rank], parts, strict=True):
                    for wrong in np.flatnonzero(~sample.matches(found, shard))[:1].tolist():
                        part, element = divmod(wrong, len(found) // count)
                        raise CheckError(
                            f"rank {rank} has a wrong result in chunk {shard * count + part} of call {call + 1}: "
                            f"element {element} is {found[wrong]!s} where NumPy gives {sample.results[shard][wrong]!s}"
                        )
        return sum(len(output) for outputs in self.returned for output in outputs)


class _RankWorker:
    def __init__(self, shared: _DeviceState, rank: int, on_step: OnStep) -> None:
        self._shared, self._job, self._rank, self._on_step = shared, shared.job, rank, on_step

    def run(self) -> None:
        first_values, addresses = dict(self._job.program.first_values), self._shared.addresses
        for number, (call, step) in enumerate(self._job.steps[self._rank]):
            self._on_step(number)
            if isinstance(step, Move):
                self._move(step)
            elif isinstance(step, CallerStep):
                (self._fill if step.fills else self._keep_output)(call)
            elif isinstance(step, Signal):
                semaphores.poster(addresses[step.counter])()
            elif first_values.get(step.counter):
                first_values[step.counter] -= 1
            else:
                semaphores.waiter(addresses[step.counter], semaphores.SLEEPING, lambda *_: self._on_step(None))()

    def _move(self, move: Move) -> None:
        sources, targets = (
            [self._shared.view(self._job.buffers.slots(start, move.length, move.where)) for start in side]
            for side in (move.sources, move.targets)
        )
        result = reduce(REDUCERS[self._job.op], sources)
        for target in targets:
            target[:] = result
            result = target  # which may have overwritten the source

    def _fill(self, call: int) -> None:
        poison(self._shared.buffer(self._rank, OUTPUT))
        self._shared.buffer(self._rank, INPUT)[:] = self._shared.samples[call].inputs[self._rank]

    def _keep_output(self, call: int) -> None:
        shared, rank = self._shared, self._rank
        shared.returned[call][rank][:] = shared.buffer(rank, OUTPUT)
        source = shared.buffer(rank, INPUT)
        if not (self._job.program.in_place or np.array_equal(source, shared.samples[call].inputs[rank])):
            raise CheckError("the input has been written, but out of place it is read-only")
        poison(source)
