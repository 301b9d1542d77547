"""Run a plan on the ranks that mpiexec or torchrun started. Each checks its own output, and all reach one verdict."""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from synth.errors import CheckError, InputError, SynthError
from synth.program.plan.plan import Plan
from synth.program.plan.storage import plan_text
from synth.runtime.network.interpreter import MessageInterpreter
from synth.runtime.network.timetable import SendTimetable
from synth.runtime.operations import REDUCERS
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.reference import Reference, poison
from synth.runtime.run_options import RunResult, checked_options
from synth.runtime.transport import Call
from synth.runtime.transports.engine import Engine
from synth.runtime.transports.messages import MessageTransport

T = TypeVar("T")


def run_joined(
    load: Callable[[], Plan], engine: Engine, size: int | None, dtype: str, op: str, timeout: float
) -> RunResult:
    """`load` gives a checked plan. `timeout` holds for the plan's messages, and not while ranks prepare or compare."""
    with closing(engine):
        transport, engine.timeout = MessageTransport(engine), math.inf
        part = _together(transport, lambda: _RankRun(load(), transport, size, dtype, op, timeout))
        transport.meet(part.call)
        engine.timeout, began = timeout, time.perf_counter()
        part.interpreter.run(part.reference.inputs[engine.rank], part.output)
        seconds, engine.timeout = time.perf_counter() - began, math.inf
        digests = _together(transport, lambda: part.check(engine.rank))
        reports = transport.everyones([seconds, len(part.output), digests])
    first: dict[int, tuple[int, str]] = {}  # by shard: a rank, and its digest
    for rank, (_, _, digests) in enumerate(reports):
        for shard, digest in digests:
            model, bits = first.setdefault(shard, (rank, digest))
            if digest != bits and not part.reference.plan.any_order:
                raise CheckError(f"ranks {model} and {rank} reduce shard {shard} in different orders, so bits differ")
    seconds, elements = max(report[0] for report in reports), sum(report[1] for report in reports)
    ranks = part.reference.collective.rank_count
    return RunResult(seconds, ranks, engine.size, part.reference.bytes, elements, part.dtype, part.op)


def _together(transport: MessageTransport, work: Callable[[], T]) -> T:
    """If it fails on any rank, all raise the first one's error."""
    fault: Any = None
    try:
        result = work()
    except SynthError as error:
        fault = [isinstance(error, CheckError), str(error)]
    transport.meet(Call.of("run"))
    for rank, fault_there in enumerate(transport.everyones(fault)):
        if fault_there:
            failed, text = fault_there
            raise CheckError(text) if failed else InputError(f"on rank {rank}: " * (rank > 0) + text)
    return result


class _RankRun:
    """One rank's part in a run."""

    def __init__(
        self, plan: Plan, transport: MessageTransport, size: int | None, dtype: str, op: str, timeout: float
    ) -> None:
        if (count := len(plan.programs)) != transport.size:
            switches = " (its ranks, and the switches that reduce or multicast)" * (count > plan.collective.rank_count)
            raise InputError(
                f"this plan needs {count} processes{switches}, and the job has {transport.size}: "
                f"start it with `mpiexec -n {count}`, or as many under torchrun"
            )
        elements, self.dtype, self.op = checked_options(1, size, dtype, op, timeout)
        self.reference = Reference(plan, elements, kind := np.dtype(self.dtype), self.op, all_ranks=False)
        self.output = poison(np.empty(self.reference.output_lengths[transport.rank], kind))
        name = _digest("".join(plan_text(plan)).encode())[:8]
        self.call = Call.of(f"the plan {name} on {elements} elements of {self.dtype} by {self.op}")
        timetable = SendTimetable.in_order(ordered := OrderedPlan(plan), transport.piece_bytes)
        self.interpreter = MessageInterpreter(
            ordered, timetable, transport, self.reference.shard_lengths.tolist(), kind, REDUCERS[self.op], self.call
        )

    def check(self, rank: int) -> list[tuple[int, str]]:
        """Raise CheckError at the first wrong element; return each shard with a digest of its bits."""
        digests = []
        for place, shard, found in self.reference.shards_of(rank, self.output):
            self.reference.check_shard(rank, place, shard, found)
            digests.append((shard, _digest(found.view(np.uint8).data)))
        return digests


def _digest(data: bytes | memoryview) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
