"""Checks the numbers and options that callers pass."""

import logging
import math
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from synth.errors import InputError
from synth.io.documents import brief


def amount(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0 on, not {brief(value)}")
    return float(value)


def whole_number(name: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {brief(value)}")
    return int(value)


def optional(name: str, value: object, least: int, most: int = 2**31 - 1) -> int | None:
    return None if value is None else whole_number(name, value, least, most)


def plain(value: Any, depth: int = 16) -> Any:
    """A caller's mappings and lists, with Python's numbers and lists in place of NumPy's, and paths as text."""
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping) and depth:
        return {key: plain(each, depth - 1) for key, each in value.items()}
    return [plain(each, depth - 1) for each in value] if isinstance(value, list | tuple) and depth else value


def unused(given: Mapping[str, object], reason: str) -> None:
    """Say which of these options were given in vain. That is no error, since released programs may pass them."""
    if names := [name for name, value in given.items() if value]:
        logging.getLogger(__name__).warning(
            "%s %s no effect: %s", " and ".join(names), "has" if len(names) == 1 else "have", reason
        )


def refuse_budgets(in_place: bool, max_blocks: int | None, max_scratch: int | str | None) -> None:
    if in_place or (max_blocks, max_scratch) != (None, None):
        raise InputError("--in-place, --max-blocks and --max-scratch are limits of a runtime: pass --target too")
