"""A group of an engine's ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from synth.errors import CheckError
from synth.runtime.transport import Array, Call
from synth.runtime.transports.agreement import Agreement, DisagreementError, everyones
from synth.runtime.transports.engine import Engine


class MessageTransport:
    staging_bytes = 128 << 20
    piece_bytes = 1 << 20  # of a chunk, in a plan that comes with no timetable

    def __init__(self, engine: Engine, members: Sequence[int] | None = None) -> None:
        """`members` are the engine's ranks."""
        self.engine, self.members = engine, tuple(range(engine.size) if members is None else members)
        self.rank, self.size = self.members.index(engine.rank), len(self.members)
        self.signed = lru_cache(64)(self._signed)
        self._staging: dict[tuple[int, Any], Array] = {}

    def staging_buffer(self, number: int, dtype: Any, length: int) -> Array:
        """There is one for each open tile."""
        if (number, dtype) not in self._staging or len(self._staging[number, dtype]) < length:
            if sum(each.nbytes for each in self._staging.values()) > self.staging_bytes:
                self._staging.clear()  # those of earlier calls, with other tiles. An open tile keeps its own
            self._staging[number, dtype] = self.engine.empty(length, dtype)
        return self._staging[number, dtype]

    def meet(self, call: Call) -> None:
        with self.midway():
            agreement = Agreement(self.engine, self.members, self.signed(call))
            agreement.wait()
            if agreement.failed:
                raise agreement.settle({}, {})

    def everyones(self, value: Any) -> list[Any]:
        """Every rank's JSON value, by rank. All have agreed to call it."""
        with self.midway():
            return everyones(self.engine, self.members, value)

    def empty(self, length: int, dtype: Any) -> Array:
        return self.engine.empty(length, dtype)

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> MessageTransport:
        return MessageTransport(self.engine, [self.members[member] for member in members])

    def abandon(self, reason: str) -> None:
        """The engine's launcher ends the other ranks when this one ends."""

    @contextmanager
    def midway(self) -> Iterator[None]:
        """Around any use of the engine. What ends it early leaves messages astray, for all groups."""
        engine = self.engine
        if engine.failure:
            raise CheckError(f"no call can follow one that was left midway: {engine.failure}")
        try:
            yield
        except DisagreementError:
            raise
        except BaseException as error:
            engine.failure = engine.failure or f"rank {engine.rank} failed with {type(error).__name__}: {error}"
            engine.abort()
            raise

    def _signed(self, call: Call) -> Call:
        among = f" among the ranks {list(self.members)}" * (self.size < self.engine.size)
        return Call.of(call.text + among, call.signature, list(self.members))
