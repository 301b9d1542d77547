"""Which ranks and switches of a fabric a sketch's roles stand for."""

from collections.abc import Sequence
from functools import cached_property
from typing import NoReturn

import numpy as np

from synth.arrays import Bools, Ints
from synth.errors import InputError
from synth.io.documents import suggestion
from synth.model.hardware.fabric import NO_HOST, Fabric


class RankRoles:
    """A fabric as a sketch sees it. Ranks that have no host count together as one more."""

    def __init__(self, fabric: Fabric, origin: str) -> None:
        self.fabric, self.origin = fabric, origin
        self.rank_count = fabric.rank_count
        self.host_of = fabric.host_of[: fabric.rank_count]
        members = (fabric.ranks_of(host) for host in (*range(len(fabric.hosts)), NO_HOST))
        self.hosts = [ranks for ranks in members if len(ranks)]
        self.position = np.zeros(fabric.rank_count, np.int64)
        for ranks in self.hosts:
            self.position[ranks] = np.arange(len(ranks))
        self.largest_host = max(map(len, self.hosts))

    def refuse(self, entry: str, problem: str) -> NoReturn:
        raise InputError(f"{self.origin}: {entry}: {problem}")

    def no_pairs(self) -> Bools:
        return np.zeros((self.rank_count, self.rank_count), bool)

    @cached_property
    def same_host(self) -> Bools:
        return np.equal.outer(self.host_of, self.host_of)

    @cached_property
    def distinct(self) -> Bools:
        return ~np.eye(self.rank_count, dtype=bool)

    def pairs_joined_by(self, links: Ints) -> Bools:
        """The pairs of ranks whose route is one of these links alone."""
        src, dst = self.fabric.link_src[links], self.fabric.link_dst[links]
        of_ranks = (src < self.rank_count) & (dst < self.rank_count)
        pairs = self.no_pairs()
        pairs[src[of_ranks], dst[of_ranks]] = True
        return pairs

    @cached_property
    def direct(self) -> Bools:
        return self.pairs_joined_by(np.arange(self.fabric.link_count))

    def check_position(self, position: int, entry: str) -> None:
        if position >= self.largest_host:
            last = self.largest_host - 1
            self.refuse(entry, f"no host of {self.fabric.name} has a position {position}: use 0 to {last}")

    def ranks(self, roles: Sequence[int | str], entry: str) -> Bools:
        chosen = np.zeros(self.rank_count, bool)
        for role in set(roles):
            if isinstance(role, int):
                self.check_position(role, entry)
                chosen |= self.position == role
            elif role == "all":
                chosen[:] = True
            elif role in self.fabric.hosts and role not in self.fabric.node_index:
                chosen |= self.host_of == self.fabric.hosts.index(role)
            else:
                chosen[self.named_rank(role, entry)] = True
        return chosen

    def named_rank(self, name: str, entry: str) -> int:
        node = self.fabric.node_index.get(name)
        if node is None:
            known = ["all", *self.fabric.nodes[: self.rank_count], *self.fabric.hosts]
            hint = suggestion(name, (other for other in known if other != name))
            self.refuse(entry, f"{self.fabric.name} has no rank {name!r}: {hint}")
        if node >= self.rank_count:
            self.refuse(entry, f"{name!r} is a switch, and only a forbidden `link` may name one: name a rank")
        return node

    def nodes(self, role: int | str, entry: str) -> Bools:
        """Switches too. `nic0` stands for the part of each host that is called HOST.nic0."""
        fabric = self.fabric
        chosen = np.zeros(fabric.node_count, bool)
        if isinstance(role, int) or role == "all":
            chosen[: self.rank_count] = self.ranks([role], entry)
            return chosen
        names = [role] if role in fabric.node_index else [f"{host}.{role}" for host in fabric.hosts]
        chosen[[fabric.node_index[name] for name in names if name in fabric.node_index]] = True
        if not chosen.any():
            self.refuse(entry, f"{fabric.name} has no rank or switch {role!r}: {suggestion(role, fabric.nodes)}")
        return chosen


def uses_names(*roles: int | str) -> bool:
    return any(isinstance(role, str) and role != "all" for role in roles)
