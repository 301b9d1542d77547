"""A plan as a job: interpreters joined by shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from synth.program.slots import OUTPUT
from synth.runtime.inherited import shared_array
from synth.runtime.interpreter import Interpreter
from synth.runtime.layout import ShardLayout
from synth.runtime.operations import REDUCERS, element_type
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.reference import Reference, poison
from synth.runtime.step_log import END, StepLog
from synth.runtime.transport import Call
from synth.runtime.transports.segment import Segment
from synth.runtime.transports.shared_memory import join_world, world_block


@dataclass(frozen=True)
class PlanJob:
    layout: ShardLayout
    dtype: str
    op: str
    segment: int  # an inherited file descriptor
    log: StepLog | None = None

    @property
    def process_count(self) -> int:
        return len(self.layout.plan.programs)

    def describe(self, process: int, step: int | None = None) -> str:
        plan = self.layout.plan
        return plan.describe(process, step if len(plan.programs[process]) else None)

    def shared_state(self) -> _PlanState:
        return _PlanState(self)


class _PlanState:
    def __init__(self, job: PlanJob) -> None:
        self.job, dtype = job, element_type(job.dtype)
        self.ordered, self.reference = OrderedPlan(job.layout.plan), Reference(job.layout, dtype, job.op)
        self.outputs = [shared_array(job.layout.buffer_length(p, OUTPUT), dtype) for p in range(job.process_count)]
        self.segment = Segment(job.segment, job.process_count)
        world_block(self.segment).initialise()

    def worker(self, process: int, lifeline: int) -> _Process:
        return _Process(self, process)

    def compare(self) -> int:
        return self.reference.compare(self.outputs)


class _Process:
    def __init__(self, shared: _PlanState, process: int) -> None:
        self.step = self.moves = 0
        self._watch: Callable[[], None] = lambda: None
        self._note = shared.job.log.writer(process) if shared.job.log else lambda _: None
        self._buffers = shared.reference.inputs[process], poison(shared.outputs[process])
        # The supervisor sees every process, so it judges hangs.
        transport = join_world(shared.segment, process, math.inf, lambda: self._watch(), sleeps=True)
        lengths, dtype, reducer = (
            shared.job.layout.shard_lengths.tolist(),
            shared.reference.dtype,
            REDUCERS[shared.job.op],
        )
        self._interpreter = Interpreter(shared.ordered, transport, lengths, dtype, reducer, Call.of("the run"))

    def run(self, watch: Callable[[], None]) -> None:
        self._watch = watch
        self._interpreter.run(*self._buffers, observer=self._observe)
        self._note(END)

    def _observe(self, step: int) -> None:
        self._note(step)
        self.step, self.moves = step, self.moves + 1
        self._watch()
