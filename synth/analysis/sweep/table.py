"""A sweep's tidy table, and the CSV file from which it resumes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from synth.errors import InputError
from synth.io.csv_table import START_AGAIN, read_own_csv, seconds_in, write_csv

VERSION = 1
SYNTH, BOUND, BASELINES = "synth", "bound", "baselines"
SOLVED = "solved"
COLUMNS = (
    "seed", "algorithm", "time", "status", "faults", "work_limit", "time_limit", "synth_version", "solve", "format",
    "version",
)  # fmt: skip


class Timing(NamedTuple):
    algorithm: str
    time: float | None
    status: str
    faults: str


@dataclass(frozen=True, eq=False)
class SweepTable:
    title: str
    parameters: tuple[str, ...]
    rows: list[dict[str, Any]]  # by point, seed and algorithm: the parameters' values, and then `COLUMNS`
    asked: tuple[str, ...]  # the algorithms that were named

    def times(self) -> dict[tuple[Any, ...], dict[str, list[float]]]:
        """By point and algorithm, those of the seeds that have one."""
        found: dict[tuple[Any, ...], dict[str, list[float]]] = {}
        for row in self.rows:
            point = found.setdefault(tuple(row[name] for name in self.parameters), {})
            if row["time"] is not None:
                point.setdefault(row["algorithm"], []).append(row["time"])
        return found

    def save(self, path: str | Path) -> None:
        write_csv(path, (*self.parameters, *COLUMNS), (list(row.values()) for row in self.rows))


def saved_timings(path: str | Path, solves: Iterable[str]) -> dict[str, list[Timing]]:
    """By solve, what an earlier run found. A file with any other solve is refused, since its rows would be lost."""
    found, known = defaultdict[str, dict[str, Timing]](dict), set(solves)

    def add(cells: dict[str, str]) -> None:
        if cells["solve"] not in known:
            raise InputError(
                f"{path} has rows that are no part of this sweep, for another model, value, limit or version of synth: "
                + START_AGAIN
            )
        timing = Timing(cells["algorithm"], seconds_in(cells, "time"), cells["status"], cells["faults"])
        found[cells["solve"]][timing.algorithm] = timing

    read_own_csv(path, "sweep", VERSION, add)
    return {solve: list(timings.values()) for solve, timings in found.items()}
