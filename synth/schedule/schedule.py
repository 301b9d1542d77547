"""The central type: timed transfers that carry out a collective on a fabric."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from synth.arrays import Bools, Floats, IntMatrix, Ints, Ragged, offsets_of
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.symmetry import Symmetry, rename_chunks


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


@dataclass(frozen=True, eq=False)
class Schedule:
    """The transfers are those of `orbit` and their images under `symmetry`."""

    fabric: Fabric
    collective: Collective
    chunks_per_shard: int
    orbit: Transfers
    symmetry: Symmetry
    time: float  # its link time: seconds to the last arrival
    bound: Bound
    stage: str  # what found it
    rules: Rules = field(default_factory=Rules)
    any_order: bool = False  # ranks may reduce in different orders, so their floating-point results can differ
    made_with: Mapping[str, Any] | None = None  # the version, seed and limits of the search that found it

    @property
    def chunk_count(self) -> int:
        return self.collective.shard_count * self.chunks_per_shard

    @property
    def transfer_count(self) -> int:
        return len(self.orbit) * self.symmetry.order

    @property
    def file_version(self) -> int:
        """The first version of the schedule and transfer-list formats that can hold it."""
        return 2 if self.any_order or self.orbit.scratch is not None else 1

    @cached_property
    def transfers(self) -> Transfers:
        """Every transfer, in order of start. A transfer's step is its row here."""
        orbit, elements = self.orbit, self.symmetry.elements
        order = len(elements)
        chunks = rename_chunks(
            elements,
            np.arange(order)[:, None],
            orbit.chunks.values,
            self.fabric.rank_count,
            self.collective.rank_digits if order > 1 else 0,
            self.chunk_count,
        )
        whole = Transfers(
            elements[:, orbit.src].ravel(),
            elements[:, orbit.dst].ravel(),
            Ragged(offsets_of(np.tile(orbit.via.lengths, order)), elements[:, orbit.via.values].ravel()),
            Ragged(offsets_of(np.tile(orbit.chunks.lengths, order)), chunks.ravel()),
            np.tile(orbit.reduce, order),
            np.tile(orbit.start, order),
            None if orbit.scratch is None else np.tile(orbit.scratch, (order, 1)),
        )
        return whole.take(np.argsort(whole.start, kind="stable"))
