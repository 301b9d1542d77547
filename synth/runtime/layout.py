"""The lengths of a plan's shards and chunks in a run of some size."""

from __future__ import annotations

import numpy as np

from synth.arrays import Ints, offsets_of
from synth.program.plan.plan import Plan


class ShardLayout:
    """Lengths and offsets in elements. Shards go by weight; a shard's chunks differ by at most one element."""

    def __init__(self, plan: Plan, elements: int) -> None:
        """`elements` is the most in any rank's input or output. Shards are rounded down, but never to nothing."""
        self.plan = plan
        collective = plan.collective
        largest = int(collective.largest_weight)
        weights, kinds = np.unique(collective.weights, return_inverse=True)
        self.shard_lengths = np.array([max(1, elements * weight // largest) for weight in weights.tolist()])[kinds]

    def chunk_starts(self, shard: int) -> Ints:
        """Where each chunk begins in its shard, followed by where the last ends."""
        count = self.plan.chunks_per_shard
        return offsets_of(self.chunk_lengths(shard * count + np.arange(count)))

    def chunk_lengths(self, chunks: Ints) -> Ints:
        count = self.plan.chunks_per_shard
        whole = self.shard_lengths[chunks // count]
        lengths: Ints = whole // count + (chunks % count < whole % count)
        return lengths

    def shard_starts(self, process: int, buffer: int) -> Ints:
        """Where each shard begins in a process's INPUT or OUTPUT, followed by where the last ends."""
        return offsets_of(self.shard_lengths[self.plan.shards_in(process, buffer)])

    def buffer_length(self, process: int, buffer: int) -> int:
        return int(self.shard_starts(process, buffer)[-1])
