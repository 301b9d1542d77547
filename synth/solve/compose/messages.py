"""The network's part of an exchange: how a block is cut into messages, when each starts, and which ports carry it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.model.collective.collective import Collective
from synth.model.routes import occupation
from synth.schedule.loops import positions
from synth.solve.compose.host import Host

_MOST_CHUNKS = 1 << 15  # in a block
_MOST_PER_PORT = 6  # messages in a round, unless a message for each shard makes more


@dataclass(frozen=True, eq=False)
class BlockCut:
    """A block in equal messages."""

    per_shard: int
    chunk_bytes: float
    messages: Ragged
    giver: Ints  # beside `messages.values`
    taker: Ints


@dataclass(frozen=True, eq=False)
class Side:
    """A kind of host, as the sender or as the receiver of a cut."""

    host: Host
    ports: Ints  # routes
    ranks: Ints  # by port
    owner: Ints  # beside the cut's chunks: the rank that gives or takes it, or -1 if all do
    size: Floats  # by message: the bytes that concern the host's ranks
    seconds: Floats  # message by port
    inside: Floats  # by port: how long its rank needs to pass a message that took another port, if all ranks need each

    def least_period(self) -> float:
        """In which the ports carry all messages, and each rank has time for those that its own port does not."""
        count, each = np.count_nonzero(self.size), self.seconds[self.size > 0].mean(axis=0)
        share = np.arange(count + 1)[:, None]
        periods = np.unique(np.append(share * each, share * self.inside))[:, None]
        most = np.floor(periods / each + 1e-9)
        least = np.maximum(count - np.floor(periods / np.maximum(self.inside, 1e-30) + 1e-9), 0)
        return float(
            periods[
                ((most.sum(axis=1) >= count) & (least <= most).all(axis=1) & (least.sum(axis=1) <= count)).argmax(), 0
            ]
        )


def cuts(hosts: Sequence[Host], collective: Collective) -> list[BlockCut]:
    width, found = max(host.fabric.rank_count for host in hosts), []
    shards = np.arange(width**collective.rank_digits)
    if collective.rank_digits == 2:  # neighbours then have different sources and different sinks
        shards = shards % width * width + (shards + shards // width) % width
    most = _MOST_PER_PORT * max(len(host.exits) for host in hosts)
    for count in sorted({*range(1, most + 1), *range(width, min(2 * len(shards), 4 * most) + 1)}):
        per_shard = count // math.gcd(count, len(shards))
        if per_shard <= collective.most_chunks and (per_shard == 1 or per_shard * len(shards) <= _MOST_CHUNKS):
            chunks = (shards[:, None] * per_shard + np.arange(per_shard)).ravel()
            messages = Ragged(np.arange(count + 1) * (len(chunks) // count), chunks)
            ends = positions(collective, chunks, per_shard, width)
            found.append(BlockCut(per_shard, float(collective.shard_bytes[0]) / per_shard, messages, *ends))
    return found


def sides_of(host: Host, cut: BlockCut, name: str) -> tuple[Side, Side]:
    fabric, routes = host.fabric, host.routes

    def side(ports: Ints, rank_of: Ints, position: Ints, *, shared: bool) -> Side:
        size = np.bincount(cut.messages.row_of_value, position < fabric.rank_count).astype(float) * cut.chunk_bytes
        seconds = np.column_stack([occupation(fabric, routes.links[[port]], size).max(axis=1) for port in ports])
        inside = np.zeros(len(ports))
        if shared and len(host.inside):
            is_exit = rank_of is routes.src
            links = np.unique(routes.links[host.inside])
            links = np.setdiff1d(links[links >= 0], routes.links[ports])
            ends, rate = (
                (fabric.link_src if is_exit else fabric.link_dst)[links],
                1 / occupation(fabric, links[:, None], float(size.max()))[:, 0],
            )
            total = np.bincount(ends, rate, fabric.node_count)[rank_of[ports]]
            inside = np.divide(1, total, out=inside, where=total > 0)
        return Side(host, ports, rank_of[ports], np.where(shared, -1, position), size, seconds, inside)

    return (
        side(host.exits, routes.src, cut.giver, shared=name == "reducescatter"),
        side(host.entries, routes.dst, cut.taker, shared=name == "allgather"),
    )


def dispatch(cut: BlockCut, sides: Sequence[Side], period: float) -> tuple[Floats, list[Ints], float]:
    """A message starts once every side has a port free. Returns the starts, each side's routes, and the real period."""
    count = len(cut.messages)
    start, chosen = np.zeros(count), [np.full(count, -1) for _ in sides]
    ports = [_PortQueues(side, period) for side in sides]
    for message in range(count):
        asked = [
            (each, routes, each.open_for(message))
            for each, routes in zip(ports, chosen, strict=True)
            if each.side.size[message]
        ]
        start[message] = max((each.free[able].min() for each, _, able in asked), default=0.0)
        for each, routes, able in asked:
            routes[message] = each.take(
                message, able, start[message], int(each.side.owner[cut.messages.offsets[message]])
            )
    return start, chosen, max(float((each.free - each.first).max()) for each in ports)


class _PortQueues:
    def __init__(self, side: Side, period: float) -> None:
        self.side, self._left = side, np.count_nonzero(side.size)
        self.free, self.first = np.zeros(len(side.ports)), np.full(len(side.ports), np.inf)
        self._room = np.full(len(side.ports), period * (1 + 1e-9))
        self._owed = np.maximum(self._left - np.floor(period / np.maximum(side.inside, 1e-30) + 1e-9), 0)

    def open_for(self, message: int) -> Ints:
        room = self._room - self.side.seconds[message]
        able = (room >= min(room.max(), 0)) & ((self._owed > 0) | (self._left > self._owed.sum()))
        return np.flatnonzero(able if able.any() else self._owed > 0)

    def take(self, message: int, able: Ints, now: float, owner: int) -> int:
        """Of the free ports, the one with the most still to do. In a tie, the owner's saves a transfer."""
        able, seconds = able[self.free[able] <= now], self.side.seconds[message]
        turns = np.floor(self._room / seconds)
        ranking = np.lexsort(
            (self.side.ranks != owner, -turns, -np.round(turns * seconds / seconds.min()), -self._owed)
        )
        port = ranking[np.isin(ranking, able)][0]
        self.free[port], self.first[port] = now + seconds[port], min(self.first[port], now)
        self._room[port] -= seconds[port]
        self._owed[port], self._left = max(self._owed[port] - 1, 0), self._left - 1
        return int(self.side.ports[port])
