"""The times of a candidate's messages: how early each can start, and how long the rest then takes."""

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.compiled import kernel
from synth.schedule.timing import Connections, earliest_times
from synth.solve.candidate import Candidate, Flow

# An arrival must follow the sends it would spoil by more than a checker's rounding.
CLEARANCE = 1 + 1e-7
_MOST_PASSES = 64


def time_in_order(flow: Flow, messages: Ragged) -> Candidate | None:
    """Start each message as early as the order allows. None if its exchanges cannot all be read in time."""
    release = np.zeros(len(messages))
    for _ in range(_MOST_PASSES):
        candidate = Candidate(flow, messages, *_pass(flow, messages, release))
        if flow.replaces is None:
            return candidate
        last_read = np.zeros(flow.value_count + 1)
        np.maximum.at(last_read, flow.reads, candidate.by_hop(candidate.start))
        clear = last_read[flow.replaces[flow.writes[messages.values]]] * CLEARANCE
        early = np.maximum.reduceat(clear, messages.offsets[:-1]) - candidate.arrival
        if (early <= 1e-12 * candidate.time).all():
            return candidate
        release = candidate.start + np.maximum(early, 0.0)
    return None


def time_trees(flow: Flow, messages: Ragged) -> Candidate:
    """`time_in_order` for a flow without exchanges, which always has a timing."""
    return Candidate(flow, messages, *_pass(flow, messages, np.zeros(len(messages))))


def remaining_times(candidate: Candidate, first: int) -> tuple[Floats, Floats]:
    """How long the messages from `first` on need: from each one's start, and from each resource's release."""
    flow, hops, network = candidate.flow, candidate.messages.values, candidate.problem.network
    return _remaining(
        network.connections, candidate.messages.offsets, candidate.connection, candidate.size, flow.reads[hops],
        flow.writes[hops], flow.value_count, first,
    )  # fmt: skip


def _pass(flow: Flow, messages: Ragged, release: Floats) -> tuple[Floats, Floats]:
    hops, replaces = messages.values, np.full(flow.value_count, -1) if flow.replaces is None else flow.replaces
    by_hop = flow.connection[hops], flow.size[hops], flow.reads[hops], flow.writes[hops]
    return earliest_times(flow.problem.network.connections, messages.offsets, *by_hop, replaces, release)


@kernel
def _remaining(
    connections: Connections,
    offsets: Ints,
    connection: Ints,
    size: Floats,
    reads: Ints,
    writes: Ints,
    values: int,
    first: int,
) -> tuple[Floats, Floats]:
    resources, latency, overhead, byte_time = connections
    needs, after_release, after_value = np.zeros(len(connection)), np.zeros(len(overhead)), np.zeros(values)
    for message in range(len(connection) - 1, first - 1, -1):
        own, onward = connection[message], 0.0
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
