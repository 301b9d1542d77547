"""Colour refinement by hashing. Colours only guide a search: a collision can weaken a bound, never break it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from synth.arrays import Ints

_ODD = -0x61C8864680B583EB


def blend(*parts: NDArray[Any]) -> Ints:
    """One well-mixed integer for each tuple of the broadcast parts."""
    colour = np.ones(1, np.int64)
    for part in parts:
        # Single precision, so that sums taken in different orders agree.
        colour = (colour + (part.astype(np.float32).view(np.int32) if part.dtype.kind == "f" else part)) * _ODD
        colour ^= colour >> 29
        colour *= _ODD
    return colour


def pooled(colours: Ints, owner: Ints, count: int) -> Ints:
    """For each of `count` owners, a colour for the multiset of its rows."""
    total = np.zeros((count, *colours.shape[1:]), np.int64)
    np.add.at(total, owner, colours)
    return total


def numbered(colours: Ints) -> Ints:
    """The same classes, numbered from zero."""
    return np.unique(colours, return_inverse=True)[1].reshape(colours.shape)


def refine(nodes: Ints, src: Ints, dst: Ints, links: Ints) -> Ints:
    """Split the nodes' classes until nodes of one class see the same links and neighbours."""
    nodes = numbered(nodes)
    while True:
        seen = blend(links, nodes[src], nodes[dst])
        finer = numbered(blend(nodes, pooled(seen, src, len(nodes)), pooled(seen, dst, len(nodes))))
        if finer.max() <= nodes.max():
            return nodes
        nodes = finer
