"""Algorithms in which a switch reduces or multicasts."""

from collections.abc import Iterator

import numpy as np

from synth.arrays import Ints
from synth.model.hardware.fabric import NO_HOST
from synth.solve.baselines.pattern import (
    Axis,
    Edges,
    Pattern,
    Traits,
    along_axes,
    chain_axis,
    direct_axis,
    places_in,
    sends,
)
from synth.solve.problem.layout import Layout, side_by_side


def nvls(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """Each box's own switch serves its ranks. Between boxes, the ranks in one place talk directly or in a chain."""
    able = _able_switches(layout, traits, inside=True)
    if traits.personal or not len(able):
        return
    switches = [_nearest_switch(layout, able, box) for box in layout.boxes]
    if None in switches:
        return
    grid, hubs = side_by_side(layout.boxes), np.array(switches)
    yield _through_box_switches(grid, hubs, direct_axis(0, len(grid)), traits)
    if len(grid) > 2:
        yield _through_box_switches(grid, hubs, chain_axis(0, len(grid)), traits)


def _through_box_switches(grid: Ints, switches: Ints, across: Axis, traits: Traits) -> Pattern:
    boxes, width = grid.shape

    def grow(roots: Ints, channel: int) -> Edges:
        to_all = sends(roots, np.repeat(switches, width), grid.ravel())
        if boxes == 1:
            return sends(roots, roots[:, None], switches).then(to_all)
        places = places_in(grid)[roots]
        box, rail = places // width, (places + channel) % width
        edges = sends(roots, roots[:, None], grid[box, rail, None])
        edges = edges.then(along_axes(grid, [across], box * width + rail))
        return edges.then(sends(roots, grid.T[rail], switches)).then(to_all)

    if boxes == 1:
        return Pattern(grow, hubs=switches if traits.round_trip else None)
    return Pattern(grow, width if traits.rooted else 1, portable=True, rotates_relays=True)


def collnet(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """A switch of the network serves one head in each box, which serves the box. Each NIC's rank is a head."""
    able = _able_switches(layout, traits, inside=False)
    linked = layout.routes.between[:, able].max(axis=1, initial=-1) >= 0
    gateways = [box[linked[box]] for box in layout.boxes]
    if len(gateways) == 1:
        gateways = list(layout.order[:, None]) if linked[: layout.count].all() else [layout.order[:0]]
    if traits.personal or not all(map(len, gateways)):
        return
    heads = side_by_side(gateways)
    switches = [_nearest_switch(layout, able, column) for column in heads.T]
    if None not in switches:
        grid = side_by_side(layout.boxes) if len(layout.boxes) > 1 else heads
        yield _through_network_switches(layout, grid, heads, np.array(switches), traits)
        if len(switches) > 1 and (traits.rooted or traits.round_trip):
            yield _through_network_switches(layout, grid, heads[:, :1], np.array(switches[:1]), traits)


def _through_network_switches(layout: Layout, grid: Ints, heads: Ints, switches: Ints, traits: Traits) -> Pattern:
    (boxes, width), rails = grid.shape, len(switches)
    places = np.zeros(layout.fabric.node_count, np.int64)
    places[: layout.count] = places_in(grid)

    def grow(roots: Ints, channel: int) -> Edges:
        box, rail = places[roots] // width, (places[roots] % width + channel) % rails
        own, switch = np.where(roots < layout.count, heads[box, rail], roots)[:, None], switches[rail, None]
        edges = sends(roots, roots[:, None], own).then(sends(roots, own, switch))
        edges = edges.then(sends(roots, switch, heads.T[rail]))
        members = grid.T[(rail[:, None] + np.arange(width)) % width].reshape(len(roots), -1)
        return edges.then(sends(roots, np.tile(heads.T[rail], width), members, np.repeat(np.arange(width), boxes)))

    if traits.round_trip:
        return Pattern(grow, rails, hubs=switches)
    return Pattern(grow, rails if traits.rooted else 1, portable=True)


def _able_switches(layout: Layout, traits: Traits, *, inside: bool) -> Ints:
    """A switch of no host counts as inside too where the fabric is a single box."""
    fabric = layout.fabric
    able = (fabric.can_reduce | (not traits.reduces)) & (fabric.can_multicast | (not traits.copies))
    able &= fabric.can_reduce | fabric.can_multicast
    in_host = fabric.host_of != NO_HOST
    able &= in_host | (len(layout.boxes) == 1) if inside else ~in_host
    return layout.count + np.flatnonzero(able[layout.count :])


def _nearest_switch(layout: Layout, switches: Ints, ranks: Ints) -> int | None:
    between, host_of = layout.routes.between, layout.fabric.host_of
    switches = switches[np.isin(host_of[switches], [NO_HOST, host_of[ranks[0]]])]
    cost = (layout.cost[between[ranks[:, None], switches]] + layout.cost[between[switches, ranks[:, None]]]).sum(axis=0)
    return int(switches[cost.argmin()]) if np.isfinite(cost).any() else None
