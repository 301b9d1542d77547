"""What the interpreter asks of whatever joins the processes."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]  # flat. A transport may use another type that slices and assigns alike, such as a tensor
Action = Callable[[], object]
Reducer = Callable[..., object]  # (first, second, out=result)


class Call(NamedTuple):
    """What all processes must agree on."""

    text: str  # for messages
    signature: int

    @classmethod
    def of(cls, text: str, *unsaid: object) -> Call:
        digest = hashlib.blake2b(repr((text, unsaid)).encode(), digest_size=8).digest()
        return cls(text, int.from_bytes(digest) >> 2)


class Transport(Protocol):
    """Ordered connections. Work comes in rounds, each of which no process ends before all have begun it.

    Most methods return an action, so that a small call can be prepared once and then only replayed.
    """

    rank: int
    size: int
    reads_peers: bool  # a process reads a value in its peer's memory, and a message says only that it is there
    staging_bytes: int
    piece_bytes: int  # the most of a chunk to work on at once
    rounds: int  # begun so far. Its parity chooses one of a process's two staging buffers

    def staging_buffer(self, process: int, parity: int, dtype: Any, length: int) -> Array:
        """Another process's only if `reads_peers`."""

    def sender(self, peer: int, data: Array | None) -> Action:
        """Never blocks. The data stays unchanged until the round ends."""

    def receiver(self, peer: int, data: Array) -> Action:
        """Never blocks. Not used if `reads_peers`."""

    def waiter(self, peer: int) -> Action:
        """Blocks until the next message from the peer is in."""

    def frame(self, call: Call, parity: int, meet: bool) -> tuple[list[Action], list[Action]]:
        """What opens and closes a round. With `meet`, the round's own messages do not join all processes.

        These raise CheckError if the processes are in different calls. The caller counts the round before it opens it.
        """

    def share(self, call: Call, buffers: Sequence[Array | None]) -> list[Sequence[Array] | None]:
        """A round of its own. For each buffer: every process's, from its start on, if peers can use all as they lie."""

    def empty(self, length: int, dtype: Any) -> Array:
        """An array that `share` can pass on."""

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> Transport:
        """All processes call it, each with its own group. `exchange` gathers a number from every one."""

    def abandon(self, reason: str) -> None:
        """This process has left a round midway. Tell the others, if that can be done."""
