"""The operations that a reduction may use, and the element types that each takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from synth.errors import InputError
from synth.files.documents import brief, suggestion
from synth.runtime.transport import Array, Fold

# By name: the function, and NumPy's kinds of element that it takes.
_NAMED = {
    "sum": (np.add, "biufc"),
    "prod": (np.multiply, "biufc"),
    "min": (np.minimum, "biuf"),
    "max": (np.maximum, "biuf"),
    "mean": (np.add, "fc"),
    "land": (np.logical_and, "biu"),
    "lor": (np.logical_or, "biu"),
    "lxor": (np.logical_xor, "biu"),
    "band": (np.bitwise_and, "biu"),
    "bor": (np.bitwise_or, "biu"),
    "bxor": (np.bitwise_xor, "biu"),
}


@dataclass(frozen=True)
class Operation:
    """A user's reduction: `function(a, b)` gives their fold, element by element, and must be associative."""

    function: Callable[[Array, Array], Any]
    commutative: bool = True


Op = str | Operation | Callable[[Array, Array], Any]


class Reduction(NamedTuple):
    name: str
    fold: Fold
    in_rank_order: bool = False


def kind_of(dtype: np.dtype[Any]) -> str:
    kind = "f" if dtype.name == "bfloat16" else dtype.kind
    if kind not in "biufc":
        raise InputError(f"arrays of {dtype} cannot be sent: use bool, integers, floats or complex numbers")
    return kind


def reduction(op: Op, dtype: np.dtype[Any]) -> Reduction:
    if isinstance(op, str):
        name = op.strip().lower()
        if name not in _NAMED:
            raise InputError(f"unknown operation {brief(op)}: {suggestion(name, _NAMED)}")
        ufunc, kinds = _NAMED[name]
        if kind_of(dtype) not in kinds:
            raise InputError(f"{name} is not defined on {dtype}: convert the array first")
        return Reduction(name, ufunc)
    operation = op if isinstance(op, Operation) else Operation(op)
    if not callable(function := operation.function):
        raise InputError(f"{brief(op)} is no operation: give a name such as 'sum', or a function of two arrays")

    def fold(first: Array, second: Array, out: Array) -> None:
        operands = first.view(), second.view()
        for operand in operands:
            operand.flags.writeable = False  # peers read the same memory
        np.copyto(out, function(*operands))

    name = getattr(function, "__qualname__", getattr(function, "__name__", type(function).__name__))
    return Reduction(f"{name}()" + " in rank order" * (not operation.commutative), fold, not operation.commutative)
