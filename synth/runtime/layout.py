"""Where a plan's chunks and cells lie, for one element count."""

from __future__ import annotations

import numpy as np

from synth.arrays import Ints, offsets_of
from synth.plan.plan import BUFFERS, NO_CELL, SCRATCH, Plan


class Layout:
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
        return int((self._scratch_starts(process) if buffer == SCRATCH else self.shard_starts(process, buffer))[-1])

    def cell_starts(self, process: int, cells: Ints) -> Ints:
        """Where each cell begins in its buffer."""
        starts, count = np.zeros_like(cells), self.plan.chunks_per_shard
        for buffer in range(BUFFERS):
            mine = (cells != NO_CELL) & (cells % BUFFERS == buffer)
            index = cells[mine] // BUFFERS
            if buffer == SCRATCH:
                starts[mine] = self._scratch_starts(process)[index]
            else:
                place, part = np.divmod(index, count)
                whole = self.shard_lengths[self.plan.shards_in(process, buffer)[place]]
                within = part * (whole // count) + np.minimum(part, whole % count)
                starts[mine] = self.shard_starts(process, buffer)[place] + within
        return starts

    def message_lengths(self, process: int) -> Ints:
        """The elements that each step moves."""
        chunks = self.plan.programs[process].chunks
        return np.diff(offsets_of(self.chunk_lengths(chunks.values))[chunks.offsets])

    def _scratch_starts(self, process: int) -> Ints:
        """A scratch cell is as long as the longest chunk that uses it."""
        program = self.plan.programs[process]
        cells = np.concatenate([program.src, program.other, program.dst])
        lengths = np.tile(self.chunk_lengths(program.chunks.values), 3)
        mine = (cells != NO_CELL) & (cells % BUFFERS == SCRATCH)
        index = cells[mine] // BUFFERS
        longest = np.zeros(index.max(initial=-1) + 1, np.int64)
        np.maximum.at(longest, index, lengths[mine])
        return offsets_of(longest)
