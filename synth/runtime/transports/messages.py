"""A transport on any engine with ordered sends and receives."""

from __future__ import annotations

import json
import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from synth.errors import CheckError
from synth.runtime.transport import Action, Array, Call

_RECORD = struct.Struct(">QI240s")  # a call's signature, a rank, and the call's text: as bytes, they sort by signature


class Engine(Protocol):
    """Sends and receives return what waits for their end. Messages between two ranks match in order; none is empty."""

    rank: int
    size: int
    timeout: float  # of one wait
    failure: str | None  # why messages may be astray, after which no call can be trusted

    def send(self, peer: int, data: Array) -> Action: ...

    def receive(self, peer: int, data: Array) -> Action: ...

    def empty(self, length: int, dtype: Any) -> Array: ...

    def trade(self, data: bytes, to: int, source: int, length: int) -> bytes:
        """Send to one rank while `length` bytes come from another. These never match `send` or `receive`."""

    def close(self) -> None:
        """All ranks call it."""


class MessageTransport:
    reads_peers = False
    staging_bytes = 128 << 20
    piece_bytes = 4 << 20

    def __init__(self, engine: Engine, members: Sequence[int] | None = None) -> None:
        """`members` are the engine's ranks."""
        self.engine, self._members = engine, range(engine.size) if members is None else members
        self.rank, self.size, self.rounds = self._members.index(engine.rank), len(self._members), 0
        self._group = Call.of("", list(self._members)).signature
        self._staging: dict[Any, Array] = {}  # by element type
        self._sending: list[Action] = []
        self._receiving: dict[int, deque[Action]] = defaultdict(deque)
        self._midway = False

    def staging_buffer(self, process: int, parity: int, dtype: Any, length: int) -> Array:
        """One serves both parities, since a round waits for its own sends."""
        if dtype not in self._staging or len(self._staging[dtype]) < length:
            self._staging[dtype] = self.engine.empty(1 << length.bit_length(), dtype)
        return self._staging[dtype]

    def sender(self, peer: int, data: Array | None) -> Action:
        assert data is not None
        return partial(self._begin, self._sending, self.engine.send, self._members[peer], data)

    def receiver(self, peer: int, data: Array) -> Action:
        return partial(self._begin, self._receiving[peer], self.engine.receive, self._members[peer], data)

    def waiter(self, peer: int) -> Action:
        return lambda: self._receiving[peer].popleft()()

    def frame(self, call: Call, parity: int, meet: bool) -> tuple[list[Action], list[Action]]:
        return [*[partial(self._agree, self._record(call))] * meet, self._open], [self._close]

    def share(self, call: Call, buffers: Sequence[Array | None]) -> list[Sequence[Array] | None]:
        self._agree(self._record(call))
        return [None if buffer is None else [buffer] * self.size for buffer in buffers]

    def empty(self, length: int, dtype: Any) -> Array:
        return self.engine.empty(length, dtype)

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> MessageTransport:
        return MessageTransport(self.engine, [self._members[member] for member in members])

    def abandon(self, reason: str) -> None:
        """The engine's launcher ends the other ranks when this one ends."""
        if self._midway:
            self.engine.failure = self.engine.failure or f"rank {self.engine.rank} {reason}"

    def everyones(self, value: Any) -> list[Any]:
        """Every rank's JSON value, by rank. All have agreed to call it."""
        values = [value]  # of this rank and those before it
        for to, source in self._hops():
            data = json.dumps(values).encode()
            length = int.from_bytes(self.engine.trade(len(data).to_bytes(8), to, source, 8))
            values += json.loads(self.engine.trade(data, to, source, length))
        return [values[(self.rank - rank) % self.size] for rank in range(self.size)]

    @staticmethod
    def _begin(pending: list[Action] | deque[Action], start: Callable[..., Action], peer: int, data: Array) -> None:
        """Both ends know when a message is empty, so no engine has to carry one."""
        pending.append(start(peer, data) if len(data) else lambda: None)

    def _open(self) -> None:
        self._midway = True

    def _close(self) -> None:
        while self._sending:
            self._sending.pop()()
        self._midway = False

    def _hops(self) -> Iterator[tuple[int, int]]:
        """Whom to tell and whom to hear, in turn, for news to reach all."""
        for power in range((self.size - 1).bit_length()):
            yield self._members[(self.rank + 2**power) % self.size], self._members[(self.rank - 2**power) % self.size]

    def _record(self, call: Call) -> bytes:
        text = call.text if self.size == self.engine.size else f"{call.text} among the ranks {list(self._members)}"
        return _RECORD.pack(call.signature ^ self._group, self.engine.rank, text.encode())

    def _agree(self, own: bytes) -> None:
        """Spread the calls with the least and the greatest signature to all, before any data moves."""
        if self.engine.failure:
            raise CheckError(f"no call can follow one that was left midway: {self.engine.failure}")
        least = most = own
        self._midway = True
        for to, source in self._hops():
            heard = self.engine.trade(least + most, to, source, 2 * _RECORD.size)
            least, most = min(least, heard[: _RECORD.size]), max(most, heard[_RECORD.size :])
        self._midway = False
        if least[:8] != most[:8]:
            calls = sorted((rank, text.rstrip(b"\0")) for _, rank, text in map(_RECORD.unpack, (least, most)))
            raise CheckError(
                ", but ".join(f"rank {rank} calls {text.decode(errors='replace')}" for rank, text in calls)
            )
