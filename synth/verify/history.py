"""The history of every slot: which write each read sees, and which write each reduction builds on.

A rank's own contribution counts as a write before time begins, and its need as a read after it ends. Chunks do not
meet, so the history is built for a few at a time, which bounds its memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged, offsets_of
from synth.errors import CheckError
from synth.schedule.schedule import Schedule
from synth.verify.links import SLACK
from synth.verify.wording import node_name, step_error, step_name

NONE = -1
_BATCH_EVENTS = 1 << 16


@dataclass(frozen=True, eq=False)
class History:
    # By write: the contributions first, then arrivals in the order of time.
    chunk: Ints
    node: Ints
    step: Ints  # NONE for a contribution
    carried: Ints  # the write that the sender read, or NONE for a contribution
    base: Ints  # the write that this one reduces into, or NONE if it only stores
    same_step: Bools  # its base is a reduction that nobody read, so the two are one step of the tree
    # By need, in order of chunk: the last write to a slot that the collective needs.
    final: Ints

    @cached_property
    def reductions(self) -> Ints:
        return np.flatnonzero(self.base != NONE)

    @cached_property
    def lineage(self) -> tuple[Ints, Ints]:
        """By write, the contribution or reduction of which it is a copy, and how many transfers away that is."""
        is_copy = (self.base == NONE) & (self.carried != NONE)
        origin, hops = np.where(is_copy, self.carried, np.arange(len(is_copy))), is_copy.astype(np.int64)
        while is_copy[origin].any():
            origin, hops = origin[origin], hops + hops[origin]
        return origin, hops


def histories(schedule: Schedule, arrival: Floats) -> Iterator[History]:
    """Raises if a step reads an empty slot, or a slot that the collective needs is never written."""
    transfers, collective = schedule.transfers, schedule.collective
    read_tick, write_tick = _ticks(transfers.start, arrival)
    hops = Ragged.group(transfers.chunks.values, schedule.chunk_count)
    steps = transfers.chunks.row_of_value[hops.values]
    ends = np.repeat(collective.source_counts + collective.sink_counts, schedule.chunks_per_shard)
    events = offsets_of(2 * hops.lengths + ends)
    first = 0
    while first < schedule.chunk_count:
        last = max(first + 1, int(np.searchsorted(events, events[first] + _BATCH_EVENTS, "right")) - 1)
        chunks = np.arange(first, last)
        step = steps[hops.offsets[first] : hops.offsets[last]]
        chunk = np.repeat(chunks, np.diff(hops.offsets[first : last + 1]))
        order = np.argsort(write_tick[step])
        yield _history(schedule, chunks, chunk[order], step[order], read_tick, write_tick)
        first = last


def _ticks(start: Floats, arrival: Floats) -> tuple[Ints, Ints]:
    """Number all reads and writes from 1 in the order of time. At one time, writes come first."""
    visible = np.maximum(arrival * (1 - SLACK), np.nextafter(start, np.inf))
    tick = np.empty(2 * len(start), np.int64)
    tick[np.argsort(np.concatenate([visible, start]), kind="stable")] = np.arange(1, len(tick) + 1)
    return tick[len(start) :], tick[: len(start)]


def _history(schedule: Schedule, chunks: Ints, chunk: Ints, step: Ints, read_tick: Ints, write_tick: Ints) -> History:
    """`chunk` and `step` list every hop of `chunks`, in order of arrival."""
    fabric, transfers, collective = schedule.fabric, schedule.transfers, schedule.collective
    shards = chunks // schedule.chunks_per_shard
    given, needed = (collective.groups.take(side[shards]) for side in (collective.sources, collective.sinks))
    owned, end = len(given.values), 2 * len(transfers) + 1
    writes, needs = owned + len(step), len(needed.values)
    # Events are the contributions, the arrivals, the sends and the needs.
    chunk = np.concatenate([chunks[given.row_of_value], chunk, chunk, chunks[needed.row_of_value]])
    node = np.concatenate([given.values, transfers.dst[step], transfers.src[step], needed.values])
    tick = np.concatenate([np.zeros(owned, np.int64), write_tick[step], read_tick[step], np.full(needs, end)])
    slot = (chunk - chunks[0]) * fabric.node_count + node
    if transfers.scratch is not None:
        scratch = np.pad(transfers.scratch[step].T[::-1].ravel(), (owned, needs))
        slot = np.unique(np.stack([slot, scratch]), axis=1, return_inverse=True)[1].ravel()
    order = np.argsort(slot * (end + 1) + tick)
    previous, held = _look_back(order, slot, writes, fabric.can_multicast[node])
    step = np.concatenate([np.full(owned, NONE), step, step, np.full(needs, NONE)])

    for event in np.flatnonzero((previous != NONE) & (tick[previous] == tick))[:1]:
        raise step_error(schedule, step[event], f"lists chunk {chunk[event]} twice")
    empty = writes + np.flatnonzero(held[writes:] == NONE)
    if len(empty):
        event = empty[tick[empty].argmin()]
        raise _empty_slot(schedule, chunk[event], node[event], step[event], step[:writes][slot[:writes] == slot[event]])

    reducing = np.concatenate([np.zeros(owned, bool), transfers.reduce[step[owned:writes]]])
    base = np.where(reducing, held[:writes], NONE)
    same_step = (base != NONE) & (previous[:writes] == base) & (base[base] != NONE)
    carried = np.concatenate([np.full(owned, NONE), held[writes:-needs]])
    return History(chunk[:writes], node[:writes], step[:writes], carried, base, same_step, held[-needs:])


def _look_back(order: Ints, slot: Ints, writes: int, keeps: Bools) -> tuple[Ints, Ints]:
    """By event: the one before it on its slot, and the write that the slot then holds. Reads follow `writes`."""
    place, slot = np.arange(len(order)), slot[order]
    opens = np.concatenate([[True], slot[1:] != slot[:-1]])
    is_write = order < writes
    # What a slot holds changes with a write, and with a send from a switch that cannot multicast.
    change = np.roll(np.maximum.accumulate(np.where(is_write | opens | ~keeps[order], place, 0)), 1)
    previous, held = np.empty_like(order), np.empty_like(order)
    previous[order] = np.where(opens, NONE, np.roll(order, 1))
    held[order] = np.where(~opens & is_write[change], order[change], NONE)
    return previous, held


def _empty_slot(schedule: Schedule, chunk: int, node: int, step: int, deliveries: Ints) -> CheckError:
    name = node_name(schedule, node)
    if step == NONE:
        return CheckError(f"{name} needs chunk {chunk}, and no step brings it")
    if not len(deliveries):
        why = "no step brings it"
    elif schedule.fabric.can_multicast[node]:
        why = f"it arrives later, with {step_name(schedule, deliveries[0])}"
    else:
        why = "it has not arrived, or was sent already and this switch cannot multicast"
    return step_error(schedule, step, f"sends chunk {chunk}, which {name} does not hold then: {why}")
