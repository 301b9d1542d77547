"""Algorithms whose depth is the logarithm of the rank count."""

from collections.abc import Iterator, Sequence

import numpy as np

from synth.arrays import Ints
from synth.solve.baselines.exchange import Exchange
from synth.solve.baselines.pattern import Axis, Edges, Pattern, Traits, along_axes, places_in, sends, shifted
from synth.solve.problem.layout import Layout, side_by_side


def binomial_tree(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    if traits.rooted or traits.round_trip:
        for far_first in (True, False):
            yield Pattern(shifted([layout.order], _binomial(layout.count, far_first=far_first)), hubs=layout.order[:1])


def bruck(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """A binomial tree from every rank, nearest peers first, so that the last and largest messages go farthest."""
    if not traits.rooted:
        yield Pattern(shifted([layout.order[::-1]], _binomial(layout.count, far_first=False)))


def pat(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Parallel aggregated trees: Bruck's the other way round, so that the largest messages stay near."""
    if not traits.rooted and not traits.personal:
        yield Pattern(shifted([layout.order[::-1]], _binomial(layout.count, far_first=True)))


def _binomial(count: int, *, far_first: bool) -> Axis:
    offset = np.arange(1, count)
    bit = offset & -offset if far_first else 1 << np.log2(offset).astype(np.int64)
    step = np.unique(-bit if far_first else bit, return_inverse=True)[1]
    order = np.argsort(step, kind="stable")
    return Axis(0, (offset - bit)[order], offset[order], step[order])


def recursive_doubling(layout: Layout, traits: Traits) -> Iterator[Pattern | Exchange]:
    if traits.total:
        core, outsiders, partners = _power_of_two(layout.order)
        yield Exchange(core.reshape((2,) * (len(core).bit_length() - 1)).T, 0, outsiders, partners)
    elif not (traits.rooted or traits.personal or traits.reduces):
        yield from halving_doubling(layout, traits)


def halving_doubling(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Rabenseifner's. A broadcast scatters and then gathers to all; a reduce is its reverse."""
    if not traits.personal:
        bits = [1 << power for power in range(layout.count.bit_length() - 1)]
        yield _butterfly(layout.order, bits[::-1], traits)
        yield _butterfly(layout.order, bits, traits)


def _power_of_two(order: Ints) -> tuple[Ints, Ints, Ints]:
    """The largest power of two of ranks, the ranks left out, and the neighbour that stands in for each."""
    spare = 2 * (len(order) - (1 << (len(order).bit_length() - 1)))
    return np.append(order[:spare:2], order[spare:]), order[1:spare:2], order[:spare:2]


def _butterfly(order: Ints, bits: Sequence[int], traits: Traits) -> Pattern:
    core, outsiders, partners = _power_of_two(order)
    place = np.zeros(len(order), np.int64)
    place[core], place[outsiders] = np.arange(len(core)), np.arange(len(outsiders))

    def grow(roots: Ints, channel: int) -> Edges:
        held = place[roots, None]
        edges = sends(roots, roots[:, None], core[held])
        for bit in bits[::-1] if traits.rooted else ():
            edges, held = edges.then(sends(roots, core[held], core[held ^ channel & bit])), held ^ channel & bit
        for bit in bits:
            edges, held = edges.then(sends(roots, core[held], core[held ^ bit])), np.hstack([held, held ^ bit])
        return edges.then(sends(roots, partners, outsiders)) if len(outsiders) else edges

    if traits.rooted or (traits.round_trip and len(outsiders)):
        return Pattern(grow, len(core), hubs=core)
    return Pattern(grow)


def double_binary_tree(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Two trees, each with half the data, in which nearly every rank is a leaf of one.

    As in NCCL they may join the boxes, with a chain inside each and a pair of trees for each place in a box.
    """
    if (traits.rooted and not traits.personal) or traits.round_trip:
        grid = side_by_side(layout.boxes)
        if min(grid.shape) > 1:
            yield _two_trees(grid, grid.shape[1])
            yield _two_trees(grid, 1)
        yield _two_trees(layout.order[:, None], 1)


def binary_tree(count: int, *, second: bool) -> tuple[int, Axis]:
    """The root and edges of NCCL's tree. The second mirrors the first, or is shifted by one if `count` is odd."""
    node = np.arange(1, count)
    bit = node & -node
    parent = node - bit | 2 * bit
    parent = np.where(parent < count, parent, node - bit)
    step = 2 * np.unique(-bit, return_inverse=True)[1] + (node > parent)
    order, name = np.argsort(step, kind="stable"), np.arange(count)
    if second:
        name = np.roll(name, -1) if count % 2 else name[::-1]
    return int(name[0]), Axis(0, name[parent[order]], name[node[order]], step[order])


def _two_trees(grid: Ints, rails: int) -> Pattern:
    boxes, width = grid.shape
    trees = [binary_tree(boxes, second=second) for second in (False, True)]
    step = np.arange(width - 1)

    def grow(roots: Ints, channel: int) -> Edges:
        (top, tree), rail = trees[channel % 2], channel // 2
        across = Axis(0, (tree.near - top) % boxes, (tree.far - top) % boxes, tree.step)
        heads = places_in(grid)[roots] // width * width + rail
        body = along_axes(grid, [across, Axis(1, step, step + 1, step)], heads)
        return sends(roots, roots[:, None], grid.ravel()[heads, None]).then(body)

    return Pattern(grow, 2 * rails, hubs=np.array([grid[top, rail] for rail in range(rails) for top, _ in trees]))
