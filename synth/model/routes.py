"""The one route that each ordered pair of endpoints uses."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from synth.arrays import BoolMatrix, Bools, Floats, IntMatrix, Ints, Ragged
from synth.compiled import inner, kernel
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.sketch.rules import Rules

_FIRST_WIDTH = 2


@dataclass(frozen=True, eq=False)
class Routes:
    """Endpoints are the ranks, and the switches that can multicast or reduce."""

    node_count: int
    src: Ints
    dst: Ints
    links: Ints  # route by place on it, padded with -1
    only_choice: bool  # no pair had a second legal route

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def between(self) -> Ints:
        """Node by node: the route, or -1."""
        table = np.full((self.node_count, self.node_count), -1)
        table[self.src, self.dst] = np.arange(len(self))
        return table

    def along(self, by_link: Floats) -> Floats:
        """A figure for each place on each route, zero past its end."""
        return np.append(by_link, 0.0)[self.links]


def allowed_pairs(fabric: Fabric, rules: Rules) -> Bools:
    """Node by node: whether the first may send a transfer to the second."""
    endpoint = fabric.can_multicast | fabric.can_reduce
    allowed: Bools = np.outer(endpoint, endpoint)
    np.fill_diagonal(allowed, False)
    for banned in rules.banned_pairs.values():
        allowed[: fabric.rank_count, : fabric.rank_count] &= ~banned
    return allowed


def find_routes(fabric: Fabric, rules: Rules) -> Routes:
    """Of a pair's routes with the fewest links, take the widest, and spread pairs over equally wide ones."""
    endpoint = fabric.can_multicast | fabric.can_reduce
    allowed, width = allowed_pairs(fabric, rules), fabric.bandwidth.copy()
    for links in rules.banned_links.values():
        width[links] = 0.0
    # Ends are grouped by the switches that they add to a route's choice: their host's, if it has any.
    has_switch = np.isin(fabric.host_of, fabric.host_of[fabric.rank_count :])
    zones = Ragged.group(np.where(has_switch, fabric.host_of, NO_HOST)[endpoint] + 1, len(fabric.hosts) + 1)
    into_switch = np.flatnonzero(fabric.link_dst >= fabric.rank_count)
    onward = Ragged.group(fabric.link_src[into_switch], fabric.node_count)
    inward = Ragged.group(fabric.link_dst, fabric.node_count)
    longest = _FIRST_WIDTH
    while True:
        ends, links = np.empty((allowed.sum(), 2), np.int64), np.full((allowed.sum(), longest), -1)
        count, needed, ties = _search_routes(
            allowed, fabric.host_of.astype(np.int64), zones.offsets, np.flatnonzero(endpoint)[zones.values],
            onward.offsets, into_switch[onward.values], inward.offsets, inward.values,
            fabric.link_src, fabric.link_dst, width, ends, links,
        )  # fmt: skip
        if needed <= longest:
            src, dst = np.ascontiguousarray(ends[:count].T)
            return Routes(fabric.node_count, src, dst, np.ascontiguousarray(links[:count, : max(needed, 1)]), not ties)
        longest = needed


@lru_cache(maxsize=1)
def plain_routes(fabric: Fabric) -> Routes:
    return find_routes(fabric, Rules())


@inner
def _better(width: float, use: float, best_width: float, best_use: float) -> bool:
    return width > best_width or (width == best_width and use < best_use)


@kernel
def _search_routes(
    allowed: BoolMatrix, host_of: Ints, zone_start: Ints, zone_ends: Ints, onward_start: Ints, onward: Ints,
    inward_start: Ints, inward: Ints, link_src: Ints, link_dst: Ints, width: Floats, ends: IntMatrix, links: IntMatrix,
) -> tuple[int, int, bool]:  # fmt: skip
    """Fill `ends` and `links`. Returns the number of routes, the most links on one, and whether any had a rival."""
    nodes = len(host_of)
    seen, done = np.full(nodes, -1), np.full(nodes, -1)
    depth, entry, queue = np.full(nodes, 0), np.full(nodes, 0), np.full(nodes, 0)
    widest, worn, rivals = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    use = np.zeros(len(width))
    count, longest, ties, visit = 0, 0, False, 0
    for src in zone_ends:
        # The first pass stays inside the source's host; the others may use the open network and the far host.
        for attempt in range(len(zone_start)):
            inside = attempt == 0
            first, last = (0, len(zone_ends)) if inside else (zone_start[attempt - 1], zone_start[attempt])
            if first == last:
                continue
            home = host_of[src]
            far, open_network = (home, home) if inside else (attempt - 2, NO_HOST)
            visit += 1
            seen[src], depth[src], widest[src], worn[src], rivals[src], queue[0] = visit, 0, np.inf, 0.0, 0.0, src
            head, tail = 0, 1
            while head < tail:
                node = queue[head]
                head += 1
                for place in range(onward_start[node], onward_start[node + 1]):
                    link = onward[place]
                    switch = link_dst[link]
                    owner = host_of[switch]
                    if owner != home and owner != far and owner != open_network:
                        continue
                    wide, used = min(widest[node], width[link]), worn[node] + use[link]
                    if seen[switch] != visit:
                        seen[switch], depth[switch], rivals[switch] = visit, depth[node] + 1, rivals[node]
                        widest[switch], queue[tail] = -1.0, switch
                        tail += 1
                    elif depth[switch] == depth[node] + 1:
                        rivals[switch] = 1.0
                    if depth[switch] == depth[node] + 1 and _better(wide, used, widest[switch], worn[switch]):
                        widest[switch], worn[switch], entry[switch] = wide, used, link
            for place in range(first, last):
                dst = zone_ends[place]
                if done[dst] == src or not allowed[src, dst] or (inside and host_of[dst] != home):
                    continue
                best, fewest, best_width, best_use, tied = -1, nodes, -1.0, 0.0, False
                for slot in range(inward_start[dst], inward_start[dst + 1]):
                    link = inward[slot]
                    node = link_src[link]
                    if seen[node] != visit or depth[node] > fewest:
                        continue
                    wide, used = min(widest[node], width[link]), worn[node] + use[link]
                    tied = depth[node] == fewest or rivals[node] > 0
                    if depth[node] < fewest or _better(wide, used, best_width, best_use):
                        best, fewest, best_width, best_use = link, depth[node], wide, used
                if best >= 0:
                    done[dst] = src
                if best_width <= 0:
                    continue
                ties, longest = ties or tied, max(longest, fewest + 1)
                ends[count, 0], ends[count, 1] = src, dst
                for step in range(fewest, -1, -1):
                    use[best] += 1.0 / width[best]
                    if step < links.shape[1]:
                        links[count, step] = best
                    best = entry[link_src[best]]
                count += 1
    return count, longest, ties


def occupation(fabric: Fabric, links: Ints, size: Floats | float) -> Floats:
    """For routes as rows of links, padded with -1: how long a message of each `size` holds each link."""
    return np.where(links >= 0, fabric.overhead[links] + np.reshape(size, (-1, 1)) / fabric.bandwidth[links], 0.0)
