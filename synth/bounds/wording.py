"""Sets of links and ranks, in the user's terms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from synth.arrays import Bools
from synth.io.units import format_rate
from synth.model.hardware.fabric import NO_HOST, Fabric

_MOST_NAMES = 4


def name_links(fabric: Fabric, links: Bools, place: str) -> str:
    count = int(links.sum())
    subject = "the link" if count == 1 else f"the {count} links"
    return f"{subject} {place}, {format_rate(float(fabric.bandwidth[links].sum()))}"


def name_ranks(fabric: Fabric, nodes: Bools) -> str:
    """The ranks among `nodes`, as hosts where they are whole hosts."""
    chosen, host_of = nodes[: fabric.rank_count], fabric.host_of[: fabric.rank_count]
    if not chosen.any():
        return "no rank"
    hosts = np.unique(host_of[chosen])
    if chosen.sum() > 1 and NO_HOST not in hosts and np.array_equal(np.isin(host_of, hosts), chosen):
        return _listing("host", [fabric.hosts[host] for host in hosts])
    return _listing("rank", [fabric.nodes[rank] for rank in np.flatnonzero(chosen)])


def _listing(noun: str, names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"{noun} {names[0]}"
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}"
