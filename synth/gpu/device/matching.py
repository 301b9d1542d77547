"""Whether a counter with several signalling or waiting threads still leaves no choice of who takes what.

Call the waits that one thread makes in a row on a counter a round. If each round begins after the round before has
ended, and each signal that it takes follows all that the round before took, then every interleaving gives each round
the same signals. A barrier, or a semaphore handed on in a fixed order, is like that. A contended lock is not.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Moment(NamedTuple):
    """A point in a strand, and the last epoch of each other strand that is known there to be over."""

    clock: NDArray[Any]
    strand: int
    epoch: int

    def follows(self, epochs: dict[int, int]) -> bool:
        return all(strand == self.strand or self.clock[strand] >= epoch for strand, epoch in epochs.items())


@dataclass
class Rounds:
    """Of one counter. Signals are held as the latest epoch by strand."""

    forced: bool = True
    _last_wait: dict[int, int] = field(default_factory=dict)
    _continuation: tuple[int, int] | None = None  # the strand and position of a wait that would extend this round
    _taken: dict[int, int] = field(default_factory=dict)
    _taken_before: dict[int, int] = field(default_factory=dict)

    def take(self, wait: Moment, position: int, signal: Moment | None) -> None:
        """`wait` is as it was before it returned. `signal` is None for one of the counter's first values."""
        if (wait.strand, position) != self._continuation:
            self.forced &= wait.follows(self._last_wait)
            self._taken_before, self._taken = self._taken, {}
        self._last_wait, self._continuation = {wait.strand: wait.epoch}, (wait.strand, position + 1)
        if signal:
            self.forced &= signal.follows(self._taken_before)
            self._taken[signal.strand] = signal.epoch

    def leave(self, signal: Moment) -> None:
        """A signal that no wait took."""
        self.forced &= signal.follows(self._taken)
