"""Everything that is fixed before the search chooses routes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Floats, Ints
from synth.model.collective.collective import AllToAll, Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.solve.problem.network import Network


@dataclass(frozen=True, eq=False)
class Problem:
    """A collective cut into chunks, on a network. Only one chunk of each orbit is routed.

    The solver numbers those from 0; `chunk_ids` gives their ids in the collective.
    """

    network: Network
    collective: Collective
    rules: Rules
    chunks_per_shard: int

    @property
    def fabric(self) -> Fabric:
        return self.network.fabric

    @property
    def total_chunks(self) -> int:
        return self.collective.shard_count * self.chunks_per_shard

    @cached_property
    def chunk_ids(self) -> Ints:
        if self.network.symmetry.order == 1:
            return np.arange(self.total_chunks)
        each = self.total_chunks // self.fabric.rank_count
        return (self.network.leaders[:, None] * each + np.arange(each)).ravel()

    @cached_property
    def shard(self) -> Ints:
        return self.chunk_ids // self.chunks_per_shard

    @cached_property
    def size(self) -> Floats:
        return self.collective.shard_bytes[self.shard] / self.chunks_per_shard

    @cached_property
    def home(self) -> Ints:
        """A root for each chunk: its only source, else one of its sinks, shared out evenly."""
        collective, groups = self.collective, self.collective.groups
        place = self.chunk_ids % self.chunks_per_shard * collective.sink_counts[self.shard] // self.chunks_per_shard
        sink = groups.values[groups.offsets[collective.sinks[self.shard]] + place]
        source = groups.firsts[collective.sources[self.shard]]
        return np.where(collective.source_counts[self.shard] == 1, source, sink)


def least_hops(collective: Collective) -> int:
    """About how many hops one chunk per shard takes, relays aside."""
    if isinstance(collective, AllToAll):
        return collective.shard_count
    return int(np.maximum(collective.source_counts + collective.sink_counts - 2, 1).sum())
