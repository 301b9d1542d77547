"""The kind of each link. A model does not state it, so it is told from where the link lies."""

from __future__ import annotations

import numpy as np

from synth.arrays import Bools, Ints
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.hardware.schema import NVSWITCH

NVLINK, PCIE, NETWORK = range(3)  # in the order of their latencies
_FASTEST_PCIE = 64e9  # PCIe 5 x16


def hosts_of(fabric: Fabric) -> Ints:
    """By node. A model without hosts is all one, and elsewhere a rank outside them is a host of its own."""
    if not fabric.hosts:
        return np.zeros(fabric.node_count, np.int64)
    host = fabric.host_of.copy()
    alone = np.flatnonzero(host[: fabric.rank_count] == NO_HOST)
    host[alone] = len(fabric.hosts) + np.arange(len(alone))
    return host


def link_kinds(fabric: Fabric) -> Ints:
    """In a host, NVLink (or xGMI) joins two GPUs directly or through an NVSwitch. Any other link there is PCIe."""
    host, src, dst = hosts_of(fabric), fabric.link_src, fabric.link_dst
    inside = (host[src] == host[dst]) & (host[src] != NO_HOST)
    fastest, has_nic = np.zeros(fabric.node_count), np.zeros(fabric.node_count, bool)
    np.maximum.at(fastest, dst[src < fabric.rank_count], fabric.bandwidth[src < fabric.rank_count])
    has_nic[src[~inside]] = True
    on_nvlink = fabric.can_reduce | ((fastest > _FASTEST_PCIE) & ~has_nic)
    on_nvlink |= [name.rpartition(".")[2] == NVSWITCH for name in fabric.nodes]
    on_nvlink[: fabric.rank_count] = True
    return np.where(inside, np.where(on_nvlink[src] & on_nvlink[dst], NVLINK, PCIE), NETWORK)


def is_nic(fabric: Fabric) -> Bools:
    """By link: whether it enters or leaves a host."""
    host = hosts_of(fabric)
    crosses: Bools = host[fabric.link_src] != host[fabric.link_dst]
    return crosses


def components(src: Ints, dst: Ints, count: int) -> Ints:
    """For each of so many nodes, the lowest that these edges connect it to, in either direction."""
    leader = np.arange(count)
    while (leader[src] != leader[dst]).any():
        lower = np.minimum(leader[src], leader[dst])
        np.minimum.at(leader, np.concatenate([leader[src], leader[dst]]), np.tile(lower, 2))
        while (leader != leader[leader]).any():
            leader = leader[leader]
    return leader
