"""A fabric's nodes in groups that a person can take in: hosts, blocks of a lattice, or runs of ranks."""

import math
from typing import NamedTuple

import numpy as np

from synth.arrays import Ints
from synth.model.hardware.fabric import NO_HOST, Fabric

NO_GROUP = -1


class Groups(NamedTuple):
    of: Ints  # by node: a place in `names`, or NO_GROUP for a switch between groups
    names: list[str]
    noun: str  # what one group is
    shape: tuple[int, ...] = ()  # of the lattice that the groups form, if they are its blocks


def group_nodes(fabric: Fabric, most: int) -> Groups:
    count, hosts = fabric.rank_count, fabric.hosts
    if len(hosts) > 1 and (fabric.host_of[:count] != NO_HOST).all():
        each = -(-len(hosts) // most)
        names = [span_name(hosts[first : first + each]) for first in range(0, len(hosts), each)]
        return Groups(fabric.host_of // each, names, "host" if each == 1 else f"set of {each} hosts")
    of = np.full(fabric.node_count, NO_GROUP)
    if count <= most or len(shape := lattice_shape(fabric)) < 2:
        each = -(-count // most)
        of[:count] = np.arange(count) // each
        names = [span_name(fabric.nodes[first : min(first + each, count)]) for first in range(0, count, each)]
        return Groups(of, names, f"set of {each} ranks" if each > 1 else "rank")
    blocks, sides = list(shape), [1] * len(shape)
    while math.prod(blocks) > most:
        axis = int(np.argmax(blocks))
        blocks[axis], sides[axis] = -(-blocks[axis] // 2), 2 * sides[axis]
    of[:count] = np.ravel_multi_index(tuple((coordinates(shape) // sides).T), blocks, order="F")
    names = [f"block at {fabric.nodes[rank]}" for rank in np.unique(of[:count], return_index=True)[1]]
    return Groups(of, names, f"block of {'x'.join(map(str, sides))} ranks", tuple(blocks))


def span_name(names: tuple[str, ...]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"


def lattice_shape(fabric: Fabric) -> tuple[int, ...]:
    """The sides of the lattice along whose axes all links run, the fastest-changing first; empty if there is none."""
    count = fabric.rank_count
    low, high = np.minimum(fabric.link_src, fabric.link_dst), np.maximum(fabric.link_src, fabric.link_dst)
    if not fabric.link_count or high.max() >= count:
        return ()
    shape, stride = [], 1
    while stride < count:
        reached, rest = high[high - low == stride] // stride, count // stride
        # A step along an axis never lands on coordinate 0.
        side = next((side for side in range(2, rest) if rest % side == 0 and (reached % side).all()), rest)
        shape.append(side)
        stride *= side
    at = coordinates(tuple(shape))
    return tuple(shape) if ((at[low] != at[high]).sum(axis=1) == 1).all() else ()


def coordinates(shape: tuple[int, ...]) -> Ints:
    return np.stack(np.unravel_index(np.arange(math.prod(shape)), shape, order="F"), axis=1)
