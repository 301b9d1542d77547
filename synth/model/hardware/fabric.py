"""The one in-memory form of a hardware model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from synth.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from synth.model.hardware.profile import Profile

NO_HOST = -1


class Nic(NamedTuple):
    """A link between a host and the network, or a share of one where several NICs are striped."""

    src: str  # inside the host
    dst: str
    share: float  # 0 once it is down
    device: str = ""  # the system's name for it, such as mlx5_0


@dataclass(frozen=True, eq=False)
class Fabric:
    """Nodes and directed links. The ranks are nodes `0 .. rank_count - 1`; the switches follow."""

    name: str
    nodes: tuple[str, ...]
    rank_count: int
    hosts: tuple[str, ...]
    host_of: Ints  # by node: an index into `hosts`, or NO_HOST
    can_multicast: Bools  # by node; true of every rank
    can_reduce: Bools  # by node; true of every rank
    link_src: Ints
    link_dst: Ints
    bandwidth: Floats  # bytes per second
    latency: Floats  # seconds; overlaps with later messages
    overhead: Floats  # seconds for which each message keeps the link busy
    nics: Mapping[str, Nic] = field(default_factory=dict)  # by name, where the model has them
    profile: Profile | None = None  # what the links and GPUs really deliver, for expected times

    @property
    def node_count(self) -> int:
        return len(self.nodes)

    @property
    def link_count(self) -> int:
        return len(self.link_src)

    @cached_property
    def node_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.nodes)}

    @cached_property
    def _sorted_links(self) -> tuple[Ints, Ints]:
        keys = np.append(self.link_src * self.node_count + self.link_dst, self.node_count**2)
        order = np.argsort(keys)
        return keys[order], order

    def links_between(self, src: Ints, dst: Ints) -> Ints:
        """The link from each `src` to its `dst`, or -1 where there is none."""
        keys, order = self._sorted_links
        wanted = src * self.node_count + dst
        place = np.searchsorted(keys, wanted)
        return np.where(keys[place] == wanted, order[place], -1)

    def ranks_of(self, host: int) -> Ints:
        """A host's ranks in rank order. A rank's place here is its position."""
        return np.flatnonzero(self.host_of[: self.rank_count] == host)

    def without_in_network(self, kept: Bools | bool = False) -> Fabric:
        """The same fabric, in which only the `kept` switches reduce and multicast."""
        able = (np.arange(self.node_count) < self.rank_count) | kept
        return replace(self, can_multicast=able, can_reduce=able)
