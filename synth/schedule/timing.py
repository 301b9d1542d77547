"""The one function that gives messages their link times, from the order in which they take links and values."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints
from synth.compiled import kernel


class Connections(NamedTuple):
    """A connection is the route of an ordered pair, and a resource is a link. Under a symmetry, each is an orbit."""

    resources: IntMatrix  # connection by place on it, padded with -1
    latency: Floats  # by connection
    overhead: Floats  # by resource
    byte_time: Floats  # by resource


def number_slots(chunk: Ints, src: Ints, dst: Ints, node_count: int, scratch: IntMatrix | None) -> IntMatrix:
    """Two rows: the slot that each hop reads, and the one that it writes. `scratch` is by hop."""
    slots = chunk * node_count + np.stack([src, dst])
    if scratch is None:
        return slots
    places = np.unique(slots, return_inverse=True)[1].reshape(2, -1)
    return np.unique(places * (scratch.max() + 1) + scratch.T, return_inverse=True)[1].reshape(2, -1)


def number_values(read_slot: Ints, read_at: Ints, write_slot: Ints, write_at: Ints) -> tuple[Ints, Ints, Ints]:
    """The value that each hop reads and writes; and by value, the one that it replaces in its slot, or -1.

    `read_at` and `write_at` order the events, reads first. A slot's next value begins with a write after a read.
    """
    span = 2 * int(max(read_at.max(initial=0), write_at.max(initial=0))) + 2
    keys = np.concatenate([read_slot * span + 2 * read_at, write_slot * span + 2 * write_at + 1])
    events, event_of = np.unique(keys, return_inverse=True)
    same_slot, is_write = np.diff(events // span, prepend=-1) == 0, events % 2 == 1
    begins = ~same_slot | (is_write & ~np.roll(is_write, 1))
    reads, writes = (np.cumsum(begins) - 1)[event_of].reshape(2, -1)
    return reads, writes, np.where(same_slot[begins], np.arange(begins.sum()) - 1, -1)


@kernel
def earliest_times(
    connections: Connections, offsets: Ints, connection: Ints, size: Floats, reads: Ints, writes: Ints, replaces: Ints,
    release: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Each message's start and arrival. Its hops lie between two `offsets`, and it starts no earlier than `release`."""
    resources, latency, overhead, byte_time = connections
    free, ready = np.zeros(len(overhead)), np.zeros(len(replaces) + 1)
    start, arrival = np.zeros(len(release)), np.zeros(len(release))
    for message in range(len(release)):
        first, last = offsets[message], offsets[message + 1]
        own, now, total, end = connection[first], release[message], 0.0, 0.0
        for hop in range(first, last):
            ready[reads[hop]] = max(ready[reads[hop]], ready[replaces[reads[hop]]])
            now, total = max(now, ready[reads[hop]]), total + size[hop]
        for place in range(resources.shape[1]):
            if resources[own, place] >= 0:
                now = max(now, free[resources[own, place]])
        for place in range(resources.shape[1]):
            resource = resources[own, place]
            if resource >= 0:
                free[resource] = now + (overhead[resource] + total * byte_time[resource])
                end = max(end, free[resource])
        start[message], arrival[message] = now, end + latency[own]
        for hop in range(first, last):
            ready[writes[hop]] = max(ready[writes[hop]], arrival[message])
    return start, arrival
