"""How hard each of a study's many solves tries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from synth import api, clock
from synth.io.arguments import amount
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.schedule import Schedule
from synth.solve.budget import Budget
from synth.solve.options import Options
from synth.solve.problem.setting import Setting
from synth.solve.search import bound_for, moves_data, textbook_schedule

T = TypeVar("T")


class Solved(NamedTuple):
    schedule: Schedule
    baselines: dict[str, float | None]  # None where the algorithm is not defined


@dataclass(frozen=True)
class Effort:
    """Counted work ends a solve, so that a seed repeats. The clock only cuts short one that overruns."""

    work_limit: float
    time_limit: float
    seed: int
    workers: int | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "time_limit", amount("the time limit", self.time_limit))

    def solve(self, fabric: Fabric, collective: Collective, algorithms: Sequence[str]) -> Solved:
        """The algorithms are timed first, and count against the time limit."""
        deadline, times = clock.now() + self.time_limit, dict.fromkeys(algorithms)
        if moves_data(collective):
            setting = Setting.prepare(fabric, collective, Rules(), None)
            times = {name: (found := textbook_schedule(name, setting, Options())) and found.time for name in times}
        seconds = max(deadline - clock.now(), 0.0)
        outcome = api.synthesize(
            fabric, collective, time_limit=seconds, work_limit=self.work_limit, seed=self.seed, workers=self.workers
        )
        if outcome.interrupted:
            raise KeyboardInterrupt
        return Solved(outcome.schedule, times)

    def paced(self, items: Sequence[T]) -> Iterator[T]:
        return Budget(self.time_limit * len(items)).paced(items, "solves")


def general_bound(schedule: Schedule) -> float:
    """Seconds that no schedule beats, whatever its chunk count."""
    if schedule.bound.chunks_per_shard is None:
        return schedule.bound.seconds
    return bound_for(schedule.fabric, schedule.collective).seconds
