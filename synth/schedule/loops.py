"""The two forms in which a schedule repeats itself in time, and so stays small on a large or faulty cluster."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints, Ragged, offsets_of
from synth.model.collective.collective import Collective
from synth.schedule.transfers import Transfers

EXCHANGED = ("allgather", "reducescatter", "alltoall")
MOST_KINDS = 64  # of host, in an exchange


@dataclass(frozen=True, eq=False)
class PipelineLoop:
    """Each channel is a tree of transfers, along which its chunks follow one another, a period apart."""

    period: float
    trees: Transfers  # for each channel's first chunk. In place of that chunk, a row names the channel
    channels: Ragged  # their chunks, in order
    roots: Ints  # by channel

    def counts(self, _: Collective) -> tuple[int, int]:
        """Of transfers and of hops."""
        count = int(self.channels.lengths[self.trees.chunks.values].sum())
        return count, count

    def transfers(self, _: Collective, __: int, rank: int | None = None) -> Transfers:
        rows = np.arange(len(self.trees)) if rank is None else _touching(self.trees, rank)
        chunks = self.channels.take(self.trees.chunks.values[rows])
        row = chunks.row_of_value
        return self._in_round(rows[row], np.arange(len(row)) - chunks.offsets[row])

    def last_transfers(self, _: Collective, __: int) -> Transfers:
        """Some transfers, among which is the last to arrive."""
        return self._in_round(np.arange(len(self.trees)), self.channels.lengths[self.trees.chunks.values] - 1)

    def _in_round(self, rows: Ints, rounds: Ints) -> Transfers:
        first = self.trees.take(rows)
        chunks = self.channels.values[self.channels.offsets[first.chunks.values] + rounds]
        return replace(first, chunks=Ragged.singles(chunks), start=first.start + rounds * self.period)


@dataclass(frozen=True, eq=False)
class HostKind:
    """What each of some equal hosts does in an exchange. A node is named by its column in `nodes`."""

    nodes: IntMatrix  # a row for each host: its ranks, its switches, and last the network's switch
    ranks: int  # in each
    own: Transfers  # once, for the block that the host has for itself
    sending: Transfers  # in each round, they bring a block to its exits
    receiving: Transfers  # and one from its entries
    exits: Ragged  # by message: the rank that sends it, and the host's switches on its way out. Empty if it has none
    entries: Ragged  # the host's switches on its way in, and the rank that receives it


@dataclass(frozen=True, eq=False)
class ExchangeLoop:
    """In round `r`, every host sends a block to the host `r + 1` places on, counting kind after kind.

    A block is the chunks that one host has for another, numbered as `positions` reads them. All hosts cut it into the
    same messages, and start those at the same times. So each kind chooses its own NICs, whoever its peer is.
    """

    period: float
    messages: Ragged  # their chunks
    start: Floats  # by message, in the first round
    kinds: tuple[HostKind, ...]

    @cached_property
    def first_hosts(self) -> Ints:
        """By kind, and then the number of hosts."""
        return offsets_of(np.array([len(kind.nodes) for kind in self.kinds]))

    @property
    def host_count(self) -> int:
        return int(self.first_hosts[-1])

    @property
    def width(self) -> int:
        return max(kind.ranks for kind in self.kinds)

    def counts(self, collective: Collective) -> tuple[int, int]:
        """Of transfers and of hops."""
        pairs, totals = self._kind_pairs(), np.zeros(2, np.int64)
        per_shard = len(self.messages.values) // self.width**collective.rank_digits
        sizes, ranks = np.diff(self.first_hosts), np.array([kind.ranks for kind in self.kinds])
        for width, peer in {(ranks[one], ranks[other]) for one, other in zip(*pairs, strict=True)}:
            peers = (sizes * (ranks == peer)).sum() - (width == peer)
            for kind in (kind for kind in self.kinds if kind.ranks == width):
                sides = (
                    (self.messages, width, peer),
                    (kind.sending.chunks, width, peer),
                    (kind.receiving.chunks, peer, width),
                )
                for chunks, senders, receivers in sides:
                    totals += (
                        _count(collective, chunks, per_shard, self.width, senders, receivers) * len(kind.nodes) * peers
                    )
        for kind in self.kinds:
            totals += _count(collective, kind.own.chunks, per_shard, self.width, kind.ranks, kind.ranks) * len(
                kind.nodes
            )
        return int(totals[0]), int(totals[1])

    def transfers(self, collective: Collective, per_shard: int, rank: int | None = None) -> Transfers:
        count = self.host_count
        if rank is None:
            senders, receivers = np.divmod(np.arange(count**2), count)
        else:
            home = int(np.flatnonzero((self._ranks == rank).any(axis=1))[0])
            others = np.delete(np.arange(count), home)
            senders = np.concatenate([np.full(count, home), others])
            receivers = np.concatenate([np.arange(count), np.full(count - 1, home)])
        return self._between(collective, per_shard, senders, receivers, rank)

    def last_transfers(self, collective: Collective, per_shard: int) -> Transfers:
        """Some transfers, among which is the last to arrive: for each two kinds, their last round."""
        first, (one, other) = self.first_hosts, self._kind_pairs()
        senders = np.concatenate([first[one] + (one == other), first[:-1]])
        receivers = np.concatenate([np.where(one == other, first[other], first[other + 1] - 1), first[:-1]])
        return self._between(collective, per_shard, senders, receivers, None)

    def _kind_pairs(self) -> tuple[Ints, Ints]:
        """Those of which two different hosts exist."""
        one, other = np.divmod(np.arange(len(self.kinds) ** 2), len(self.kinds))
        exist = (one != other) | (np.diff(self.first_hosts)[one] > 1)
        return one[exist], other[exist]

    @cached_property
    def _ranks(self) -> IntMatrix:
        """Host by position, or -1 where a host has fewer ranks."""
        padded = (
            np.pad(kind.nodes[:, : kind.ranks], ((0, 0), (0, self.width - kind.ranks)), constant_values=-1)
            for kind in self.kinds
        )
        return np.concatenate(list(padded))

    def _between(
        self, collective: Collective, per_shard: int, senders: Ints, receivers: Ints, rank: int | None
    ) -> Transfers:
        """The transfers of these blocks, or only those that touch the `rank`."""
        apart, parts = senders != receivers, [self._crossing(collective, senders, receivers, rank)]
        for first, kind in zip(self.first_hosts, self.kinds, strict=False):
            sides = (kind.own, senders, ~apart), (kind.sending, senders, apart), (kind.receiving, receivers, apart)
            for rows, hosts, wanted in sides:
                wanted = wanted & (first <= hosts) & (hosts < first + len(kind.nodes))
                if rank is not None:
                    wanted &= (self._ranks[hosts] == rank).any(axis=1)
                    rows = rows.take(_touching(rows, int(np.argwhere(kind.nodes == rank)[:, 1].sum())))
                block = np.repeat(np.flatnonzero(wanted), len(rows))
                local, host = rows.take(np.tile(np.arange(len(rows)), wanted.sum())), hosts[block] - first
                via = Ragged(local.via.offsets, kind.nodes[host[local.via.row_of_value], local.via.values])
                parts.append(
                    (replace(local, src=kind.nodes[host, local.src], dst=kind.nodes[host, local.dst], via=via), block)
                )
        named = [self._named(collective, per_shard, rows, senders[block], receivers[block]) for rows, block in parts]
        return Transfers.joined(named)

    def _crossing(
        self, collective: Collective, senders: Ints, receivers: Ints, rank: int | None
    ) -> tuple[Transfers, Ints]:
        """The messages between hosts, each with the place of its block among those given."""
        count = len(self.messages)
        exits, entries = (
            Ragged.joined([_on_each_host(kind, getattr(kind, side)) for kind in self.kinds])
            for side in ("exits", "entries")
        )
        blocks = np.flatnonzero(senders != receivers)
        block, message = np.repeat(blocks, count), np.tile(np.arange(count), len(blocks))
        out, into = exits.take(senders[block] * count + message), entries.take(receivers[block] * count + message)
        rows = np.flatnonzero((out.lengths > 0) & (into.lengths > 0))
        src, dst = out.values[out.offsets[rows]], into.values[into.offsets[rows + 1] - 1]
        kept = np.full(len(rows), True) if rank is None else (src == rank) | (dst == rank)
        rows, src, dst = rows[kept], src[kept], dst[kept]
        pieces = Ragged.joined([out, Ragged.singles(self.kinds[0].nodes[0, -1:]), into])
        thirds = pieces.take(np.column_stack([rows, np.full(len(rows), len(out)), len(out) + 1 + rows]).ravel())
        via = Ragged(thirds.offsets[::3], thirds.values).where(thirds.values >= collective.rank_count)
        reduce = np.full(len(rows), collective.name == "reducescatter")
        return Transfers(src, dst, via, self.messages.take(message[rows]), reduce, self.start[message[rows]]), block[
            rows
        ]

    def _named(
        self, collective: Collective, per_shard: int, rows: Transfers, senders: Ints, receivers: Ints
    ) -> Transfers:
        """In their round, with the collective's chunks, less those of the ranks that a host lacks."""
        row = rows.chunks.row_of_value
        giver, taker = positions(collective, rows.chunks.values, per_shard, self.width)
        source, sink = self._ranks[senders[row], giver], self._ranks[receivers[row], taker]
        shard = {"allgather": source, "reducescatter": sink}.get(collective.name, source * collective.rank_count + sink)
        chunks = Ragged(rows.chunks.offsets, shard * per_shard + rows.chunks.values % per_shard).where(
            (source >= 0) & (sink >= 0)
        )
        rounds = np.maximum((receivers - senders) % self.host_count - 1, 0)
        return replace(rows, chunks=chunks, start=rows.start + rounds * self.period).take(
            np.flatnonzero(chunks.lengths)
        )


Loop = PipelineLoop | ExchangeLoop


def positions(collective: Collective, chunks: Ints, per_shard: int, width: int) -> tuple[Ints, Ints]:
    """For a block's chunks, the position of the source in the sending host, and of the sink in the receiving host.

    A block numbers its chunks as the collective would on `width` ranks. A position is 0 where all ranks take part.
    """
    shard = chunks // per_shard
    if collective.name == "alltoall":
        return shard // width, shard % width
    return (shard, 0 * shard) if collective.name == "allgather" else (0 * shard, shard)


def _count(collective: Collective, chunks: Ragged, per_shard: int, width: int, senders: int, receivers: int) -> Ints:
    giver, taker = positions(collective, chunks.values, per_shard, width)
    left = chunks.where((giver < senders) & (taker < receivers))
    return np.array([np.count_nonzero(left.lengths), len(left.values)])


def _on_each_host(kind: HostKind, paths: Ragged) -> Ragged:
    return Ragged(offsets_of(np.tile(paths.lengths, len(kind.nodes))), kind.nodes[:, paths.values].ravel())


def _touching(rows: Transfers, node: int) -> Ints:
    return np.flatnonzero((rows.src == node) | (rows.dst == node))
