"""Spreads chunks that every rank needs, choosing as time passes: a free port takes the chunk that helps most.

A chunk helps by how much its arrival shortens the summed distance from its nearest holder to the ranks that lack it.
Folding is the same on the reversed fabric, backwards in time.
"""

from __future__ import annotations

import heapq

import numpy as np
from numpy.typing import NDArray

from synth.arrays import Floats, Ints, Ragged
from synth.compiled import inner, kernel
from synth.problem.problem import Problem
from synth.solve.construct.arcs import Arcs, arcs_of
from synth.solve.draft import Draft, Flow
from synth.solve.timing import time_trees

Singles = NDArray[np.float32]

MOST_RANKS = 512
_WORD = 62  # chunks in a word of a bit set


def can_flood(problem: Problem) -> bool:
    collective, rules, count = problem.collective, problem.rules, problem.fabric.rank_count
    whole = all(np.isin(side, (1, count)).all() for side in (collective.source_counts, collective.sink_counts))
    alike = all(np.ptp(figure) == 0 for figure in (collective.source_counts, collective.sink_counts))
    spreads = max(collective.source_counts[0], collective.sink_counts[0]) == count <= MOST_RANKS
    unlimited = rules.exits is None and rules.max_hops is None and not rules.pinned
    return bool(whole and alike and spreads and unlimited and problem.network.symmetry.order == 1)


def flood(problem: Problem, rng: np.random.Generator, *, thrifty: bool) -> Draft | None:
    """`thrifty` keeps a chunk off a slow port when a holder is much closer. None if that strands a chunk."""
    count, collective = problem.fabric.rank_count, problem.collective
    parts = []
    for outward, side in ((False, collective.source_counts), (True, collective.sink_counts)):
        if side[0] > 1:
            chunk, route = _flood_one_way(problem, rng, outward, thrifty)
            if len(chunk) < len(problem.size) * (count - 1):
                return None
            parts.append(np.stack([chunk, route, np.full(len(chunk), not outward)])[:, :: 1 if outward else -1])
    chunk, route, reduce = np.concatenate(parts, axis=1)
    flow = Flow.of_trees(problem, chunk, route, reduce.astype(bool))
    return time_trees(flow, Ragged(np.arange(len(flow) + 1), np.arange(len(flow))))


def _flood_one_way(problem: Problem, rng: np.random.Generator, outward: bool, thrifty: bool) -> tuple[Ints, Ints]:
    network, count = problem.network, problem.fabric.rank_count
    arcs = arcs_of(problem, rng, outward=outward, sample=True)
    usable = np.flatnonzero((arcs.near < count) & (arcs.far < count))
    distance = np.full((count, count), np.inf, np.float32)
    distance[arcs.near[usable], arcs.far[usable]] = arcs.duration[usable] / arcs.duration.min()
    np.fill_diagonal(distance, 0)
    for middle in range(count):
        np.minimum(distance, distance[:, middle, None] + distance[middle], out=distance)
    np.minimum(distance, 1e9, out=distance)

    resources, held = network.lanes.resources[arcs.lane], network.occupation(arcs.lane, float(problem.size.max()))
    last = (resources >= 0).sum(axis=1) - 1 if outward else np.zeros(len(resources), np.int64)
    links, port = np.unique(resources[usable, last[usable]], return_inverse=True)
    ports = Ragged.group(port, len(links))
    fastest = np.minimum.reduceat(held[usable[ports.values]].max(axis=1), ports.offsets[:-1])
    # A link is held from a message's start, which backwards in time is up to its end.
    lead = np.zeros_like(held) if outward else held.max(axis=1, keepdims=True) - held
    shuffle = rng.permutation(len(problem.size))
    chunk, arc = _flood(
        arcs, resources, lead, lead + held, ports.offsets, usable[ports.values], links, fastest, problem.home[shuffle], distance,
        float(arcs.duration.min()), thrifty,
    )  # fmt: skip
    return shuffle[chunk], arcs.route[arc]


@inner
def _gain(nearest: Singles, distance: Singles, chunk: int, node: int) -> float:
    total = 0.0
    for other in range(distance.shape[1]):
        total += max(nearest[chunk, other] - distance[node, other], 0.0)
    return total


@inner
def _arc_is_free(resources: Ints, lead: Floats, arc: int, free: Floats, now: float) -> bool:
    for place in range(resources.shape[1]):  # noqa: SIM110
        if resources[arc, place] >= 0 and free[resources[arc, place]] > now + lead[arc, place]:
            return False
    return True


