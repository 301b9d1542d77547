"""Processes of one machine read each other's mirrors, and a message is only a semaphore's post.

A round ends only after every process has begun it, and so has ended the one before. Two mirrors in turn therefore need
no acknowledgements, and one look at the board at a round's end shows whether all were in the same call.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from synth.errors import CheckError
from synth.runtime.transport import Action, Array, Call
from synth.runtime.transports import semaphores
from synth.runtime.transports.segment import Heap, Segment

MIRROR_BYTES = 8 << 20  # twice for each process of each group
_RADIX = 8  # a meeting takes one stage for each power of this
_NOTE_BYTES = 256
_NOTE_SECONDS = 1.0  # to wait for a peer's account of a disagreement
_PAGE = 1 << 16


class Block:
    """Where a group's things lie in the segment."""

    def __init__(self, segment: Segment, offset: int, size: int) -> None:
        self.size, self._segment, self._semaphores = size, segment, segment.address + offset
        self.end = offset + size * size * semaphores.BYTES
        self.boards = [self._take(size, np.int64) for _ in (0, 1)]  # by turn: each process's signature
        self.buffers = self._take(4 * size, np.int64).reshape(2, 2, size)  # by turn, buffer and process: an offset
        self.stalled = self._take(size, np.int64)  # the last round in which each process napped
        self.left = self._take(size, np.int64)  # of the whole world only
        self.notes = self._take(size, f"S{_NOTE_BYTES}")  # why a process gave up
        self.end = -(-self.end // _PAGE) * _PAGE

    def _take(self, length: int, dtype: Any) -> Array:
        array = self._segment.array(self.end, length, dtype)
        self.end += -(-array.nbytes // semaphores.BYTES) * semaphores.BYTES
        return array

    def semaphore(self, sender: int, receiver: int) -> int:
        return self._semaphores + (receiver * self.size + sender) * semaphores.BYTES

    def initialise(self) -> Block:
        for sender in range(self.size):
            for receiver in range(self.size):
                semaphores.initialise(self.semaphore(sender, receiver))
        return self


def world_block(segment: Segment) -> Block:
    return Block(segment, 0, segment.processes)


def join_world(segment: Segment, rank: int, timeout: float, on_nap: Action = lambda: None) -> SharedMemoryTransport:
    """The launcher has initialised the world's block. `timeout` is the longest wait for one message."""
    block, span = world_block(segment), segment.heap_bytes
    mirrors = [process * span + block.end for process in range(block.size)]
    heap = Heap(segment, mirrors[rank] + 2 * MIRROR_BYTES, (rank + 1) * span)
    world = _World(segment, heap, block, timeout, on_nap)
    return SharedMemoryTransport(world, block, range(block.size), rank, mirrors)


class _World:
    def __init__(self, segment: Segment, heap: Heap, block: Block, timeout: float, on_nap: Action) -> None:
        self.segment, self.heap, self.left, self.timeout, self.on_nap = segment, heap, block.left, timeout, on_nap
        self.crowded = block.size > len(os.sched_getaffinity(0))


class SharedMemoryTransport:
    reads_peers = True
    mirror_bytes = MIRROR_BYTES
    piece_bytes = 256 << 10

    def __init__(self, world: _World, block: Block, members: Sequence[int], rank: int, mirrors: list[int]) -> None:
        """`members` are ranks of the world."""
        self.rank, self.size, self.rounds = rank, len(members), 0
        self._world, self._block, self._members, self._mirrors = world, block, members, mirrors
        self._boards = [board.data for board in block.boards]
        self._posts = [semaphores.poster(block.semaphore(rank, peer)) for peer in range(self.size)]
        self._waits = [
            semaphores.waiter(block.semaphore(peer, rank), world.crowded, partial(self._after_nap, peer))
            for peer in range(self.size)
        ]
        self._meeting = self._plan_meeting()
        self._texts: dict[int, str] = {}  # of recent calls, by signature

    def mirror(self, process: int, turn: int, dtype: Any, length: int) -> Array:
        return self._world.segment.array(self._mirrors[process] + turn * MIRROR_BYTES, length, dtype)

    def sender(self, peer: int, data: Array | None) -> Action:
        return self._posts[peer]

    def receiver(self, peer: int, data: Array) -> Action:
        raise TypeError("a process reads its peer's mirror")

    def waiter(self, peer: int) -> Action:
        return self._waits[peer]

    def frame(self, call: Call, turn: int, meet: bool) -> tuple[list[Action], list[Action]]:
        board, agreed = self._boards[turn], np.full(self.size, call.signature).tobytes()
        read = board.tobytes

        def check() -> None:
            if read() != agreed:
                self._disagree(call.text, int(np.flatnonzero(np.asarray(board) != call.signature)[0]))

        self._remember(call)
        return [partial(board.__setitem__, self.rank, call.signature), *self._meeting * meet], [check]

    def share(self, call: Call, buffers: Sequence[Array | None]) -> list[Sequence[Array] | None]:
        segment, offsets = self._world.segment, self._block.buffers[self.rounds % 2, : len(buffers)]
        for row, buffer in zip(offsets, buffers, strict=True):
            row[self.rank] = -1 if buffer is None else segment.offset_of(buffer) if len(buffer) else 0
        opening, closing = self.frame(call, self.rounds % 2, True)
        self.rounds += 1
        for action in opening + closing:
            action()
        return [
            None if buffer is None or -1 in row
            else [segment.array(at, (len(segment.bytes) - at) // buffer.itemsize, buffer.dtype) for at in row]
            for row, buffer in zip(offsets.tolist(), buffers, strict=True)
        ]  # fmt: skip

    def empty(self, length: int, dtype: Any) -> Array:
        return self._world.heap.empty(length, dtype)

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> SharedMemoryTransport:
        world, rank = self._world, members.index(self.rank)
        room = Block(world.segment, 0, len(members)).end
        start, _ = world.heap.take(2 * MIRROR_BYTES + room * (rank == 0))
        if rank == 0:
            Block(world.segment, start + 2 * MIRROR_BYTES, len(members)).initialise()
        starts = exchange(start)
        mirrors = [starts[member] for member in members]
        block = Block(world.segment, mirrors[0] + 2 * MIRROR_BYTES, len(members))
        return SharedMemoryTransport(world, block, [self._members[member] for member in members], rank, mirrors)

    def abandon(self, reason: str) -> None:
        if not self._block.notes[self.rank]:
            self._block.notes[self.rank] = reason.encode()[:_NOTE_BYTES]

    def _plan_meeting(self) -> list[Action]:
        actions, reach = [], 1
        while reach < self.size:
            hops = range(reach, min(reach * _RADIX, self.size), reach)
            actions += [self._posts[(self.rank + hop) % self.size] for hop in hops]
            actions += [self._waits[(self.rank - hop) % self.size] for hop in hops]
            reach *= _RADIX
        return actions

    def _remember(self, call: Call) -> None:
        self._texts[call.signature] = call.text
        if len(self._texts) > 4096:
            del self._texts[next(iter(self._texts))]

    def _after_nap(self, peer: int, has_come: Callable[[], bool], waited: float) -> None:
        """Find out whether the peer's message can still come."""
        block, world, turn = self._block, self._world, (self.rounds - 1) % 2
        world.on_nap()
        signature = int(block.boards[turn][self.rank])
        text = self._texts.get(signature, "a call")
        for other in np.flatnonzero(block.notes).tolist():
            if not has_come():
                self._disagree(text, other)
        if world.left[self._members[peer]] and not has_come():
            raise CheckError(f"rank {self._members[peer]} has ended, and rank {self._own} waits for it in {text}")
        block.stalled[self.rank] = self.rounds
        for other in np.flatnonzero((block.stalled == self.rounds) & (block.boards[turn] != signature)).tolist():
            self._disagree(text, other)
        if waited > world.timeout:
            raise CheckError(f"rank {self._own} has waited {waited:.0f} s for rank {self._members[peer]} in {text}")

    @property
    def _own(self) -> int:
        return self._members[self.rank]

    def _disagree(self, text: str, other: int) -> NoReturn:
        self.abandon(f"calls {text}")
        deadline = time.monotonic() + _NOTE_SECONDS
        while not (note := self._block.notes[other]) and time.monotonic() < deadline:
            time.sleep(0.005)
        account = note.decode(errors="replace") or "is in another call"
        raise CheckError(f"rank {self._own} calls {text}, but rank {self._members[other]} {account}")
