"""Checks the numbers and options that callers pass."""

from __future__ import annotations

import math
from numbers import Integral, Real

from synth.errors import InputError
from synth.files.documents import brief


def amount(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0 on, not {brief(value)}")
    return float(value)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise InputError(f"{name} must be a whole number from {least} to {2**31 - 1}, not {brief(value)}")
    return int(value)


def refuse_budgets(in_place: bool, max_blocks: int | None, max_scratch: int | str | None) -> None:
    if in_place or (max_blocks, max_scratch) != (None, None):
        raise InputError("--in-place, --max-blocks and --max-scratch are limits of a runtime: pass --target too")
