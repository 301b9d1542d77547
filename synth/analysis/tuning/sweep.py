"""Solves a ladder of sizes, and lists the schedules that win somewhere with their ranges."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from synth.analysis.tuning.cover import cover
from synth.analysis.tuning.subjects import Subject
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
    # The others are for a GPU runtime's file.
    advised: bool = True  # whether it is among those that are loaded. Else its range is left to the stock library
    protocol: str | None = None
    instances: int | None = None
    blocks: int | None = None
    multiple: int | None = None  # bytes. The runtime takes a call of any type whose size is a multiple of this
    expected_times: dict[int, float] = field(default_factory=dict)  # by size, on a model with a profile
    stock_times: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    """For synth's communicator, which runs the schedules themselves."""

    subject: Subject
    solve: Callable[[list[int]], Iterator[tuple[int, Schedule]]]  # each size with its schedule, in any order
    folder: Path
    announce: Callable[[str, float], None]  # told what comes next, and about how many seconds it takes

    def run(self) -> tuple[TunedPlan, ...]:
        solved = self.subject.sizes
        plans = self._plans(self._solved(solved), sorted({*size_ladder(solved[0], solved[-1], 2), *solved}))
        self._write_table(plans)
        return tuple(plans)

    def _plans(self, schedules: list[Schedule], sizes: list[int]) -> list[TunedPlan]:
        times = np.array([times_at(schedule, np.array(sizes, float)) for schedule in schedules])
        stretches = cover(np.maximum(times, np.finfo(float).tiny))  # one rank takes no time
        notes = ("pass the folder as `plans` to synth.launch or synth.connect",)
        plans = []
        for chosen, first, last in stretches:
            size, by_size = schedules[chosen].collective.size, dict(zip(sizes, times[chosen].tolist(), strict=True))
            by_size = {each: by_size[each] for each in sizes[first : last + 1]}
            plans.append(TunedPlan(schedule_name(size), *byte_range(sizes, first, last), size, by_size, notes))
        return plans

    def _question(self) -> dict[str, Any]:
        """What the saved schedules depend on. The range is not part of it, so a sweep can be widened."""
        return {"hardware": hash_of(self.subject.fabric), "collective": self.subject.collective, "target": None}

    def _facts(self) -> dict[str, Any]:
        """What else the table records."""
        return {}

    def claim_folder(self) -> None:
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
            (self.folder / "schedules").mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use the folder {self.folder}: {error.strerror}") from None

    def _write_table(self, plans: list[TunedPlan]) -> None:
        table = {
            "format": "synth-tuning",
            "version": VERSION,
            "question": self._question(),
            **self._facts(),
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


def hash_of(fabric: Fabric) -> str:
    return hashlib.sha256(json.dumps(flat_links(fabric)).encode()).hexdigest()


def byte_range(sizes: list[int], first: int, last: int) -> tuple[int, int]:
    """Of a plan that is chosen at these places among the sizes."""
    return sizes[first - 1] + 1 if first else 0, sizes[last]


def claim_parent(folder: Path, question: dict[str, Any]) -> None:
    """For several collectives, each of which has a tuned folder inside it. They share these answers."""
    try:
        tables = sorted(folder.glob("*/table.json"))
        if (folder / "table.json").exists() or (folder.exists() and not tables and any(folder.iterdir())):
            raise InputError(f"{folder} holds other files, or one collective's plans: name a new or empty folder")
        for table in tables:
            asked = read_json(table).get("question")
            asked = {"cluster": asked.get("hardware")} | asked if isinstance(asked, dict) else {}
            if any(asked.get(key) != value for key, value in question.items()):
                raise InputError(f"{folder} was tuned for another model, target or placement: name a new folder")
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use the folder {folder}: {error.strerror}") from None
