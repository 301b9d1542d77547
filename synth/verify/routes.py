"""A pair of nodes keeps to one route, and it is one that a runtime's connection would take."""

import numpy as np

from synth.arrays import Bools, Ints, Ragged
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.schedule.schedule import Schedule
from synth.verify.wording import node_name, step_error, step_name

_FAR = 1 << 30  # the length of a route that does not exist
_SEARCH_CELLS = 1 << 21  # sources times links searched at once


def check_routes(schedule: Schedule) -> None:
    fabric, transfers = schedule.fabric, schedule.transfers
    if not len(transfers.via.values):
        return  # a direct link is always the best route
    steps = _first_step_of_each_pair(schedule)
    steps = steps[transfers.via.lengths[steps] > 0]
    src, dst, via = transfers.src[steps], transfers.dst[steps], transfers.via.take(steps)
    pair, host, length = via.row_of_value, fabric.host_of[via.values], via.lengths + 1
    away = host != fabric.host_of[src][pair]
    for place in np.flatnonzero(away & (host != NO_HOST) & (host != fabric.host_of[dst][pair]))[:1]:
        switch, third = node_name(schedule, via.values[place]), fabric.hosts[host[place]]
        raise step_error(schedule, steps[pair[place]], f"passes through {switch} of a third host, {third}")

    fewest = np.full(len(steps), _FAR)
    local = (fabric.host_of[src] == fabric.host_of[dst]) & (fabric.host_of[src] != NO_HOST)
    fewest[local] = _fewest_links(fabric, src[local], dst[local], fabric.node_count, inside=True)
    joined = fewest < _FAR
    for place in np.flatnonzero(away & joined[pair])[:1]:
        raise step_error(schedule, steps[pair[place]], "leaves its host, though a route inside it joins the two")
    fewest[~joined] = _fewest_links(fabric, src[~joined], dst[~joined], int(length.max()) - 1, inside=False)
    for row in np.flatnonzero(fewest < length)[:1]:
        raise step_error(schedule, steps[row], f"takes a route of {length[row]} links, and one of {fewest[row]} exists")


def _first_step_of_each_pair(schedule: Schedule) -> Ints:
    """Also checks that the pair's other steps take the same route."""
    transfers = schedule.transfers
    pairs = transfers.src * schedule.fabric.node_count + transfers.dst
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    via, usual = transfers.via, transfers.via.take(firsts[pair])
    strays = np.flatnonzero(via.lengths != usual.lengths)
    if not len(strays):
        strays = via.row_of_value[via.values != usual.values]
    for step in strays[:1]:
        other = step_name(schedule, firsts[pair[step]])
        raise step_error(schedule, step, f"takes another route than {other}: a pair of nodes keeps to one")
    return firsts


def _fewest_links(fabric: Fabric, src: Ints, dst: Ints, longest: int, *, inside: bool) -> Ints:
    """The length of each pair's shortest allowed route, if at most `longest`. `src` is sorted."""
    leaving = Ragged.group(fabric.link_src, fabric.node_count)
    neighbours = Ragged(leaving.offsets, fabric.link_dst[leaving.values])
    sources, row = np.unique(src, return_inverse=True)
    fewest = np.empty(len(src), np.int64)
    batch = max(1, _SEARCH_CELLS // fabric.link_count)
    for first in range(0, len(sources), batch):
        pairs = slice(*np.searchsorted(row, [first, first + batch]))
        table = _distances(fabric, neighbours, sources[first : first + batch], longest, inside)
        fewest[pairs] = table[row[pairs] - first, dst[pairs]]
    return fewest


def _distances(fabric: Fabric, neighbours: Ragged, sources: Ints, longest: int, inside: bool) -> Ints:
    """Breadth first from all sources at once. A walk through another host's switch must end in that host."""
    shape = (len(sources), fabric.node_count, len(fabric.hosts) + 1)
    distance = np.full(shape[:2], _FAR)
    freely_reached: Bools = np.zeros(shape[:2], bool)
    seen = np.zeros(0, np.int64)
    home = fabric.host_of[sources]
    row, node, bound_to = np.arange(len(sources)), sources, np.full(len(sources), NO_HOST)
    for length in range(1, longest + 1):
        onward = neighbours.take(node)
        walk, node = onward.row_of_value, onward.values
        row, bound_to, host = row[walk], bound_to[walk], fabric.host_of[node]
        ends = (bound_to == NO_HOST) | (bound_to == host)
        distance[row[ends], node[ends]] = np.minimum(distance[row[ends], node[ends]], length)

        foreign = (host != NO_HOST) & (host != home[row])
        passable = host == home[row] if inside else ends | ~foreign
        go_on = passable & (node >= fabric.rank_count) & ~freely_reached[row, node]
        bound_to = np.where(foreign, host, bound_to)
        states = np.setdiff1d(np.ravel_multi_index((row[go_on], node[go_on], bound_to[go_on] + 1), shape), seen)
        if not len(states):
            break
        seen = np.concatenate([seen, states])
        row, node, bound_to = np.unravel_index(states, shape)
        bound_to = bound_to - 1
        freely_reached[row[bound_to == NO_HOST], node[bound_to == NO_HOST]] = True
    return distance
