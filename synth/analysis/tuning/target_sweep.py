"""A sweep whose winners are written as another runtime's files."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from synth.analysis.tuning.cover import cover
from synth.analysis.tuning.sweep import Sweep, TunedPlan, ranges
from synth.arrays import Floats
from synth.errors import InputError
from synth.gpu.choice import expected_time, write, write_fastest
from synth.gpu.exporting import check_export
from synth.gpu.msccl.runtimes import MAX_CLASSIC_FILES, is_classic
from synth.gpu.mscclpp import capacities
from synth.gpu.targets import ExportOptions, LimitError, Target, Variant
from synth.io.text import write_atomically
from synth.schedule.retiming import times_at
from synth.schedule.schedule import Schedule

_FAR_BEHIND = 2.0  # of the best link time: a schedule so slow is not worth simulating
_SECONDS_PER_TRANSFER = 6e-4  # to lower a plan, and to check it
_ALIGNMENT = 16  # bytes, of a chunk
_PLAN_NAME = re.compile(r"[a-z]+-\d+-\d+\.(xml|json)")


@dataclass(frozen=True)
class TargetSweep(Sweep):
    target: Target
    options: ExportOptions

    _SUBFOLDERS = ("plans", "schedules")

    def __post_init__(self) -> None:
        if self.target.format == "mscclpp" and self.largest > capacities.BUFFER_BYTES:
            raise InputError(
                f"MSCCL++'s 32-bit offsets do not reach {self.largest:,} bytes: pass a --max-size below 4GiB, "
                "such as 2GiB"
            )

    def _plans(self, schedules: list[Schedule], sizes: list[int]) -> list[TunedPlan]:
        times = np.array([self._usable_times(schedule, sizes) for schedule in schedules])
        if np.isinf(times.min(axis=0)).any():
            size = sizes[int(np.isinf(times.min(axis=0)).argmax())]
            raise InputError(
                f"no schedule fits {self.target.name} at {size} bytes: lower --max-size, or raise --max-scratch"
            )
        misfits = np.array([_misfit(schedule, sizes) for schedule in schedules])
        best = (times * misfits).min(axis=0)
        costs = np.array([self._costs(each, own, best, sizes) for each, own in zip(schedules, times, strict=True)])
        costs[np.isfinite(costs) & (misfits.min(axis=0) > 1)] = 1.0  # sizes too small for any get no plan of their own
        most = MAX_CLASSIC_FILES if is_classic(self.target) else None
        texts, plans = [], []
        for chosen, low, high, by_size in ranges(cover(costs, self._range_starts(sizes), most), sizes, times):
            plan, text = self._export(schedules[chosen], low, high, by_size)
            plans.append(plan)
            texts.append(text)
        # Only now, so that an interrupted export leaves the old plans whole. Old ones go first: a gap is harmless.
        for stale in (self.folder / "plans").iterdir():
            if _PLAN_NAME.fullmatch(stale.name) and f"plans/{stale.name}" not in {plan.file for plan in plans}:
                stale.unlink()
        for plan, text in zip(plans, texts, strict=True):
            write_atomically(self.folder / plan.file, text)
        return plans

    def _range_starts(self, sizes: list[int]) -> int:
        """At how many of the sizes a plan's range may begin."""
        if self.target.format != "mscclpp":
            return len(sizes)
        return 1 + sum(size < capacities.MIN_MESSAGE_BYTES for size in sizes[:-1])

    def _question(self) -> dict[str, Any]:
        budgets = {name: getattr(self.options, name) for name in ("in_place", "max_blocks", "max_scratch")}
        return super()._question() | {"target": self.target.name, **budgets}

    def _usable_times(self, schedule: Schedule, sizes: list[int]) -> Floats:
        """Infinite at sizes for which it would need too much scratch, or too long offsets."""
        times = times_at(schedule, np.array(sizes, float))
        for place in reversed(range(len(sizes))):
            try:
                write(schedule, self.target, replace(self.options, max_bytes=sizes[place]), Variant(None))
                break
            except LimitError:
                times[place] = np.inf
        return times

    def _lowered_times(self, schedule: Schedule, sizes: list[int], most: int) -> Floats:
        """Of the plan as it is lowered for its own size, with local costs."""
        exported = write_fastest(schedule, self.target, replace(self.options, max_bytes=most)).exported
        return np.array([expected_time(exported, schedule, self.target, size) for size in sizes])

    def _costs(self, schedule: Schedule, times: Floats, best: Floats, sizes: list[int]) -> Floats:
        """Schedules that tie in link time can be far apart once lowered, so it is the lowered plans that compete."""
        misfit = _misfit(schedule, sizes)
        costs = times * _FAR_BEHIND
        if len(near := np.flatnonzero(times * misfit <= best * _FAR_BEHIND)):
            span = slice(near[0], near[-1] + 1)
            costs[span] = self._lowered_times(schedule, sizes[span], sizes[int(np.isfinite(times).sum()) - 1])
        return np.maximum(costs, np.finfo(float).tiny) * misfit  # one rank takes no time

    def _export(self, schedule: Schedule, least: int, most: int, by_size: dict[int, float]) -> tuple[TunedPlan, str]:
        name = f"{self.collective}-{least}-{most}"
        file = f"plans/{name}.{'xml' if self.target.format == 'msccl' else 'json'}"
        self.announce(f"lowering and checking {file}", _SECONDS_PER_TRANSFER * schedule.transfer_count)
        options = replace(self.options, min_bytes=least, max_bytes=most, name=name)
        exported = write_fastest(schedule, self.target, options).exported
        check_export(exported, schedule, self.target, file)
        return TunedPlan(file, least, most, schedule.collective.size, by_size, exported.notes), exported.text


def _misfit(schedule: Schedule, sizes: list[int]) -> Floats:
    """A runtime cannot use a plan on a buffer too small to give each chunk an aligned piece."""
    least = _ALIGNMENT * schedule.chunks_per_shard * schedule.collective.largest_weight
    penalty: Floats = np.maximum(least / np.array(sizes, float), 1.0) ** 8
    return penalty
