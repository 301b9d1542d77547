"""Refuses a problem in which some chunk cannot arrive, and says why."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, Ints
from synth.errors import InputError
from synth.io.wording import first_few
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes, find_routes
from synth.model.sketch.rules import Rules
from synth.solve.problem.limits import FREE, UNLIMITED, chunk_limits
from synth.solve.problem.loosening import smallest_change


class _Unreachable(NamedTuple):
    shard: int
    root: int
    ranks: Ints
    outward: bool  # the ranks cannot be reached from the root, rather than reach it


def check_feasible(fabric: Fabric, collective: Collective, rules: Rules, routes: Routes) -> None:
    lost = _first_unreachable(fabric, collective, rules, routes)
    if lost is None:
        return
    unsketched = _first_unreachable(fabric, collective, Rules(), find_routes(fabric, Rules()))
    if unsketched:
        raise InputError(
            f"{fabric.name}: ranks are cut off: {_describe(fabric, unsketched)}. Add the links that join them, "
            "or remove those ranks from the model"
        )
    needed, change = [], smallest_change(fabric, rules, partial(_is_feasible, fabric, collective))
    for field, entry in list(_entries(rules)):
        # An entry stays only if the others alone could be met.
        lighter = _without(rules, field, entry)
        still = _first_unreachable(fabric, collective, lighter, find_routes(fabric, lighter))
        if still:
            rules, lost = lighter, still
        else:
            needed.append(entry)
    advice = (
        f"It would be enough to {change}" if change else f"Loosen or remove {'one of them' if needed[1:] else 'it'}"
    )
    chunk = lost.shard * (rules.chunks or 1)
    raise InputError(
        f"{rules.origin} cannot be met: under {' and '.join(needed)}, {_describe(fabric, lost)}, so chunk {chunk} "
        f"(shard {lost.shard}) cannot arrive. {advice}"
    )


def _is_feasible(fabric: Fabric, collective: Collective, rules: Rules) -> bool:
    return _first_unreachable(fabric, collective, rules, find_routes(fabric, rules)) is None


def hops_from(joined: Bools, root: int) -> Ints:
    """The fewest hops to each node in a node-by-node matrix, or UNLIMITED."""
    hops, frontier, level = np.full(len(joined), UNLIMITED), np.array([root]), 0
    while len(frontier):
        hops[frontier] = level
        frontier, level = np.flatnonzero(joined[frontier].any(axis=0) & (hops == UNLIMITED)), level + 1
    return hops


def joined_nodes(fabric: Fabric, routes: Routes, outward: bool) -> Bools:
    """Near node by far node: can a tree that spreads from its root (or reduces towards it) have this edge?"""
    joined = routes.between >= 0
    return joined & fabric.can_multicast if outward else joined.T & fabric.can_reduce


def _first_unreachable(fabric: Fabric, collective: Collective, rules: Rules, routes: Routes) -> _Unreachable | None:
    limits = chunk_limits(fabric, collective, rules)
    joined = {outward: joined_nodes(fabric, routes, outward) for outward in (True, False)}
    connected = all(hops_from(matrix, 0)[: fabric.rank_count].max() < UNLIMITED for matrix in joined.values())
    if connected and not rules.limits_chunks:
        return None
    nodes = np.arange(fabric.node_count)
    known: dict[tuple[int, bool, int], Ints] = {}
    for shard in range(collective.shard_count):
        sources, sinks = collective.sources_of(shard), collective.sinks_of(shard)
        outward = len(sources) == 1
        roots, ends = (sources, sinks) if outward else (sinks, sources)
        for root in roots.tolist():
            key = root, outward, int(limits.pin_row[shard])
            if key not in known:
                owner = np.array(root if outward else FREE)
                permitted = limits.permits(np.array(shard), owner, nodes[:, None], nodes[None, :])
                known[key] = hops_from(joined[outward] & permitted, root)
            ranks = ends[known[key][ends] > min(limits.max_hops, UNLIMITED - 1)]
            if len(ranks):
                return _Unreachable(shard, root, ranks, outward)
    return None


def _without(rules: Rules, field: str, entry: str) -> Rules:
    held = getattr(rules, field)
    rest = {name: value for name, value in held.items() if name != entry} if isinstance(held, dict) else None
    return replace(rules, **{field: rest})  # type: ignore[arg-type]


def _entries(rules: Rules) -> Iterator[tuple[str, str]]:
    for field in ("banned_pairs", "banned_links", "pinned"):
        yield from ((field, entry) for entry in getattr(rules, field))
    if rules.exits is not None:
        yield "exits", "the relays' `for` lists"
    if rules.max_hops is not None:
        yield "max_hops", "longest_path"


def _describe(fabric: Fabric, lost: _Unreachable) -> str:
    ranks = first_few([fabric.nodes[rank] for rank in lost.ranks], 16)
    root = fabric.nodes[lost.root]
    return f"nothing from {root} reaches {ranks}" if lost.outward else f"nothing from {ranks} reaches {root}"
