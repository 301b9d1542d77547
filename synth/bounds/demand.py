"""What must move, over which links: the view of a problem that every bound starts from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged
from synth.bounds.colours import blend, refine
from synth.bounds.distances import distances_from
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.schedule.symmetry import Symmetry


@dataclass(frozen=True, eq=False)
class Demand:
    """Shards with the same sources and sinks are pooled into one stream."""

    fabric: Fabric  # with its usable links only
    symmetry: Symmetry
    groups: Ragged
    sources: Ints  # by stream: a row of `groups`
    sinks: Ints
    volume: Floats  # by stream: bytes in all
    largest: Floats  # by stream: bytes in its largest shard
    grain: float  # bytes; every shard is a whole multiple
    backwards: bool = False  # links, sources and sinks are reversed

    @classmethod
    def of(cls, fabric: Fabric, collective: Collective, usable: Bools, symmetry: Symmetry) -> Demand:
        left = replace(
            fabric,
            link_src=fabric.link_src[usable],
            link_dst=fabric.link_dst[usable],
            bandwidth=fabric.bandwidth[usable],
            latency=fabric.latency[usable],
            overhead=fabric.overhead[usable],
        )
        sizes, weights, count = collective.shard_bytes, collective.weights, len(collective.groups)
        keys, stream = np.unique(collective.sources * count + collective.sinks, return_inverse=True)
        largest = np.zeros(len(keys))
        np.maximum.at(largest, stream, sizes)
        volume = np.bincount(stream, sizes).astype(float)
        grain = float(sizes[0] / weights[0] * np.gcd.reduce(weights))
        return cls(left, symmetry, collective.groups, keys // count, keys % count, volume, largest, grain)

    @cached_property
    def reverse(self) -> Demand:
        """The problem backwards in time, in which reductions are copies."""
        fabric = replace(
            self.fabric,
            link_src=self.fabric.link_dst,
            link_dst=self.fabric.link_src,
            can_multicast=self.fabric.can_reduce,
            can_reduce=self.fabric.can_multicast,
        )
        return replace(self, fabric=fabric, sources=self.sinks, sinks=self.sources, backwards=not self.backwards)

    @cached_property
    def route_latency(self) -> Floats:
        """By link, the least latency of a whole route through it."""
        fabric = self.fabric
        src, dst = fabric.link_src, fabric.link_dst
        ends = np.where(fabric.can_multicast | fabric.can_reduce, 0, np.inf)[:, None]
        around = (
            distances_from(ends, src, dst, fabric.latency)[src] + distances_from(ends, dst, src, fabric.latency)[dst]
        )
        latency: Floats = fabric.latency + np.nan_to_num(around[:, 0], posinf=0)
        return latency

    @cached_property
    def distinct_ranks(self) -> Ints:
        """One rank of each orbit. Those that look unlike all before them come first, the worst connected leading."""
        fabric, count = self.fabric, self.fabric.node_count
        sent, received = self.bytes_by_node(self.sources), self.bytes_by_node(self.sinks)
        links = blend(fabric.bandwidth, fabric.latency, fabric.overhead)
        colours = refine(
            blend(np.arange(count) < fabric.rank_count, sent, received), fabric.link_src, fabric.link_dst, links
        )
        ranks = np.unique(self.symmetry.elements[:, : fabric.rank_count].min(axis=0))
        repeats = np.ones(len(ranks), bool)
        repeats[np.unique(colours[ranks], return_index=True)[1]] = False
        intake = np.bincount(fabric.link_dst, fabric.bandwidth, count)
        ordered: Ints = ranks[np.lexsort((intake[ranks], repeats))]
        return ordered

    def bytes_by_node(self, side: Ints) -> Floats:
        by_group = np.bincount(side, self.volume, len(self.groups))
        return np.bincount(self.groups.values, by_group[self.groups.row_of_value], self.fabric.node_count).astype(float)

    def groups_meeting(self, nodes: Bools) -> Bools:
        return np.bincount(self.groups.row_of_value[nodes[self.groups.values]], minlength=len(self.groups)) > 0

    def streams_at(self, rank: int, side: Ints) -> Ints:
        """The streams that have `rank` among their `side`, which is `sources` or `sinks`."""
        return np.flatnonzero(self.groups_meeting(np.arange(self.fabric.node_count) == rank)[side])
