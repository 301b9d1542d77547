"""What a reduction computes: a named operation, or a user's function."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from synth.errors import InputError
from synth.io.documents import brief
from synth.runtime.operations import OPERATIONS, operation_named
from synth.runtime.transport import Array, Reducer


@dataclass(frozen=True)
class Operation:
    """A user's reduction: `function(a, b)` gives their reduction, element by element, and must be associative."""

    function: Callable[[Array, Array], Any]
    commutative: bool = True


ReduceOp = str | Operation | Callable[[Array, Array], Any]


class Reduction(NamedTuple):
    name: str
    reducer: Reducer
    in_rank_order: bool = False


def key_of(op: ReduceOp) -> Hashable:
    """A function that cannot be hashed goes by its identity. The routine under this key keeps it alive."""
    try:
        hash(op)
    except TypeError:
        return (id(op.function), op.commutative) if isinstance(op, Operation) else (id(op), True)
    return op


def reduction(op: ReduceOp, dtype: np.dtype[Any]) -> Reduction:
    if isinstance(op, str):
        name = operation_named(op, dtype)
        return Reduction(name, OPERATIONS[name][0])
    operation = op if isinstance(op, Operation) else Operation(op)
    if not callable(function := operation.function):
        raise InputError(f"{brief(op)} is no operation: give a name such as 'sum', or a function of two arrays")

    def reducer(first: Array, second: Array, out: Array) -> None:
        operands = first.view(), second.view()
        for operand in operands:
            operand.flags.writeable = False  # peers read the same memory
        result = function(*operands)
        if np.shape(result) != out.shape:  # which NumPy might broadcast, to a result that depends on the plan
            raise InputError(
                f"{name}() got two pieces of {len(out)} elements and returned {brief(result)}: "
                "reduce element by element"
            )
        np.copyto(out, result)

    name = getattr(function, "__qualname__", getattr(function, "__name__", type(function).__name__))
    return Reduction(f"{name}()" + " in rank order" * (not operation.commutative), reducer, not operation.commutative)
