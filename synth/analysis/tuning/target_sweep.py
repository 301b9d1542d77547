"""A sweep whose winners are written as another runtime's files, and held against the stock library."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from synth.analysis.prediction.verdict import Verdict, yardsticks
from synth.analysis.tuning.cover import Stretch, cover
from synth.analysis.tuning.deployment import Deployment
from synth.analysis.tuning.folder import ALL
from synth.analysis.tuning.guide import subject_files
from synth.analysis.tuning.sweep import Sweep, TunedPlan, byte_range
from synth.arrays import Bools, Floats
from synth.errors import InputError
from synth.gpu.choice import Lowering, seconds_to_choose, write_fastest
from synth.gpu.exporting import timer_of
from synth.gpu.files import check
from synth.gpu.msccl.runtimes import is_classic
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.notes import needs_notes
from synth.gpu.targets import ExportOptions, Target
from synth.io.output import check_output
from synth.io.units import format_size, size_ladder
from synth.model.collective.standard import ROOTED
from synth.schedule.retiming import times_at
from synth.schedule.schedule import Schedule

_SMALLEST = 1 << 10  # the first plan's range begins at 0, so it is held against the stock library from here on
_SECONDS_PER_TRANSFER = 6e-4  # to lower a plan, and to check it


@dataclass(frozen=True)
class TargetSweep(Sweep):
    target: Target
    options: ExportOptions
    deployment: Deployment  # of all the subjects in the folder
    cluster: str  # the hash of the whole model

    def __post_init__(self) -> None:
        if self.target.format == "mscclpp" and (largest := self.subject.sizes[-1]) > capacities.BUFFER_BYTES:
            raise InputError(
                f"MSCCL++'s 32-bit offsets do not reach {largest:,} bytes: pass a --max-size below 4GiB, such as 2GiB"
            )

    def question(self) -> dict[str, Any]:
        budgets = {name: getattr(self.options, name) for name in ("in_place", "max_blocks", "max_scratch")}
        cluster = {"cluster": self.cluster} if self.subject.axis else {}
        return super().question() | {"target": self.target.name, **budgets, **cluster}

    def begin(self) -> None:
        super().begin()
        for name in ("model.json", "chart.svg"):
            check_output(self.folder / name)

    def _facts(self) -> dict[str, Any]:
        label, _, fabric, _, axis, stride, groups = self.subject
        facts: dict[str, Any] = {"label": label, "ranks": self.subject.ranks, "axis": axis, "stride": stride}
        facts["for_all_groups"] = groups is not None
        if fabric.profile:
            (largest,) = yardsticks(fabric, self.subject.traffic(), self.target, self.subject.sizes[-1:])
            facts |= {"library": largest.library, "margin": largest.margin, "outside": largest.outside}
        return facts

    def _choose(self, schedules: list[Schedule], sizes: list[int]) -> list[TunedPlan]:
        fabric, collective = self.subject.fabric, self.subject.traffic()
        if fabric.profile and sizes[0] > _SMALLEST:
            sizes = size_ladder(_SMALLEST, sizes[0], 2)[:-1] + sizes
        schedules = [replace(each, fabric=fabric) for each in schedules]  # the question records only nodes and links
        lowerings = [self._lowered(schedule) for schedule in schedules]
        misfits = np.array([np.maximum(each.exported.multiple / np.array(sizes, float), 1.0) for each in lowerings])
        times = np.array([self._times(*pair, sizes) for pair in zip(schedules, lowerings, strict=True)])
        costs = times * misfits**8
        if np.isinf(costs.min(axis=0)).any():
            size = sizes[int(np.isinf(costs.min(axis=0)).argmax())]
            raise InputError(
                f"no schedule fits {self.target.name} at {size} bytes: lower --max-size, or raise --max-scratch"
            )
        costs[np.isfinite(costs) & (misfits.min(axis=0) > 1)] = 1.0  # sizes too small for any get no plan of their own
        stock = yardsticks(fabric, collective, self.target, sizes) if fabric.profile else []
        starts, files = self._range_starts(sizes), list[tuple[TunedPlan, str]]()
        room = self.deployment.room_for(self.subject)
        for stretch in cover(costs, starts, None if room is None else max(room, 1)):
            chosen = stretch.schedule
            files += self._files(schedules[chosen], lowerings[chosen], stretch, sizes, times[chosen], stock)
        plans = [replace(plan, advised=plan.advised and room != 0) for plan, _ in files]
        beside = self._table_file(plans) | subject_files(self.folder, self.subject, plans)
        self.deployment.add(self.subject, self.table(plans), {plan.file: text for plan, text in files}, beside)
        return plans

    def _range_starts(self, sizes: list[int]) -> int:
        """At how many of the sizes a plan's range may begin."""
        if self.target.format != "mscclpp":
            return len(sizes)
        return 1 + sum(size < capacities.MIN_MESSAGE_BYTES for size in sizes[:-1])

    def _lowered(self, schedule: Schedule) -> Lowering:
        activity = f"choosing the protocol and instances for {format_size(schedule.collective.size)}"
        self.announce(activity, seconds_to_choose(schedule))
        options = self.options if self.deployment.allows_packets else replace(self.options, free=("instances",))
        return write_fastest(schedule, self.target, options)

    def _times(self, schedule: Schedule, lowering: Lowering, sizes: list[int]) -> Floats:
        """Infinite at sizes for which it would need too much scratch, or too long offsets."""
        timer = timer_of(lowering.exported, schedule, self.target)
        times = np.maximum(list(map(timer.time, sizes)), np.finfo(float).tiny)
        wanted = np.array(sizes)
        is_free = self.target.format == "msccl" and self.options.max_scratch is None
        return np.where(is_free or wanted <= (lowering.exported.largest or np.inf), times, np.inf)

    def _files(
        self,
        schedule: Schedule,
        lowering: Lowering,
        stretch: Stretch,
        sizes: list[int],
        times: Floats,
        stock: list[Verdict],
    ) -> list[tuple[TunedPlan, str]]:
        """The stretch is cut wherever the plan begins or ceases to beat the stock library."""
        places, times = range(stretch.first, stretch.last + 1), times if schedule.fabric.profile else times * np.nan
        to_beat = np.array([each.time_to_beat for each in stock] or [np.inf] * len(sizes))
        advised = self._advised(times, to_beat, np.array(sizes) >= lowering.exported.multiple, places, sizes)
        files, whole = [], byte_range(sizes, stretch.first, stretch.last)
        self.announce(
            f"checking the plan up to {format_size(whole[1])}", _SECONDS_PER_TRANSFER * schedule.transfer_count
        )
        options = replace(lowering.exported.options, min_bytes=whole[0], max_bytes=whole[1])
        # The files of a stretch differ only in their names and ranges, so one check over all its sizes serves them.
        check(
            loaded := timer_of(lowering.exported.for_range(options), schedule, self.target).file,
            schedule.fabric,
        )
        for is_advised, run in groupby(places, advised.__getitem__):
            own = list(run)
            least, most = byte_range(sizes, own[0], own[-1])
            name = f"{self.subject.label}-{least}-{most}"
            file = f"{ALL}/{name}.{'xml' if self.target.format == 'msccl' else 'json'}"
            options = replace(lowering.exported.options, min_bytes=least, max_bytes=most, name=name)
            exported = lowering.exported.for_range(options)
            needs, listed = loaded.needs, [sizes[at] for at in own]
            theirs = {sizes[at]: time for at in own if stock and (time := stock[at].stock_time)}
            gains = [replace(stock[at], expected_time=float(times[at])).speedup_range for at in own if theirs]
            ends = [end for each in gains for end in each or ()]
            link, expected = (
                {size: time for size, time in zip(listed, each.tolist(), strict=True) if time >= 0}
                for each in (times_at(schedule, np.array(listed, float)), times[own])
            )
            notes = *exported.notes(), *needs_notes(needs)
            plan = TunedPlan(
                file, least, most, schedule.collective.size, link, notes, bool(is_advised),
                options.protocol, options.instances, exported.blocks, exported.multiple, expected, theirs, needs,
                (min(ends), max(ends)) if ends else None,
            )  # fmt: skip
            files.append((plan, exported.text))
        return files

    def _advised(self, times: Floats, to_beat: Floats, fits: Bools, places: range, sizes: list[int]) -> Bools:
        if self.target.format == "msccl" and self.subject.collective in ROOTED:
            return np.zeros(len(sizes), bool)  # a call with another root would get wrong data
        loses: Bools = times >= to_beat
        tail = slice(max(self._range_starts(sizes) - 1, places.start), places.stop)
        loses[tail] = loses[tail].any()
        for at in reversed(places[:-1]):  # a range needs a size that its chunks divide
            loses[at] = loses[at] if fits[at] else loses[at + 1]
        if is_classic(self.target):  # it loads so few files that each stretch can have only one
            runs = [list(run) for lost, run in groupby(places, loses.__getitem__) if not lost]
            loses[:] = ~np.isin(np.arange(len(sizes)), max(runs, key=len, default=[]))
        return ~loses
