"""Orders a flow's hops by simulation: whenever a connection is free, send the most urgent chunks that wait for it."""

import heapq
from typing import NamedTuple

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints, Ragged
from synth.compiled import allocating, inner, kernel
from synth.schedule.timing import Connections
from synth.solve.candidate import Candidate, Flow
from synth.solve.timing import time_trees

_CHOICES = 48  # chunks compared for each place in a pipeline


class Policy(NamedTuple):
    backlog: float = 0.0  # the weight, beside a hop's urgency, of the work still to be done on its connection's links
    # Chunks share a message while it lasts less than these shares of the time gone and of the time left.
    head: float = 0.0
    tail: float = 0.0


class Dispatcher:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        network = flow.problem.network
        # Reductions and copies on one connection cannot share a message, so they queue apart.
        kinds, self._queue = np.unique(2 * flow.connection + flow.reduce, return_inverse=True)
        resources, latency, overhead, byte_time = network.connections
        self._connections = Connections(resources[kinds // 2], latency[kinds // 2], overhead, byte_time)
        users = Ragged.group(self._connections.resources.ravel() + 1, network.resource_count + 1)
        self._users = users.offsets[1:], users.values // resources.shape[1]
        self._room = Ragged.group(self._queue, len(kinds)).offsets
        self._readers = {False: Ragged.group(flow.reads, flow.value_count)}
        self._readers[True] = Ragged.group(flow.writes, flow.value_count)
        self.loads = network.loads(flow.connection, flow.size)

    def forward(self, urgency: Floats, policy: Policy, horizon: float) -> Candidate:
        """`urgency` is by hop, in seconds: roughly how long the schedule runs on after the hop starts."""
        return time_trees(self.flow, self._run(urgency, policy, horizon, backward=False)[0])

    def backward(self, urgency: Floats, policy: Policy, horizon: float) -> Floats:
        """Dispatch from the end towards the start, to learn each hop's urgency with queueing counted."""
        return self._run(urgency, Policy(policy.backlog, policy.tail, policy.head), horizon, backward=True)[1]

    def chain(self, *, backward: bool) -> Floats:
        """For each hop, the longest chain of hops that ends with it (or, `backward`, begins with it)."""
        flow, readers = self.flow, self._readers[backward]
        duration = flow.problem.network.duration(flow.connection, flow.size)
        return _longest_chains(readers.offsets, readers.values, flow.reads if backward else flow.writes, duration)

    def pipeline_order(self) -> Floats:
        """For each hop, the share of the chunks that follow its own, in an order that keeps all links equally busy."""
        flow = self.flow
        network, count = flow.problem.network, len(flow.problem.size)
        by_chunk = Ragged.group(flow.chunk, count)
        connection, size = flow.connection[by_chunk.values], flow.size[by_chunk.values]
        resources = network.connections.resources[connection]
        weight = (self.loads / self.loads.max()) ** 2
        place = _level_order(by_chunk.offsets, resources, network.occupation(connection, size), self.loads, weight)
        return 1 - place[flow.chunk] / count

    def _run(self, urgency: Floats, policy: Policy, horizon: float, *, backward: bool) -> tuple[Ragged, Floats]:
        flow, readers = self.flow, self._readers[backward]
        hops, offsets, arrival = _simulate(
            self._connections, *self._users, self._room, self._queue, flow.size, readers.offsets, readers.values,
            flow.reads if backward else flow.writes, urgency, self.loads.copy(), policy, horizon,
        )  # fmt: skip
        return Ragged(offsets, hops), arrival


@allocating
def _count_writers(writes: Ints, values: int) -> tuple[Ints, Ints, int]:
    """By value, the hops that write it; and room for all values, which begins with so many that have no writer."""
    missing, complete, count = np.full(values, 0), np.full(values, 0), 0
    for value in writes:
        missing[value] += 1
    for value in range(values):
        if missing[value] == 0:
            complete[count] = value
            count += 1
    return missing, complete, count


@kernel
def _longest_chains(reader_start: Ints, readers: Ints, writes: Ints, duration: Floats) -> Floats:
    values = len(reader_start) - 1
    missing, stack, top = _count_writers(writes, values)
    ready, chain = np.zeros(values), np.zeros(len(writes))
    while top:
        top -= 1
        value = stack[top]
        for place in range(reader_start[value], reader_start[value + 1]):
            hop = readers[place]
            chain[hop] = ready[value] + duration[hop]
            written = writes[hop]
            ready[written] = max(ready[written], chain[hop])
            missing[written] -= 1
            if missing[written] == 0:
                stack[top] = written
                top += 1
    return chain


@inner
def _book_chunk(
    chunk_start: Ints, resources: IntMatrix, held: FloatMatrix, chunk: int, sign: int, used: Floats
) -> None:
    for hop in range(chunk_start[chunk], chunk_start[chunk + 1]):
        for step in range(resources.shape[1]):
            used[resources[hop, step]] += sign * held[hop, step]


@kernel
def _level_order(chunk_start: Ints, resources: IntMatrix, held: FloatMatrix, loads: Floats, weight: Floats) -> Floats:
    """Each chunk's place, when the next is always the one of a few that best evens out the links' progress."""
    count = len(chunk_start) - 1
    left, place, used = np.full(count, 0), np.zeros(count), np.zeros(len(loads))
    for turn in range(count):
        left[turn] = turn
    for turn in range(count):
        best, least, remaining = turn, np.inf, count - turn
        for trial in range(min(remaining, _CHOICES)):
            pick = turn + (turn * _CHOICES + trial * (remaining // _CHOICES + 1)) % remaining
            cost = 0.0
            for hop in range(chunk_start[left[pick]], chunk_start[left[pick] + 1]):
                for step in range(resources.shape[1]):
                    resource = resources[hop, step]
                    ahead = used[resource] + held[hop, step] / 2 - loads[resource] * (turn + 1) / count
                    cost += weight[resource] * held[hop, step] * ahead
                    used[resource] += held[hop, step]
            _book_chunk(chunk_start, resources, held, left[pick], -1, used)
            if cost < least:
                best, least = pick, cost
        left[turn], left[best] = left[best], left[turn]
        place[left[turn]] = turn
        _book_chunk(chunk_start, resources, held, left[turn], 1, used)
    return place


# Each queue is a heap in its own stretch of one array, most urgent hop first.
@inner
def _enqueue(heap: Ints, base: int, length: int, hop: int, urgency: Floats) -> None:
    place = length
    while place and urgency[heap[base + (place - 1) // 2]] < urgency[hop]:
        heap[base + place] = heap[base + (place - 1) // 2]
        place = (place - 1) // 2
    heap[base + place] = hop


@inner
def _drop_first(heap: Ints, base: int, length: int, urgency: Floats) -> None:
    hop, place, child = heap[base + length - 1], 0, 1
    while child < length - 1:
        if child + 1 < length - 1 and urgency[heap[base + child + 1]] > urgency[heap[base + child]]:
            child += 1
        if urgency[heap[base + child]] <= urgency[hop]:
            break
        heap[base + place] = heap[base + child]
        place, child = child, 2 * child + 1
    heap[base + place] = hop


@inner
def _is_free(resources: IntMatrix, connection: int, free: Floats, now: float) -> bool:
    for place in range(resources.shape[1]):
        if resources[connection, place] >= 0 and free[resources[connection, place]] > now:
            return False
    return True


@kernel
def _simulate(
    connections: Connections, user_start: Ints, users: Ints, room: Ints, queue_of: Ints, size: Floats,
    reader_start: Ints, readers: Ints, writes: Ints, urgency: Floats, backlog: Floats, policy: Policy, horizon: float,
) -> tuple[Ints, Ints, Floats]:  # fmt: skip
    """Returns the hops in the order sent, where each message begins among them, and each hop's arrival."""
    resources, latency, overhead, byte_time = connections
    count, width, values = len(writes), resources.shape[1], len(reader_start) - 1
    heap, sent, offsets, arrival = np.full(count, 0), np.full(count, 0), np.full(count + 1, 0), np.zeros(count)
    waiting, looked, woken = np.full(len(latency), 0), np.full(len(latency), -1), np.full(len(latency), 0)
    free = np.zeros(len(overhead))
    missing, complete, completed = _count_writers(writes, values)
    events = [(0.0, -1)]  # a message's arrival by its number, or a resource's release as -1 - resource
    offers = [(0.0, 0)]
    offers.pop()
    messages, done, moment = 0, 0, 0
    while events:
        now = events[0][0]
        soon, awake = now + 1e-9 * now, 0
        while events and events[0][0] <= soon:
            event = heapq.heappop(events)[1]
            if event >= 0:
                for place in range(offsets[event], offsets[event + 1]):
                    value = writes[sent[place]]
                    missing[value] -= 1
                    if missing[value] == 0:
                        complete[completed] = value
                        completed += 1
            else:
                for place in range(user_start[-1 - event], user_start[-event]):
                    connection = users[place]
                    if waiting[connection] and looked[connection] != moment:
                        looked[connection], woken[awake] = moment, connection
                        awake += 1
        for fresh in range(completed):
            for place in range(reader_start[complete[fresh]], reader_start[complete[fresh] + 1]):
                connection = queue_of[readers[place]]
                _enqueue(heap, room[connection], waiting[connection], readers[place], urgency)
                waiting[connection] += 1
                if looked[connection] != moment:
                    looked[connection], woken[awake] = moment, connection
                    awake += 1
        completed, moment = 0, moment + 1

        for place in range(awake):
            connection = woken[place]
            if _is_free(resources, connection, free, soon):
                most, total, links = 0.0, 0.0, 0
                for step in range(width):
                    if resources[connection, step] >= 0:
                        left = backlog[resources[connection, step]]
                        most, total, links = max(most, left), total + left, links + 1
                score = urgency[heap[room[connection]]] + policy.backlog * (most + total / links) / 2
                heapq.heappush(offers, (-score, connection))
        while offers:
            connection = heapq.heappop(offers)[1]
            if not _is_free(resources, connection, free, soon):
                continue
            slowest, fixed = 0.0, 0.0
            for step in range(width):
                if resources[connection, step] >= 0:
                    slowest = max(slowest, byte_time[resources[connection, step]])
                    fixed = max(fixed, overhead[resources[connection, step]])
            longest = min(policy.head * (now + 4 * fixed), policy.tail * max(horizon - now, fixed))
            first, total = done, 0.0
            while waiting[connection] and (
                done == first or (total + size[heap[room[connection]]]) * slowest <= longest
            ):
                sent[done] = heap[room[connection]]
                total += size[sent[done]]
                _drop_first(heap, room[connection], waiting[connection], urgency)
                waiting[connection] -= 1
                done += 1
            end = now
            for step in range(width):
                resource = resources[connection, step]
                if resource >= 0:
                    free[resource] = now + overhead[resource] + total * byte_time[resource]
                    backlog[resource] -= (done - first) * overhead[resource] + total * byte_time[resource]
                    end = max(end, free[resource])
                    heapq.heappush(events, (free[resource], -1 - resource))
            for place in range(first, done):
                arrival[sent[place]] = end + latency[connection]
            heapq.heappush(events, (end + latency[connection], messages))
            messages += 1
            offsets[messages] = done
    return sent, offsets[: messages + 1], arrival
