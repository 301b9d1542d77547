"""Solves a ladder of sizes, and lists the schedules that win somewhere with their ranges."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from synth.analysis.tuning.cover import Stretch, cover
from synth.arrays import Floats
from synth.errors import InputError
from synth.io.documents import check_format, read_json
from synth.io.text import write_atomically
from synth.io.units import size_ladder
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.flat import flat_links
from synth.runtime.tuning_table import VERSION, schedule_name
from synth.schedule.retiming import times_at
from synth.schedule.schedule import Schedule
from synth.schedule.storage import load_schedule, save_schedule
from synth.verify.schedule import verify_schedule

STEP = 4  # between the sizes solved for; schedules are compared at every doubling


@dataclass(frozen=True)
class TunedPlan:
    file: str  # within the folder
    min_bytes: int
    max_bytes: int  # inclusive
    solved_for: int
    predicted_times: dict[int, float]  # by size: the schedule's link time
    notes: tuple[str, ...]  # how to load it, and when the runtime would not use it


@dataclass(frozen=True)
class Sweep:
    """For synth's communicator, which runs the schedules themselves."""

    fabric: Fabric
    collective: str
    smallest: int
    largest: int
    solve: Callable[[list[int]], Iterator[tuple[int, Schedule]]]  # each size with its schedule, in any order
    folder: Path
    announce: Callable[[str, float], None]  # told what comes next, and about how many seconds it takes

    _SUBFOLDERS: ClassVar[tuple[str, ...]] = ("schedules",)

    def run(self) -> tuple[TunedPlan, ...]:
        self._claim_folder()
        schedules = self._solved(size_ladder(self.smallest, self.largest, STEP))
        plans = self._plans(schedules, size_ladder(self.smallest, self.largest, 2))
        self._write_table(plans)
        return tuple(plans)

    def _plans(self, schedules: list[Schedule], sizes: list[int]) -> list[TunedPlan]:
        times = np.array([times_at(schedule, np.array(sizes, float)) for schedule in schedules])
        stretches = cover(np.maximum(times, np.finfo(float).tiny))  # one rank takes no time
        notes = ("pass the folder as `plans` to synth.launch or synth.connect",)
        plans = []
        for chosen, least, most, by_size in ranges(stretches, sizes, times):
            size = schedules[chosen].collective.size
            plans.append(TunedPlan(schedule_name(size), least, most, size, by_size, notes))
        return plans

    def _question(self) -> dict[str, Any]:
        """What the saved schedules depend on. The range is not part of it, so a sweep can be widened."""
        hardware = hashlib.sha256(json.dumps(flat_links(self.fabric)).encode()).hexdigest()
        return {"hardware": hardware, "collective": self.collective, "target": None}

    def _claim_folder(self) -> None:
        table = self.folder / "table.json"
        try:
            if table.exists():
                document = read_json(table)
                check_format(document, "tuning", VERSION, str(table))
                if document.get("question") != self._question():
                    raise InputError(
                        f"{self.folder} was tuned for another model, collective, target, placement or budget: "
                        "name a new folder"
                    )
            elif self.folder.exists() and any(self.folder.iterdir()):
                raise InputError(f"{self.folder} holds other files: name a new or empty folder")
            else:
                self.folder.mkdir(exist_ok=True)
                self._write_table([])
            for name in self._SUBFOLDERS:
                (self.folder / name).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use the folder {self.folder}: {error.strerror}") from None

    def _write_table(self, plans: list[TunedPlan]) -> None:
        table = {
            "format": "synth-tuning",
            "version": VERSION,
            "question": self._question(),
            "plans": list(map(asdict, plans)),
        }
        write_atomically(self.folder / "table.json", json.dumps(table, indent=2) + "\n")

    def _solved(self, sizes: list[int]) -> list[Schedule]:
        paths = {size: self.folder / schedule_name(size) for size in sizes}
        schedules = {size: load_schedule(path) for size, path in paths.items() if path.exists()}
        for schedule in schedules.values():
            verify_schedule(schedule)
        for size, schedule in self.solve([size for size in sizes if size not in schedules]):
            save_schedule(schedule, paths[size])
            schedules[size] = schedule
        return [schedules[size] for size in sizes]


def ranges(
    stretches: list[Stretch], sizes: list[int], times: Floats
) -> Iterator[tuple[int, int, int, dict[int, float]]]:
    """Each stretch's schedule, its least and most bytes, and its times by size."""
    for chosen, first, last in stretches:
        by_size = {sizes[place]: float(times[chosen, place]) for place in range(first, last + 1)}
        yield chosen, sizes[first - 1] + 1 if first else 0, sizes[last], by_size
