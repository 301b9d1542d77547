"""Tables out, for spreadsheets and scripts."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from synth.io.text import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is an empty cell. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in (header, *rows))
    write_atomically(path, text.getvalue())


def _as_cell(value: object) -> object:
    runs = isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")))
    return f"'{value}" if runs else value
