"""A program's calls laid end to end, with each rank's caller written out as one more thread."""

from __future__ import annotations

from typing import NamedTuple

from synth.errors import CheckError
from synth.gpu.device.cells import require_within
from synth.gpu.device.program import DeviceProgram, Move, Signal, Step, Wait

MOST_THREADS = 16_384
MOST_STEPS = 5_000_000


class Enter(NamedTuple):
    """The steps that follow belong to this call."""

    call: int
    where: str


class Refill(NamedTuple):
    """The caller overwrites its output, and fills its input for this call."""

    call: int
    where: str


class Collect(NamedTuple):
    """The caller reads the output of this call."""

    call: int
    where: str


Action = Step | Enter | Refill | Collect


class Strand(NamedTuple):
    """All that one thread, or one caller, ever does."""

    rank: int
    actions: list[Action]


def unroll(program: DeviceProgram) -> tuple[list[Strand], list[int]]:
    """The callers by rank, then the threads; and the counters, with two more a thread for its start and its end."""
    _check_form(program)
    strands = [Strand(rank, []) for rank in range(program.collective.rank_count)]
    callers, counters = strands[:], list(program.counters)
    known: dict[tuple[int, int], tuple[Strand, int]] = {}
    for call, threads in enumerate(program.calls):
        for rank, actions in callers:
            actions.append(Refill(call, f"rank {rank}'s caller, filling its buffers"))
        for index, thread in enumerate(threads):
            if (index, thread.rank) not in known:
                strands.append(Strand(thread.rank, []))
                known[index, thread.rank] = strands[-1], len(counters)
                counters += 0, 0
            (rank, actions), start = known[index, thread.rank]
            where = f"the start of {thread.steps[0].where}" if thread.steps else f"an empty thread of rank {rank}"
            callers[rank].actions.append(Signal(start, where))
            actions.extend((Enter(call, where), Wait(start, where), *thread.steps))
            if not thread.detached:
                actions.append(Signal(start + 1, where))
        for index, thread in enumerate(threads):
            if not thread.detached:
                end = Wait(known[index, thread.rank][1] + 1, f"the end of rank {thread.rank}'s call")
                callers[thread.rank].actions.append(end)
        for rank, actions in callers:
            actions.append(Collect(call, f"rank {rank}'s caller, reading its output"))
    return strands, counters


def users(strands: list[Strand], kind: type[Signal] | type[Wait]) -> dict[int, set[int]]:
    """By counter: the strands that signal it, or that wait on it."""
    found: dict[int, set[int]] = {}
    for index, strand in enumerate(strands):
        for counter in {action.counter for action in strand.actions if isinstance(action, kind)}:
            found.setdefault(counter, set()).add(index)
    return found


def _check_form(program: DeviceProgram) -> None:
    require_within(max(map(len, program.calls), default=0), MOST_THREADS, "threads")
    threads = [thread for threads in program.calls for thread in threads]
    require_within(sum(len(thread.steps) for thread in threads), MOST_STEPS, "steps")
    count = len(program.counters)
    for thread in threads:
        if not 0 <= thread.rank < program.collective.rank_count:
            raise CheckError(f"a thread runs on rank {thread.rank} of {program.collective.rank_count}")
        for step in thread.steps:
            if not isinstance(step, Move) and not 0 <= step.counter < count:
                raise CheckError(f"{step.where} uses counter {step.counter}, and there are {count}")
