"""Carries a transfer between ranks that have no route through other ranks, and leaves those ranks' own data alone."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from synth.arrays import Ints, Ragged
from synth.model.collective.collective import Collective
from synth.solve.algorithm.steps import COPY, REDUCE, UntimedTransfers
from synth.solve.problem.layout import Layout, best_relays

# A relay uses its own slot for a chunk where that is free, and otherwise a scratch slot. With "detours", a longer way
# is taken if its slots are free. With "scratch", no slot counts as free.
Relaying = Literal["shortest", "detours", "scratch"]


def transfers_needed(steps: UntimedTransfers, layout: Layout) -> Ints:
    """By transfer: how many it becomes, or -1 if it cannot arrive. Only ranks are relayed between."""
    reach, ranks = layout.outward, np.maximum(steps.src, steps.dst) < layout.count
    relayed = np.where(ranks, reach.distance[steps.dst * ranks, steps.src * ranks], -1)
    return np.where(reach.route[steps.src, steps.dst] >= 0, 1, relayed)


def with_relays(
    steps: UntimedTransfers, layout: Layout, collective: Collective, chunks_per_shard: int, relaying: Relaying
) -> UntimedTransfers:
    route, size = layout.outward.route[steps.src, steps.dst], collective.shard_bytes / chunks_per_shard
    sizes = np.bincount(steps.chunks.row_of_value, size[steps.chunks.values // chunks_per_shard]).tolist()
    slots, ways = _FreeSlots(steps, collective, chunks_per_shard), _RelayWays(layout)
    chunks, contents = steps.chunks.tolist(), Ragged(steps.chunks.offsets, steps.content).tolist()
    ends = list(zip(steps.src.tolist(), steps.dst.tolist(), strict=True))
    scratch_used, borrow = defaultdict[tuple[int, int], int](int), relaying != "scratch"
    hops = []  # the row, the place on its way, the two ends, their scratch slots, and whether it is the last
    for rows in Ragged.runs(steps.step, np.arange(len(steps))).tolist():
        ways.load.clear()
        slots.begin(int(steps.step[rows[0]]))
        for row in sorted(rows, key=lambda row: route[row] < 0):
            is_free = partial(slots.is_free, chunks[row], contents[row])
            way = ways.find(*ends[row], is_free) if borrow else None
            way = way or (relaying == "detours" and ways.detour(*ends[row], is_free)) or ways.find(*ends[row], None)
            assert way
            ways.take(way, sizes[row])
            scratch = [0] * len(way)
            for place, rank in enumerate(way[1:-1], 1):
                if borrow and is_free(rank):
                    slots.lend(chunks[row], contents[row], rank)
                else:
                    scratch[place] = 1 + max(scratch_used[rank, chunk] for chunk in chunks[row])
                    scratch_used.update(((rank, chunk), scratch[place]) for chunk in chunks[row])
            hops += [
                (row, at, *way[at : at + 2], *scratch[at : at + 2], at == len(way) - 2) for at in range(len(way) - 1)
            ]
    table = np.array(hops, np.int64)
    step = steps.step[table[:, 0]] * (table[:, 1].max() + 1) + table[:, 1]
    table, step = table[np.argsort(step, kind="stable")], np.sort(step)
    original = table[:, 0]
    content = Ragged(steps.chunks.offsets, steps.content).take(original).values
    return UntimedTransfers(
        steps.node_count, table[:, 2], table[:, 3], steps.chunks.take(original),
        steps.reduce[original] & (table[:, 6] > 0), step, content, table[:, 4:6] if scratch_used else None,
    )  # fmt: skip


class _RelayWays:
    """Ways with the fewest transfers. Of those, each takes the links that its step has loaded least."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._byte_time = layout, (1 / layout.fabric.bandwidth).tolist()
        self.load = defaultdict[int, float](float)  # by link
        self._links: dict[tuple[int, int], list[int]] = {}
        self._relays: dict[tuple[int, int], list[int]] = {}

    def find(self, node: int, goal: int, allowed: Callable[[int], bool] | None) -> list[int] | None:
        way, untried, failed = [node], list[list[int]](), set[int]()
        while not self._links_of(way[-1], goal):
            if len(untried) < len(way):
                untried.append(sorted(self._next(way[-1], goal), key=partial(self._strain, way[-1]))[::-1])
            if not untried[-1]:
                untried.pop()
                failed.add(way.pop())
                if not way:
                    return None
            elif (rank := untried[-1].pop()) not in failed and (allowed is None or allowed(rank)):
                way.append(rank)
        return [*way, goal]

    def detour(self, node: int, goal: int, allowed: Callable[[int], bool]) -> list[int] | None:
        reach, ways, seen = self._layout.outward, [[node]], {node}
        for way in ways:
            if self._links_of(way[-1], goal):
                return [*way, goal]
            onward = set(reach.neighbours[slice(*reach.neighbour_start[way[-1] :][:2])].tolist()) - seen
            ways += ([*way, rank] for rank in sorted(onward, key=partial(self._strain, way[-1])) if allowed(rank))
            seen |= onward
        return None

    def take(self, way: list[int], size: float) -> None:
        for pair in pairwise(way):
            for link in self._links_of(*pair):
                self.load[link] += size * self._byte_time[link]

    def _strain(self, src: int, dst: int) -> float:
        return max(map(self.load.__getitem__, self._links_of(src, dst)))

    def _links_of(self, src: int, dst: int) -> list[int]:
        if (src, dst) not in self._links:
            route = self._layout.outward.route[src, dst]
            links = self._layout.routes.links[route].tolist() if route >= 0 else []
            self._links[src, dst] = [link for link in links if link >= 0]
        return self._links[src, dst]

    def _next(self, node: int, goal: int) -> list[int]:
        if (node, goal) not in self._relays:
            tied = np.empty(self._layout.count, np.int64)
            self._relays[node, goal] = tied[: best_relays(self._layout.outward, node, goal, tied)].tolist()
        return self._relays[node, goal]


