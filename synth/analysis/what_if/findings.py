"""A what-if study's rows, their ranking, and the CSV file from which a study resumes."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

from synth.errors import InputError
from synth.io.csv_table import write_csv
from synth.io.documents import brief, check_format
from synth.io.text import read_text

VERSION = 1
NOISE = 0.01  # a solve stops this close to its bound, so a smaller difference means nothing
TIMES = ("old", "ring", "multi_ring", "fresh", "bound")
PENDING, SOLVED, CUT_APART, RANK_LOST, ROOT_LOST = "pending", "solved", "cut apart", "rank lost", "root lost"
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class ChangeRow:
    """Times are seconds of link time, or None where there is no such schedule."""

    change: str
    action: str
    part: str
    alike: int
    status: str
    old: float | None = None
    ring: float | None = None
    multi_ring: float | None = None
    fresh: float | None = None
    bound: float | None = None
    proven: bool = False  # the best possible time differs from the starting point's by more than the noise


@dataclass(frozen=True)
class WhatIf:
    start: ChangeRow
    faults: tuple[ChangeRow, ...]  # the worst first
    upgrades: tuple[ChangeRow, ...]  # the best first

    @classmethod
    def ranked(cls, start: ChangeRow, rows: Iterable[ChangeRow]) -> WhatIf:
        """Faults go by the damage that bounds prove, and only then by what was found, which an unlucky search adds to.

        A lost rank leaves another collective, whose time says nothing of damage: those come last.
        """

        def harm(row: ChangeRow) -> tuple[bool, bool, float, float]:
            proven = round((row.bound or 0) / start.fresh, 3) if row.proven and start.fresh else 0.0
            return row.status in (RANK_LOST, ROOT_LOST), row.status != CUT_APART, -proven, -(row.fresh or 0)

        rows = list(rows)
        faults = sorted((row for row in rows if row.action in ("drop", "slow")), key=harm)
        upgrades = [row for row in rows if row.action.startswith("double")]
        upgrades.sort(key=lambda row: (row.fresh or math.inf, row.action != "double", row.alike))
        return cls(start, tuple(faults), tuple(upgrades))

    def by(self, schedule: str) -> WhatIf:
        """With the faults ranked by the time of `old`, `ring` or `multi_ring`. They come ranked for `fresh`."""

        def harm(row: ChangeRow) -> tuple[bool, float]:
            return row.status in (RANK_LOST, ROOT_LOST), -(getattr(row, schedule) or math.inf)

        return self if schedule == "fresh" else replace(self, faults=tuple(sorted(self.faults, key=harm)))

    @property
    def rows(self) -> tuple[ChangeRow, ...]:
        return self.start, *self.faults, *self.upgrades


_HEADER = (*(field.name for field in fields(ChangeRow)), "format", "version", "question")


def save_rows(path: str | Path, study: WhatIf, question: str) -> None:
    write_csv(path, _HEADER, ([*astuple(row), "synth-whatif", VERSION, question] for row in study.rows))


def saved_rows(path: str | Path, question: str) -> dict[str, ChangeRow]:
    """By change, the rows of an earlier run that was asked the same."""
    if not Path(path).is_file() or not (text := read_text(path, _MOST_BYTES).strip()):
        return {}
    advice = "write to another file, or delete it to start again"
    reader = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count), restval="")
    rows = {}
    try:
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        for written in reader:
            cells = {name: cell.strip() for name, cell in written.items() if name}
            if any(cells.values()):
                check_format({**cells, "version": _count(cells, "version")}, "whatif", VERSION, str(path))
                if cells["question"] != question:
                    raise InputError(f"{path} answers another question ({cells['question']}): {advice}")
                rows[cells["change"]] = _row_of(cells)
    except KeyError as error:
        raise InputError(f"{path}, line 1: the header has no column `{error.args[0]}`: {advice}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {reader.line_num}: no row of `synth whatif`, as {error}: {advice}") from None
    if not rows:
        raise InputError(f"{path} holds no row of `synth whatif`: {advice}")
    return rows


def _row_of(cells: dict[str, str]) -> ChangeRow:
    if (status := cells["status"]) not in (PENDING, SOLVED, CUT_APART, RANK_LOST, ROOT_LOST):
        raise ValueError(f"{brief(status)} is no `status`")
    old, ring, rings, fresh, bound = (_seconds(cells, name) for name in TIMES)
    if status == SOLVED and (not fresh or bound is None):
        raise ValueError("it is solved but lacks `fresh` or `bound`")
    labels = cells["change"], cells["action"], cells["part"], _count(cells, "alike"), status
    return ChangeRow(*labels, old, ring, rings, fresh, bound)


def _seconds(cells: dict[str, str], name: str) -> float | None:
    if not cells[name]:
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(cells[name])) < math.inf:
            return seconds
    raise ValueError(f"`{name}` is {brief(cells[name])}, not seconds such as 0.002")


def _count(cells: dict[str, str], name: str) -> int:
    if not cells[name].isdecimal():
        raise ValueError(f"`{name}` is {brief(cells[name])}, not a whole number")
    return int(cells[name])
