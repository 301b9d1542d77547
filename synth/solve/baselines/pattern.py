"""An algorithm as a family of spreading trees: one for each root and channel. Reductions run up the same trees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from synth.arrays import Ints
from synth.model.collective.collective import Collective

NOWHERE = -1


@dataclass(frozen=True, eq=False)
class Traits:
    """What an algorithm needs to know of a collective."""

    size: int
    reduces: bool
    copies: bool
    round_trip: bool  # shards are reduced and then spread, from a root that the algorithm chooses
    rooted: bool  # all shards leave one rank, or all end at one
    personal: bool  # each shard has one source and one sink
    uneven: bool  # the shards differ in length
    total: bool  # every rank contributes to every shard, and needs it
    group_of: Ints  # by rank: the least rank that it exchanges data with, through any number of shards

    @classmethod
    def of(cls, collective: Collective) -> Traits:
        sources, sinks = collective.source_counts, collective.sink_counts
        sides = ((collective.sources, sources), (collective.sinks, sinks))
        return cls(
            size=collective.size,
            reduces=bool((sources > 1).any()),
            copies=bool(((sinks > 1) | (sources == 1)).any()),
            round_trip=bool(((sources > 1) & (sinks > 1)).any()),
            rooted=any(counts[0] == 1 and (side == side[0]).all() for side, counts in sides),
            personal=bool((sources * sinks == 1).all()),
            uneven=bool(np.ptp(collective.weights)),
            total=bool((np.minimum(sources, sinks) == collective.rank_count).all()),
            group_of=_groups_of(collective),
        )


def _groups_of(collective: Collective) -> Ints:
    label, sets = np.arange(collective.rank_count), collective.groups
    used = np.bincount(np.append(collective.sources, collective.sinks), minlength=len(sets))[sets.row_of_value] > 0
    while not collective.rank_digits:
        least = np.minimum.reduceat(label[sets.values], sets.offsets[:-1])
        np.minimum.at(least, collective.sources, least[collective.sinks])
        np.minimum.at(least, collective.sinks, least[collective.sources])
        if (label[sets.values] <= least[sets.row_of_value])[used].all():
            return label
        np.minimum.at(label, sets.values[used], least[sets.row_of_value[used]])
        label = label[label]
    return 0 * label


class Edges(NamedTuple):
    """Sends in order of step. One to a node that has the chunk already, or to NOWHERE, is dropped."""

    src: Ints  # root by edge
    dst: Ints
    step: Ints  # by edge

    def then(self, later: Edges) -> Edges:
        steps = np.append(self.step, later.step + self.step.max(initial=-1) + 1)
        return Edges(np.hstack([self.src, later.src]), np.hstack([self.dst, later.dst]), steps)


def sends(roots: Ints, src: Ints | int, dst: Ints | int, step: Ints | int = 0) -> Edges:
    """The edges from `src` to `dst`, each of which may be the same for all roots."""
    _, near, far = np.broadcast_arrays(roots[:, None], src, dst)
    return Edges(near, far, np.broadcast_to(step, near.shape[1]))


Grow = Callable[[Ints, int], Edges]  # of roots and a channel


@dataclass(frozen=True, eq=False)
class Pattern:
    spread: Grow
    channels: int = 1
    reduce: Grow | None = None  # where the trees of reductions differ
    hubs: Ints | None = None  # by channel: the root of a round trip. Otherwise the ranks share them out
    portable: bool = False  # still this algorithm when a symmetry carries one root's trees to the others
    rotates_relays: bool = False  # equally good relays take turns, at the price of fewer merged messages


class Axis(NamedTuple):
    """One phase: each rank that has the chunk spreads it to offsets along a dimension of a grid."""

    dimension: int
    near: Ints  # by edge, in order of step
    far: Ints
    step: Ints


def direct_axis(dimension: int, radix: int, stride: int = 1) -> Axis:
    step = np.arange(radix - 1)
    return Axis(dimension, 0 * step, (step + 1) * stride, step)


def chain_axis(dimension: int, length: int) -> Axis:
    step = np.arange(length - 1)
    return Axis(dimension, step, step + 1, step)


def places_in(grid: Ints) -> Ints:
    """By rank: its first place in the flattened grid."""
    return np.unique(grid, return_index=True)[1]


def along_axes(grid: Ints, axes: Sequence[Axis], places: Ints, open_ended: Sequence[int] = ()) -> Edges:
    """Spread from each of `places`, axis by axis. Offsets wrap round, except in the `open_ended` dimensions."""
    held = np.zeros((1, grid.ndim), np.int64)
    near, far, step, done = [held[:0]], [held[:0]], [held[:0, 0]], 0
    for axis in axes:
        unit = np.eye(grid.ndim, dtype=np.int64)[axis.dimension]
        near.append((axis.near[:, None, None] * unit + held).reshape(-1, grid.ndim))
        far.append((axis.far[:, None, None] * unit + held).reshape(-1, grid.ndim))
        step.append(np.repeat(done + axis.step, len(held)))
        held, done = np.vstack([held, far[-1]]), done + int(axis.step.max(initial=-1)) + 1
    src, dst = (_ranks_at(grid, places, np.vstack(offsets), open_ended) for offsets in (near, far))
    return Edges(src, dst, np.concatenate(step))


def _ranks_at(grid: Ints, places: Ints, offsets: Ints, open_ended: Sequence[int]) -> Ints:
    flat, outside = np.zeros((len(places), len(offsets)), np.int64), np.zeros((len(places), len(offsets)), bool)
    for dimension, origin in enumerate(np.unravel_index(places, grid.shape)):
        length, at = grid.shape[dimension], origin[:, None] + offsets[:, dimension]
        if dimension in open_ended:
            outside |= (at < 0) | (at >= length)
        flat = flat * length + np.tile(np.arange(length), 2)[at]
    return np.where(outside, NOWHERE, grid.ravel()[flat])


def shifted(orders: Sequence[Ints], axis: Axis) -> Grow:
    """Every root uses the same offsets, along its channel's cyclic order of the ranks."""
    return lambda roots, channel: along_axes(orders[channel], [axis], places_in(orders[channel])[roots])
