"""How much search is left, by the clock or by counted work."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

T = TypeVar("T")


class Budget:
    """With a work limit, nothing but the time limit itself depends on the clock, so runs repeat exactly."""

    def __init__(self, time_limit: float, work_limit: float | None = None) -> None:
        self._began = time.monotonic()
        self._time_limit, self._work_limit = time_limit, work_limit
        self._work = 0.0
        self.reserved = 0.0  # seconds kept back for what follows the search
        self.interruption = Event()

    @property
    def counts_work(self) -> bool:
        return self._work_limit is not None

    @property
    def width(self) -> int:
        """How many things to try at once: one a core, unless the result must not depend on the machine."""
        if self.counts_work:
            return 2
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    @property
    def interrupted(self) -> bool:
        return self.interruption.is_set()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interruption.is_set() else max(self._time_limit - self.reserved - self.elapsed, 0.0)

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

    def side_by_side(self, jobs: Sequence[Callable[[Budget], T]]) -> list[T]:
        """Run jobs on threads, each counting its own work. The longest is charged."""
        if len(jobs) <= 1:
            return [job(self) for job in jobs]
        shares = [copy.copy(self) for _ in jobs]
        with ThreadPoolExecutor(len(jobs)) as pool:
            results = list(pool.map(lambda job, share: job(share), jobs, shares))
        self._work = max(share._work for share in shares)
        return results
