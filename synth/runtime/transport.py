"""What a communicator asks of whatever joins the processes."""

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
    """What joins a group of processes: shared memory, or an engine's messages."""

    rank: int
    size: int

    def meet(self, call: Call) -> None:
        """Returns once all processes have called it. Raises CheckError if they are in different calls."""

    def empty(self, length: int, dtype: Any) -> Array:
        """An array that peers can use as it lies, if any can be."""

    def group(self, members: Sequence[int], exchange: Callable[[int], list[int]]) -> Transport:
        """All processes call it, each with its own group. `exchange` gathers a number from every one."""

    def abandon(self, reason: str) -> None:
        """This process has left a call midway. Tell the others, if that can be done."""
