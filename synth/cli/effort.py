"""The flags of the commands that run many solves."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any


def add_effort(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--work-limit", type=float, default=1.0, metavar="UNITS", help="counted work for each solve (default 1)")
    add("--time-limit", type=float, default=30.0, metavar="SECONDS", help="cuts each solve short (default 30)")
    add("--seed", type=int, default=0, metavar="N", help="seed of the search (default 0)")


def effort(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("work_limit", "time_limit", "seed")}
