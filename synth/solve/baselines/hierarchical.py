"""Level by level, with each level split into the axes that a model of overheads and bytes finds best."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from synth.arrays import Ints
from synth.solve.baselines.exchange import Exchange
from synth.solve.baselines.pattern import (
    Axis,
    Edges,
    Pattern,
    Traits,
    along_axes,
    chain_axis,
    direct_axis,
    places_in,
    sends,
)
from synth.solve.problem.layout import Layout

_FACTORISATIONS_TRIED = 3
_MOST_AGGREGATED = 256  # ranks: no symmetry inside a host shortens its timing


class _LevelCost(NamedTuple):
    """A typical route between two clusters of a level."""

    latency: float
    overhead: float
    byte_time: float
    shared: bool  # a rank's messages to its peers queue for one link

    def phase(self, radix: int, size: float) -> float:
        return self.latency + (radix - 1 if self.shared else 1) * (self.overhead + size * self.byte_time)


class _Factors(NamedTuple):
    time: float
    axes: tuple[tuple[int, int], ...]  # level and radix, in the order of a reduce-scatter
    swapped: int = 0  # how many of the last are exchanges


def hierarchical(layout: Layout, traits: Traits) -> Iterator[Pattern | Exchange]:
    grid = layout.grid
    levels = [_typical(layout, grid, level) for level in range(grid.ndim)]
    outside_in = [direct_axis(level, length) for level, length in enumerate(grid.shape)]
    whole = tuple(enumerate(grid.shape))[::-1]
    yield by_axes(grid, outside_in)
    for factors in _factorisations(grid.shape, levels, traits, swapping=False):
        if factors.axes != whole:
            yield by_axes(grid, _spreading_axes(factors))
    if grid.ndim == 2 and len(grid) > 2 and grid.size <= _MOST_AGGREGATED and not traits.rooted:
        yield _aggregated(grid)
    if traits.total and (even := _even_core(layout, grid)):
        core, outsiders, partners = even
        for factors in _factorisations(core.shape, levels, traits, swapping=True):
            yield Exchange(_split(core, factors), len(factors.axes) - factors.swapped, outsiders, partners)
    if not traits.personal and grid.ndim > 1:
        rails = grid.shape[-1] if traits.rooted else 1
        chains = [chain_axis(level, length) for level, length in enumerate(grid.shape)]
        yield by_axes(grid, [*chains[:-1], outside_in[-1]], rails)
        if traits.rooted:
            yield by_axes(grid, outside_in, rails)


def _aggregated(grid: Ints) -> Pattern:
    """The ranks of a host share out the other hosts, so that few messages keep all its NICs busy."""
    places, (count, width) = places_in(grid), grid.shape
    offsets, turns, groups = np.arange(count - 1), np.arange(1, width), max(width // (count - 1), 1)

    def grow(roots: Ints, _: int) -> Edges:
        host, member = np.divmod(places[roots, None], width)
        rail, peer = (offsets * groups + member % groups) % width, (host + offsets + 1) % count
        inside = sends(roots, roots[:, None], grid[host, (member + turns) % width], turns - 1)
        across = sends(roots, grid[host, rail], grid[peer, rail], offsets // width)
        ends = grid[peer[:, None, :], (rail[:, None, :] + turns[:, None]) % width].reshape(len(roots), -1)
        return inside.then(across).then(
            sends(roots, np.tile(grid[peer, rail], width - 1), ends, (turns - 1).repeat(count - 1))
        )

    return Pattern(grow)


def by_axes(grid: Ints, axes: Sequence[Axis], rails: int = 1) -> Pattern:
    """On channel `c`, a root first hands its chunk to the rank `c` places on in its innermost cluster."""
    places, width = places_in(grid), grid.shape[-1]

    def grow(roots: Ints, channel: int) -> Edges:
        heads = places[roots] // width * width + (places[roots] + channel) % width
        return sends(roots, roots[:, None], grid.ravel()[heads, None]).then(along_axes(grid, axes, heads))

    return Pattern(grow, rails, portable=True, rotates_relays=True)


def _typical(layout: Layout, grid: Ints, level: int) -> _LevelCost:
    first, second = (grid[(0,) * level + (place,)].ravel() for place in (0, min(1, grid.shape[level] - 1)))
    routes = layout.routes.between[first[:, None], second]
    routes = routes[routes >= 0] if (routes >= 0).any() else np.arange(len(layout.routes))
    if not len(routes):
        return _LevelCost(0.0, 0.0, 0.0, shared=False)
    links, fabric = layout.routes.links[routes[layout.cost[routes].argmin()]], layout.fabric
    links = links[links >= 0]
    figures = fabric.latency[links].sum(), fabric.overhead[links].max(), 1 / fabric.bandwidth[links].min()
    return _LevelCost(float(figures[0]), float(figures[1]), float(figures[2]), shared=len(links) > 1)


def _factorisations(
    shape: tuple[int, ...], levels: Sequence[_LevelCost], traits: Traits, *, swapping: bool
) -> list[_Factors]:
    """The best few factorisations and orders, by dynamic programming over what is left of each level."""
    count = math.prod(shape)

    def message(left: tuple[int, ...], radix: int) -> float:
        if traits.rooted:
            return traits.size / (math.prod(left) if traits.personal else 1)
        return traits.size / radix * (1.0 if traits.personal else math.prod(left) / count)

    @functools.cache
    def best(left: tuple[int, ...], swap_size: float | None) -> list[_Factors]:
        if math.prod(left) == 1:
            return [] if swapping and swap_size is None else [_Factors(0.0, ())]
        options = list(best(left, message(left, 1))) if swapping and swap_size is None else []
        for level, length in enumerate(left):
            for radix in (radix for radix in range(2, length + 1) if length % radix == 0):
                if swap_size is None:
                    time = (1 + swapping) * levels[level].phase(radix, message(left, radix))
                else:
                    time = _swap_time(levels[level], radix, swap_size)
                for rest in best((*left[:level], length // radix, *left[level + 1 :]), swap_size):
                    swapped = rest.swapped + (swap_size is not None)
                    options.append(_Factors(time + rest.time, ((level, radix), *rest.axes), swapped))
        # Orders that the model cannot tell apart count once, and the one with inner levels first stands for them.
        options.sort(key=lambda factors: [-level for level, _ in factors.axes], reverse=True)
        distinct = {f"{factors.time:.9e}": factors for factors in options if math.isfinite(factors.time)}
        return sorted(distinct.values())[:_FACTORISATIONS_TRIED]

    return best(shape, None)


def _swap_time(level: _LevelCost, radix: int, size: float) -> float:
    """A rank's last send must start before the first arrival changes its slot."""
    overtaken = level.shared and radix > 2 and (radix - 3) * (level.overhead + size * level.byte_time) >= level.latency
    return math.inf if overtaken else level.phase(radix, size)


