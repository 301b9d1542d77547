"""Whether everything that a plan refers to exists."""

from collections.abc import Iterator

import numpy as np

from synth.arrays import Bools, Ints
from synth.program.graph import NO_PEER
from synth.program.plan.plan import CONNECTED, OPS_USING, Op, Plan
from synth.program.slots import BUFFERS, NO_SLOT


def first_malformation(plan: Plan) -> str | None:
    """Say what is wrong with the plan's form, if anything."""
    if len(plan.programs) < plan.collective.rank_count:
        return f"{len(plan.programs)} programs for {plan.collective.rank_count} ranks: each rank needs one"
    for process in range(len(plan.programs)):
        for steps, wrong, fix in _rules(plan, process):
            if wrong.any():
                return f"{plan.describe(process)} step {steps[wrong.argmax()]}: {fix}"
    return None


def _rules(plan: Plan, process: int) -> Iterator[tuple[Ints, Bools, str]]:
    """For each rule: the step of each entry, the entries that break it, and what it asks."""
    program, last = plan.programs[process], len(plan.programs) - 1
    steps, pieces = np.arange(len(program)), program.chunks.row_of_value
    yield steps, _outside(program.op, len(Op)), "the operation is unknown"
    yield steps, program.thread < 0, '"lane" must not be negative'
    yield steps, program.chunks.lengths == 0, '"chunks" must not be empty'
    connected = np.isin(program.op, CONNECTED)
    stranger = _outside(program.peer, last + 1) | (program.peer == process)
    yield steps, connected & stranger, f'"peer" must be another program, from 0 to {last}'
    yield steps, ~connected & (program.peer != NO_PEER), 'a local step takes no "peer"'
    waits = program.after
    yield waits.row_of_value, _outside(waits.values, len(program)), f'"after" must name steps 0 to {len(program) - 1}'
    unknown = _outside(program.chunks.values, plan.chunk_count)
    yield pieces, unknown, f'"chunks" must name chunks 0 to {plan.chunk_count - 1}'
    counts = np.array([plan.slot_count(process, buffer) for buffer in range(BUFFERS)])
    room = "the input has {} slots, the output {} and the scratch {}".format(*counts)
    for column, ops in OPS_USING.items():
        slots, used = getattr(program, column), np.isin(program.op[pieces], ops)
        yield pieces, ~used & (slots != NO_SLOT), f'this operation takes no "{column}"'
        missing = (slots < 0) | (slots // BUFFERS >= counts[slots % BUFFERS])
        yield pieces, used & missing, f'"{column}" must name a slot that exists for each chunk: {room}'


def _outside(values: Ints, count: int) -> Bools:
    return (values < 0) | (values >= count)
