"""Races between the threads of one block.

Operations do not synchronise a block. All its threads share a data operation, while thread k alone performs entry k of
a signal, wait, semaphore operation or port put. Once this check passes, a block may be treated as one thread.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from synth.errors import CheckError
from synth.gpu.device.program import SCRATCH
from synth.gpu.mscclpp.operations import SIGNALS, WAITS, Operation, Place

Locate = Callable[[int, Place], tuple[str, int]]  # a rank's place as its allocation and the first chunk in that


def check_block(operations: Sequence[Operation], locate: Locate, origin: str) -> None:
    running: list[tuple[Operation, int | None]] = []
    for later, turn in _two_passes(operations):
        if later.name in ("nop", "barrier") or (later.name == "rppkt" and later.by_proxy):
            running.clear()
        for earlier, earlier_turn in running:
            same_bytes = turn is None or earlier_turn is None or turn == earlier_turn
            if reason := _hazard(earlier, later, same_bytes and _conflict(earlier, later, locate)):
                raise CheckError(
                    f"{origin}: race: {later.where} can overtake {earlier.where}, {reason}. Put a nop between them"
                )
        running.append((later, turn))


def _two_passes(operations: Sequence[Operation]) -> Iterator[tuple[Operation, int | None]]:
    for operation in operations:
        if operation.name == "pipeline":
            yield from ((inner, turn) for turn in range(2) for inner in operation.body)
        else:
            yield operation, None


def _shared(operation: Operation) -> bool:
    return bool(operation.flows) and not operation.by_proxy


def _announces(operation: Operation) -> bool:
    return operation.name in (*SIGNALS, "sem_release") or (operation.by_proxy and operation.name in ("pws", "pwsf"))


def _entries(operation: Operation) -> int:
    return len(operation.flows or operation.channels or operation.raw.semaphore_ids)


def _hazard(earlier: Operation, later: Operation, conflict: bool) -> str | None:
    if _shared(earlier):
        if _announces(later):
            return "whose data other threads of the block may still be moving"
        return "which uses the same chunks" if conflict else None
    waits = earlier.name in (*WAITS, "sem_acquire") or (earlier.name == "flush" and bool(earlier.raw.dst_buff))
    flushes = earlier.by_proxy and earlier.name == "pwsf"
    if _shared(later) and (waits or (flushes and conflict)):
        return "at which only some threads of the block wait"
    elsewhere = _entries(earlier) > 1 or _entries(later) > 1
    if elsewhere and ((waits and (_announces(later) or later.by_proxy)) or (flushes and _announces(later))):
        return "at which another thread of the block waits"
    if earlier.by_proxy and (_announces(later) or later.name == "flush"):
        for thread, channel in enumerate(earlier.channels):
            if channel in later.channels and later.channels.index(channel) != thread:
                return "which another thread of the block queues on the same channel"
    return None


def _accesses(operation: Operation, locate: Locate) -> Iterator[tuple[tuple[int, str, bool], int, int, bool]]:
    for flow in operation.flows:
        for writes, places in ((False, flow.sources), (True, flow.targets)):
            for place in places:
                if place.packets and not writes and not operation.by_proxy:
                    continue  # each packet is awaited
                for rank in place.ranks:
                    buffer, first = locate(rank, place)
                    yield (rank, buffer, place.packets and buffer == SCRATCH), first, first + place.length, writes


def _conflict(earlier: Operation, later: Operation, locate: Locate) -> bool:
    # Packet operations deal out a range alike, so from the same start each element stays with one thread.
    alike = all(op.uses_packets and _shared(op) for op in (earlier, later))
    alike = alike and earlier.raw.tbg_info == later.raw.tbg_info
    before = list(_accesses(earlier, locate)) if later.flows else []
    return any(
        buffer == other and first < stop and start < end and (writes or wrote) and not (alike and first == start)
        for buffer, first, end, writes in _accesses(later, locate)
        for other, start, stop, wrote in before
    )
