"""The one place where an order of messages becomes start times."""

from __future__ import annotations

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.compiled import kernel
from synth.solve.draft import Draft, Flow
from synth.solve.problem.network import Lanes

# An arrival must follow the sends it would spoil by more than a checker's rounding.
_CLEARANCE = 1 + 1e-7
_MOST_PASSES = 64


def time_in_order(flow: Flow, messages: Ragged) -> Draft | None:
    """Start each message as early as the order allows. None if its exchanges cannot all be read in time."""
    release = np.zeros(len(messages))
    for _ in range(_MOST_PASSES):
        draft = Draft(flow, messages, *_pass(flow, messages, flow.reads, flow.writes, release))
        if flow.replaces is None:
            return draft
        last_read = np.zeros(flow.value_count + 1)
        np.maximum.at(last_read, flow.reads, draft.by_hop(draft.start))
        clear = last_read[flow.replaces[flow.writes[messages.values]]] * _CLEARANCE
        early = np.maximum.reduceat(clear, messages.offsets[:-1]) - draft.arrival
        if (early <= 1e-12 * draft.time).all():
            return draft
        release = draft.start + np.maximum(early, 0.0)
    return None


def time_trees(flow: Flow, messages: Ragged) -> Draft:
    """`time_in_order` for a flow without exchanges, which always has a timing."""
    return Draft(flow, messages, *_pass(flow, messages, flow.reads, flow.writes, np.zeros(len(messages))))


def remaining_times(draft: Draft, first: int) -> tuple[Floats, Floats]:
    """How long the messages from `first` on need: from each one's start, and from each resource's release."""
    flow, hops, network = draft.flow, draft.messages.values, draft.problem.network
    return _remaining(
        network.lanes, draft.messages.offsets, draft.lane, draft.size, flow.reads[hops], flow.writes[hops],
        flow.value_count, first,
    )  # fmt: skip


def _pass(flow: Flow, messages: Ragged, reads: Ints, writes: Ints, release: Floats) -> tuple[Floats, Floats]:
    hops = messages.values
    return _earliest(
        flow.problem.network.lanes, messages.offsets, flow.lane[hops], flow.size[hops], reads[hops], writes[hops],
        flow.value_count, release,
    )  # fmt: skip


@kernel
def _earliest(
    lanes: Lanes, offsets: Ints, lane: Ints, size: Floats, reads: Ints, writes: Ints, values: int, release: Floats
) -> tuple[Floats, Floats]:
    resources, latency, overhead, byte_time = lanes
    free, ready = np.zeros(len(overhead)), np.zeros(values)
    start, arrival = np.zeros(len(release)), np.zeros(len(release))
    for message in range(len(release)):
        first, last = offsets[message], offsets[message + 1]
        own, now, total, end = lane[first], release[message], 0.0, 0.0
        for hop in range(first, last):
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


@kernel
def _remaining(
    lanes: Lanes, offsets: Ints, lane: Ints, size: Floats, reads: Ints, writes: Ints, values: int, first: int
) -> tuple[Floats, Floats]:
    resources, latency, overhead, byte_time = lanes
    needs, after_release, after_value = np.zeros(len(lane)), np.zeros(len(overhead)), np.zeros(values)
    for message in range(len(lane) - 1, first - 1, -1):
        own, onward = lane[message], 0.0
        for hop in range(offsets[message], offsets[message + 1]):
            onward = max(onward, after_value[writes[hop]])
        for place in range(resources.shape[1]):
            resource = resources[own, place]
            if resource >= 0:
                held = overhead[resource] + size[message] * byte_time[resource]
                needs[message] = max(needs[message], held + max(after_release[resource], latency[own] + onward))
        for place in range(resources.shape[1]):
            if resources[own, place] >= 0:
                after_release[resources[own, place]] = needs[message]
        for hop in range(offsets[message], offsets[message + 1]):
            after_value[reads[hop]] = max(after_value[reads[hop]], needs[message])
    return needs, after_release
