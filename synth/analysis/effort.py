"""How hard each of a study's many solves tries."""

from __future__ import annotations

import math
from dataclasses import dataclass

from synth import api
from synth.hardware.fabric import Fabric
from synth.problem.setting import Setting
from synth.schedule.schedule import Schedule
from synth.solve.options import Options
from synth.solve.search import bound_for, textbook_schedule
from synth.traffic.load import Traffic


@dataclass(frozen=True)
class Effort:
    """Counted work ends a solve, so that a seed repeats. The clock only cuts short one that overruns."""

    work_limit: float
    time_limit: float
    seed: int

    def solve(self, fabric: Fabric, traffic: Traffic, size: int, root: int | None = None) -> Schedule:
        outcome = api.synthesize(
            fabric, traffic, size, root=root, work_limit=self.work_limit, time_limit=self.time_limit, seed=self.seed
        )
        if outcome.interrupted:
            raise KeyboardInterrupt
        return outcome.schedule

    def ring_times(self, like: Schedule) -> list[float | None]:
        """Of one ring and of several, on a schedule's problem. None where there is no ring."""
        if not like.transfer_count:
            return [None, None]
        setting = Setting.prepare(like.fabric, like.collective, like.rules, None)
        options = Options(time_limit=self.time_limit)
        found = (textbook_schedule(name, setting, options, math.inf) for name in ("ring", "multi-ring"))
        return [None if schedule is None else schedule.time for schedule in found]


def general_bound(schedule: Schedule) -> float:
    """Seconds that no schedule beats, whatever its chunk count."""
    if schedule.bound.chunks_per_shard is None:
        return schedule.bound.seconds
    return bound_for(schedule.fabric, schedule.collective).seconds
