"""Run a plan on one process per rank, and compare the outputs with NumPy's."""

from __future__ import annotations

import os

import numpy as np

from synth.errors import CheckError
from synth.program.plan.check import check_plan
from synth.program.plan.form import first_malformation
from synth.program.plan.plan import Plan
from synth.program.slots import INPUT, OUTPUT
from synth.runtime.launch import DEFAULT_TIMEOUT, REFERENCE_BYTES, RunResult, check_memory, checked_options, launch
from synth.runtime.layout import ShardLayout
from synth.runtime.plan_job import PlanJob
from synth.runtime.step_log import StepLog
from synth.runtime.transports.segment import create_segment
from synth.runtime.transports.shared_memory import STAGING_BYTES

__all__ = ["RunResult", "run_plan"]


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
    item_bytes = np.dtype(dtype).itemsize
    if check:
        check_plan(plan)
    elif fault := first_malformation(plan):
        raise CheckError(fault)
    layout = ShardLayout(plan, elements)
    lengths = np.array([[layout.buffer_length(p, b) for b in (INPUT, OUTPUT)] for p in range(len(plan.programs))])
    shards = layout.shard_lengths.astype(float)
    staging = len(lengths) * min(2 * STAGING_BYTES, 4 * int(lengths.max()) * item_bytes)
    check_memory(staging + lengths.sum(dtype=float) * item_bytes + shards.sum() * 8 + shards.max() * REFERENCE_BYTES)
    segment = create_segment(len(lengths))
    try:
        inherited = (segment, log.descriptor) if log else (segment,)
        seconds, compared = launch(PlanJob(layout, dtype, op, segment, log), timeout, inherited)
    finally:
        os.close(segment)
    largest = int(lengths.max()) * item_bytes
    return RunResult(seconds, plan.collective.rank_count, len(lengths), largest, compared, dtype, op)