@kernel
def _flood(
    arcs: Arcs, resources: Ints, lead: Floats, held: Floats, port_start: Ints, port_arcs: Ints, port_link: Ints, port_time: Floats,
    home: Ints, distance: Singles, unit: float, thrifty: bool,
) -> tuple[Ints, Ints]:  # fmt: skip
    near, far, duration = arcs.near, arcs.far, arcs.duration
    chunks, ranks, words = len(home), len(distance), len(home) // _WORD + 1
    has, due, offered = np.full((ranks, words), 0), np.full((ranks, words), 0), np.full(words, 0)
    nearest, lacking, intake = np.zeros((chunks, ranks), np.float32), np.full(ranks, chunks), np.zeros(ranks)
    # Gains only fall, so one that was worked out earlier is an upper bound.
    gain, quoted_at, moves = np.full((ranks, chunks), np.inf), np.full((ranks, chunks), -1), np.full(chunks, 0)
    for chunk in range(chunks):
        for rank in range(ranks):
            nearest[chunk, rank] = distance[home[chunk], rank]
        has[home[chunk], chunk // _WORD] |= 1 << chunk % _WORD
        due[home[chunk], chunk // _WORD] |= 1 << chunk % _WORD
        lacking[home[chunk]] -= 1
    for port in range(len(port_link)):
        intake[far[port_arcs[port_start[port]]]] += 1 / port_time[port]
    free, partner = np.zeros(resources.max() + 1), np.full(len(port_link), -1)
    sent_chunk, sent_arc, sent = np.full(chunks * ranks, 0), np.full(chunks * ranks, 0), 0
    events, idle = [(0.0, -1)], [(0.0, 0)]
    idle.pop()
    while events:
        now = events[0][0]
        soon = now + 1e-9 * now
        while events and events[0][0] <= soon:
            hop = heapq.heappop(events)[1]
            if hop >= 0:
                has[far[sent_arc[hop]], sent_chunk[hop] // _WORD] |= 1 << sent_chunk[hop] % _WORD
        for port in range(len(port_link)):
            node = far[port_arcs[port_start[port]]]
            if free[port_link[port]] <= soon and lacking[node]:
                heapq.heappush(idle, (-port_time[port] * (1 + 1e-3 * lacking[node] / chunks), port))
        while idle:
            port = heapq.heappop(idle)[1]
            node = far[port_arcs[port_start[port]]]
            for word in range(words):
                offered[word] = 0
            for place in range(port_start[port], port_start[port + 1]):
                if _arc_is_free(resources, lead, port_arcs[place], free, soon):
                    for word in range(words):
                        offered[word] |= has[near[port_arcs[place]], word]
            # Near the end, the other ports would bring all that is lacking before this one brought one chunk.
            fussy = thrifty or lacking[node] < (intake[node] - 1 / port_time[port]) * port_time[port]
            closest = 0.5 * port_time[port] / unit if fussy else 0.0
            best, most = -1, 0.0
            for word in range(words):
                bits, chunk = offered[word] & ~due[node, word], word * _WORD
                while bits:
                    if bits & 1 and gain[node, chunk] > most and nearest[chunk, node] > closest:
                        if quoted_at[node, chunk] != moves[chunk]:
                            gain[node, chunk] = _gain(nearest, distance, chunk, node)
                            quoted_at[node, chunk] = moves[chunk]
                        if gain[node, chunk] > most:
                            best, most = chunk, gain[node, chunk]
                    bits, chunk = bits >> 1, chunk + 1
            if best < 0:
                continue
            chosen, quickest = -1, np.inf
            for place in range(port_start[port], port_start[port + 1]):
                arc = port_arcs[place]
                takes = duration[arc] * (0.999 if arc == partner[port] else 1.0)
                holds = has[near[arc], best // _WORD] >> best % _WORD & 1
                if holds and takes < quickest and _arc_is_free(resources, lead, arc, free, soon):
                    chosen, quickest = arc, takes
            for place in range(resources.shape[1]):
                if resources[chosen, place] >= 0:
                    free[resources[chosen, place]] = now + held[chosen, place]
                    heapq.heappush(events, (now + held[chosen, place], -1))
            heapq.heappush(events, (now + duration[chosen], sent))
            sent_chunk[sent], sent_arc[sent], partner[port] = best, chosen, chosen
            sent += 1
            due[node, best // _WORD] |= 1 << best % _WORD
            lacking[node] -= 1
            moves[best] += 1
            for rank in range(ranks):
                nearest[best, rank] = min(nearest[best, rank], distance[node, rank])
    return sent_chunk[:sent], sent_arc[:sent]
