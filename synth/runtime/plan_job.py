"""A plan as a job: interpreters joined by rings in shared memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from synth.plan.plan import OUTPUT, SCRATCH
from synth.runtime.interpreter import Interpreter
from synth.runtime.layout import Layout
from synth.runtime.reference import FOLDS, Reference, poison
from synth.runtime.shared_memory import Connections, Ring, SharedMemoryTransport, shared_array


@dataclass(frozen=True)
class PlanJob:
    layout: Layout
    dtype: str
    op: str
    rings: dict[tuple[int, int], Ring]
    segment: int  # an inherited file descriptor

    @property
    def process_count(self) -> int:
        return len(self.layout.plan.programs)

    def describe(self, process: int, step: int | None = None) -> str:
        plan = self.layout.plan
        return plan.describe(process, step if len(plan.programs[process]) else None)

    def scene(self) -> _Scene:
        return _Scene(self)


class _Scene:
    def __init__(self, job: PlanJob) -> None:
        self._job, dtype = job, np.dtype(job.dtype)
        self._reference = Reference(job.layout, dtype, job.op)
        self._outputs = [shared_array(job.layout.buffer_length(p, OUTPUT), dtype) for p in range(job.process_count)]
        self._connections = Connections(job.segment, job.rings, job.process_count)

    def worker(self, process: int, lifeline: int) -> Interpreter:
        layout, output = self._job.layout, self._outputs[process]
        transport = SharedMemoryTransport(self._connections, process, output.dtype, lifeline)
        scratch = np.empty(layout.buffer_length(process, SCRATCH), output.dtype)
        buffers = self._reference.inputs[process], poison(output), poison(scratch)
        return Interpreter(layout, process, buffers, transport, FOLDS[self._job.op])

    def compare(self) -> int:
        return self._reference.compare(self._outputs)
