"""How much search is left, by the clock or by counted work."""

from __future__ import annotations

import time


class Budget:
    """With a work limit, nothing but the time limit itself depends on the clock, so runs repeat exactly."""

    def __init__(self, time_limit: float, work_limit: float | None = None) -> None:
        self._began = time.monotonic()
        self._time_limit, self._work_limit = time_limit, work_limit
        self._work = 0.0
        self.reserved = 0.0  # seconds kept back for what follows the search
        self.interrupted = False

    @property
    def counts_work(self) -> bool:
        return self._work_limit is not None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else max(self._time_limit - self.reserved - self.elapsed, 0.0)

    @property
    def total(self) -> float:
        return self._time_limit if self._work_limit is None else self._work_limit

    @property
    def used(self) -> float:
        return self.elapsed if self._work_limit is None else self._work

    @property
    def left(self) -> float:
        if self._work_limit is None or not self.seconds_left:
            return self.seconds_left
        return max(self._work_limit - self._work, 0.0)

    def spend(self, work: float) -> None:
        """Count a step's work, in about the seconds that it takes on one core."""
        self._work += work
