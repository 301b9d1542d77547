"""What the commands that run many solves share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any


def add_effort(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--work-limit", type=float, default=1.0, metavar="UNITS", help="counted work for each solve (default 1)")
    add("--time-limit", type=float, default=30.0, metavar="SECONDS", help="cuts each solve short (default 30)")
    add("--seed", type=int, default=0, metavar="N", help="seed of the search (default 0)")


def effort(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("work_limit", "time_limit", "seed")}


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
