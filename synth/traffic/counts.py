"""Reads a table of counts, as a spreadsheet, NumPy or a person writes one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from synth.errors import InputError
from synth.files.documents import brief
from synth.files.text import read_pasted

MOST_BYTES = 64 << 20
MOST_COUNT = 1 << 50
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WRAPPING = re.compile(r"^\s*(\w+\.)?(array|tensor)\(|,\s*(dtype|device)=.*$|[\[\]()]")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_counts(path: str | Path, names: Sequence[str], *, square: bool) -> list[int]:
    """A count for each of the ranks named, or (`square`) for each ordered pair of them, row by row."""
    size, rows = len(names), _rows(read_pasted(path, MOST_BYTES))
    first = next((place for place, row in enumerate(rows) if _is_data(row.cells)), len(rows))
    above, rows = rows[:first], rows[first:]
    expected = f"{size} rows of {size} counts" if square else f"{size} counts, in one row or one column"
    if not rows:
        raise InputError(f"{path} holds no counts: expected {expected}")
    across = square or (len(rows) <= 2 and len(rows[-1].cells) >= size > 2) or len(rows) == 1
    height, width = (size if square else 1, size) if across else (size, 1)
    numbering = [str(place) for place in range(width)]
    if len(rows) == height + 1 and rows[0].cells[-width:] == numbering:
        above, rows = rows[:1], rows[1:]
    if len(rows) != height:
        raise InputError(f"{path} has {len(rows)} rows from line {rows[0].line} on: expected {expected}")
    labelled = len(rows[0].cells) == width + 1
    for line, cells in rows:
        if len(cells) != width + labelled:
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells: expected {expected}, with no separators in a number"
            )
    if labelled:
        _check_labels(path, "first column", [row.cells[0] for row in rows], names if height > 1 else [])
    if above and across:
        _check_labels(path, "header", above[-1].cells[-width:], names)
    return [_count(path, line, cell) for line, cells in rows for cell in cells[-width:]]


def _rows(text: str) -> list[_Row]:
    rows = []
    for number, whole in enumerate(re.sub(r"\],[ \t]*\[", "]\v[", text).split("\n"), 1):
        for part in whole.split("#")[0].split("\v"):
            line = _WRAPPING.sub("", part).strip().strip("|")
            separator = next((mark for mark in "\t;|," if mark in line), None)
            cells = [cell.strip().strip("\"'").strip() for cell in line.split(separator)]
            while cells and not cells[-1]:
                cells.pop()
            while cells and not cells[0]:
                cells.pop(0)
            if any(cell.strip("-:") for cell in cells):
                rows.append(_Row(number, cells))
    return rows


def _is_data(cells: list[str]) -> bool:
    """Not a title or a header: all but a label is numbers, or there is at least a run of them."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers >= max(1, len(cells) - 1) or numbers > len(cells) / 2


def _check_labels(path: str | Path, where: str, labels: list[str], names: Sequence[str]) -> None:
    """Labels are not needed, but ones that name ranks or places must not contradict the order."""
    digits = [re.findall(r"\d+", label) for label in labels]
    if all(_NUMBER.fullmatch(label) for label in labels):
        in_order = labels in ([str(place + base) for place in range(len(labels))] for base in (0, 1))
    elif sorted(labels) == sorted(names):
        in_order = labels == list(names)
    else:
        keys = [[int(number[:18]) for number in found] for found in digits]
        in_order = not all(keys) or keys == sorted(keys)
    if not in_order:
        raise InputError(f"{path}: the {where}, {brief(labels)}, is not the ranks in order: reorder it, or remove it")


def _count(path: str | Path, line: int, cell: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}\.000", cell):
        raise InputError(f"{path}, line {line}: {cell} could be {cell[:-4]} or {cell[:-4]}000: write plain digits")
    value = float(cell) if _NUMBER.fullmatch(cell) else -1.0
    if not (0 <= value <= MOST_COUNT and value.is_integer()):
        raise InputError(
            f"{path}, line {line}: {brief(cell)} is not a count: write a whole number from 0 to 2^50, in plain digits"
        )
    return int(value)
