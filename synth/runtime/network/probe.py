"""Finds the shape of a job's network: groups of ranks that share a bottleneck, nested in a tree.

In turn for each distance, all ranks send at once to the rank that far ahead. Flows that leave a group crowd its uplink,
so its ranks see the others alike, and clustering finds them. Filling each link then gives its rate.
"""

from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from synth.arrays import Bools, FloatMatrix, Floats, Ints
from synth.errors import InputError
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.flat import LEAST_BANDWIDTH, MOST_SECONDS, from_flat, to_flat
from synth.runtime.network.flows import ProbeFlow, Timer, with_timer
from synth.runtime.network.link_rates import ROUND_TRIPS, TRIAL_SECONDS, joint_rate, link_rates, sustained, with_rates
from synth.runtime.transport import Transport
from synth.runtime.transports.messages import MessageTransport

_CLEARLY_LESS = 0.8
_BURST = 32  # tiny messages in a row, which show the cost of one


class Probed(NamedTuple):
    fabric: Fabric
    rates: Floats  # by link, as measured


@dataclass(frozen=True, eq=False)
class _Group:
    members: Bools
    own_nics: bool  # a host in which each rank has its own way out, and no uplink is shared


def probeable(transport: Transport) -> MessageTransport:
    if not isinstance(transport, MessageTransport):
        raise InputError("ranks that share memory have no network to probe: use the mpi or torch backend")
    return transport


def probe_network(transport: MessageTransport, stated: Fabric | None = None) -> Probed:
    """All ranks call it. Of a `stated` model, the shape is kept and the rates are measured."""

    def experiments(timer: Timer) -> Any:
        fabric, rates = remeasured(timer, stated) if stated else discovered(timer, transport.size)
        return to_flat(fabric), rates.tolist()

    flat, rates = with_timer(transport, experiments)
    return Probed(from_flat(flat, "the probe"), np.array(rates))


def remeasured(timer: Timer, stated: Fabric) -> Probed:
    rates = link_rates(timer, stated)
    return Probed(with_rates(stated, rates, kept=True), rates)


def discovered(timer: Timer, ranks: int) -> Probed:
    if ranks == 1:
        return Probed(from_flat({"name": "probed", "ranks": ["rank0"]}, "the probe"), np.zeros(0))
    pairs = _PairRates(timer, ranks)
    clusters = _clusters(pairs.affinity())
    groups = [_Group(each, _is_leaf(each, clusters) and pairs.has_own_nics(each)) for each in clusters]
    while True:
        rates = link_rates(timer, fabric := _tree(pairs, groups))
        kept = [group for number, group in enumerate(groups) if _is_bottleneck(fabric, rates, group, number)]
        if len(kept) == len(groups):
            return Probed(with_rates(fabric, rates), rates)
        groups = kept


class _PairRates:
    """By sender and receiver, with every rank sending and receiving one flow at a time."""

    def __init__(self, timer: Timer, ranks: int) -> None:
        self._timer, everyone = timer, np.arange(ranks)
        self.rates, self.round_trips = np.zeros((ranks, ranks)), np.full((ranks, ranks), np.inf)
        self._distance = (everyone - everyone[:, None]) % ranks
        for distance in range(1, ranks):
            pairs, cells = [(rank, (rank + distance) % ranks) for rank in range(ranks)], self._distance == distance
            self.round_trips[cells] = self._least([ProbeFlow(*pair) for pair in pairs])
            self.rates[cells] = np.divide(*self._sustained(pairs, 1)[0])
        nearest = divmod(int(self.round_trips.argmin()), ranks)
        single, burst = (float(self._least([ProbeFlow(*nearest, 1, count)], 4)[0]) for count in (1, 1 + _BURST))
        self.round_trip, self.overhead = min(single, self.round_trips[nearest]), max(0.0, burst - single) / _BURST

    def affinity(self) -> FloatMatrix:
        """The logarithm of a pair's rate over the best that both its ranks reached."""
        best = np.minimum(self.rates.max(axis=1)[:, None], self.rates.max(axis=0))
        logarithm = np.log(np.where(self._distance == 0, 1.0, self.rates / best))
        return np.asarray((logarithm + logarithm.T) / 2)

    def outflow(self, members: Bools) -> float:
        """About the most that left these ranks at once."""
        leaving = np.outer(members, ~members)
        return float(np.bincount(self._distance[leaving], self.rates[leaving]).max())

    def has_own_nics(self, members: Bools) -> bool:
        """Behind a shared uplink, one flow alone is as fast as all together, or as fast as its ranks."""
        src, dst = divmod(int((self.rates * np.outer(members, ~members)).argmax()), len(members))
        everyone = list(zip(np.flatnonzero(members).tolist(), cycle(np.flatnonzero(~members).tolist())))
        alone, together = (
            max(joint_rate(*trial) for trial in self._sustained(pairs, 2)) for pairs in ([(src, dst)], everyone)
        )
        return bool(alone < _CLEARLY_LESS**2 * min(together, self.rates[src].max(), self.rates[:, dst].max()))

    def _least(self, flows: list[ProbeFlow], trials: int = 2) -> Floats:
        return np.asarray(np.min([self._timer(flows) for _ in range(trials)], axis=0))

    def _sustained(self, pairs: list[tuple[int, int]], trials: int) -> list[tuple[Ints, Floats]]:
        seconds = max(TRIAL_SECONDS / 2, ROUND_TRIPS * max(self.round_trips[pair] for pair in pairs))
        return sustained(self._timer, pairs, seconds, trials)


