"""Run one process's program over any transport."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from synth.plan.plan import BUFFERS, Op
from synth.runtime.layout import Layout

Array = NDArray[Any]
End = tuple[int, bool]  # of a connection: the peer, and whether this process sends
Event = int | End  # what a lane can wait for: a step, or an end that can move again
Lane = Iterator[Event]


class Transport(Protocol):
    """Bounded, ordered connections that carry a message in fragments, each but the last a full one."""

    def fragment(self, end: End) -> Array | None:
        """The next fragment to fill or to read, or None if there is none yet."""

    def advance(self, end: End) -> None:
        """Hand over the fragment, now filled or read."""

    def wait(self) -> Iterable[End]:
        """Sleep until some ends can move, and name them. May return early with none."""

    def flush(self) -> None:
        """Make all that was handed over visible to the peers."""


class Interpreter:
    """One thread takes turns among the lanes, and sleeps only when none can move."""

    def __init__(
        self, layout: Layout, process: int, buffers: Sequence[Array], transport: Transport, fold: np.ufunc
    ) -> None:
        """`buffers` are the input, output and scratch."""
        program = layout.plan.programs[process]
        self._transport, self._fold = transport, fold
        self._lanes, self._after = program.lanes.tolist(), program.after.tolist()
        self._op, self._peer, self._offsets = (c.tolist() for c in (program.op, program.peer, program.chunks.offsets))
        self._lengths: list[int] = layout.chunk_lengths(program.chunks.values).tolist()
        self._src, self._other, self._dst = (
            list(zip((cells % BUFFERS).tolist(), layout.cell_starts(process, cells).tolist(), strict=True))
            for cells in (program.src, program.other, program.dst)
        )
        self._buffers, self._done = buffers, [False] * len(self._op)
        self._ready: deque[Lane] = deque()
        self._blocked: dict[Event, list[Lane]] = {}
        self._begun: set[int] = set()
        self.step = 0  # the step last worked on
        self.moves = 0  # grows with any progress

    def run(self, watch: Callable[[], None]) -> None:
        """`watch` is called whenever a lane pauses, and after sleeps."""
        self._ready.extend(map(self._lane, self._lanes))
        while self._ready or self._blocked:
            if not self._ready:
                self.step = min(self._begun or [self._done.index(False)])
                watch()
                for end in self._transport.wait():
                    self._wake(end)
            elif (event := next(lane := self._ready.popleft(), None)) is not None:
                self._blocked.setdefault(event, []).append(lane)
                watch()
        self._transport.flush()

    def _wake(self, event: Event) -> None:
        self._ready.extend(self._blocked.pop(event, ()))

    def _lane(self, steps: list[int]) -> Lane:
        for step in steps:
            for earlier in self._after[step]:
                if not self._done[earlier]:
                    yield earlier
            self.step = step
            if self._op[step] in (Op.COPY, Op.REDUCE):
                self._local(step)
            else:
                self._begun.add(step)
                yield from self._message(step)
                self._begun.remove(step)
            self._done[step] = True
            self.moves += 1
            self._wake(step)

    def _view(self, place: tuple[int, int], begin: int, end: int) -> Array:
        buffer, start = place
        return self._buffers[buffer][start + begin : start + end]

    def _local(self, step: int) -> None:
        for piece in range(self._offsets[step], self._offsets[step + 1]):
            length = self._lengths[piece]
            src, dst = self._view(self._src[piece], 0, length), self._view(self._dst[piece], 0, length)
            if self._op[step] == Op.COPY:
                dst[:] = src
            else:
                self._fold(src, self._view(self._other[piece], 0, length), out=dst)

    def _message(self, step: int) -> Lane:
        """Stream a step's chunks through fragments. An empty message takes one too, since it orders steps."""
        op, transport = self._op[step], self._transport
        end = self._peer[step], op == Op.SEND
        piece, stop, moved = self._offsets[step], self._offsets[step + 1], 0
        while piece < stop:
            while (fragment := transport.fragment(end)) is None:
                yield end
            self.step, used = step, 0
            while piece < stop:
                count = min(self._lengths[piece] - moved, len(fragment) - used)
                if count:
                    self._move(op, piece, moved, fragment[used : used + count])
                    moved, used = moved + count, used + count
                if moved < self._lengths[piece]:
                    break
                piece, moved = piece + 1, 0
            transport.advance(end)
            self.moves += 1

    def _move(self, op: int, piece: int, begin: int, part: Array) -> None:
        end = begin + len(part)
        if op == Op.SEND:
            part[:] = self._view(self._src[piece], begin, end)
        elif op == Op.RECV:
            self._view(self._dst[piece], begin, end)[:] = part
        else:
            self._fold(self._view(self._src[piece], begin, end), part, out=self._view(self._dst[piece], begin, end))
