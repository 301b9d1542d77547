"""An exchange is right if one host of each kind is, with the network's switch standing in for every peer.

A message starts at the same time on both its hosts, so each can be checked on its own. A peer with fewer ranks only
shortens transfers, and the trees are checked against the latest arrival from any peer.
"""

from dataclasses import replace

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged
from synth.errors import CheckError
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.schedule.loops import EXCHANGED, ExchangeLoop, HostKind, positions
from synth.schedule.schedule import Schedule
from synth.schedule.transfers import Transfers
from synth.verify.endpoints import check_endpoints, check_range
from synth.verify.links import timeline_of
from synth.verify.periods import check_beside_loop, check_periodic_capacity, span_of
from synth.verify.pipeline import is_each_once
from synth.verify.routes import check_routes
from synth.verify.trees import Slots, check_trees


def check_exchange(schedule: Schedule, loop: ExchangeLoop) -> None:
    collective = schedule.collective
    if collective.name not in EXCHANGED or len(schedule.orbit) or loop.host_count < 2:
        raise CheckError(f"an exchange is the whole of one of {', '.join(EXCHANGED)}, among two hosts or more")
    block = loop.width**collective.rank_digits * schedule.chunks_per_shard
    if not is_each_once(loop.messages.values, block) or not loop.messages.lengths.all():
        raise CheckError(f"each of a block's {block} chunks must be in one message, and every message must have one")
    _check_hosts(schedule.fabric, loop)
    hosts = [_FirstHost(schedule, loop, kind) for kind in loop.kinds]
    busy, latency = (np.max(figures, axis=0) for figures in zip(*(host.sending_costs() for host in hosts), strict=True))
    for host in hosts:
        try:
            host.check(busy, latency)
        except CheckError as error:
            name = schedule.fabric.nodes[host.kind.nodes[0, 0]]
            raise CheckError(f"in the host of {name}, with chunks numbered within a block: {error}") from None


def _check_hosts(fabric: Fabric, loop: ExchangeLoop) -> None:
    """The rows are the fabric's hosts, which meet only at the switch, and those of a kind have equal links."""
    inner, switch = np.concatenate([kind.nodes[:, :-1].ravel() for kind in loop.kinds]), loop.kinds[0].nodes[0, -1]
    check_range("node", np.append(inner, switch), fabric.node_count)
    row_of = np.full(fabric.node_count, -1)
    for first, kind in zip(loop.first_hosts, loop.kinds, strict=False):
        row_of[kind.nodes[:, :-1]] = first + np.arange(len(kind.nodes))[:, None]
        are_ranks = (kind.nodes < fabric.rank_count) == (np.arange(kind.nodes.shape[1]) < kind.ranks)
        if not are_ranks.all() or (kind.nodes[:, -1] != switch).any():
            raise CheckError("each host of an exchange must list its ranks, its switches and the one network switch")
    label = np.where(fabric.host_of == NO_HOST, -1 - np.arange(fabric.node_count), fabric.host_of)
    pairs = np.unique(np.column_stack([row_of, label])[row_of >= 0], axis=0)
    listed = (row_of >= 0) == ((fabric.host_of != NO_HOST) | (np.arange(fabric.node_count) < fabric.rank_count))
    whole = len(pairs) == loop.host_count == len(np.unique(pairs[:, 1]))
    if not (listed.all() and whole) or len(np.unique(inner)) < len(inner) or row_of[switch] >= 0:
        raise CheckError("an exchange must list each host once, with all its ranks and switches and no others")
    tails, heads = row_of[fabric.link_src], row_of[fabric.link_dst]
    if ((tails != heads) & (fabric.link_src != switch) & (fabric.link_dst != switch)).any():
        raise CheckError(f"an exchange needs all links that leave a host to go to {fabric.nodes[switch]}")
    owner = np.maximum(tails, heads)
    degree = np.bincount(owner + 1, minlength=loop.host_count + 1)[1:]
    for first, kind in zip(loop.first_hosts, loop.kinds, strict=False):
        own, column = np.flatnonzero(owner == first), np.zeros(fabric.node_count, np.int64)
        column[kind.nodes[0]] = np.arange(kind.nodes.shape[1])
        links = fabric.links_between(
            kind.nodes[:, column[fabric.link_src[own]]], kind.nodes[:, column[fabric.link_dst[own]]]
        )
        equal = (links >= 0).all(axis=1) & (degree[first : first + len(links)] == len(own))
        for figure in (fabric.bandwidth, fabric.latency, fabric.overhead):
            equal &= (figure[links] == figure[own]).all(axis=1)
        for able in (fabric.can_multicast, fabric.can_reduce):
            equal &= (able[kind.nodes] == able[kind.nodes[0]]).all(axis=1)
        for host in np.flatnonzero(~equal)[:1]:
            one, other = (fabric.nodes[node] for node in kind.nodes[[0, host], 0])
            raise CheckError(f"the hosts of {one} and {other} are listed as one kind, but their links differ")


