"""Which ranks, links and switches of a fabric are alike, from its graph and figures alone."""

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.bounds.colours import blend, pooled, refine
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import NO_HOST, Fabric

_TIE_BREAK = 1e-6
_MOST_DISTANCES = 20_000_000  # links times nodes


def kinds_of(fabric: Fabric, root: int | None) -> tuple[list[Ints], list[Ints], list[Ints]]:
    """The ranks, the links and the switches of each kind. A link that runs both ways is listed once."""
    src, dst, nodes = fabric.link_src, fabric.link_dst, np.arange(fabric.node_count)
    links = blend(fabric.bandwidth, fabric.latency, fabric.overhead, fabric.host_of[src] == fabric.host_of[dst])
    traits = nodes < fabric.rank_count, nodes == root, fabric.host_of == NO_HOST
    colours = refine(blend(*traits, fabric.can_multicast, fabric.can_reduce), src, dst, links)
    if fabric.link_count * fabric.node_count <= _MOST_DISTANCES:
        links = blend(links, _views(fabric, colours))
        colours = refine(colours, src, dst, links)
    links, back = blend(links, colours[src], colours[dst]), fabric.links_between(dst, src)
    other = np.where(back < 0, 0, links[back])
    once = np.flatnonzero((back < 0) | (src < dst))
    cables = blend(np.minimum(links, other), np.maximum(links, other))[once]
    switches = [kind + fabric.rank_count for kind in _classes(colours[fabric.rank_count :])]
    return _classes(colours[: fabric.rank_count]), [once[kind] for kind in _classes(cables)], switches


def busiest_first(
    fabric: Fabric, collective: Collective, ranks: list[Ints], links: list[Ints], switches: list[Ints]
) -> tuple[list[Ints], list[Ints], list[Ints]]:
    """Under uneven traffic, a kind's first part is then the one by the rank, or else the host, with the most data."""
    own = np.maximum(collective.weight_by_rank(collective.sources), collective.weight_by_rank(collective.sinks))
    own = np.pad(own, (0, fabric.node_count - fabric.rank_count))
    near = own.copy()
    np.maximum.at(near, fabric.link_dst, own[fabric.link_src] * (fabric.link_dst >= fabric.rank_count))
    load = near + np.bincount(fabric.host_of + 1, own)[fabric.host_of + 1] * (fabric.host_of != NO_HOST) * _TIE_BREAK

    def ordered(kinds: list[Ints], loads: Floats) -> list[Ints]:
        return [kind[np.argsort(-loads[kind], kind="stable")] for kind in kinds]

    return ordered(ranks, load), ordered(links, load[fabric.link_src] + load[fabric.link_dst]), ordered(switches, load)


def _views(fabric: Fabric, colours: Ints) -> Ints:
    """How far each link's ends are from every node, and by how many shortest paths.

    Refinement alone takes a torus's long and short rings for one kind.
    """
    src, dst, views = fabric.link_src, fabric.link_dst, np.zeros(fabric.link_count, np.int64)
    for origin in range(fabric.node_count):
        hops, paths = np.full(fabric.node_count, -1), np.zeros(fabric.node_count, np.int64)
        hops[origin], paths[origin], level = 0, 1, 0
        while len(onward := np.flatnonzero((hops[src] == level) & (hops[dst] < 0))):
            level += 1
            hops[dst[onward]] = level
            paths += pooled(paths[src[onward]], dst[onward], fabric.node_count)
        seen = blend(colours[[origin]], hops, paths)
        views += blend(seen[src], seen[dst])
    return views


def _classes(colours: Ints) -> list[Ints]:
    """In the order of their first members."""
    values, kind = np.unique(colours, return_inverse=True)
    members = Ragged.group(kind, len(values))
    return sorted((members[row] for row in range(len(values))), key=min)
