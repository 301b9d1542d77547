"""Dimension by dimension, on a fabric whose direct links form a mesh or a torus."""

from collections.abc import Iterator

import numpy as np

from synth.arrays import Bools, Ints
from synth.solve.baselines.pattern import Axis, Edges, Pattern, Traits, along_axes, places_in
from synth.solve.problem.layout import Layout

_INTACT = 0.8  # the share of a grid's links that must be there


def dimensional(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Each channel begins with another dimension, so that all links work at once."""
    linked, grid = _linked(layout), grid_of(layout)
    if grid is None:
        return
    lines = [np.moveaxis(grid, dimension, 0) for dimension in range(grid.ndim)]
    open_ended = [d for d, line in enumerate(lines) if len(line) > 2 and linked[line[0], line[-1]].mean() < 0.5]
    uneven = any(length % 2 == 0 and length > 2 and d not in open_ended for d, length in enumerate(grid.shape))

    def grow(roots: Ints, channel: int) -> Edges:
        sign = 1 if channel < grid.ndim else -1
        order = np.roll(np.arange(grid.ndim), channel).tolist()
        axes = [_both_ways(d, grid.shape[d], sign, wraps=d not in open_ended) for d in order]
        return along_axes(grid, axes, places_in(grid)[roots], open_ended)

    for channels in sorted({1, grid.ndim, grid.ndim * (1 + uneven)}, reverse=True):
        yield Pattern(grow, channels, portable=True)


def _both_ways(dimension: int, length: int, sign: int, *, wraps: bool) -> Axis:
    edge = np.arange((length - 1) * (1 if wraps else 2))
    direction = sign * (1 - 2 * (edge % 2))
    return Axis(dimension, direction * (edge // 2), direction * (edge // 2 + 1), edge // 2)


def _linked(layout: Layout) -> Bools:
    fabric = layout.fabric
    linked = np.zeros((fabric.node_count, fabric.node_count), bool)
    linked[fabric.link_src, fabric.link_dst] = True
    return (linked & linked.T)[: layout.count, : layout.count]


def grid_of(layout: Layout) -> Ints | None:
    """The ranks by their coordinates. A grid with dead links is found only if it is numbered row by row."""
    if not (linked := _linked(layout)).any(axis=1).all():
        return None
    numbered = _by_numbering(linked)
    if _fits(numbered, linked):
        return numbered
    traced = _by_tracing(linked, layout.outward.distance)
    return traced if traced is not None and _fits(traced, linked) else None


def _fits(grid: Ints, linked: Bools) -> bool:
    """Most of the grid's links are there, and no others."""
    wanted, allowed = np.zeros_like(linked), np.zeros_like(linked)
    for dimension in range(grid.ndim):
        line = np.moveaxis(grid, dimension, 0)
        wanted[line[:-1], line[1:]] = allowed[line, np.roll(line, 1, axis=0)] = True
    return bool(linked[wanted].mean() >= _INTACT) and not (linked & ~allowed & ~allowed.T).any()


def _by_numbering(linked: Bools) -> Ints:
    count = len(linked)
    strides = [1]
    for stride in range(2, count):
        if count % stride == 0 and stride % strides[-1] == 0 and linked.diagonal(stride).sum() >= _INTACT * count / 2:
            strides.append(stride)
    bounds = np.array([*strides, count])
    return np.arange(count).reshape((bounds[1:] // bounds[:-1])[::-1])


def _by_tracing(linked: Bools, distance: Ints) -> Ints | None:
    """Follow each line out of a corner. A rank's coordinate is the place of the line's rank nearest to it."""
    corner = int(linked.sum(axis=1).argmin())
    lines: list[list[int]] = []
    for first in np.flatnonzero(linked[corner]).tolist():
        if not any(first in line for line in lines):
            lines.append(_straight_on(linked, [corner, first]))
    shape = tuple(map(len, lines))
    if np.prod(shape, dtype=float) != len(linked):
        return None
    places = np.ravel_multi_index([distance[line].argmin(axis=0) for line in lines], shape)
    return np.argsort(places).reshape(shape) if len(np.unique(places)) == len(linked) else None


def _straight_on(linked: Bools, line: list[int]) -> list[int]:
    """A turn would close a square with the rank before."""
    while True:
        onward = np.setdiff1d(np.flatnonzero(linked[line[-1]]), line)
        straight = onward[(linked[onward] & linked[line[-2]]).sum(axis=1) == 1]
        if len(straight) != 1:
            return line
        line = [*line, int(straight[0])]
