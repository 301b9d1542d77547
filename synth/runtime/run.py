"""Run a plan on one process per rank, and compare the outputs with NumPy's."""

import math
from collections.abc import Callable

import numpy as np

from synth.errors import CheckError
from synth.program.plan.check import check_plan
from synth.program.plan.form import first_malformation
from synth.program.plan.plan import Plan
from synth.runtime.interpreter import Interpreter
from synth.runtime.launcher import open_segment, shared_array
from synth.runtime.operations import REDUCERS
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.reference import Reference, poison
from synth.runtime.run_options import DEFAULT_TIMEOUT, RunResult, checked_options
from synth.runtime.step_log import END, StepLog
from synth.runtime.supervisor import OnStep, Supervisor
from synth.runtime.transport import Call
from synth.runtime.transports.shared_memory import join_world


def run_plan(
    plan: Plan,
    *,
    size: int | None = None,
    dtype: str = "float32",
    op: str = "sum",
    timeout: float = DEFAULT_TIMEOUT,
    check: bool = True,
    log: StepLog | None = None,
) -> RunResult:
    """Raise CheckError on a wrong element, a dead process, or `timeout` seconds in which no process moves.

    `size` is in bytes, as for the collective. `check=False` leaves out the static check.
    """
    elements, dtype, op = checked_options(len(plan.programs), size, dtype, op, timeout)
    if check:
        check_plan(plan)
    elif fault := first_malformation(plan):
        raise CheckError(fault)
    reference, ordered, count = Reference(plan, elements, np.dtype(dtype), op), OrderedPlan(plan), len(plan.programs)
    outputs = [shared_array(length, reference.dtype) for length in reference.output_lengths]

    def describe(process: int, step: int | None) -> str:
        return plan.describe(process, step if len(plan.programs[process]) else None)

    def prepare(process: int, on_step: OnStep) -> Callable[[], None]:
        # The supervisor sees every process, so it judges hangs.
        transport = join_world(segment, process, math.inf, lambda: on_step(None), sleeps=True)
        lengths, note = reference.shard_lengths.tolist(), log.writer(process) if log else lambda _: None
        interpreter = Interpreter(ordered, transport, lengths, reference.dtype, REDUCERS[op], Call.of("the run"))
        poison(outputs[process])

        def observe(step: int) -> None:
            note(step)
            on_step(step)

        def run() -> None:
            interpreter.run(reference.inputs[process], outputs[process], observer=observe)
            note(END)

        return run

    with open_segment(count) as segment:
        seconds = Supervisor(count, describe, timeout).run(prepare)
    return RunResult(seconds, plan.collective.rank_count, count, reference.bytes, reference.compare(outputs), dtype, op)
