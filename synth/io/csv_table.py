"""Tables out, for spreadsheets and scripts, and in again where a study resumes."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from synth.errors import InputError
from synth.io.documents import brief, check_format
from synth.io.text import read_text, write_atomically

START_AGAIN = "write to another file, or delete it to start again"
_MOST_BYTES = 256 << 20
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is an empty cell. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in (header, *rows))
    write_atomically(path, text.getvalue())


def _as_cell(value: object) -> object:
    runs = isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")))
    return f"'{value}" if runs else value


def read_own_csv(path: str | Path, command: str, version: int, add: Callable[[dict[str, str]], None]) -> None:
    """Hand `add` each row of a file that a command wrote, perhaps saved again since. It may raise ValueError."""
    if not Path(path).is_file() or not (text := read_text(path, _MOST_BYTES).strip()):
        return
    reader = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count), restval="")
    no_row, found = f"no row of `synth {command}`", False
    try:
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        for written in reader:
            cells = {name: cell.strip() for name, cell in written.items() if name}
            if any(cells.values()):
                check_format({**cells, "version": count_in(cells, "version")}, command, version, str(path))
                add(cells)
                found = True
    except KeyError as error:
        raise InputError(f"{path}, line 1: the header has no column `{error.args[0]}`: {START_AGAIN}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {reader.line_num}: {no_row}, as {error}: {START_AGAIN}") from None
    if not found:
        raise InputError(f"{path} holds {no_row}: {START_AGAIN}")


def seconds_in(cells: dict[str, str], name: str) -> float | None:
    if not cells[name]:
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(cells[name])) < math.inf:
            return seconds
    raise ValueError(f"`{name}` is {brief(cells[name])}, not seconds such as 0.002")


def count_in(cells: dict[str, str], name: str) -> int:
    if not cells[name].isdecimal():
        raise ValueError(f"`{name}` is {brief(cells[name])}, not a whole number")
    return int(cells[name])
