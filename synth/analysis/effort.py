"""How hard each of a study's many solves tries."""

from __future__ import annotations

from dataclasses import dataclass

from synth import api
from synth.hardware.fabric import Fabric
from synth.schedule.schedule import Schedule
from synth.traffic.load import Traffic


@dataclass(frozen=True)
class Effort:
    """Counted work ends a solve, so that a seed repeats. The clock only cuts short one that overruns."""

    work_limit: float
    time_limit: float
    seed: int

    def solve(
        self, fabric: Fabric, traffic: Traffic, size: int, *, root: int | None = None, algorithm: str | None = None,
        start_from: Schedule | None = None,
    ) -> Schedule:  # fmt: skip
        outcome = api.synthesize(
            fabric, traffic, size, root=root, algorithm=algorithm, start_from=start_from, work_limit=self.work_limit,
            time_limit=self.time_limit, seed=self.seed,
        )  # fmt: skip
        if outcome.interrupted:
            raise KeyboardInterrupt
        return outcome.schedule


def general_bound(schedule: Schedule) -> float:
    """Seconds that no schedule beats, whatever its chunk count."""
    if schedule.bound.chunks_per_shard is None:
        return schedule.bound.seconds
    from synth.solve.search import bound_for

    return bound_for(schedule.fabric, schedule.collective).seconds
