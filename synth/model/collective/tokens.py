"""An uneven alltoall as a mixture of experts runs it: in batches of tokens, or padded to a capacity."""

from dataclasses import replace

import numpy as np

from synth.arrays import IntMatrix, Ints
from synth.errors import InputError
from synth.model.collective.collective import Collective
from synth.model.collective.standard import standard

_ALIGNMENT = 16  # bytes, so that any type of element fits a pair's share
PHASES = ("dispatch", "combine")  # tokens go to their experts, and come back


def is_of_tokens(collective: Collective) -> bool:
    """Whether it is an uneven alltoall of all ranks, with a shard for each ordered pair at most."""
    return collective.name in (*PHASES, "uneven alltoall")


def pairs_of(collective: Collective) -> Ints:
    """By shard, its id in an even alltoall."""
    first = collective.groups.firsts
    return first[collective.sources] * collective.rank_count + first[collective.sinks]


def counts_of(collective: Collective) -> IntMatrix:
    """Batch by shard."""
    return collective.weights[None, :] if collective.batches is None else collective.batches


def token_bytes(collective: Collective) -> float:
    return collective.size * len(counts_of(collective)) / collective.largest_weight


def with_batches(collective: Collective, batches: IntMatrix, token: float) -> Collective:
    """Their mean, with tokens of so many bytes. A pair that they leave out keeps its shard, for other batches."""
    mean = replace(collective, weights=np.maximum(batches.sum(axis=0), 1), batches=batches)
    return replace(mean, size=max(1, round(token * mean.largest_weight / len(batches))))


def by_pair(collective: Collective, counts: Ints) -> IntMatrix:
    """From counts by shard: sender by receiver."""
    table = np.zeros(collective.rank_count**2, np.int64)
    table[pairs_of(collective)] = counts
    return table.reshape(collective.rank_count, -1)


def of_counts(name: str, counts: IntMatrix, token: float) -> Collective:
    """`counts` is sender by receiver. A pair that sends nothing has no shard, unless none sends anything."""
    even, weights = standard("alltoall", len(counts), 1), counts.ravel()
    used = np.flatnonzero(weights) if weights.any() else np.zeros(1, np.int64)
    uneven = Collective(name, len(counts), 1, even.groups, *np.divmod(used, len(counts)), np.maximum(weights[used], 1))
    return replace(uneven, size=max(1, round(token * uneven.largest_weight)))


def padded(collective: Collective, capacity: int | None) -> tuple[Collective, str]:
    """The even alltoall in which each pair sends `capacity` tokens, by default its most; and a note that says so."""
    counts, ranks = counts_of(collective), collective.rank_count
    if (capacity := capacity or int(counts.max())) < counts.max():
        src, dst = divmod(int(pairs_of(collective)[counts.max(axis=0).argmax()]), ranks)
        raise InputError(
            f"rank {src} sends rank {dst} up to {counts.max():,} tokens, more than the capacity of {capacity:,}: "
            "raise --capacity"
        )
    each = max(1, round(capacity * token_bytes(collective)))
    each += -each % _ALIGNMENT
    note = (
        f"A GPU runtime takes only an even alltoall, so this {collective.name} is padded to a capacity of {capacity:,} "
        f"tokens for each pair of ranks. That is {each:,} bytes for each pair and {each * ranks:,} in each buffer, of "
        f"which the tokens fill {counts.mean(axis=0).sum() / capacity / ranks**2:.0%}."
    )
    return standard("alltoall", ranks, each * ranks), note
