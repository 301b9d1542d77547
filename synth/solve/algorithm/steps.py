"""Transfers that have an order and no times, and which of them must wait for which."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, IntMatrix, Ints, Ragged
from synth.schedule.timing import number_slots

READ, REDUCE, COPY = range(3)


class SlotAccesses(NamedTuple):
    """Every hop's read and write, by slot and then by step. Within a step, reads come first."""

    slot: Ints
    step: Ints
    kind: Ints  # READ, REDUCE or COPY
    hop: Ints


class SlotRuns(NamedTuple):
    """A run is a slot's consecutive reads, its consecutive reductions, or one copy. Its members have no order."""

    reads: Ints  # by hop: its run
    writes: Ints
    before: Ints  # by run: the slot's run before it, or -1
    last_step: Ints  # by run
    kind: Ints


@dataclass(frozen=True, eq=False)
class UntimedTransfers:
    """One row per transfer, in order of step. A transfer carries what its sender held before its step."""

    node_count: int
    src: Ints
    dst: Ints
    chunks: Ragged
    reduce: Bools
    step: Ints
    content: Ints  # beside `chunks.values`: equal wherever two hops of a chunk carry the same sum
    scratch: IntMatrix | None = None  # as in `Transfers`

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def accesses(self) -> SlotAccesses:
        row, hops = self.chunks.row_of_value, np.arange(len(self.chunks.values))
        scratch = None if self.scratch is None else self.scratch[row]
        slot = number_slots(self.chunks.values, self.src[row], self.dst[row], self.node_count, scratch).ravel()
        step, kind = np.tile(self.step[row], 2), np.append(0 * hops + READ, np.where(self.reduce[row], REDUCE, COPY))
        order = np.lexsort((kind != READ, step, slot))
        return SlotAccesses(slot[order], step[order], kind[order], np.tile(hops, 2)[order])

    @cached_property
    def runs(self) -> SlotRuns:
        slot, step, kind, hop = self.accesses
        same_slot = np.diff(slot, prepend=-1) == 0
        begins = ~same_slot | (kind == COPY) | (kind != np.roll(kind, 1))
        by_hop = np.empty((2, len(hop) // 2), np.int64)
        by_hop[(kind != READ).astype(np.int64), hop] = np.cumsum(begins) - 1
        before = np.where(same_slot[begins], np.arange(begins.sum()) - 1, -1)
        return SlotRuns(by_hop[0], by_hop[1], before, step[np.roll(begins, -1)], kind[begins])

    def canonical(self) -> UntimedTransfers:
        """With each step as early as its slots allow, and in one order however independent transfers were listed."""
        runs = self.runs
        touched = np.stack([runs.reads, runs.writes], axis=1).ravel()
        own, awaited, done = touched.tolist(), runs.before[touched].tolist(), [-1] * (len(runs.before) + 1)
        steps, levels = Ragged.runs(self.step, self.step), []
        for first, last in pairwise((2 * self.chunks.offsets[steps.offsets]).tolist()):
            levels.append(level := 1 + max(map(done.__getitem__, awaited[first:last])))
            for run in own[first:last]:
                done[run] = max(done[run], level)
        step = np.repeat(levels, steps.lengths)
        order = np.lexsort((self.reduce, self.chunks.firsts, self.src, (self.dst - self.src) % self.node_count, step))
        content = Ragged(self.chunks.offsets, self.content).take(order).values
        return UntimedTransfers(
            self.node_count, self.src[order], self.dst[order], self.chunks.take(order), self.reduce[order],
            step[order], content,
        )  # fmt: skip

    def chunk_by_chunk(self, chosen: Bools) -> UntimedTransfers:
        """With a transfer for each chunk of the chosen ones."""
        row = self.chunks.row_of_value
        begins = np.flatnonzero(chosen[row] | (np.diff(row, prepend=-1) > 0))
        chunks, row = Ragged(np.append(begins, len(row)), self.chunks.values), row[begins]
        return UntimedTransfers(
            self.node_count, self.src[row], self.dst[row], chunks, self.reduce[row], self.step[row], self.content
        )
