"""Renamings of the ranks that keep a fabric's graph as it is, found by igraph however the ranks are numbered."""

import math
from collections.abc import Iterator

import numpy as np

from synth.arrays import Bools, IntMatrix, Ints
from synth.bounds.colours import blend, numbered, refine
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.hardware.hosts import coloured_graph

_POOL, _MIXING = 32, 12  # elements that are multiplied with each other, and how often before they count as random
_SAMPLES_PER_RANK, _FEWEST_SAMPLES = 6, 1500  # on equal hosts, one element in N is a cycle through all N ranks


def largest_order(fabric: Fabric, used: Bools) -> int:
    """The order of a group that moves every rank and every `used` link divides the number of each in a colour."""
    src, dst, links = fabric.link_src, fabric.link_dst, _link_colours(fabric)
    colours = refine(_node_colours(fabric), src, dst, links)
    links = numbered(blend(links, colours[src], colours[dst]))
    return math.gcd(*np.bincount(colours[: fabric.rank_count]).tolist(), *np.bincount(links[used]).tolist())


def commuting_with(fabric: Fabric, renamings: IntMatrix) -> IntMatrix:
    """Generators of all automorphisms that commute with these, which are drawn into the graph as further links."""
    count, colours = fabric.rank_count, _link_colours(fabric)
    links = [np.column_stack([fabric.link_src, fabric.link_dst, colours + len(renamings) + 1])]
    links += [
        np.column_stack([np.arange(count), ranks[:count], np.full(count, place + 1)])
        for place, ranks in enumerate(renamings)
    ]
    hosted = np.flatnonzero(fabric.host_of != NO_HOST)
    links.append(np.column_stack([hosted, fabric.node_count + fabric.host_of[hosted], 0 * hosted]))
    nodes = np.append(_node_colours(fabric) + 1, np.zeros(len(fabric.hosts), np.int64))
    graph, vertex_colours = coloured_graph(nodes, np.concatenate(links))
    return np.array([row[:count] for row in graph.automorphism_group(color=vertex_colours)], np.int64).reshape(
        -1, count
    )


def orbit_sizes(generators: IntMatrix) -> Ints:
    label = np.arange(generators.shape[1])
    while not np.array_equal(lower := np.vstack([label, label[generators]]).min(axis=0), label):
        label = lower[lower]
    return np.unique(label, return_counts=True)[1]


def even_movers(generators: IntMatrix, orbit_of: Ints, most: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Random elements of the group that merge the known orbits into larger ones of one size, the largest first.

    They come from product replacement. `orbit_of` gives each rank the least rank of its orbit.
    """
    count, found = len(orbit_of), list[tuple[int, Ints]]()
    pool, known = np.tile(np.arange(count), (_POOL, 1)), count // len(np.unique(orbit_of))
    for generator in generators:
        moved, rows = np.flatnonzero(generator != np.arange(count)), np.flatnonzero(rng.random(_POOL) < 0.5)[:, None]
        pool[rows, moved] = pool[rows, generator[moved]]
    for step in range(-_MIXING, max(_SAMPLES_PER_RANK * count, _FEWEST_SAMPLES) // _POOL):
        half = rng.permutation(_POOL).reshape(2, -1)
        for one, other in (half, half[::-1]):
            pool[one] = np.take_along_axis(pool[one], pool[rng.permutation(other)], axis=1)
        if step < 0:
            continue
        label, jump = np.tile(orbit_of, _POOL), (pool + count * np.arange(_POOL)[:, None]).ravel()
        for _ in range(count.bit_length()):
            label, jump = np.minimum(label, label[jump]), jump[jump]
        for row, labels in enumerate(label.reshape(_POOL, count)):
            sizes = np.bincount(labels)[labels]
            if sizes[0] > known and most % sizes[0] == 0 and (sizes == sizes[0]).all():
                if sizes[0] == most:
                    yield pool[row].copy()
                else:
                    found.append((int(sizes[0]), pool[row].copy()))
    # The sizes take turns: on a torus the largest are screw motions, with which few others commute.
    turns = [sum(size == other for other, _ in found[:place]) for place, (size, _) in enumerate(found[:300])]
    yield from (
        found[place][1] for place in sorted(range(len(turns)), key=lambda place: (turns[place], -found[place][0]))
    )


def _node_colours(fabric: Fabric) -> Ints:
    return numbered(blend(np.arange(fabric.node_count) < fabric.rank_count, fabric.can_multicast, fabric.can_reduce))


def _link_colours(fabric: Fabric) -> Ints:
    return numbered(blend(fabric.bandwidth, fabric.latency, fabric.overhead))
