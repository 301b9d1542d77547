"""The entries that say who may send to whom, as rank-by-rank matrices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from synth.arrays import Bools, Ints
from synth.model.hardware.fabric import NO_HOST
from synth.model.sketch.roles import RankRoles, uses_names
from synth.model.sketch.schema import Forbid, Keep, Pairs, Relay, Sketch, SwitchGroup


def scope_of(pairs: Pairs, rank_roles: RankRoles) -> Bools:
    """The pairs that an entry speaks about: inside hosts, between them, or both."""
    hosts = pairs.hosts or ("any" if uses_names(*pairs.senders, *pairs.receivers) else "same")
    if hosts == "any":
        return rank_roles.distinct
    return rank_roles.same_host & rank_roles.distinct if hosts == "same" else ~rank_roles.same_host


def selected_pairs(pairs: Pairs, rank_roles: RankRoles, entry: str) -> Bools:
    chosen = np.logical_and.outer(rank_roles.ranks(pairs.senders, entry), rank_roles.ranks(pairs.receivers, entry))
    if pairs.both_ways:
        chosen = chosen | chosen.T
    scope = scope_of(pairs, rank_roles)
    chosen &= scope
    if isinstance(pairs, Keep) and (pairs.direct or pairs.min_bandwidth):
        chosen &= rank_roles.pairs_joined_by(np.flatnonzero(rank_roles.fabric.bandwidth >= (pairs.min_bandwidth or 0)))
    if scope.any() and not chosen.any():
        rank_roles.refuse(
            entry, f"no pair of ranks in {rank_roles.fabric.name} fits it: check its `hosts` and other keys"
        )
    return chosen


def _is_absent_nic(role: int | str, rank_roles: RankRoles) -> bool:
    named = isinstance(role, str) and role.startswith("nic") and role[3:].isdecimal()
    return named and not any(node.rpartition(".")[2] == role for node in rank_roles.fabric.nodes)


def forbidden_links(forbid: Forbid, rank_roles: RankRoles, entry: str) -> Ints:
    assert forbid.link is not None
    # A model of one host has no NICs, and a sketch must fit any node count.
    if len(rank_roles.hosts) == 1 and any(_is_absent_nic(role, rank_roles) for role in forbid.link):
        return np.zeros(0, np.int64)
    fabric = rank_roles.fabric
    first, second = (rank_roles.nodes(role, entry) for role in forbid.link)
    chosen = first[fabric.link_src] & second[fabric.link_dst]
    if forbid.both_ways is not False:
        chosen |= second[fabric.link_src] & first[fabric.link_dst]
    if not uses_names(*forbid.link):
        chosen &= fabric.host_of[fabric.link_src] == fabric.host_of[fabric.link_dst]
    if not chosen.any():
        ends = f"{forbid.link[0]} to {forbid.link[1]}"
        rank_roles.refuse(entry, f"{fabric.name} has no link from {ends}: to keep two ranks apart, use `from` and `to`")
    return np.flatnonzero(chosen)


def relayed_pairs(relay: Relay, rank_roles: RankRoles, entry: str) -> Bools:
    receivers = rank_roles.ranks([role for role in relay.receivers if role != "same"], entry)[None, :]
    if "same" in relay.receivers:
        receivers = receivers | np.equal.outer(rank_roles.position, rank_roles.position)
    return rank_roles.ranks(relay.sender, entry)[:, None] & receivers & ~rank_roles.same_host


def exits(relays: Sequence[Relay], rank_roles: RankRoles) -> Bools | None:
    if all("all" in relay.owners for relay in relays):
        return None
    allowed = ~rank_roles.same_host  # the rule concerns only senders in the owner's host
    for number, relay in enumerate(relays):
        entry = f"relays[{number}]"
        owners = rank_roles.ranks([role for role in relay.owners if role != "self"], entry)[:, None]
        if "self" in relay.owners:
            owners = owners | ~rank_roles.distinct
        allowed |= owners & rank_roles.ranks(relay.sender, entry)[None, :]
    return allowed if len(rank_roles.hosts) > 1 else None


def switch_bans(sketch: Sketch, rank_roles: RankRoles) -> dict[str, Bools]:
    """A group sets the policy among its own positions; `switch_policy` sets it for all other pairs."""
    bans: dict[str, Bools] = {}
    grouped = rank_roles.no_pairs()
    group_of: dict[int, str] = {}
    for number, group in enumerate(sketch.switch_groups):
        entry = f"switch_groups[{number}]"
        members = rank_roles.ranks(group.positions, entry)
        for position in group.positions:
            if (other := group_of.setdefault(position, entry)) != entry:
                rank_roles.refuse(f"{other} and {entry} conflict", f"both hold position {position}: put it in one")
        inside = np.logical_and.outer(members, members) & rank_roles.same_host & rank_roles.distinct
        grouped |= inside
        if group.policy == "few":
            bans[entry] = inside & ~rank_roles.direct & ~_group_rings(group, rank_roles)
    if sketch.switch_policy == "few":
        bans["switch_policy"] = _off_ring_pairs(rank_roles) & ~grouped
    return bans


def _group_rings(group: SwitchGroup, rank_roles: RankRoles) -> Bools:
    rings = rank_roles.no_pairs()
    for ranks in rank_roles.hosts:
        ring = ranks[[position for position in group.positions if position < len(ranks)]]
        rings[ring, np.roll(ring, -1)] = True
    return rings


def _off_ring_pairs(rank_roles: RankRoles) -> Bools:
    """A pair with no link of its own is judged on the fastest switch of its host that joins it."""
    fabric = rank_roles.fabric
    banned = rank_roles.no_pairs()
    for ranks in rank_roles.hosts:
        host = rank_roles.host_of[ranks[0]]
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
    return banned & rank_roles.distinct & ~rank_roles.direct
