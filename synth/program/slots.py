"""Buffer slots. A slot is room for one chunk, and its number is `index * BUFFERS + buffer`."""

from collections.abc import Sequence
from itertools import pairwise

INPUT, OUTPUT, SCRATCH = range(3)
BUFFERS = 3
BUFFER_LETTERS = "ios"
NO_SLOT = -1


def slot_at(buffer: int, index: int) -> int:
    return index * BUFFERS + buffer


def slot_name(slot: int) -> str:
    return f"{BUFFER_LETTERS[slot % BUFFERS]}{slot // BUFFERS}"


def runs(columns: Sequence[Sequence[int]], longest: int, shard: int | None) -> list[tuple[int, int]]:
    """The start and end of each stretch over which every column's slots are neighbours.

    Given the chunks of a `shard`, a stretch of the input or the output ends with its shard.
    """
    length, cuts = len(columns[0]), {0}
    for slots in columns if length > 1 else ():
        cuts.update([at for at in range(1, length) if slots[at] != slots[at - 1] + BUFFERS])
        if shard:
            cuts.update([at for at, slot in enumerate(slots) if slot % (BUFFERS * shard) in (INPUT, OUTPUT)])
    stretches = pairwise([*sorted(cuts), length])
    return [(at, min(at + longest, end)) for start, end in stretches for at in range(start, end, longest)]


def instance_index(slot: int, instance: int, instances: int, shard: int, scratch: int) -> int:
    """A slot's index in one instance of a program. Each has its own part of every shard, and its own scratch."""
    index, buffer = divmod(slot, BUFFERS)
    if buffer == SCRATCH:
        return instance * scratch + index
    return (index // shard * instances + instance) * shard + index % shard
