"""How much search is left, by the clock or by counted work, and what the search may run on."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

from synth import clock, resources

T = TypeVar("T")

_log = logging.getLogger(__name__)


def allowance(time_limit: float) -> float:
    """The seconds that still count as within a time limit. The promise is 10% and 2 s, and estimates err."""
    return 1.1 * time_limit + 1.0


class Budget:
    """With a work limit, nothing but the time limit itself depends on the clock, so runs repeat exactly."""

    def __init__(self, time_limit: float, work_limit: float | None = None, workers: int | None = None) -> None:
        self._began = clock.now()
        self._time_limit, self._work_limit = time_limit, work_limit
        self._work = 0.0
        self.workers = min(resources.cores(), workers or math.inf)
        self.memory = min(resources.memory(), resources.address_space())
        self.reserved = 0.0  # seconds kept back for what follows the search
        self.interruption = Event()
        self.timed_out = Event()  # the clock has ruled something out
        self.fell_short = Event()  # so has either limit
        self._warned = Event()

    def unlimited(self) -> Budget:
        """For work whose result must not depend on the clock. Ctrl-C still ends it."""
        free = copy.copy(self)
        free._time_limit, free._work_limit = math.inf, None
        return free

    def part(self, share: float) -> Budget:
        """A budget of its own, with this share of what is left."""
        if self.counts_work:
            return Budget(self.seconds_left, share * self.left, int(self.workers))
        return Budget(share * self.seconds_left, None, int(self.workers))

    @property
    def counts_work(self) -> bool:
        return self._work_limit is not None

    @property
    def width(self) -> int:
        """How many things to try at once: one for each worker, unless the result must not depend on the machine."""
        return 2 if self.counts_work else int(self.workers)

    @property
    def interrupted(self) -> bool:
        return self.interruption.is_set()

    @property
    def elapsed(self) -> float:
        return clock.now() - self._began

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interruption.is_set() else max(self._time_limit - self.reserved - self.elapsed, 0.0)

    def has_time(self, seconds: float = 0.0) -> bool:
        """Every decision by the clock goes through here, so that a run knows whether it can be repeated."""
        if self.seconds_left <= seconds:
            self.timed_out.set()
        return self.seconds_left > seconds

    def affords(self, work: float) -> bool:
        if not (enough := self.left > work and self.has_time(work)):
            self.fell_short.set()
        return enough

    def needs(self, seconds: float, purpose: str) -> None:
        """Announce work that cannot be left out, if it will overrun the time limit."""
        if (total := self.elapsed + seconds) > allowance(self._time_limit) and not self._warned.is_set():
            self._warned.set()
            _log.warning("this needs longer than the time limit, about %.0f s or more, %s", math.ceil(total), purpose)

    @contextmanager
    def watched(self, purpose: str) -> Iterator[None]:
        """Announce an overrun as it begins, where no estimate saw it coming."""
        over = Event()

        def watch() -> None:
            while not over.wait(0.25):
                self.needs(0.0, purpose)

        watcher = Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def paced(self, items: Sequence[T], noun: str) -> Iterator[T]:
        """The items of a study. After each, announce an overrun if the others, taking as long, would cause one."""
        began = self.elapsed
        for done, item in enumerate(items, 1):
            yield item
            if done < len(items):
                each = (self.elapsed - began) / done
                self.needs(each * (len(items) - done), f"since each of {len(items)} {noun} takes {each:.1f} s")

    @property
    def total(self) -> float:
        return self._time_limit if self._work_limit is None else self._work_limit

    @property
    def used(self) -> float:
        return self.elapsed if self._work_limit is None else self._work

    @property
    def left(self) -> float:
        left = self.seconds_left if self._work_limit is None else max(self._work_limit - self._work, 0.0)
        return left if (self.counts_work and not left) or self.has_time() else 0.0

    def spend(self, work: float) -> None:
        """Count a step's work, in about the seconds that it takes on one core."""
        self._work += work

    def in_parallel(self, jobs: Sequence[Callable[[Budget], T]], memory: float = 0.0) -> list[T]:
        """Run jobs on threads, each counting its own work. The longest is charged. Each takes `memory` bytes."""
        shares = [copy.copy(self) for _ in jobs]
        with ThreadPoolExecutor(max(1, int(min(self.workers, self.memory / 2 / max(memory, 1))))) as pool:
            results = list(pool.map(lambda job, share: job(share), jobs, shares))
        self._work = max((share._work for share in shares), default=self._work)
        return results
