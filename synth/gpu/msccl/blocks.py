"""Passes for MSCCL XML, whose thread blocks have few steps, and one peer to send to and one to receive from."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, groupby, pairwise

from synth.gpu.msccl.runtimes import BLOCKS_PER_CHANNEL
from synth.program.fusion import forwards
from synth.program.graph import NO_PEER, NO_TRANSFER, GraphOp, OpGraph, Thread
from synth.program.threads import set_threads

Order = Callable[[GraphOp], float]


def steps_of(graph: OpGraph, operation: GraphOp) -> list[tuple[str, int, int]]:
    """The type of each step, and the first slots that it reads and writes. An unused slot repeats the other."""
    *sources, dst = (
        graph.slot[values[0]] for values in (*operation.sources, operation.results or operation.sources[0])
    )
    if operation.sender or operation.receiver:
        stores = bool(operation.results and (sources or operation.receiver))
        kind = "r" * (1 + len(sources)) * bool(operation.sender) + "c" * stores + "s" * bool(operation.receiver)
        return [(kind, sources[0] if sources else dst, dst)]
    first, *others = sorted(sources, key=lambda slot: slot != dst)
    return [("cpy", first, dst)] * (first != dst) + [("re", other, dst) for other in others]


def peers_of(block: Thread) -> tuple[int, int]:
    """Where it sends, and where it receives from."""
    return (
        next((each.receiver.process for each in block.operations if each.receiver), NO_PEER),
        next((each.sender.process for each in block.operations if each.sender), NO_PEER),
    )


def _cost(graph: OpGraph, operations: list[GraphOp]) -> int:
    """At most this many steps: each wait but one takes a nop."""
    local = (each for each in operations if len(each.sources) > 1)
    return sum(len(each.after) or 1 for each in operations) + sum(len(steps_of(graph, each)) - 1 for each in local)


def cut_connections(graph: OpGraph, steps: int) -> None:
    """Give each connection a channel. One that is too long for a block goes on over further channels."""
    blocks, load = [], Counter[tuple[int, int, bool]]()  # by rank, channel and whether they send
    taken: set[tuple[object, int]] = set()  # a connection has one block on each channel
    for thread in graph.threads:
        receiver = thread.operations[0].receiver
        if thread.operations[0].sender:
            continue
        ends = [thread, *([receiver.thread] if receiver and receiver.thread else [])]
        keys = [(end.process, end is thread) for end in ends if receiver]
        unused = (c for c in count() if not keys or (tuple(keys), c) not in taken)
        channels = (c for c in unused if all(load[rank, c, sends] < BLOCKS_PER_CHANNEL for rank, sends in keys))
        for parts, channel in zip(_cut(graph, ends, steps), channels, strict=False):
            load.update((rank, channel, sends) for rank, sends in keys)
            taken.add((tuple(keys), channel))
            blocks += [Thread(end.process, part, channel * bool(keys)) for end, part in zip(ends, parts, strict=True)]
    set_threads(graph, blocks)


def _cut(graph: OpGraph, ends: list[Thread], steps: int) -> Iterator[list[list[GraphOp]]]:
    """Cut both ends at the same messages. Each part waits for the one before, so a connection keeps its order."""
    parts, used = [list[GraphOp]() for _ in ends], [0] * len(ends)
    for groups in zip(*map(_by_message, ends), strict=True):
        used = [before + _cost(graph, group) for before, group in zip(used, groups, strict=True)]
        if max(used) > steps and parts[0]:
            yield parts
            for group, part in zip(groups, parts, strict=True):
                group[0].after = [*group[0].after, part[-1]]
            parts, used = [[] for _ in ends], [_cost(graph, group) for group in groups]
        for group, part in zip(groups, parts, strict=True):
            part += group
    yield parts


def _by_message(thread: Thread) -> list[list[GraphOp]]:
    """A receive stays with the local work that follows it."""
    groups: list[list[GraphOp]] = []
    for operation in thread.operations:
        if operation.sender or not thread.operations[0].sender:
            groups.append([])
        groups[-1].append(operation)
    return groups


def by_link_time(graph: OpGraph) -> Order:
    """Sends by their starts, and the rest by their messages' arrivals. Unlike the graph's order, it can deadlock."""

    def time(operation: GraphOp) -> float:
        if operation.transfer == NO_TRANSFER:
            return math.inf if operation.after else -math.inf
        return (graph.starts if operation.receiver else graph.arrivals)[operation.transfer]

    return time


def join_relays(graph: OpGraph, steps: int) -> None:
    """Join a receiving block with the sending block that alone reads what it brings, so that no other is delayed."""
    followers, joined = graph.followers(), dict[Thread, Thread | None]()
    for block in graph.threads:
        readers = {later.thread for each in block.operations for later in followers[each]} - {block}
        sending = readers.pop() if len(readers) == 1 and block.operations[0].sender else None
        if sending and sending not in joined and sending.operations[0].receiver and sending.channel == block.channel:
            both = _merge(block, sending, by_link_time(graph))
            fusing = [a for a, b in pairwise(both.operations) if forwards(a, b)]
            if fusing and _cost(graph, both.operations) - len(fusing) <= steps:
                joined[block], joined[sending] = None, both
    set_threads(graph, [kept for block in graph.threads if (kept := joined.get(block, block))])


def share_blocks(graph: OpGraph, steps: int, most: int, order: Order) -> None:
    """Join a rank's blocks until no more than `most` are left, as far as they can be."""
    shared = []
    for _, own in groupby(graph.threads, lambda block: block.process):
        blocks = list(own)
        figures = {block: (*peers_of(block), _cost(graph, block.operations)) for block in blocks if len(blocks) > most}
        # The longest first, each with the longest that fits, leaves the most room for the rest.
        for block in sorted(figures, key=lambda each: (figures[each][0] == NO_PEER, -figures[each][2])):
            sends_to, receives_from, cost = figures[block]
            if len(blocks) <= most or receives_from != NO_PEER or block not in blocks:
                continue
            partners = [other for other in blocks if other is not block and figures[other][2] + cost <= steps]
            if sends_to != NO_PEER:
                partners = [
                    b for b in partners if figures[b][0] == NO_PEER != figures[b][1] and b.channel == block.channel
                ]
            if partners:
                partner = max(partners, key=lambda other: (figures[other][1] != NO_PEER, figures[other][2]))
                blocks.remove(partner)
                blocks[blocks.index(block)] = both = _merge(partner, block, order)
                figures[both] = *peers_of(both), cost + figures[partner][2]
        shared += blocks
    set_threads(graph, shared)


def _merge(first: Thread, second: Thread, order: Order) -> Thread:
    operations = list(heapq.merge(first.operations, second.operations, key=order))
    return Thread(first.process, operations, max(first.channel, second.channel))
