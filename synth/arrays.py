"""Array types shared by every layer. Large things are NumPy columns, never an object per row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
# A kernel is compiled for the number of dimensions that its annotations give: one, unless stated.
IntMatrix = Annotated[Ints, 2]
FloatMatrix = Annotated[Floats, 2]
BoolMatrix = Annotated[Bools, 2]


def offsets_of(lengths: Ints) -> Ints:
    """Where each of several consecutive runs begins, followed by where the last ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of integers of unequal length: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    values: Ints

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[int]]) -> Ragged:
        listed = list(rows)
        lengths = np.fromiter(map(len, listed), np.int64, len(listed))
        return cls(offsets_of(lengths), np.fromiter(chain.from_iterable(listed), np.int64))

    @classmethod
    def group(cls, keys: Ints, rows: int) -> Ragged:
        """Row `r` lists, in order, the positions at which `keys` is `r`."""
        return cls(offsets_of(np.bincount(keys, minlength=rows)), np.argsort(keys, kind="stable"))

    @classmethod
    def runs(cls, keys: Ints, values: Ints) -> Ragged:
        """A row of `values` for each run of equal `keys`, none of which is negative."""
        return cls(np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys)), values)

    @classmethod
    def joined(cls, parts: Sequence[Ragged]) -> Ragged:
        none = np.zeros(0, np.int64)
        lengths = np.concatenate([none, *(part.lengths for part in parts)])
        return cls(offsets_of(lengths), np.concatenate([none, *(part.values for part in parts)]))

    @classmethod
    def singles(cls, values: Ints) -> Ragged:
        return cls(np.arange(len(values) + 1), values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def row_of_value(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def firsts(self) -> Ints:
        """The first value of each row. No row may be empty."""
        return self.values[self.offsets[:-1]]

    def span(self, first: int, last: int) -> Ints:
        """The values of the rows `first .. last - 1`."""
        return self.values[self.offsets[first] : self.offsets[last]]

    def padded(self) -> Ints:
        """As a matrix, with -1 past the end of each row."""
        table, row = np.full((len(self), self.lengths.max(initial=1)), -1), self.row_of_value
        table[row, np.arange(len(row)) - self.offsets[row]] = self.values
        return table

    def membership(self, width: int) -> Bools:
        """Row by value: whether the row holds it."""
        held = np.zeros((len(self), width), bool)
        held[self.row_of_value, self.values] = True
        return held

    def take(self, rows: Ints) -> Ragged:
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        offsets = offsets_of(lengths)
        positions = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(offsets, self.values[positions])

    def where(self, kept: Bools) -> Ragged:
        """The same rows, with only the `kept` values."""
        return Ragged(offsets_of(kept.astype(np.int64))[self.offsets], self.values[kept])

    def tolist(self) -> list[list[int]]:
        values, offsets = self.values.tolist(), self.offsets.tolist()
        return [values[offsets[row] : offsets[row + 1]] for row in range(len(self))]
