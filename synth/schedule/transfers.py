"""Transfers, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synth.arrays import Bools, Floats, IntMatrix, Ints, Ragged


@dataclass(frozen=True, eq=False)
class Transfers:
    """One row per transfer. Nodes are indices into the fabric's."""

    src: Ints
    dst: Ints
    via: Ragged  # the switches passed through
    chunks: Ragged
    reduce: Bools  # reduces into the receiver's slots; otherwise overwrites them
    start: Floats
    # A relay keeps what it passes on apart from its own data. By transfer: the scratch slots that it reads and writes,
    # where 0 is the chunk's own slot. None if all are.
    scratch: IntMatrix | None = None

    @classmethod
    def none(cls) -> Transfers:
        empty, rows = np.zeros(0, np.int64), Ragged.from_rows([])
        return cls(empty, empty, rows, rows, empty.astype(bool), empty.astype(float))

    def __len__(self) -> int:
        return len(self.src)

    def take(self, rows: Ints) -> Transfers:
        return Transfers(
            self.src[rows],
            self.dst[rows],
            self.via.take(rows),
            self.chunks.take(rows),
            self.reduce[rows],
            self.start[rows],
            None if self.scratch is None else self.scratch[rows],
        )

    def in_order(self) -> Transfers:
        return self.take(np.argsort(self.start, kind="stable"))

    @classmethod
    def joined(cls, parts: Sequence[Transfers]) -> Transfers:
        """Of one or more parts. Either all have scratch slots, or none."""
        scratch = [part.scratch for part in parts if part.scratch is not None]
        return cls(
            np.concatenate([part.src for part in parts]),
            np.concatenate([part.dst for part in parts]),
            Ragged.joined([part.via for part in parts]),
            Ragged.joined([part.chunks for part in parts]),
            np.concatenate([part.reduce for part in parts]),
            np.concatenate([part.start for part in parts]),
            np.concatenate(scratch) if scratch else None,
        )
