"""The central type: timed transfers that carry out a collective on a fabric."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged, offsets_of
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

    @property
    def chunk_count(self) -> int:
        return self.collective.shard_count * self.chunks_per_shard

    @property
    def transfer_count(self) -> int:
        return len(self.orbit) * self.symmetry.order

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
        )
        return whole.take(np.argsort(whole.start, kind="stable"))
