"""What a launcher hands to the supervisor of a run, whatever the processes then do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol


class Worker(Protocol):
    """The work of one process."""

    step: int  # the one last worked on, as `Job.describe` numbers them
    moves: int  # grows with any progress

    def run(self, watch: Callable[[], None]) -> None:
        """Call `watch` often, also while waiting. Raise EOFError once the lifeline has no writer."""


class SharedState(Protocol):
    """What the processes of a run share. The supervisor makes it before it forks them."""

    def worker(self, process: int, lifeline: int) -> Worker:
        """Called in the forked process. `lifeline` is the reading end of a pipe."""

    def compare(self) -> int:
        """Once all have ended: raise CheckError at the first wrong element, or return how many were compared."""


class Job(Protocol):
    """Pickled on its way to the supervisor."""

    @property
    def process_count(self) -> int: ...

    def describe(self, process: int, step: int | None = None) -> str:
        """A process, or one of its steps, as messages name it."""

    def shared_state(self) -> SharedState: ...
