"""Connections as rings in shared memory, for processes forked after the rings are made.

No flag lives in shared memory. A process tells its peer of each filled or emptied fragment through the peer's
pipe, which lets it sleep, and orders memory on any CPU.
"""

from __future__ import annotations

import mmap
import os
import select
import tempfile
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.errors import CheckError
from synth.files.units import format_size
from synth.plan.plan import CONNECTED, Op
from synth.runtime.interpreter import Array, End
from synth.runtime.layout import Layout

DEPTH = 4  # fragments in a ring
# With two ends a peer, DEPTH notices an end and two bytes a notice, a pipe of one page never fills.
MOST_PROCESSES = 256
RING_BUDGET = 32 << 20  # bytes for all rings, whatever the size of the messages
_LARGEST_FRAGMENT = 256 << 10
_CACHE_LINE = 64
_URGENT_BYTES = 32 << 10  # smaller fragments are announced in batches
_NAP_MILLISECONDS = 100


@dataclass
class Ring:
    process: int  # with `step`: its first user, for messages
    step: int
    fragment_bytes: int
    offset: int = 0


def plan_rings(layout: Layout, item_bytes: int) -> dict[tuple[int, int], Ring]:
    """A ring for each sender and receiver, with fragments no larger than their longest message."""
    rings: dict[tuple[int, int], Ring] = {}
    for process, program in enumerate(layout.plan.programs):
        steps = np.flatnonzero(np.isin(program.op, CONNECTED))
        ends = program.peer[steps] * 2 + (program.op[steps] == Op.SEND)
        sizes = layout.message_lengths(process)[steps] * item_bytes
        for end, first in zip(*(column.tolist() for column in np.unique(ends, return_index=True)), strict=True):
            pair = (process, end // 2) if end % 2 else (end // 2, process)
            ring = rings.setdefault(pair, Ring(process, int(steps[first]), 1))
            ring.fragment_bytes = max(ring.fragment_bytes, int(sizes[ends == end].max()))
    share = RING_BUDGET // (DEPTH * max(1, len(rings)))
    offset, most = 0, min(_LARGEST_FRAGMENT, share) // _CACHE_LINE
    for ring in rings.values():
        ring.fragment_bytes = min(most, -(-ring.fragment_bytes // _CACHE_LINE)) * _CACHE_LINE
        ring.offset, offset = offset, offset + DEPTH * ring.fragment_bytes
    return rings


def reserve(layout: Layout, rings: dict[tuple[int, int], Ring]) -> int:
    """Open a private segment with no name, so none can be left behind, and claim its pages before any is touched."""
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else tempfile.gettempdir()
    total = format_size(sum(DEPTH * ring.fragment_bytes for ring in rings.values()))
    user = "the run"
    try:
        with tempfile.TemporaryFile(dir=folder) as segment:
            for ring in rings.values():
                user = layout.plan.describe(ring.process, ring.step)
                _claim(segment.fileno(), ring.offset, DEPTH * ring.fragment_bytes)
            return os.dup(segment.fileno())
    except OSError as error:
        raise CheckError(
            f"{user} cannot get shared memory: {error.strerror}. "
            f"The run needs {total} in {folder}: free some or enlarge it (in Docker, --shm-size)"
        ) from None


def _claim(segment: int, offset: int, length: int) -> None:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(segment, offset, length)
    else:
        os.pwrite(segment, bytes(length), offset)


def shared_array(length: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that stay shared with processes forked later."""
    return np.frombuffer(mmap.mmap(-1, max(1, length * dtype.itemsize)), dtype, length)


class Inbox:
    """The reading end of a process's pipe, on which it sleeps."""

    def __init__(self, pipe: int, lifeline: int) -> None:
        self._pipe, self._lifeline, self._poll = pipe, lifeline, select.poll()
        for descriptor in (pipe, lifeline):
            self._poll.register(descriptor, select.POLLIN)

    def read(self) -> bytes:
        """What has come, or nothing after a nap. Raises EOFError once the lifeline has no writer."""
        ready = dict(self._poll.poll(_NAP_MILLISECONDS))
        if self._lifeline in ready:
            raise EOFError("its launcher has gone")
        return os.read(self._pipe, 4096) if ready else b""


class Connections:
    """The rings of a run, and a pipe for each process."""

    def __init__(self, segment: int, rings: dict[tuple[int, int], Ring], process_count: int) -> None:
        size = os.fstat(segment).st_size
        self.memory = np.frombuffer(mmap.mmap(segment, size) if size else bytearray(), np.uint8)
        self.rings = rings
        self.pipes = [os.pipe() for _ in range(process_count)]


class SharedMemoryTransport:
    """One process's ends. `wait` raises EOFError once `lifeline`, the reading end of a pipe, has no writer."""

    def __init__(self, connections: Connections, process: int, dtype: np.dtype[Any], lifeline: int) -> None:
        self._process, self._pipes = process, connections.pipes
        self._fragments: dict[End, list[Array]] = {}
        for (sender, receiver), ring in connections.rings.items():
            if process in (sender, receiver):
                memory = connections.memory[ring.offset : ring.offset + DEPTH * ring.fragment_bytes]
                end = (receiver, True) if sender == process else (sender, False)
                self._fragments[end] = list(memory.view(dtype).reshape(DEPTH, -1))
        self._granted = {end: DEPTH * end[1] for end in self._fragments}  # fragments that an end may have used
        self._used = dict.fromkeys(self._fragments, 0)
        self._notices: dict[int, list[int]] = {}  # by peer: not yet written
        self._inbox = Inbox(self._pipes[process][0], lifeline)

    def fragment(self, end: End) -> Array | None:
        used = self._used[end]
        return self._fragments[end][used % DEPTH] if used < self._granted[end] else None

    def advance(self, end: End) -> None:
        peer, sends = end
        self._used[end] += 1
        self._notices.setdefault(peer, []).append(self._process * 2 + (not sends))
        if self._fragments[end][0].nbytes >= _URGENT_BYTES:
            self.flush()

    def flush(self) -> None:
        for peer, notices in self._notices.items():
            os.write(self._pipes[peer][1], array("H", notices))
        self._notices.clear()

    def wait(self) -> list[End]:
        self.flush()
        ends = [(notice // 2, bool(notice % 2)) for notice in array("H", self._inbox.read())]
        for end in ends:
            self._granted[end] += 1
        return ends