class _FirstHost:
    """The first of its kind. Each message between hosts is cut at the switch into a way out and a way in."""

    def __init__(self, schedule: Schedule, loop: ExchangeLoop, kind: HostKind) -> None:
        self.schedule, self.loop, self.kind, self.nodes = schedule, loop, kind, kind.nodes[0]
        self.reduces, self.block = schedule.collective.name == "reducescatter", np.arange(len(loop.messages.values))
        self.giver, self.taker = positions(schedule.collective, self.block, schedule.chunks_per_shard, loop.width)
        self.gives, self.takes = self.giver < kind.ranks, self.taker < kind.ranks
        self.own, self.sending, self.receiving = map(self._placed, (kind.own, kind.sending, kind.receiving))
        self.out, self.outgoing = self._halves(kind.exits, self.gives, outward=True)
        self.into, self.incoming = self._halves(kind.entries, self.takes, outward=False)

    def sending_costs(self) -> tuple[Floats, Floats]:
        """By message: the longest that it holds a link on its way out, and the latency of that way."""
        costs = np.zeros((2, len(self.loop.messages)))
        costs[:, self.outgoing] = self._costs(self.out)
        return costs[0], costs[1]

    def check(self, peer_busy: Floats, peer_latency: Floats) -> None:
        loop, name, only = self.loop, self.schedule.collective.name, self.schedule.only
        local = Transfers.joined([self.own, self.sending, self.receiving])
        check_endpoints(only(local))
        if (local.reduce != self.reduces).any() or (np.append(local.src, local.dst) == self.nodes[-1]).any():
            raise CheckError(f"each transfer must {'reduce' if self.reduces else 'copy'}, and must end inside the host")
        if len({"allgather": self.sending, "reducescatter": self.receiving}.get(name, ())):
            raise CheckError(f"in {name}, the chunks of a host's own ranks must move once, and not in each round")
        every = only(Transfers.joined([local, self.out, self.into]))
        timeline_of(every)
        check_routes(every)
        repeated, last_round = (
            only(Transfers.joined([self.sending, self.out, self.into, self.receiving])),
            (loop.host_count - 2) * loop.period,
        )
        check_periodic_capacity(repeated, loop.period)
        check_beside_loop(only(self.own), span_of(repeated, last_round))

        busy, latency = self._costs(self.into)
        arrival = self.into.start + np.maximum(busy, peer_busy[self.incoming]) + (latency + peer_latency[self.incoming])
        givers, takers = (
            self._slots(at, ours, name == every)
            for at, ours, every in ((self.giver, self.gives, "reducescatter"), (self.taker, self.takes, "allgather"))
        )
        to_peer, from_peer = (
            Slots(self.block[ours], np.full(ours.sum(), self.nodes[-1])) for ours in (self.gives, self.takes)
        )
        own_sources, own_sinks = (
            Slots(*(column[(self.gives & self.takes)[slots.chunk]] for column in slots)) for slots in (givers, takers)
        )
        if name == "allgather":  # the block that it sends is its own
            self._check_trees([self.own, self.out], own_sources, _both(own_sinks, to_peer))
        else:
            self._check_trees([self.sending, self.out], givers, to_peer)
        if name == "reducescatter":  # all rounds reduce into its own block, so the last one counts
            self._check_trees([self.own, self.into], _both(own_sources, from_peer), own_sinks, arrival + last_round)
        else:
            self._check_trees([self.receiving, self.into], from_peer, takers, arrival)
        if name == "alltoall":
            self._check_trees([self.own], own_sources, own_sinks)

    def _check_trees(
        self, parts: list[Transfers], sources: Slots, sinks: Slots, last_part: Floats | None = None
    ) -> None:
        """`last_part` are the arrivals of the last of the parts, if they are not its own."""
        rows = Transfers.joined(parts)
        order, sample = np.argsort(rows.start, kind="stable"), self.schedule.only(rows)
        arrival = np.empty(len(rows))
        arrival[order] = timeline_of(sample).arrival
        if last_part is not None:
            arrival[len(rows) - len(last_part) :] = last_part
        check_trees(sample, arrival[order], sources, sinks)

    def _slots(self, position: Ints, ours: Bools, all_ranks: bool) -> Slots:
        chunks, ranks = self.block[ours], self.nodes[: self.kind.ranks]
        return (
            Slots(chunks.repeat(len(ranks)), np.tile(ranks, len(chunks)))
            if all_ranks
            else Slots(chunks, ranks[position[ours]])
        )

    def _costs(self, halves: Transfers) -> Floats:
        """`halves` are in order of start."""
        timeline = timeline_of(self.schedule.only(halves))
        step, costs = timeline.links.row_of_value, np.zeros((2, len(halves)))
        np.maximum.at(costs[0], step, timeline.released - halves.start[step])
        np.add.at(costs[1], step, self.schedule.fabric.latency[timeline.links.values])
        return costs

    def _placed(self, rows: Transfers) -> Transfers:
        check_range("node of its host", np.concatenate([rows.src, rows.dst, rows.via.values]), len(self.nodes))
        check_range("chunk of its block", rows.chunks.values, len(self.block))
        return replace(
            rows,
            src=self.nodes[rows.src],
            dst=self.nodes[rows.dst],
            via=Ragged(rows.via.offsets, self.nodes[rows.via.values]),
        )

    def _halves(self, paths: Ragged, ours: Bools, *, outward: bool) -> tuple[Transfers, Ints]:
        """In order of start, and which message each is."""
        loop = self.loop
        chunks = loop.messages.where(ours[loop.messages.values])
        check_range("node of its host", paths.values, len(self.nodes) - 1)
        if (
            not np.array_equal(paths.lengths > 0, chunks.lengths > 0)
            or not (np.isfinite(loop.start) & (loop.start >= 0)).all()
        ):
            raise CheckError(
                "each message needs a start, and a way out and in wherever it has chunks of the host's ranks"
            )
        rows = np.flatnonzero(paths.lengths)
        rows = rows[np.argsort(loop.start[rows], kind="stable")]
        paths = paths.take(rows)
        is_end = np.isin(np.arange(len(paths.values)), paths.offsets[:-1] if outward else paths.offsets[1:] - 1)
        if (is_end != (paths.values < self.kind.ranks)).any():
            raise CheckError("a message must leave and enter a host at a rank, and pass only through switches")
        ends = paths.values[is_end], np.full(len(rows), len(self.nodes) - 1)
        src, dst = ends if outward else ends[::-1]
        halves = Transfers(
            src, dst, paths.where(~is_end), chunks.take(rows), np.full(len(rows), self.reduces), loop.start[rows]
        )
        return self._placed(halves), rows


def _both(one: Slots, other: Slots) -> Slots:
    return Slots(np.append(one.chunk, other.chunk), np.append(one.node, other.node))
