"""The entries that repeat over hosts: symmetries as permutations, and pins as paths of ranks."""

import numpy as np

from synth.arrays import Ints
from synth.model.sketch.roles import RankRoles
from synth.model.sketch.schema import Pin, Rotation


def permutation(rotation: Rotation, roles: RankRoles, entry: str) -> Ints:
    image = np.arange(roles.rank_count)
    if rotation.rotate_hosts:
        for number, ranks in enumerate(roles.hosts):
            target = roles.hosts[(number + rotation.rotate_hosts) % len(roles.hosts)]
            if len(target) != len(ranks):
                roles.refuse(entry, f"hosts of {len(ranks)} and {len(target)} ranks cannot swap roles: remove it")
            image[ranks] = target
        return image
    assert rotation.shift is not None
    for ranks in roles.hosts:
        group = rotation.within or len(ranks)
        if len(ranks) % group:
            roles.refuse(entry, f"groups of {group} do not divide a host of {len(ranks)} ranks: change `within`")
        if rotation.shift >= group:
            roles.refuse(entry, f"the shift must be less than its group of {group}: for hosts, use `rotate_hosts`")
        image[ranks] = np.roll(ranks.reshape(-1, group), -rotation.shift, axis=1).ravel()
    return image


def pinned_paths(pin: Pin, roles: RankRoles, entry: str) -> tuple[tuple[int, ...], ...]:
    """A path of names is one path. A path of positions starts in every host, if there are hosts enough."""
    positions = [(stop.hosts_ahead, stop.rank) for stop in pin.path if isinstance(stop.rank, int)]
    names = [stop.rank for stop in pin.path if isinstance(stop.rank, str)]
    if names and (positions or any(stop.hosts_ahead for stop in pin.path)):
        roles.refuse(entry, "the path mixes rank names with positions or `hosts_ahead`: use one kind")
    if len({*names, *positions}) < len(pin.path):
        roles.refuse(entry, "the path visits a rank twice: remove the loop")
    if names:
        return (tuple(roles.named_rank(name, entry) for name in names),)
    for _, position in positions:
        roles.check_position(position, entry)
    if max(ahead for ahead, _ in positions) >= len(roles.hosts):
        return ()
    paths = []
    for first in range(len(roles.hosts)):
        stops = [(roles.hosts[(first + ahead) % len(roles.hosts)], position) for ahead, position in positions]
        if all(position < len(ranks) for ranks, position in stops):
            paths.append(tuple(int(ranks[position]) for ranks, position in stops))
    return tuple(paths)
