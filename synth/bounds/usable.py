"""Which links a sketch and the rule on routes leave. A link is kept unless it provably carries nothing."""

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.bounds.distances import distances_from
from synth.model.hardware.fabric import Fabric
from synth.model.routes import allowed_pairs
from synth.model.sketch.rules import Rules

_MOST_RANKS_UNSKETCHED = 128  # past this, a few idle PCIe links are not worth the search


def usable_links(fabric: Fabric, rules: Rules) -> Bools:
    usable = np.ones(fabric.link_count, bool)
    if rules.banned_pairs or fabric.rank_count <= _MOST_RANKS_UNSKETCHED:
        usable &= _on_some_route(fabric, allowed_pairs(fabric, rules))
    for links in rules.banned_links.values():
        usable[links] = False
    return usable


def _on_some_route(fabric: Fabric, allowed: Bools) -> Bools:
    """Exact for pairs joined directly or inside their host; any other pair may take any way through switches."""
    src, dst = fabric.link_src, fabric.link_dst
    usable: Bools = allowed[src, dst]
    allowed[src, dst] = False
    for host in np.unique(fabric.host_of):
        nodes = np.flatnonzero(fabric.host_of == host)
        links = np.flatnonzero((fabric.host_of[src] == host) & (fabric.host_of[dst] == host))
        whole, before, after = _hops(fabric, nodes, links)
        pairs = allowed[np.ix_(nodes, nodes)] & np.isfinite(whole)
        allowed[np.ix_(nodes, nodes)] &= ~pairs
        for link in links[~usable[links]]:
            to_link, from_link = before[:, np.searchsorted(nodes, src[link])], after[np.searchsorted(nodes, dst[link])]
            block = np.ix_(np.isfinite(to_link), np.isfinite(from_link))
            through = to_link[block[0]] + 1 + from_link[block[1]]
            usable[link] = (pairs[block] & (through == whole[block])).any()
    _, before, after = _hops(fabric, np.arange(fabric.node_count), np.arange(fabric.link_count))
    reaches, leads = np.isfinite(before).astype(np.float32), np.isfinite(after).astype(np.float32)
    usable |= (reaches.T @ allowed.astype(np.float32) @ leads.T)[src, dst] > 0
    return usable


def _hops(fabric: Fabric, nodes: Ints, links: Ints) -> tuple[Floats, Floats, Floats]:
    """The fewest links between `nodes` through switches: for a whole route, for its beginning and for its end."""
    count, is_rank = len(nodes), nodes < fabric.rank_count
    src, dst = np.searchsorted(nodes, fabric.link_src[links]), np.searchsorted(nodes, fabric.link_dst[links])
    arrival = np.arange(count) + count * is_rank  # a rank is entered as a twin with no way out
    start = np.where(np.eye(2 * count, count, dtype=bool), 0, np.inf)
    hops = distances_from(start, src, arrival[dst], np.ones(len(links)))[arrival].T
    before, after = np.where(is_rank[None, :], np.inf, hops), np.where(is_rank[:, None], np.inf, hops)
    np.fill_diagonal(before, 0)
    np.fill_diagonal(after, 0)
    return hops, before, after
