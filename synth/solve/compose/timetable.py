"""Gives hops their start times, so that they fit their links once or in every period (modulo scheduling)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Bools, FloatMatrix, Floats, IntMatrix, Ints, Ragged, offsets_of
from synth.compiled import kernel
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes, occupation
from synth.schedule.transfers import Transfers
from synth.solve.compose.forest import Forest

_NEVER = 1e9  # seconds: the period of hops that do not repeat
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Hops:
    """Messages along routes. Each reads one value and writes another, and comes after all that write what it reads."""

    fabric: Fabric
    routes: Routes
    tree: Ints
    route: Ints
    reduce: Bools
    reads: Ints
    writes: Ints
    size: Floats

    @classmethod
    def of(cls, fabric: Fabric, routes: Routes, forest: Forest, roots: Ints, size: Floats) -> Hops:
        """Up each tree and then down it, as far as its arcs go those ways."""
        arcs, arc, tree = forest.arcs, forest.arc, forest.tree
        ups, downs = np.flatnonzero(arcs.up[arc] >= 0)[::-1], np.flatnonzero(arcs.down[arc] >= 0)
        near, far = (2 * (tree * fabric.node_count + end[arc]) for end in (arcs.near, arcs.far))
        copied = near + (arcs.near[arc] != roots[tree])
        values = np.unique(np.concatenate([far[ups], copied[downs], near[ups], far[downs] + 1]), return_inverse=True)[1]
        tree, route = np.append(tree[ups], tree[downs]), np.append(arcs.up[arc[ups]], arcs.down[arc[downs]])
        reads, writes = values.reshape(2, -1)
        return cls(fabric, routes, tree, route, np.arange(len(tree)) < len(ups), reads, writes, size[tree])

    @classmethod
    def apart(cls, fabric: Fabric, routes: Routes, route: Ints, size: Floats) -> Hops:
        """That do not wait for each other."""
        each = np.arange(len(route))
        return cls(fabric, routes, each, route, each < 0, each, each + len(each), size)

    @cached_property
    def links(self) -> IntMatrix:
        return self.routes.links[self.route]

    @cached_property
    def busy(self) -> FloatMatrix:
        return occupation(self.fabric, self.links, self.size)

    @cached_property
    def duration(self) -> Floats:
        seconds: Floats = self.busy.max(axis=1) + np.append(self.fabric.latency, 0.0)[self.links].sum(axis=1)
        return seconds

    @property
    def src(self) -> Ints:
        return self.routes.src[self.route]

    @property
    def dst(self) -> Ints:
        return self.routes.dst[self.route]

    def urgent_first(self, head_start: Floats | None = None) -> Ints:
        """By the time that each needs until its tree is done, plus the most `head_start` on the way."""
        bonus = np.zeros(len(self.route)) if head_start is None else head_start
        return np.argsort(-_time_needed(self.reads, self.writes, self.duration, bonus), kind="stable")

    def last_release(self, start: Floats) -> Floats:
        """By link, and then a value that padding reads."""
        last = np.full(self.fabric.link_count + 1, -np.inf)
        np.maximum.at(last, self.links, np.where(self.links >= 0, start[:, None] + self.busy, -np.inf))
        return last

    def transfers(self, start: Floats, chunks: Ragged) -> Transfers:
        """`chunks` are by tree."""
        onward = self.links[:, 1:]
        via = Ragged(offsets_of((onward >= 0).sum(axis=1)), self.fabric.link_src[onward[onward >= 0]])
        return Transfers(self.src, self.dst, via, chunks.take(self.tree), self.reduce, start)


class Timetable:
    """When each link is taken. With a period, a hop also takes its links in every other round."""

    def __init__(self, groups: list[Hops], period: float = _NEVER) -> None:
        """`groups` are all the hops that will be placed."""
        count, self._period = groups[0].fabric.link_count, period
        links, busy = (np.concatenate([getattr(hops, name).ravel() for hops in groups]) for name in ("links", "busy"))
        uses, longest = np.bincount(links + 1, minlength=count + 1)[1:], np.zeros(count + 1)
        np.maximum.at(longest, links, busy)
        self._offsets, self._used = offsets_of(uses), np.zeros(count, np.int64)
        self._begin, self._length = np.zeros(uses.sum()), np.zeros(uses.sum())
        # Gaps could leave no room on a link that is over half full, so its messages keep to a grid.
        self._crowding = np.append(np.where(uses > 1, uses * longest[:-1] / period, 0.0), 0.0)
        self._grid = period / np.maximum(np.floor(period / np.maximum(longest, period * 1e-9) + _ROUNDING), 1)

    def place(self, hops: Hops, release: Floats, order: Ints, phase: Floats | None = None) -> Floats | None:
        """Each as early as it fits, or None if one never does. A hop with a `phase` starts only there in the period."""
        crowding = self._crowding[hops.links]
        fullest = hops.links[np.arange(len(release)), crowding.argmax(axis=1)]
        grid = np.where((crowding.max(axis=1) > 0.5) & (crowding.max(axis=1) < 1 + 1e-9), self._grid[fullest], 0.0)
        phase = np.full(len(release), np.nan) if phase is None else phase
        start, grid = release.copy(), np.where(np.isnan(phase), grid, self._period)
        fits = _place(
            order, hops.links, hops.busy, hops.duration, hops.reads, hops.writes, grid,
            np.nan_to_num(phase), self._period, self._offsets, self._used, self._begin, self._length, start,
        )  # fmt: skip
        return start if fits else None


def place_once(hops: Hops, release: Floats, order: Ints) -> Floats:
    start = Timetable([hops]).place(hops, release, order)
    assert start is not None
    return start


@kernel
def _time_needed(reads: Ints, writes: Ints, duration: Floats, bonus: Floats) -> Floats:
    after, needed = np.zeros(2 * len(reads)), np.zeros(len(reads))
    for hop in range(len(reads) - 1, -1, -1):
        needed[hop] = duration[hop] + max(after[writes[hop]], bonus[hop])
        after[reads[hop]] = max(after[reads[hop]], needed[hop])
    return needed


@kernel
def _place(
    order: Ints, links: IntMatrix, busy: FloatMatrix, duration: Floats, reads: Ints, writes: Ints, grid: Floats,
    phase: Floats, period: float, offsets: Ints, used: Ints, begin: Floats, length: Floats, start: Floats,
) -> bool:  # fmt: skip
    """`start` holds each hop's release, and then its start."""
    ready = np.full(2 * len(order), -np.inf)
    for hop in order:
        now = max(start[hop], ready[reads[hop]])
        latest, moved = now + 2 * period, True
        while moved:
            if grid[hop] > 0:
                now = phase[hop] + np.ceil((now - phase[hop]) / grid[hop] - 1e-13) * grid[hop]
            if now > latest:
                return False
            moved = False
            for place in range(links.shape[1]):
                link, own = links[hop, place], busy[hop, place]
                for other in range(offsets[link], offsets[link] + used[link] if link >= 0 else 0):
                    slack = _ROUNDING * min(own, length[other])
                    since = now - begin[other]
                    since -= np.floor((since + own - slack) / period) * period
                    if since < length[other] - slack:
                        now, moved = max(now + (length[other] - since), now + abs(now) * 1e-15), True
        for place in range(links.shape[1]):
            link = links[hop, place]
            if link >= 0:
                begin[offsets[link] + used[link]], length[offsets[link] + used[link]] = now, busy[hop, place]
                used[link] += 1
        start[hop], ready[writes[hop]] = now, max(ready[writes[hop]], now + duration[hop])
    return True
