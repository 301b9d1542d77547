"""Contradictions between a sketch's entries that show without solving."""

from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import NoReturn

import numpy as np

from synth.arrays import Bools
from synth.model.sketch.roles import RankRoles
from synth.model.sketch.rules import Rules


def check_conflicts(rules: Rules, wanted: Mapping[str, Bools], roles: RankRoles) -> None:
    """`wanted` holds, by entry, the pairs that the entry asks to use."""
    bans = dict(rules.banned_pairs)
    bans |= {entry: roles.pairs_joined_by(links) for entry, links in rules.banned_links.items()}
    banned = roles.no_pairs()
    for pairs in bans.values():
        banned |= pairs
    for entry, pairs in wanted.items():
        if pairs.any() and not (pairs & ~banned).any():
            others = [other for other, ban in bans.items() if (ban & pairs).any()]
            example = _spelled(np.unravel_index(pairs.argmax(), pairs.shape), roles)
            _conflict(roles, [entry, *others], f"every pair of {entry}, such as {example}, is ruled out")
    for (first, one), (second, other) in combinations(rules.symmetry.items(), 2):
        if (one[other] != other[one]).any():
            _conflict(roles, [first, second], "applied in either order, they must give the same result")
    _check_pins(rules, bans, banned, roles)


def _conflict(roles: RankRoles, entries: list[str], problem: str) -> NoReturn:
    entries = list(dict.fromkeys(entries))
    roles.refuse(f"{', '.join(entries[:-1])} and {entries[-1]} conflict", f"{problem}: change or remove one of them")


def _spelled(path: tuple[int, ...] | tuple[np.intp, ...], roles: RankRoles) -> str:
    return " -> ".join(roles.fabric.nodes[rank] for rank in path)


def _check_pins(rules: Rules, bans: Mapping[str, Bools], banned: Bools, roles: RankRoles) -> None:
    paths = [([entry], path) for entry, pinned in rules.pinned.items() for path in pinned]
    paths += [
        ([*entries, name], tuple(image[list(path)].tolist()))
        for entries, path in paths
        for name, image in rules.symmetry.items()
    ]
    by_ends: dict[tuple[int, int], tuple[list[str], tuple[int, ...]]] = {}
    for entries, path in paths:
        if rules.max_hops is not None and len(path) - 1 > rules.max_hops:
            _conflict(roles, [*entries, "longest_path"], f"{_spelled(path, roles)} has {len(path) - 1} hops")
        others, other = by_ends.setdefault((path[0], path[-1]), (entries, path))
        if other != path:
            _conflict(
                roles, others + entries, f"they ask for both {_spelled(other, roles)} and {_spelled(path, roles)}"
            )
        for hop in pairwise(path):
            if banned[hop]:
                ban = next(entry for entry, pairs in bans.items() if pairs[hop])
                _conflict(roles, [*entries, ban], f"the pinned path needs {_spelled(hop, roles)}, which is ruled out")
            if rules.exits is not None and not roles.same_host[hop] and not rules.exits[path[0], hop[0]]:
                owner, sender = roles.fabric.nodes[path[0]], roles.fabric.nodes[hop[0]]
                _conflict(roles, [*entries, "relays"], f"{sender} does not relay for {owner}")
