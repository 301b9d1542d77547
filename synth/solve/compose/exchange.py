"""Allgather, reducescatter and alltoall among hosts on one switch: each kind of host is solved once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged
from synth.model.collective.collective import Collective
from synth.schedule.loops import ExchangeLoop, HostKind
from synth.solve.compose.forest import ALL_RANKS, Direction, TreePrices, arcs_of, pack
from synth.solve.compose.host import Host, loads
from synth.solve.compose.messages import BlockCut, Side, cuts, dispatch, sides_of
from synth.solve.compose.timetable import Hops, Timetable, place_once

_DISPATCHED, _BUILT = 10, 4  # of the likeliest cuts
_PRICES = TreePrices(1.0, steepness=8.0, haste=0.02, sweeps=4)


def exchanges(hosts: Sequence[Host], collective: Collective) -> Iterator[tuple[int, ExchangeLoop]]:
    """With their chunks per shard, the likeliest first."""
    rounds, trials = sum(len(host.kind.nodes) for host in hosts) - 1, []

    def estimate(sides: list[Side], period: float) -> float:
        """The first and the last message pass through their hosts while the network is idle."""
        return rounds * period + max(float(side.seconds.min(axis=1).max()) for side in sides)

    for cut in cuts(hosts, collective):
        sides = [side for host in hosts for side in sides_of(host, cut, collective.name)]
        trials.append((cut, sides, max(side.least_period() for side in sides)))
    trials.sort(key=lambda trial: estimate(*trial[1:]))
    timed = [(cut, sides, *dispatch(cut, sides, period), period) for cut, sides, period in trials[:_DISPATCHED]]
    for cut, sides, start, ports, *periods in sorted(timed, key=lambda row: estimate(row[1], max(row[4:])))[:_BUILT]:
        plans = [
            _plan(collective.name, cut, sides[2 * kind : 2 * kind + 2], ports[2 * kind : 2 * kind + 2], max(periods))
            for kind in range(len(hosts))
        ]
        if all(plans):
            yield cut.per_shard, _timed([plan for plan in plans if plan], cut, start, periods[0], rounds)


@dataclass(frozen=True, eq=False)
class _LocalTrees:
    """Trees inside a host. Each carries some chunks of one message."""

    hops: Hops
    chunks: Ragged  # by tree
    message: Ints  # by tree


@dataclass(frozen=True, eq=False)
class _HostRoutes:
    """A kind of host, with its routes but no times."""

    host: Host
    out: _LocalTrees  # to the network's switch
    into: _LocalTrees
    own: _LocalTrees
    sending: _LocalTrees
    receiving: _LocalTrees
    load: float  # of its busiest link, in a round
    name: str


def _plan(name: str, cut: BlockCut, sides: Sequence[Side], ports: Sequence[Ints], period: float) -> _HostRoutes | None:
    host, message, chunks = sides[0].host, cut.messages.row_of_value, cut.messages.values
    fabric, routes, count = host.fabric, host.routes, host.fabric.rank_count
    halves = [
        _LocalTrees(
            Hops.apart(fabric, routes, route[route >= 0], side.size[route >= 0]),
            cut.messages,
            np.flatnonzero(route >= 0),
        )
        for side, route in zip(sides, ports, strict=True)
    ]
    exits, entries = routes.src[ports[0]][message], routes.dst[ports[1]][message]
    gives, takes, everyone = cut.giver < count, cut.taker < count, np.full(len(chunks), ALL_RANKS)
    booked = sum(loads(fabric, half.hops.links, half.hops.size) for half in halves) + np.zeros(fabric.link_count)

    def part(root: Ints, target: Ints, wanted: Bools, *, repeats: bool) -> _LocalTrees | None:
        nonlocal booked
        rows = np.flatnonzero(wanted)
        keys, tree = np.unique(np.column_stack([message, root, target])[rows], axis=0, return_inverse=True)
        members, direction = Ragged.group(tree.ravel(), len(keys)), _direction(name)
        size, arcs = members.lengths.astype(float) * cut.chunk_bytes, arcs_of(fabric, routes, host.inside, direction)
        forest = pack(
            fabric, arcs, keys[:, 1], keys[:, 2], size, replace(_PRICES, full=period), booked if repeats else None
        )
        if forest is None:
            return None
        booked = forest.load if repeats else booked
        return _LocalTrees(
            Hops.of(fabric, routes, forest, keys[:, 1], size),
            Ragged(members.offsets, chunks[rows[members.values]]),
            keys[:, 0],
        )

    own, sending, receiving = {
        "allgather": ((cut.giver, everyone, gives), (exits, exits, gives & False), (entries, everyone, takes)),
        "reducescatter": ((cut.taker, everyone, takes), (exits, everyone, gives), (entries, entries, takes & False)),
        "alltoall": ((cut.giver, cut.taker, gives & takes), (cut.giver, exits, gives), (entries, cut.taker, takes)),
    }[name]
    once, before, after = part(*own, repeats=False), part(*sending, repeats=True), part(*receiving, repeats=True)
    if once is None or before is None or after is None:
        return None
    return _HostRoutes(host, halves[0], halves[1], once, before, after, float(booked.max()), name)


def _direction(name: str) -> Direction:
    return "up" if name == "reducescatter" else "down"


def _timed(plans: list[_HostRoutes], cut: BlockCut, start: Floats, shortest: float, rounds: int) -> ExchangeLoop:
    """`start` fits the `shortest` period, which is stretched until the hosts' own transfers fit too."""
    busy, latency = np.zeros((2, len(start)))
    for plan in plans:
        held = plan.out.hops.busy.max(axis=1)
        np.maximum.at(busy, plan.out.message, held)
        np.maximum.at(latency, plan.out.message, plan.out.hops.duration - held)
    period, step = max(shortest, *(plan.load for plan in plans)) * (1 + 1e-9), 0.004
    while True:
        rows = [_HostTimes(plan, period, start * (period / shortest), busy, latency) for plan in plans]
        if all(each.send() for each in rows):
            delay = max(each.delay() for each in rows)
            if all(each.receive(delay) for each in rows):
                return ExchangeLoop(
                    period, cut.messages, rows[0].start + delay, tuple(each.kind(delay, rounds) for each in rows)
                )
        period, step = period * (1 + step), step * 1.5


