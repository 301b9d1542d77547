"""Shortest paths from many origins at once."""

import numpy as np

from synth.arrays import Floats, Ints, Ragged


def distances_from(start: Floats, src: Ints, dst: Ints, lengths: Floats) -> Floats:
    """Lower `start[node, origin]` along the links until no link shortens anything."""
    distance = start.copy()
    incoming = Ragged.group(dst, len(start))
    stale, step = np.unique(dst), 1
    while len(stale):
        changed = np.zeros(len(start), bool)
        for node in stale[::step].tolist():  # sweeping back and forth settles a grid in a few rounds
            links = incoming[node]
            offer = (distance[src[links]] + lengths[links, None]).min(axis=0)
            if (offer < distance[node]).any():
                np.minimum(distance[node], offer, out=distance[node])
                changed[node] = True
        stale, step = np.unique(dst[changed[src]]), -step
    return distance