class _FreeSlots:
    """In a step, a slot is free if nothing later needs what it holds, or if it holds the very sum that passes."""

    def __init__(self, steps: UntimedTransfers, collective: Collective, chunks_per_shard: int) -> None:
        slot, step, kind, hop = steps.accesses
        self._nodes, self._span, self._chunks = steps.node_count, int(step.max()) + 1, chunks_per_shard
        self._keys = [*(slot * self._span + step).tolist(), -1]
        self._kinds, self._contents = kind.tolist(), np.where(kind == REDUCE, -1, steps.content[hop]).tolist()
        self._needs, self._sinks = [set(group) for group in collective.groups.tolist()], collective.sinks.tolist()
        self._step, self._lent = 0, dict[int, int]()

    def begin(self, step: int) -> None:
        self._step, self._lent = step, {}

    def lend(self, chunks: list[int], contents: list[int], rank: int) -> None:
        self._lent.update(zip((chunk * self._nodes + rank for chunk in chunks), contents, strict=True))

    def is_free(self, chunks: list[int], contents: list[int], rank: int) -> bool:
        keys, span = self._keys, self._span
        for chunk, content in zip(chunks, contents, strict=True):
            slot = chunk * self._nodes + rank
            if self._lent.get(slot, content) != content:
                return False
            later = bisect_right(keys, now := slot * span + self._step, hi=len(keys) - 1)
            if keys[later - 1] // span == slot and self._contents[later - 1] == content:
                continue
            if keys[later - 1] == now and self._kinds[later - 1] in (REDUCE, COPY):
                return False
            if keys[later] // span == slot:
                if self._kinds[later] != COPY:
                    return False
            elif rank in self._needs[self._sinks[chunk // self._chunks]]:
                return False
        return True