class _HostTimes:
    """The times of one kind of host, from the start of the first round's first message."""

    def __init__(
        self, plan: _HostRoutes, period: float, start: Floats, peer_busy: Floats, peer_latency: Floats
    ) -> None:
        self._plan, self._period, self.start = plan, period, start
        hops, message = plan.into.hops, plan.into.message
        held, self._arrival = hops.busy.max(axis=1), np.zeros(len(start))
        self._arrival[message] = (
            start[message] + np.maximum(held, peer_busy[message]) + (hops.duration - held + peer_latency[message])
        )
        self._own = self._sending = self._receiving = np.zeros(0)

    def send(self) -> bool:
        """Begin ever earlier, until each message is at its exit in time."""
        plan, hops = self._plan, self._plan.sending.hops
        due, lead = self.start[plan.sending.message[hops.tree]], float(hops.duration.max(initial=0.0))
        order = hops.urgent_first(2 * self._period - due)
        while True:
            self._table = Timetable([plan.out.hops, plan.into.hops, hops, plan.receiving.hops], self._period)
            for half in (plan.out, plan.into):
                start = self.start[half.message]
                if self._table.place(half.hops, start, np.arange(len(start)), start) is None:
                    return False
            if (placed := self._table.place(hops, due - lead, order)) is None:
                return False
            if (placed + hops.duration <= due).all():
                self._sending = placed
                return True
            lead *= 1.2

    def delay(self) -> float:
        """The least time at which the first round can start, if the host's own block moves before it."""
        plan, hops = self._plan, self._plan.own.hops
        waits = [0.0, -self._sending.min(initial=0.0)]
        if plan.name != "reducescatter":
            message, exits = plan.own.message[hops.tree], np.full(len(self.start), -1)
            exits[plan.out.message] = plan.out.hops.src
            awaited = (hops.dst == exits[message]) & (plan.name == "allgather")
            order = hops.urgent_first(awaited * (2 * self._period - self.start[message]))
            self._own = place_once(hops, np.zeros(len(order)), order)
            waits += (self._own + hops.duration - self.start[message])[awaited].tolist()
            released = hops.last_release(self._own)
            for part, start in self._repeated():
                waits += (released[part.hops.links].max(axis=1) - start).tolist()
        return float(max(waits))

    def receive(self, delay: float) -> bool:
        plan, hops = self._plan, self._plan.receiving.hops
        arrival = self._arrival[plan.receiving.message[hops.tree]]
        release = (
            np.maximum(arrival, plan.own.hops.last_release(self._own)[hops.links].max(axis=1) - delay)
            if len(self._own)
            else arrival
        )
        placed = self._table.place(hops, release, hops.urgent_first(arrival.max(initial=0.0) - arrival))
        self._receiving = self._receiving if placed is None else placed
        return placed is not None

    def kind(self, delay: float, rounds: int) -> HostKind:
        plan, hops = self._plan, self._plan.own.hops
        if plan.name == "reducescatter":  # its own block is reduced last, with all that the rounds have brought
            message, entries = plan.own.message[hops.tree], np.full(len(self.start), -1)
            entries[plan.into.message] = plan.into.hops.dst
            released = np.max([part.hops.last_release(start) for part, start in self._repeated()], axis=0)
            awaits = hops.src == entries[message]
            release = np.maximum(released[hops.links].max(axis=1), np.where(awaits, self._arrival[message], -np.inf))
            release = np.maximum(release + delay + (rounds - 1) * self._period, 0.0)
            self._own = place_once(hops, release, np.argsort(_earliest(hops, release), kind="stable"))
        parts = (plan.own, self._own), (plan.sending, self._sending + delay), (plan.receiving, self._receiving + delay)
        own, sending, receiving = (part.hops.transfers(start, part.chunks) for part, start in parts)
        kind, paths = plan.host.kind, (_paths(half, len(self.start)) for half in (plan.out, plan.into))
        return HostKind(kind.nodes, kind.host.rank_count, own, sending, receiving, *paths)

    def _repeated(self) -> list[tuple[_LocalTrees, Floats]]:
        plan = self._plan
        return [(plan.sending, self._sending), *((half, self.start[half.message]) for half in (plan.out, plan.into))]


def _earliest(hops: Hops, release: Floats) -> Floats:
    """When each could start on empty links."""
    ready, start = np.zeros(2 * len(release)), release.copy()
    for hop in range(len(start)):
        start[hop] = max(start[hop], ready[hops.reads[hop]])
        ready[hops.writes[hop]] = max(ready[hops.writes[hop]], start[hop] + hops.duration[hop])
    return start


def _paths(half: _LocalTrees, count: int) -> Ragged:
    """By message, the nodes of its route other than the network's switch."""
    fabric, paths = half.hops.fabric, [list[int]() for _ in range(count)]
    for message, links in zip(half.message, half.hops.links, strict=True):
        nodes = [fabric.link_src[links[0]], *fabric.link_dst[links[links >= 0]]]
        paths[message] = [int(node) for node in nodes if node != fabric.node_count - 1]
    return Ragged.from_rows(paths)
