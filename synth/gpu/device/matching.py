"""Whether a counter with several signalling or waiting threads still leaves no choice of who takes what.

Call the waits that one thread makes in a row on a counter a round. If each round begins after the round before has
ended, and each signal that it takes follows all that the round before took, then every interleaving gives each round
the same signals. A barrier, or a semaphore handed on in a fixed order, is like that. A contended lock is not.
"""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

Event = tuple[int, int]  # a thread, and the position of one of its steps
Moment = tuple[Event, NDArray[Any]]  # with its vector clock: how many steps of each other thread are over by then


def _follows(moment: Moment, events: Iterable[Event]) -> bool:
    (own, _), clock = moment
    return all(thread == own or clock[thread] > position for thread, position in events)


class Matching:
    """Of one counter."""

    def __init__(self) -> None:
        self.is_forced = True
        self._last_wait: list[Event] = []
        self._taken: list[Event] = []  # the signals of this round
        self._taken_before: list[Event] = []

    def take(self, wait: Moment, signal: Moment | None) -> None:
        """`wait` is as it was before it returned. `signal` is None for one of the counter's first values."""
        thread, position = wait[0]
        if self._last_wait != [(thread, position - 1)]:
            self.is_forced &= _follows(wait, self._last_wait)
            self._taken_before, self._taken = self._taken, []
        self._last_wait = [wait[0]]
        if signal:
            self.is_forced &= _follows(signal, self._taken_before)
            self._taken.append(signal[0])

    def leave(self, signal: Moment) -> None:
        """A signal that no wait took."""
        self.is_forced &= _follows(signal, self._taken)
