"""The smallest change that lets every chunk arrive under a sketch: one from which no part can be left out."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from synth.io.wording import first_few
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.naming import link_name
from synth.model.routes import plain_routes
from synth.model.sketch.rules import Rules

_MOST_TRIALS, _PAIRS_IN_ALL_TRIALS = 1000, 4_000_000
_MOST_SHOWN = 8


class _Ban(NamedTuple):
    """One thing that a sketch rules out, perhaps in several entries."""

    kind: str  # pair, link, exit or pin
    first: int
    second: int = 0


def smallest_change(fabric: Fabric, rules: Rules, is_feasible: Callable[[Rules], bool]) -> str | None:
    """In words. None if it would take too long to find. With no sketch at all, every chunk must be able to arrive."""
    bans, changes = _bans(fabric, rules), []
    if rules.max_hops is not None:
        base = rules if is_feasible(replace(rules, max_hops=None)) else _lifted(rules, bans)
        lengths = range(rules.max_hops, max(fabric.node_count, rules.max_hops) + 1)
        least = lengths[bisect_left(lengths, True, key=lambda hops: is_feasible(replace(base, max_hops=hops)))]
        changes += [f"raise longest_path to {least}"] * (least > rules.max_hops)
        rules = replace(rules, max_hops=least)
    needed: list[_Ban] = []
    trials = min(_MOST_TRIALS, _PAIRS_IN_ALL_TRIALS // fabric.node_count**2)
    while not is_feasible(_lifted(rules, needed)):
        if (trials := trials - len(bans).bit_length()) < 0:
            return None
        # The shortest run of bans whose lifting is enough ends with one that cannot stay.
        last = bisect_left(range(len(bans)), True, key=lambda at: is_feasible(_lifted(rules, needed + bans[: at + 1])))
        needed, bans = [bans[last], *needed], bans[:last]
    return first_few(changes + [_in_words(ban, fabric, rules) for ban in needed], _MOST_SHOWN)


def _bans(fabric: Fabric, rules: Rules) -> list[_Ban]:
    """Those that come first are lifted by preference."""
    ranks = fabric.rank_count
    banned = np.any([np.zeros((ranks, ranks), bool), *rules.banned_pairs.values()], axis=0)
    pairs = np.argwhere(banned & (plain_routes(fabric).between[:ranks, :ranks] >= 0)).tolist()
    links = sorted({link for each in rules.banned_links.values() for link in each.tolist()})
    exits = [] if rules.exits is None else np.argwhere(~rules.exits).tolist()
    return [
        *(_Ban("pin", number) for number in range(len(rules.pinned))),
        *(_Ban("exit", *pair) for pair in exits),
        *(_Ban("link", link) for link in links),
        *(_Ban("pair", *pair) for pair in pairs),
    ]


def _lifted(rules: Rules, bans: Sequence[_Ban]) -> Rules:
    def of(kind: str) -> list[list[int]]:
        chosen = [ban for ban in bans if ban.kind == kind]
        return [[ban.first for ban in chosen], [ban.second for ban in chosen]]

    pairs = {entry: banned.copy() for entry, banned in rules.banned_pairs.items()}
    for banned in pairs.values():
        banned[*of("pair")] = False
    if (exits := rules.exits) is not None:
        (exits := exits.copy())[*of("exit")] = True
    links = {entry: each[~np.isin(each, of("link")[0])] for entry, each in rules.banned_links.items()}
    pinned = {entry: paths for at, (entry, paths) in enumerate(rules.pinned.items()) if at not in of("pin")[0]}
    return replace(rules, banned_pairs=pairs, banned_links=links, exits=exits, pinned=pinned)


def _in_words(ban: _Ban, fabric: Fabric, rules: Rules) -> str:
    kind, first, second = ban
    if kind == "pin":
        return f"remove {list(rules.pinned)[first]}"
    if kind == "link":
        entries = " and ".join(entry for entry, links in rules.banned_links.items() if first in links)
        return f"allow the link {link_name(fabric, first)} in {entries}"
    if kind == "exit":
        return f"let {fabric.nodes[second]} relay for {fabric.nodes[first]}"
    entries = " and ".join(entry for entry, pairs in rules.banned_pairs.items() if pairs[first, second])
    return f"allow {fabric.nodes[first]} -> {fabric.nodes[second]} in {entries}"
