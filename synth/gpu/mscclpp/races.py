"""Races between the threads of one block.

Operations do not synchronise a block. All its threads share a data operation, while thread k alone performs entry k of
a signal, wait, semaphore operation or port put. Once this check passes, a block may be treated as one thread.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache

from synth.errors import CheckError
from synth.gpu.device.buffers import BufferMap
from synth.gpu.device.program import Pointer
from synth.gpu.mscclpp.operations import PACKETS, SIGNALS, WAITS, KernelOp

_ANNOUNCING = {*SIGNALS, "sem_release"}
_WAITING = {*WAITS, "sem_acquire"}
_Accesses = Callable[[KernelOp], list[tuple[range, bool]]]  # the slots that it uses, and whether it writes them


def check_block(block: Sequence[KernelOp], buffers: BufferMap) -> None:
    running: dict[Hashable, tuple[KernelOp, int | None]] = {}  # of waits, one with several entries and one without
    accesses = cache(lambda op: list(_accesses(op, buffers)))
    for later, turn in _two_passes(block):
        if later.name in ("nop", "barrier") or (later.name == "rppkt" and later.by_proxy):
            running.clear()
        for earlier, earlier_turn in running.values() if later.name not in _WAITING else ():
            same_bytes = turn is None or earlier_turn is None or turn == earlier_turn
            if reason := _hazard(earlier, later, accesses if same_bytes else None):
                raise CheckError(f"race: {later.where} can overtake {earlier.where}, {reason}. Put a nop between them")
        if later.entries or _waits(later):
            running[(later, turn) if later.entries else _has_several(later)] = later, turn


def _two_passes(block: Sequence[KernelOp]) -> Iterator[tuple[KernelOp, int | None]]:
    for op in block:
        if op.name == "pipeline":
            yield from ((inner, turn) for turn in range(2) for inner in op.body)
        else:
            yield op, None


def _waits(op: KernelOp) -> bool:
    return op.name in _WAITING or (op.name == "flush" and bool(op.raw.get("dst_buff")))


def _has_several(op: KernelOp) -> bool:
    return len(op.entries or op.channels or op.raw.get("semaphore_ids", ())) > 1


def _hazard(earlier: KernelOp, later: KernelOp, accesses: _Accesses | None) -> str | None:
    """`earlier` moves data or waits. There are no `accesses` if the two are in different passes of a pipeline."""
    announces = later.name in _ANNOUNCING or (later.by_proxy and later.name in ("pws", "pwsf"))
    if earlier.entries and not earlier.by_proxy:
        if announces:
            return "whose data other threads of the block may still be moving"
        return "which uses the same chunks" if accesses and _conflict(earlier, later, accesses) else None
    waits, flushes, moves = not earlier.entries, earlier.name == "pwsf", later.entries and not later.by_proxy
    if moves and (waits or (flushes and accesses and _conflict(earlier, later, accesses))):
        return "at which only some threads of the block wait"
    held_up = (announces and (waits or flushes)) or (waits and later.by_proxy)
    if held_up and (_has_several(earlier) or _has_several(later)):
        return "at which another thread of the block waits"
    if earlier.by_proxy and (announces or later.name == "flush"):
        for thread, channel in enumerate(earlier.channels):
            if channel in later.channels and later.channels.index(channel) != thread:
                return "which another thread of the block queues on the same channel"
    return None


def _accesses(op: KernelOp, buffers: BufferMap) -> Iterator[tuple[range, bool]]:
    for sources, targets, length in op.entries:
        for writes, operands in ((False, sources), (True, targets)):
            for rank, buffer, first, _ in operands:
                if writes or buffer != PACKETS or op.by_proxy:  # or else each packet is awaited
                    yield buffers.slots(Pointer(rank, buffer, first), length, op.where), writes


def _conflict(earlier: KernelOp, later: KernelOp, accesses: _Accesses) -> bool:
    # Packet operations deal out a range alike, so from the same start each element stays with one thread.
    alike = all(op.uses_packets and not op.by_proxy for op in (earlier, later))
    alike = alike and earlier.raw.get("tbg_info") == later.raw.get("tbg_info")
    before = accesses(earlier) if later.entries else []
    return any(
        one.start < other.stop and other.start < one.stop and not (alike and one.start == other.start)
        for one, writes in accesses(later)
        for other, wrote in before
        if writes or wrote
    )