def _spreading_axes(factors: _Factors) -> list[Axis]:
    """The nearest offsets of a level come last, when messages are largest."""
    axes, strides = [], dict[int, int]()
    for level, radix in factors.axes:
        axes.append(direct_axis(level, radix, strides.get(level, 1)))
        strides[level] = strides.get(level, 1) * radix
    return axes[::-1]


def _split(core: Ints, factors: _Factors) -> Ints:
    """The core with one axis for each factor, in their order."""
    by_level = sorted(range(len(factors.axes)), key=lambda axis: (factors.axes[axis][0], -axis))
    return core.reshape([factors.axes[axis][1] for axis in by_level]).transpose(np.argsort(by_level))


def _even_core(layout: Layout, grid: Ints) -> tuple[Ints, Ints, Ints] | None:
    """Equally many of the best connected ranks of each innermost cluster, the others, and a partner for each."""
    clusters = [np.unique(row) for row in grid.reshape(-1, grid.shape[-1])]
    if sum(map(len, clusters)) > layout.count:
        return None  # an outer level is uneven
    peers = np.diff(layout.outward.neighbour_start)
    linked = [ranks[peers[ranks] == peers[ranks].max()] for ranks in clusters]
    width = min(map(len, linked))
    core = np.array([ranks[:width] for ranks in linked])
    others = [np.setdiff1d(ranks, kept) for ranks, kept in zip(clusters, core, strict=True)]
    partners = [np.resize(kept, len(ranks)) for ranks, kept in zip(others, core, strict=True)]
    return core.reshape(*grid.shape[:-1], width), np.concatenate(others), np.concatenate(partners)
