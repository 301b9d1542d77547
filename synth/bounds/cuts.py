"""Cuts: a shard with a source outside a set of nodes and a sink inside it enters the set at least once."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.bounds.clusters import coarsenings, plain_partitions
from synth.bounds.demand import Demand
from synth.bounds.load import Load
from synth.model.hardware.naming import name_links, name_ranks

_CANDIDATES = 4  # timed in full, of the ranks and of the hosts
_FLOW_UNITS = 2.0**40  # the whole supply, in the integers of max-flow
_ARCS_PER_SECOND = 3e5


def cut_loads(demand: Demand, effort: float) -> Iterator[Load]:
    """Each rank's and each host's cut, in and out, and then any tighter one that max-flow finds."""
    fabric, views = demand.fabric, (demand, demand.reverse)
    ranks = np.where(np.arange(fabric.node_count) < fabric.rank_count, np.arange(fabric.node_count), -1)
    loads = [_load(view, cut) for view in views for part in (fabric.host_of, ranks) for cut in _tightest(view, part)]
    loads += _shared_cuts(demand, effort * _ARCS_PER_SECOND)
    yield from loads
    seconds = max((_drain_time(demand, load) for load in loads), default=0.0)
    spreads = [bool((demand.groups.lengths[view.sinks] > 1).any()) for view in views]
    for view, spread in zip(views, spreads, strict=True):
        if spread or not any(spreads):
            for load in _tighter_cuts(view, seconds, effort * _ARCS_PER_SECOND):
                seconds = _drain_time(demand, load)
                yield load


def alltoall_cut_loads(allgather: Demand) -> Iterator[Load]:
    """The tightest rank and the tightest host, in and out. Each rank inside gets a shard from each rank outside."""
    fabric, count = allgather.fabric, allgather.fabric.rank_count
    for view in (allgather, allgather.reverse):
        src, dst = view.fabric.link_src, view.fabric.link_dst
        for part in (
            fabric.host_of + 1,
            np.where(np.arange(fabric.node_count) < count, np.arange(fabric.node_count) + 1, 0),
        ):
            inside = np.bincount(part[:count], minlength=part.max() + 1)
            capacity = np.bincount(part[dst], fabric.bandwidth * (part[src] != part[dst]), len(inside))
            seconds = np.divide(inside * (count - inside), capacity, out=0 * capacity, where=capacity > 0)
            if len(inside) > 1:
                tightest = 1 + int(seconds[1:].argmax())
                total = allgather.grain * float(inside[tightest] * (count - inside[tightest]))
                yield replace(_load(view, part == tightest), total=total)


def _drain_time(demand: Demand, load: Load) -> float:
    capacity = float((load.weights * demand.fabric.bandwidth).sum())
    return load.total / capacity if capacity else 0.0


def _load(demand: Demand, inside: Bools) -> Load:
    fabric = demand.fabric
    links = inside[fabric.link_dst] & ~inside[fabric.link_src]
    crosses = demand.groups_meeting(~inside)[demand.sources] & demand.groups_meeting(inside)[demand.sinks]
    outwards = demand.backwards
    if 2 * inside[: fabric.rank_count].sum() > fabric.rank_count:
        inside, outwards = ~inside, not outwards
    place = f"{'out of' if outwards else 'into'} {name_ranks(fabric, inside)}"
    certificate = {"kind": "cut", "nodes": np.flatnonzero(inside).tolist(), "direction": "out" if outwards else "in"}
    return Load(links.astype(float), float(demand.volume[crosses].sum()), name_links(fabric, links, place), certificate)


def _tightest(demand: Demand, part_of: Ints) -> Iterator[Bools]:
    """The parts that take longest to fill, leaving out look-alikes. Nodes of part -1 belong to none."""
    fabric, part = demand.fabric, part_of + 1
    count = int(part.max()) + 1
    links = part[fabric.link_src] != part[fabric.link_dst]
    entered, bandwidth = part[fabric.link_dst[links]], fabric.bandwidth[links]
    capacity = np.bincount(entered, bandwidth, count)
    lost = np.bincount(entered, bandwidth * (fabric.overhead + fabric.latency)[links], count)
    needed = _bytes_into_parts(demand, part, count)
    parts = 1 + np.flatnonzero((capacity[1:] > 0) & (needed[1:] > 1e-12 * demand.volume.sum()))
    seconds = ((needed + lost)[parts] / capacity[parts]).astype(np.float32)
    for place in np.unique(-seconds, return_index=True)[1][:_CANDIDATES]:
        yield part == parts[place]


def _bytes_into_parts(demand: Demand, part: Ints, count: int) -> Floats:
    """What each part needs, less what it alone is the source of."""
    groups = demand.groups
    meetings = np.unique(groups.row_of_value * count + part[groups.values])
    group, met = np.divmod(meetings, count)
    needed = np.bincount(met, np.bincount(demand.sinks, demand.volume, len(groups))[group], count)
    home = part[demand.groups.firsts[demand.sources]]
    local = (np.bincount(group)[demand.sources] == 1) & np.isin(demand.sinks * count + home, meetings)
    return (needed - np.bincount(home[local], demand.volume[local], count)).astype(float)


def _shared_cuts(demand: Demand, arcs: float) -> list[Load]:
    """Where several groups of ranks run at once, no one rank's max-flow feels the links they share: try clusters."""
    fabric, used = demand.fabric, np.bincount(np.append(demand.sources, demand.sinks), minlength=len(demand.groups))
    if np.count_nonzero(used[demand.groups.lengths > 1]) < 2:
        return []
    steps = int(arcs / (fabric.link_count + len(demand.volume) + len(demand.groups.values)) / 4)
    loads = [
        _load(view, merged == merged[merged != part][0])
        for start in plain_partitions(fabric)
        for part, merged in pairwise(coarsenings(fabric, start, steps))
        for view in (demand, demand.reverse)
    ]
    return sorted(loads, key=lambda load: -_drain_time(demand, load))[:_CANDIDATES]


