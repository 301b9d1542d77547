"""The second central type: a program for each process, with dependencies and no clock."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from synth.arrays import Ints, Ragged
from synth.model.collective.collective import Collective
from synth.program.slots import SCRATCH


class Op(IntEnum):
    SEND = 0  # message = src
    RECV = 1  # dst = message
    RECV_REDUCE = 2  # dst = reduce(src, message)
    COPY = 3  # dst = src
    REDUCE = 4  # dst = reduce(src, other)


RECEIVES = (Op.RECV, Op.RECV_REDUCE)
CONNECTED = (Op.SEND, *RECEIVES)
# The operations that use each column of slots.
OPS_USING = {
    "src": (Op.SEND, Op.RECV_REDUCE, Op.COPY, Op.REDUCE),
    "other": (Op.REDUCE,),
    "dst": (Op.RECV, Op.RECV_REDUCE, Op.COPY, Op.REDUCE),
}


@dataclass(frozen=True, eq=False)
class Program:
    """One row per step. A thread takes its steps in order; different threads run at the same time."""

    name: str
    scratch: int  # slots in the scratch buffer
    op: Ints
    thread: Ints  # stored as "lane"
    peer: Ints  # the program at the other end, or NO_PEER
    after: Ragged  # steps of this program that must finish first
    chunks: Ragged
    src: Ints  # beside each of `chunks.values`: a slot, or NO_SLOT
    other: Ints
    dst: Ints

    def __len__(self) -> int:
        return len(self.op)

    @cached_property
    def threads(self) -> Ragged:
        """The steps of each thread that has any."""
        numbers, dense = np.unique(self.thread, return_inverse=True)
        return Ragged.group(dense, len(numbers))


@dataclass(frozen=True, eq=False)
class Plan:
    """The ranks' programs in rank order, then one for each switch that reduces or multicasts."""

    collective: Collective
    chunks_per_shard: int
    programs: tuple[Program, ...]
    any_order: bool = False  # as in `Schedule`

    @property
    def chunk_count(self) -> int:
        return self.collective.shard_count * self.chunks_per_shard

    @property
    def step_count(self) -> int:
        return sum(map(len, self.programs))

    @cached_property
    def _shards(self) -> tuple[Ragged, ...]:
        sides = self.collective.sources, self.collective.sinks
        return tuple(self.collective.shards_by_rank(side, len(self.programs)) for side in sides)

    def shards_in(self, process: int, buffer: int) -> Ints:
        """The shards that make up a process's INPUT or OUTPUT, in order."""
        return self._shards[buffer][process]

    def chunks_at(self, process: int, buffer: int, indices: Ints) -> Ints:
        """The chunk that belongs in each of these slots of a process's INPUT or OUTPUT."""
        count = self.chunks_per_shard
        return self.shards_in(process, buffer)[indices // count] * count + indices % count

    def slot_count(self, process: int, buffer: int) -> int:
        if buffer == SCRATCH:
            return self.programs[process].scratch
        return len(self.shards_in(process, buffer)) * self.chunks_per_shard

    def describe(self, process: int, step: int | None = None) -> str:
        """A process, or one of its steps, as messages name it."""
        program = self.programs[process]
        who = f"rank {process}" if process < self.collective.rank_count else f"switch {program.name}"
        if step is None:
            return who
        op, chunks = Op(program.op[step]), program.chunks[step]
        listed = ", ".join(map(str, chunks[:4])) + (", ..." if len(chunks) > 4 else "")
        what = f"{op.name.lower()} of chunk{'s' * (len(chunks) > 1)} {listed}"
        if op in CONNECTED:
            what += f" {'to' if op == Op.SEND else 'from'} {self.describe(int(program.peer[step]))}"
        return f"{who} step {step} ({what})"
