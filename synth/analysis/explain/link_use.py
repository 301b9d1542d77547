"""How much each link is used, and the links grouped in the user's terms."""

from dataclasses import dataclass

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.io.units import format_rate
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.naming import link_name, name_ranks, node_kinds

_AS_BUSY = 0.98  # of the busiest link's time, from which a link is a bottleneck too


@dataclass(frozen=True, eq=False)
class LinkUse:
    """By directed link of the fabric."""

    busy: Floats  # seconds, overheads included
    bytes: Floats
    messages: Ints
    share: Floats  # of the schedule's time


@dataclass(frozen=True, eq=False)
class LinkGroup:
    """Links of one bandwidth between the same kinds of node."""

    description: str
    links: Ints
    share: float  # the mean
    bottleneck: bool


def group_links(fabric: Fabric, use: LinkUse) -> tuple[LinkGroup, ...]:
    """Busiest first. A kind's bottlenecks and its unused links are groups of their own."""
    names, kind = np.unique(node_kinds(fabric), return_inverse=True)
    used = use.messages > 0
    tight = used & (use.busy >= _AS_BUSY * use.busy.max(initial=0.0))
    keys = np.column_stack([kind[fabric.link_src], kind[fabric.link_dst], fabric.bandwidth, used, tight])
    distinct, group_of = np.unique(keys, axis=0, return_inverse=True)
    members, groups = Ragged.group(group_of.ravel(), len(distinct)), []
    for row, (src, dst, *_) in enumerate(distinct):
        links = members[row]
        description = _describe(fabric, links, f"{names[int(src)]} -> {names[int(dst)]}")
        groups.append(LinkGroup(description, links, float(use.share[links].mean()), bool(tight[links[0]])))
    return tuple(sorted(groups, key=lambda group: -group.share))


def _describe(fabric: Fabric, links: Ints, ends: str) -> str:
    rate = format_rate(float(fabric.bandwidth[links[0]]))
    if len(links) == 1:
        return f"{link_name(fabric, links[0])}, {rate}"
    places = {}
    for word, nodes in (("from", fabric.link_src[links]), ("into", fabric.link_dst[links])):
        chosen = np.bincount(nodes, minlength=fabric.node_count) > 0
        if 0 < chosen[: fabric.rank_count].sum() < fabric.rank_count:
            places[word] = name_ranks(fabric, chosen)
    if len(places) == 2 and set(fabric.link_src[links]) == set(fabric.link_dst[links]):
        places = {"among": places["from"]}
    where = "".join(f", {word} {ranks}" for word, ranks in places.items())
    return f"{len(links):,} links {ends}, {rate} each{where}"