def _tighter_cuts(demand: Demand, seconds: float, arcs: float) -> Iterator[Load]:
    """Newton steps: where a rank cannot get all it needs in `seconds`, the minimum cut gives the next time to try."""
    fabric = demand.fabric
    cost = fabric.link_count + fabric.rank_count + len(demand.volume) // 8
    if cost > arcs:
        return
    from ortools.graph.python.max_flow import SimpleMaxFlow

    origin, network = fabric.node_count, SimpleMaxFlow()
    tails = np.append(fabric.link_src, np.full(fabric.rank_count, origin))
    heads = np.append(fabric.link_dst, np.arange(fabric.rank_count))
    every_arc = network.add_arcs_with_capacity(tails, heads, np.zeros(len(tails), np.int64))
    suppliers = demand.groups.firsts[demand.sources]  # of a reduced shard, any one source will do
    targets = demand.distinct_ranks[demand.bytes_by_node(demand.sinks)[demand.distinct_ranks] > 0]
    for target in targets[: int(arcs // cost)].tolist():
        streams = demand.streams_at(target, demand.sinks)
        supply = np.bincount(suppliers[streams], demand.volume[streams], fabric.rank_count)
        supply[target] = 0
        while supply.any():
            scale = _FLOW_UNITS / supply.sum()
            room = np.ceil(np.minimum(fabric.bandwidth * seconds * scale, _FLOW_UNITS)).astype(np.int64)
            offered = (supply * scale).astype(np.int64)
            network.set_arcs_capacity(every_arc, np.append(room, offered))
            if network.solve(origin, target) != network.OPTIMAL or network.optimal_flow() >= offered.sum():
                break
            load = _load(demand, np.isin(np.arange(origin), network.get_sink_side_min_cut()))
            if _drain_time(demand, load) <= seconds * (1 + 1e-9):
                break
            seconds = _drain_time(demand, load)
            yield load
