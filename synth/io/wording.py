"""Counts, lists and tables, as messages and reports write them."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def first_few(items: Sequence[object], most: int = 4) -> str:
    return ", ".join(map(str, items[:most])) + f" and {len(items) - most:,} more" * (len(items) > most)


def columns(title: str, rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignment, widths, strict=True)]
    return "\n".join([title, *("  ".join(["", *map(format, row, formats)]).rstrip() for row in rows)])


def table(title: str, rows: dict[str, str]) -> str:
    return columns(title, list(rows.items()), "<<")
