"""From the compact form to a fabric, by way of the flat form."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from synth.errors import InputError
from synth.files.documents import suggestion
from synth.hardware.fabric import Fabric
from synth.hardware.flat import MAX_RANKS, MAX_SWITCHES, Figures, FlatModel, Link, Switch, build_fabric
from synth.hardware.schema import CompactModel, Nics, Nodes

MAX_LINKS = 500_000
NETWORK = "network"
# No interconnect is this slow: such a figure is a number whose unit was left out.
_LEAST_BANDWIDTH, _MOST_SECONDS = 1e4, 0.05


@dataclass
class _Board:
    """One node, with its parts under their local names."""

    place: str  # in the file, for messages
    gpus: list[str]
    switches: dict[str, Switch] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    joined: set[tuple[str, str]] = field(default_factory=set)

    def part(self, part: int | str, key: str) -> str:
        if isinstance(part, int):
            if part >= len(self.gpus):
                raise InputError(f"{self.place}.{key}: there is no GPU {part}: use 0 to {len(self.gpus) - 1}")
            return self.gpus[part]
        if part not in self.switches and part not in self.gpus:
            hint = suggestion(part, [*self.switches, *self.gpus])
            raise InputError(f"{self.place}.{key}: the node has no switch {part!r}: {hint}")
        return part

    def add_switch(self, switch: Switch, key: str) -> None:
        if switch.name in self.switches or switch.name in self.gpus or switch.name == NETWORK:
            raise InputError(f"{self.place}.{key}: the name {switch.name!r} is taken: rename the switch")
        self.switches[switch.name] = switch

    def join(self, src: str, dst: str, figures: Figures, key: str, bidirectional: bool = True) -> None:
        directions = {(src, dst), (dst, src)} if bidirectional else {(src, dst)}
        if src == dst:
            raise InputError(f"{self.place}.{key}: a link joins {src} to itself: remove it")
        if directions & self.joined:
            raise InputError(f"{self.place}.{key}: {src} and {dst} are joined twice: write one link with the sum")
        _check_units(figures, f"{self.place}.{key}")
        _check_limit(len(self.links) + 1, MAX_LINKS, "links", self.place)
        self.joined |= directions
        costs = {name: getattr(figures, name) for name in Figures.model_fields}
        self.links.append(Link.model_construct(src=src, dst=dst, bidirectional=bidirectional, **costs))


def expand(model: CompactModel, origin: str) -> Fabric:
    """`model` has every `type` already replaced by what it stands for."""
    _check_limit(sum(nodes.count * (nodes.gpus or 0) for nodes in model.nodes), MAX_RANKS, "ranks", origin)
    networked = sum(nodes.count for nodes in model.nodes) > 1
    flat = FlatModel.model_construct(name=model.name, ranks=[])
    for number, nodes in enumerate(model.nodes):
        board = _board(nodes, f"{origin}: nodes[{number}]", networked)
        _check_limit(len(flat.links) + nodes.count * len(board.links), MAX_LINKS, "links", origin)
        _check_limit(len(flat.switches) + nodes.count * len(board.switches) + 1, MAX_SWITCHES, "switches", origin)
        for _ in range(nodes.count):
            _add_host(flat, board)
    if networked:
        flat.switches.append(Switch(name=NETWORK, multicast=model.network.multicast, reduce=model.network.reduce))
    return build_fabric(flat, origin)


def _check_limit(count: int, limit: int, what: str, origin: str) -> None:
    if count > limit:
        raise InputError(f"{origin}: that makes {count:,} {what}, and the limit is {limit:,}: model a smaller cluster")


def _check_units(figures: Figures, place: str) -> None:
    if figures.bandwidth < _LEAST_BANDWIDTH:
        raise InputError(f"{place}: a bandwidth of {figures.bandwidth:g} bytes a second: add a unit, GB/s or Gb/s")
    if (seconds := max(figures.latency, figures.overhead)) >= _MOST_SECONDS:
        raise InputError(f"{place}: a latency or overhead of {seconds:g} seconds: add a unit, such as us")


def _add_host(flat: FlatModel, board: _Board) -> None:
    host = f"node{len(flat.hosts)}"
    names = {part: f"{host}.{part}" for part in (*board.gpus, *board.switches)} | {NETWORK: NETWORK}
    flat.hosts[host] = [names[gpu] for gpu in board.gpus]
    flat.ranks += flat.hosts[host]
    flat.switches += [
        switch.model_copy(update={"name": names[name], "host": host}) for name, switch in board.switches.items()
    ]
    flat.links += [link.model_copy(update={"src": names[link.src], "dst": names[link.dst]}) for link in board.links]


def _board(nodes: Nodes, place: str, networked: bool) -> _Board:
    if nodes.gpus is None:
        raise InputError(f"{place}: give a `type`, such as dgx-a100, or describe the node, starting with `gpus`")
    board = _Board(place, [f"gpu{position}" for position in range(nodes.gpus)])
    for number, switch in enumerate(nodes.switches):
        key = f"switches[{number}]"
        board.add_switch(Switch(name=switch.name, multicast=switch.multicast, reduce=switch.reduce), key)
        if switch.gpus:
            for gpu in board.gpus:
                board.join(gpu, switch.name, switch.gpus, key)
    for number, links in enumerate(nodes.links):
        key = f"links[{number}]"
        for src, dst in links.pairs:
            board.join(board.part(src, key), board.part(dst, key), links, key, links.bidirectional)
    groups = _served_groups(nodes.nics, board)
    if networked and groups:
        _add_nics(nodes.nics, groups, board)
    return board


def _served_groups(nics: Nics, board: _Board) -> Counter[tuple[str, ...]]:
    """Each set of parts that shares NICs, and how many."""
    if nics.serves is not None:
        if nics.count not in (None, len(nics.serves)):
            raise InputError(f"{board.place}.nics: count is {nics.count}, but `serves` lists {len(nics.serves)} NICs")
        groups = Counter(tuple(sorted({board.part(part, "nics.serves") for part in parts})) for parts in nics.serves)
        for part, times in Counter(part for group in groups for part in group).items():
            if times > 1:
                raise InputError(f"{board.place}.nics.serves: {part} is in unlike groups: put it in one")
        return groups
    count, gpus = nics.count, board.gpus
    if count is None:
        if nics.model_fields_set:
            raise InputError(f"{board.place}.nics: say how many there are, with `count` or `serves`")
        return Counter()
    if count >= len(gpus):
        return Counter((gpus[nic * len(gpus) // count],) for nic in range(count))
    return Counter(tuple(gpus[nic * len(gpus) // count : (nic + 1) * len(gpus) // count]) for nic in range(count))


def _add_nics(nics: Nics, groups: Counter[tuple[str, ...]], board: _Board) -> None:
    """Only a shared NIC becomes a switch: a transfer holds every link of its route, so idle levels cost time."""
    if nics.bandwidth is None:
        raise InputError(f"{board.place}.nics: give the `bandwidth` of one NIC, such as 200 Gb/s")
    _check_units(Figures(bandwidth=nics.bandwidth, latency=nics.latency, overhead=nics.overhead), f"{board.place}.nics")
    for number, (parts, stripes) in enumerate(groups.items()):
        port = Figures.model_construct(bandwidth=nics.bandwidth * stripes, latency=nics.latency, overhead=nics.overhead)
        pcie = nics.pcie or Figures.model_construct(bandwidth=port.bandwidth)
        if len(parts) == 1:
            board.join(parts[0], NETWORK, _in_series(pcie, port), "nics")
            continue
        nic = f"nic{number}"
        board.add_switch(Switch(name=nic), "nics")
        for part in parts:
            board.join(part, nic, pcie, "nics")
        board.join(nic, NETWORK, port, "nics")


def _in_series(first: Figures, second: Figures) -> Figures:
    return Figures.model_construct(
        bandwidth=min(first.bandwidth, second.bandwidth),
        latency=first.latency + second.latency,
        overhead=max(first.overhead, second.overhead),
    )
