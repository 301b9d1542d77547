"""How people name a fabric's parts: links, kinds of node, and sets of ranks by number, range or host."""

import re
from collections.abc import Sequence

import numpy as np

from synth.arrays import Bools, Ints
from synth.errors import InputError
from synth.io.documents import brief, suggestion
from synth.io.units import format_rate
from synth.io.wording import first_few
from synth.model.hardware.fabric import NO_HOST, Fabric, Nic

_RANGE = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", re.ASCII)
_MOST_NAMES = 4


def link_name(fabric: Fabric, link: int) -> str:
    return f"{fabric.nodes[fabric.link_src[link]]} -> {fabric.nodes[fabric.link_dst[link]]}"


def nic_name(name: str, nic: Nic) -> str:
    return f"{name} ({nic.device})" if nic.device else name


def owner(part: str) -> str:
    """The node that a part is named after. That is its host, unless NVLink joins several nodes into one."""
    return part.rpartition(".")[0]


def node_kinds(fabric: Fabric) -> list[str]:
    """By node: "rank", or a switch's name without its host and its number."""
    switches = (re.sub(r"^.*\.|[\dx_-]*\d$", "", name) or "switch" for name in fabric.nodes[fabric.rank_count :])
    return ["rank"] * fabric.rank_count + list(switches)


def ranks_named(fabric: Fabric, written: Sequence[int | str]) -> Ints:
    """In the order written. Each item may be a list with commas, such as `0-3,node1`."""
    words = [word for who in map(str, written) for word in ([who] if who in fabric.node_index else who.split(","))]
    seen: dict[int, None] = {}
    for word in words:
        for rank in _named(fabric, word.strip()):
            if rank in seen:
                raise InputError(f"rank {rank} is listed twice: list it once")
            seen[rank] = None
    return np.array(list(seen), np.int64)


def _named(fabric: Fabric, word: str) -> Sequence[int]:
    if span := _RANGE.fullmatch(word):
        first, last = int(span[1]), int(span[2] or span[1])
        if not first <= last < fabric.rank_count:
            raise InputError(f"{word} is not a rank, or a rising range of ranks: use 0 to {fabric.rank_count - 1}")
        return range(first, last + 1)
    if fabric.node_index.get(word, fabric.rank_count) < fabric.rank_count:
        return [fabric.node_index[word]]
    if word in fabric.hosts:
        return list(fabric.ranks_of(fabric.hosts.index(word)).tolist())
    if word.lower() == "all":
        return range(fabric.rank_count)
    if word and (ranks := [rank for rank in range(fabric.rank_count) if owner(fabric.nodes[rank]) == word]):
        return ranks
    names = [*fabric.hosts, *fabric.nodes[: fabric.rank_count]]
    raise InputError(f"{brief(word)} is no rank or host of {fabric.name}: {suggestion(word, names)}")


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
        return f"{noun}s {first_few(names, _MOST_NAMES - 1)}"
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}"
