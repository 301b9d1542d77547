"""The entries that say who may send to whom, as rank-by-rank matrices."""

from collections.abc import Sequence

import numpy as np

from synth.arrays import Bools, Ints
from synth.model.hardware.fabric import NO_HOST
from synth.model.sketch.roles import RankRoles, uses_names
from synth.model.sketch.schema import Forbid, Keep, Pairs, Relay, Sketch, SwitchGroup


def scope_of(pairs: Pairs, roles: RankRoles) -> Bools:
    """The pairs that an entry speaks about: inside hosts, between them, or both."""
    hosts = pairs.hosts or ("any" if uses_names(*pairs.senders, *pairs.receivers) else "same")
    if hosts == "any":
        return roles.distinct
    return roles.same_host & roles.distinct if hosts == "same" else ~roles.same_host


def selected_pairs(pairs: Pairs, roles: RankRoles, entry: str) -> Bools:
    chosen = np.logical_and.outer(roles.ranks(pairs.senders, entry), roles.ranks(pairs.receivers, entry))
    if pairs.both_ways:
        chosen = chosen | chosen.T
    scope = scope_of(pairs, roles)
    chosen &= scope
    if isinstance(pairs, Keep) and (pairs.direct or pairs.min_bandwidth):
        chosen &= roles.pairs_joined_by(np.flatnonzero(roles.fabric.bandwidth >= (pairs.min_bandwidth or 0)))
    if scope.any() and not chosen.any():
        roles.refuse(entry, f"no pair of ranks in {roles.fabric.name} fits it: check its `hosts` and other keys")
    return chosen


def _is_absent_nic(role: int | str, roles: RankRoles) -> bool:
    named = isinstance(role, str) and role.startswith("nic") and role[3:].isdecimal()
    return named and not any(node.rpartition(".")[2] == role for node in roles.fabric.nodes)


def forbidden_links(forbid: Forbid, roles: RankRoles, entry: str) -> Ints:
    assert forbid.link is not None
    # A model of one host has no NICs, and a sketch must fit any node count.
    if len(roles.hosts) == 1 and any(_is_absent_nic(role, roles) for role in forbid.link):
        return np.zeros(0, np.int64)
    fabric = roles.fabric
    first, second = (roles.nodes(role, entry) for role in forbid.link)
    chosen = first[fabric.link_src] & second[fabric.link_dst]
    if forbid.both_ways is not False:
        chosen |= second[fabric.link_src] & first[fabric.link_dst]
    if not uses_names(*forbid.link):
        chosen &= fabric.host_of[fabric.link_src] == fabric.host_of[fabric.link_dst]
    if not chosen.any():
        ends = f"{forbid.link[0]} to {forbid.link[1]}"
        roles.refuse(entry, f"{fabric.name} has no link from {ends}: to keep two ranks apart, use `from` and `to`")
    return np.flatnonzero(chosen)


def relayed_pairs(relay: Relay, roles: RankRoles, entry: str) -> Bools:
    receivers = roles.ranks([role for role in relay.receivers if role != "same"], entry)[None, :]
    if "same" in relay.receivers:
        receivers = receivers | np.equal.outer(roles.position, roles.position)
    return roles.ranks(relay.sender, entry)[:, None] & receivers & ~roles.same_host


def exits(relays: Sequence[Relay], roles: RankRoles) -> Bools | None:
    if all("all" in relay.owners for relay in relays):
        return None
    allowed = ~roles.same_host  # the rule concerns only senders in the owner's host
    for number, relay in enumerate(relays):
        entry = f"relays[{number}]"
        owners = roles.ranks([role for role in relay.owners if role != "self"], entry)[:, None]
        if "self" in relay.owners:
            owners = owners | ~roles.distinct
        allowed |= owners & roles.ranks(relay.sender, entry)[None, :]
    return allowed if len(roles.hosts) > 1 else None


def switch_bans(sketch: Sketch, roles: RankRoles) -> dict[str, Bools]:
    """A group sets the policy among its own positions; `switch_policy` sets it for all other pairs."""
    bans: dict[str, Bools] = {}
    grouped = roles.no_pairs()
    group_of: dict[int, str] = {}
    for number, group in enumerate(sketch.switch_groups):
        entry = f"switch_groups[{number}]"
        members = roles.ranks(group.positions, entry)
        for position in group.positions:
            if (other := group_of.setdefault(position, entry)) != entry:
                roles.refuse(f"{other} and {entry} conflict", f"both hold position {position}: put it in one")
        inside = np.logical_and.outer(members, members) & roles.same_host & roles.distinct
        grouped |= inside
        if group.policy == "few":
            bans[entry] = inside & ~roles.direct & ~_group_rings(group, roles)
    if sketch.switch_policy == "few":
        bans["switch_policy"] = _off_ring_pairs(roles) & ~grouped
    return bans


def _group_rings(group: SwitchGroup, roles: RankRoles) -> Bools:
    rings = roles.no_pairs()
    for ranks in roles.hosts:
        ring = ranks[[position for position in group.positions if position < len(ranks)]]
        rings[ring, np.roll(ring, -1)] = True
    return rings


def _off_ring_pairs(roles: RankRoles) -> Bools:
    """A pair with no link of its own is judged on the fastest switch of its host that joins it."""
    fabric = roles.fabric
    banned = roles.no_pairs()
    for ranks in roles.hosts:
        host = roles.host_of[ranks[0]]
        if host == NO_HOST and fabric.hosts:
            continue  # the switches without a host are then the network
        fastest = np.zeros((len(ranks), len(ranks)))
        off_ring = np.zeros(fastest.shape, bool)
        for switch in fabric.rank_count + np.flatnonzero(fabric.host_of[fabric.rank_count :] == host):
            up = fabric.links_between(ranks, np.full_like(ranks, switch))
            down = fabric.links_between(np.full_like(ranks, switch), ranks)
            ring = np.flatnonzero((up >= 0) & (down >= 0))
            block = np.ix_(ring, ring)
            rate = np.minimum.outer(fabric.bandwidth[up[ring]], fabric.bandwidth[down[ring]])
            not_next = ~np.roll(np.eye(len(ring), dtype=bool), 1, axis=1)
            off_ring[block] = np.where(rate > fastest[block], not_next, off_ring[block])
            fastest[block] = np.maximum(rate, fastest[block])
        banned[np.ix_(ranks, ranks)] = off_ring
    return banned & roles.distinct & ~roles.direct