def _clusters(affinity: FloatMatrix) -> list[Bools]:
    """By average linkage of the rows. A cluster counts if it is clearly closer within than to the one that it joins."""
    count = len(affinity)
    distance = np.array([np.linalg.norm(affinity - row, axis=1) for row in affinity])
    np.fill_diagonal(distance, np.inf)
    members, within, found = np.eye(count, dtype=bool), np.full(count, -np.inf), []
    for _ in range(count - 1):
        first, second = both = list(divmod(int(distance.argmin()), count))
        between = affinity[np.ix_(members[first], members[second])].mean()
        found += [members[each].copy() for each in both if between < within[each] + np.log(_CLEARLY_LESS)]
        distance[first] = distance[:, first] = np.average(distance[both], axis=0, weights=members[both].sum(axis=1))
        distance[second] = distance[:, second] = np.inf
        members[first], within[first] = members[first] | members[second], between
    return sorted(found, key=lambda each: (each.sum(), each.argmax()))


def _is_leaf(cluster: Bools, clusters: list[Bools]) -> bool:
    return sum((other <= cluster).all() for other in clusters) == 1


def _tree(pairs: _PairRates, groups: list[_Group]) -> Fabric:
    """Smaller groups come first. The rates are first estimates."""
    ranks, links, nearest = [f"rank{rank}" for rank in range(len(pairs.rates))], [], float(pairs.round_trips.min())
    hosts = {f"host{n}": np.compress(each.members, ranks).tolist() for n, each in enumerate(groups) if each.own_nics}

    def link(src: str, members: Bools, first: int, rate: float, latency: float, overhead: float = 0.0) -> None:
        above = (f"switch{n}" for n in range(first, len(groups)) if (members <= groups[n].members).all())
        seconds = {"latency": latency, "overhead": overhead}
        figures = {name: float(f"{min(max(value, 0), 0.9 * MOST_SECONDS):.2g}") for name, value in seconds.items()}
        links.append({"src": src, "dst": next(above, "network"), "bandwidth": max(rate, LEAST_BANDWIDTH), **figures})

    alone, latency = np.eye(len(ranks), dtype=bool), pairs.round_trip / 4 - pairs.overhead / 2
    for rank, name in enumerate(ranks):
        link(name, alone[rank], 0, pairs.rates[rank].max(), latency, pairs.overhead)
    for number, group in enumerate(groups):
        members, rate = group.members, pairs.outflow(group.members)
        farther = (pairs.round_trips[np.outer(members, ~members)].min() - nearest) / 4
        if not group.own_nics:
            link(f"switch{number}", members, number + 1, rate, farther)
        for name in hosts.get(f"host{number}", ()):
            link(name, members, number + 1, rate / members.sum(), latency + farther, pairs.overhead)
    switches = [{"name": f"switch{n}", "host": f"host{n}" if each.own_nics else None} for n, each in enumerate(groups)]
    model = {"name": "probed", "ranks": ranks, "hosts": hosts, "switches": [*switches, {"name": "network"}]}
    return from_flat(model | {"links": links}, "the probe")


def _is_bottleneck(fabric: Fabric, rates: Floats, group: _Group, number: int) -> bool:
    """Whether its uplink carries clearly less than the ranks on each side of it could."""
    if group.own_nics:
        return True
    switch, from_rank = fabric.rank_count + number, fabric.link_src < fabric.rank_count
    by_rank = np.bincount(fabric.link_src[from_rank], rates[from_rank])
    uplink = rates[(fabric.link_src == switch) & (fabric.link_dst > switch)][0]
    return bool(uplink < _CLEARLY_LESS * min(by_rank[group.members].sum(), by_rank[~group.members].sum()))
