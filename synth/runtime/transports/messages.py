"""A transport on any engine with ordered, non-blocking sends and receives."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from synth.errors import CheckError
from synth.runtime.transport import Action, Array, Call

_TEXT_BYTES = 240


class Engine(Protocol):
    """Sends and receives return what waits for their end. Messages between two ranks match in order."""

    rank: int
    size: int

    def send(self, peer: int, data: Array) -> Action: ...

    def receive(self, peer: int, data: Array) -> Action: ...

    def empty(self, length: int, dtype: Any) -> Array: ...

    def trade(self, data: Array, to: int, source: int) -> Array:
        """Send a small NumPy array to one rank, and return its like from another."""


class MessageTransport:
    reads_peers = False
    mirror_bytes = 128 << 20
    piece_bytes = 4 << 20

    def __init__(self, engine: Engine, members: Sequence[int] | None = None) -> None:
        """`members` are the engine's ranks."""
        self._engine, self._members = engine, range(engine.size) if members is None else members
        self.rank, self.size, self.rounds = self._members.index(engine.rank), len(self._members), 0
        self._mirrors: dict[Any, Array] = {}  # by element type
        self._sending: list[Action] = []
        self._receiving: dict[int, deque[Action]] = defaultdict(deque)

    def mirror(self, process: int, turn: int, dtype: Any, length: int) -> Array:
        """One serves both turns, since a round waits for its own sends."""
        if dtype not in self._mirrors or len(self._mirrors[dtype]) < length:
            self._mirrors[dtype] = self._engine.empty(1 << length.bit_length(), dtype)
        return self._mirrors[dtype]

    def sender(self, peer: int, data: Array | None) -> Action:
        assert data is not None
        return lambda: self._sending.append(self._engine.send(self._members[peer], data))

    def receiver(self, peer: int, data: Array) -> Action:
        return lambda: self._receiving[peer].append(self._engine.receive(self._members[peer], data))

    def waiter(self, peer: int) -> Action:
        return lambda: self._receiving[peer].popleft()()

    def frame(self, call: Call, turn: int, meet: bool) -> tuple[list[Action], list[Action]]:
        return [partial(self._agree, call)] * meet, [self._finish_sends]

    def share(self, call: Call, buffers: Sequence[Array | None]) -> list[Sequence[Array] | None]:
        self._agree(call)
        return [None if buffer is None else [buffer] * self.size for buffer in buffers]

    def empty(self, length: int, dtype: Any) -> Array:
        return self._engine.empty(length, dtype)

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> MessageTransport:
        return MessageTransport(self._engine, [self._members[member] for member in members])

    def abandon(self, reason: str) -> None:
        """The engine's launcher ends the other ranks when this one ends."""

    def _finish_sends(self) -> None:
        while self._sending:
            self._sending.pop()()

    def _agree(self, call: Call) -> None:
        """Spread the calls with the least and the greatest signature to all, before any data moves."""
        record = np.dtype([("signature", np.int64), ("rank", np.int64), ("text", f"S{_TEXT_BYTES}")])
        own = (call.signature + hash(tuple(self._members)) % 2**61, self._engine.rank, call.text.encode()[:_TEXT_BYTES])
        least = most = own
        hop = 1
        while hop < self.size:
            to, source = (self._members[(self.rank + step) % self.size] for step in (hop, -hop))
            heard = self._engine.trade(np.array([least, most], record).view(np.uint8), to, source).view(record).tolist()
            least, most, hop = min(least, heard[0]), max(most, heard[1]), 2 * hop
        if least[0] != most[0]:
            one, other = (f"rank {rank} calls {text.decode(errors='replace')}" for _, rank, text in (least, most))
            raise CheckError(f"{one}, but {other}")
