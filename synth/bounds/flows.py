"""Flows: give each link a length; a shard with one source and one sink travels at least their distance."""

from collections.abc import Iterator

import numpy as np

from synth.arrays import Floats, Ints
from synth.bounds.demand import Demand
from synth.bounds.distances import distances_from
from synth.bounds.lengths import best_lengths
from synth.bounds.load import Load
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.naming import name_links

_LONGEST = 10**6  # lengths are whole numbers, so that distances are exact


def flow_loads(demand: Demand, whole: Fabric, effort: float) -> Iterator[Load]:
    """Equal lengths, then the best that the LP finds. `whole` is the fabric with all its links."""
    fabric, single = demand.fabric, demand.groups.lengths == 1
    streams = np.flatnonzero(single[demand.sources] & single[demand.sinks])
    if not len(streams):
        return
    traffic = np.zeros((fabric.node_count, fabric.rank_count))  # to a node, from a rank
    ends = demand.groups.firsts[demand.sinks[streams]], demand.groups.firsts[demand.sources[streams]]
    np.add.at(traffic, ends, demand.volume[streams])
    np.fill_diagonal(traffic, 0)
    if min(traffic.any(axis=0).sum(), traffic.any(axis=1).sum()) < 2:
        return  # with one source or one sink, the worst cut is exact
    yield _load(fabric, whole, traffic, np.ones(fabric.link_count, np.int64))
    lengths = best_lengths(fabric, traffic, demand.symmetry, effort)
    if lengths is not None:
        yield _load(fabric, whole, traffic, np.rint(lengths / lengths.max() * _LONGEST).astype(np.int64))


def _load(fabric: Fabric, whole: Fabric, traffic: Floats, lengths: Ints) -> Load:
    start = np.where(np.eye(fabric.node_count, fabric.rank_count, dtype=bool), 0, np.inf)
    distance = distances_from(start, fabric.link_src, fabric.link_dst, lengths.astype(float))
    total = float((traffic * np.nan_to_num(distance, posinf=0)).sum())
    listed = np.zeros(whole.link_count, np.int64)
    listed[whole.links_between(fabric.link_src, fabric.link_dst)] = lengths
    certificate = {"kind": "flow", "lengths": listed[np.lexsort((whole.link_dst, whole.link_src))].tolist()}
    reason = name_links(fabric, lengths * 1000 > lengths.max(), "that the best routing fills")
    return Load(lengths.astype(float), total, reason, certificate)
