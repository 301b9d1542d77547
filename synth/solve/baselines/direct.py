"""Algorithms in which a chunk goes straight to where it is needed, or through one hub."""

from collections.abc import Iterator

import numpy as np

from synth.arrays import Ints
from synth.solve.baselines.exchange import Exchange
from synth.solve.baselines.pattern import Edges, Pattern, Traits, direct_axis, places_in, sends, shifted
from synth.solve.problem.layout import Layout


def all_pairs(layout: Layout, traits: Traits) -> Iterator[Pattern | Exchange]:
    yield _by_shifts(layout)
    if traits.total:
        yield Exchange(layout.order)


def pairwise(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """In step `s` each rank sends to the rank `s` places on or, for a power of two, swaps with its number XOR `s`."""
    if traits.rooted or traits.round_trip:
        return
    order, step = layout.order, np.arange(1, layout.count)
    yield _by_shifts(layout)
    if layout.count.bit_count() == 1:
        yield Pattern(lambda roots, _: sends(roots, roots[:, None], order[places_in(order)[roots, None] ^ step], step))


def reduce_to_root(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Everything passes through one rank: the collective's root, or else the first."""
    order, step = layout.order, np.arange(layout.count)

    def through_first(roots: Ints, _: int) -> Edges:
        return sends(roots, roots[:, None], order[0]).then(sends(roots, order[0], order, step))

    yield _by_shifts(layout) if traits.rooted else Pattern(through_first, hubs=order[:1])


def _by_shifts(layout: Layout) -> Pattern:
    return Pattern(shifted([layout.order], direct_axis(0, layout.count)), portable=True)
