"""A collective as a precondition and a postcondition on shards."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints, Ragged
from synth.errors import InputError

MOST_SHARDS_LISTED = 1 << 24


@dataclass(frozen=True, eq=False)
class Collective:
    """Each shard is the reduction of its sources' contributions, and must end at each of its sinks.

    A rank's input is the shards it contributes to, in shard order; its output is the shards it needs, in shard order.
    Cut into `k` equal chunks, chunk `j` of a shard has the id `shard * k + j`.
    """

    name: str
    rank_count: int
    size: int  # bytes in the largest input or output of any rank
    groups: Ragged  # sorted sets of ranks
    sources: Ints  # by shard: a row of `groups`
    sinks: Ints  # by shard: a row of `groups`
    weights: Ints  # by shard: its length relative to the others, at least 1
    root: int | None = None
    # Where all ranks play the same part, a chunk id starts with this many digits in base `rank_count` that name
    # ranks, so renaming the ranks renames the chunks. Zero where they do not.
    rank_digits: int = 0
    # Where an alltoall stands for several batches of tokens: batch by shard, the counts whose sums are the weights.
    batches: IntMatrix | None = None

    @property
    def shard_count(self) -> int:
        return len(self.sources)

    @cached_property
    def source_counts(self) -> Ints:
        return self.groups.lengths[self.sources]

    @cached_property
    def sink_counts(self) -> Ints:
        return self.groups.lengths[self.sinks]

    def sources_of(self, shard: int) -> Ints:
        return self.groups[self.sources[shard]]

    def sinks_of(self, shard: int) -> Ints:
        return self.groups[self.sinks[shard]]

    def has_shards_of(self, other: Collective) -> bool:
        columns = attrgetter("groups.offsets", "groups.values", "sources", "sinks", "weights")
        return all(map(np.array_equal, columns(self), columns(other)))

    def shards_by_rank(self, side: Ints, rows: int = 0) -> Ragged:
        """The shards that each rank gives (`side` is `sources`) or needs (`sinks`). Any further `rows` are empty."""
        members = self.groups.take(side)
        places = Ragged.group(members.values, max(rows, self.rank_count))
        return Ragged(places.offsets, members.row_of_value[places.values])

    def weight_by_rank(self, side: Ints) -> Floats:
        """The summed weight of each rank's input (`side` is `sources`) or output (`sinks`)."""
        by_group = np.bincount(side, self.weights, len(self.groups))
        return np.bincount(self.groups.values, by_group[self.groups.row_of_value], self.rank_count).astype(float)

    @cached_property
    def largest_weight(self) -> float:
        """Of any rank's input or output."""
        return float(max(self.weight_by_rank(self.sources).max(), self.weight_by_rank(self.sinks).max()))

    @cached_property
    def most_chunks(self) -> int:
        """Per shard, so that none is under a byte."""
        return max(1, int(self.shard_bytes.min() + 1e-9))

    @cached_property
    def shard_bytes(self) -> Floats:
        return self.weights.astype(np.float64) * (self.size / self.largest_weight)


@dataclass(frozen=True, eq=False)
class AllToAll(Collective):
    """It has a shard for each two ranks, so their sources and sinks are listed only once something asks for them."""

    sources: Ints = field(init=False, repr=False)
    sinks: Ints = field(init=False, repr=False)
    weights: Ints = field(init=False, repr=False)

    def __getattr__(self, name: str) -> Ints:
        if name not in ("sources", "sinks", "weights"):
            raise AttributeError(name)
        if name == "weights":
            return np.broadcast_to(np.int64(1), self.shard_count)
        if self.shard_count > MOST_SHARDS_LISTED:
            raise InputError(
                f"this lists the {self.shard_count:,} shards of an alltoall, past the limit of "
                f"{MOST_SHARDS_LISTED:,}: use fewer ranks"
            )
        listed: Ints = (np.repeat if name == "sources" else np.tile)(np.arange(self.rank_count), self.rank_count)
        self.__dict__[name] = listed
        return listed

    @property
    def shard_count(self) -> int:
        return self.rank_count**2

    @property
    def source_counts(self) -> Ints:
        return self.weights

    @property
    def sink_counts(self) -> Ints:
        return self.weights

    @property
    def largest_weight(self) -> float:
        return float(self.rank_count)

    @property
    def most_chunks(self) -> int:
        return max(1, self.size // self.rank_count)

    @property
    def shard_bytes(self) -> Floats:
        return np.broadcast_to(self.size / self.rank_count, self.shard_count)
