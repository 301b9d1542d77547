"""One kind of host: its routes inside, and its ports to the network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from synth.arrays import Floats, Ints
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.hosts import EqualHosts
from synth.model.routes import Routes, find_routes, occupation
from synth.model.sketch.rules import Rules


@dataclass(frozen=True, eq=False)
class Host:
    kind: EqualHosts
    routes: Routes
    inside: Ints  # the routes with both ends in the host
    # A port is a rank's route to the network and its route back. No two ports share a link.
    exits: Ints
    entries: Ints

    @classmethod
    def of(cls, kind: EqualHosts) -> Host:
        fabric, inner = kind.host, kind.inner_count
        routes = find_routes(fabric, Rules())
        inside = np.flatnonzero((routes.src < inner) & (routes.dst < inner))
        outward = np.flatnonzero((routes.src < fabric.rank_count) & (routes.dst >= inner))
        if len(np.unique(routes.src[outward])) < len(outward):  # which of its ways is legal then depends on the peer
            outward = outward[:0]
        outward = outward[routes.between[routes.dst[outward], routes.src[outward]] >= 0]
        ports, taken = [], {-1}
        for route in outward[np.lexsort(((routes.links[outward] >= 0).sum(axis=1), -rates(fabric, routes)[outward]))]:
            back = routes.between[routes.dst[route], routes.src[route]]
            if taken & (links := {-1, *routes.links[[route, back]].ravel().tolist()}) == {-1}:
                taken |= links
                ports.append((route, back))
        return cls(kind, routes, inside, *np.array(ports, np.int64).reshape(-1, 2).T)

    @property
    def fabric(self) -> Fabric:
        return self.kind.host


def rates(fabric: Fabric, routes: Routes) -> Floats:
    """By route, that of its slowest link."""
    slowest: Floats = np.append(fabric.bandwidth, np.inf)[routes.links].min(axis=1)
    return slowest


def loads(fabric: Fabric, links: Ints, size: Floats | float) -> Floats:
    """By link, how long these messages hold it."""
    return np.bincount(links.ravel() + 1, occupation(fabric, links, size).ravel(), fabric.link_count + 1)[1:].astype(
        float
    )
