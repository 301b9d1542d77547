"""A bound for small messages that counts hops, overheads and bytes together.

Each source outside a host reaches each sink inside it by a last message into the host. An early message can carry the
data of few sources, a late one can reach few sinks, and each pays its overhead and its bytes on a link into the host.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.bounds.demand import Demand
from synth.bounds.latency import delivery_times, holder_times
from synth.model.collective.collective import Collective
from synth.model.collective.storage import is_standard
from synth.model.hardware.fabric import NO_HOST
from synth.model.hardware.naming import name_ranks
from synth.schedule.bound import Bound

_STEPS, _STEPS_PER_OVERHEAD = 384, 3  # of the grid of times; an overhead of fewer steps is mostly rounded away
_MOST_RANKS, _MOST_LINK_KINDS = 4096, 4
_EFFORT = 0.2  # seconds
_GENEROUS = 1 + 1e-7  # so that the verifier's rounding never finds room where this one found none


def message_bounds(demand: Demand, collective: Collective, known: float, effort: float) -> Iterator[Bound]:
    """Only one that is above the `known` bound. Backwards in time, a reducescatter is an allgather."""
    fabric, count = demand.fabric, demand.fabric.rank_count
    if not collective.rank_digits or count > _MOST_RANKS or not 0 < known < _STEPS * fabric.overhead.max():
        return
    if effort < _EFFORT:
        return
    merged = collective.source_counts[0] > 1, collective.sink_counts[0] > 1
    view, merged = (demand.reverse, merged[::-1]) if merged == (True, False) else (demand, merged)
    inside, fabric = _tightest_host(view), view.fabric
    links = inside[fabric.link_dst] & ~inside[fabric.link_src]
    kinds, alike = np.unique(
        np.column_stack([fabric.bandwidth, fabric.overhead, view.route_latency])[links], axis=0, return_counts=True
    )
    if not 0 < len(kinds) <= _MOST_LINK_KINDS or not is_standard(collective):
        return
    latest, width, shard = (
        kinds[:, 1].min() * _STEPS / _STEPS_PER_OVERHEAD,
        int(inside[:count].sum()),
        float(collective.shard_bytes[0]),
    )
    if known >= latest:
        return
    within, ends = inside[fabric.link_src] & inside[fabric.link_dst], fabric.can_multicast | fabric.can_reduce
    holders = int((inside & ends).sum())
    rate = float(np.bincount(fabric.link_src, fabric.bandwidth * (within & ends[fabric.link_src])).max())
    sinks = holder_times(delivery_times(view, 0.0, holders, within), holders)
    pairs = _SourcesAndSinks(_reach(view.reverse, count - width), sinks, width, rate, shard, merged)

    def is_too_soon(time: float) -> bool:
        served = sum(n * pairs.most_served(time, *kind) for kind, n in zip(kinds.tolist(), alike, strict=True))
        return bool(served * _GENEROUS < width * (count - width) * shard)

    early, late = float(known) * 1.002, float(min(5 * known, latest))
    if early < late and is_too_soon(early):
        while late > early * 1.002:
            middle = (early * late) ** 0.5
            early, late = (middle, late) if is_too_soon(middle) else (early, middle)
        direction, way = ("out", "out of") if view.backwards else ("in", "into")
        reason = f"the hops, overheads and bytes of the messages {way} {name_ranks(fabric, inside)}"
        yield Bound(
            early,
            reason,
            {
                "kind": "messages",
                "nodes": np.flatnonzero(inside).tolist(),
                "direction": direction,
                "steps": _STEPS,
                "time": early,
            },
        )


def _host_labels(demand: Demand) -> Ints:
    fabric = demand.fabric
    return np.where(fabric.host_of == NO_HOST, len(fabric.hosts) + np.arange(fabric.node_count), fabric.host_of)


def _tightest_host(demand: Demand) -> Bools:
    """A rank stands for a host where there are none, or only one."""
    fabric, count, label = demand.fabric, demand.fabric.rank_count, _host_labels(demand)
    label = np.arange(fabric.node_count) if len(np.unique(label[:count])) == 1 else label
    ranks = np.bincount(label[:count], minlength=label.max() + 1)
    entering = label[fabric.link_src] != label[fabric.link_dst]
    intake = np.bincount(label[fabric.link_dst], fabric.bandwidth * entering, len(ranks))
    inside: Bools = label == np.divide(ranks * (count - ranks), intake, out=0 * intake, where=intake > 0).argmax()
    return inside


def _reach(demand: Demand, count: int) -> Floats:
    """The same over the whole fabric, if each message between hosts opens a new host of the largest size."""
    fabric, label = demand.fabric, _host_labels(demand)
    src, dst, local = fabric.link_src, fabric.link_dst, label[fabric.link_src] == label[fabric.link_dst]
    outward = ~local
    while not np.array_equal(more := outward | ((dst >= fabric.rank_count) & np.isin(dst, src[outward])), outward):
        outward = more
    width = int(np.bincount(label[fabric.can_multicast | fabric.can_reduce]).max())
    in_host, across = (
        holder_times(delivery_times(demand, 0.0, width, local), width).tolist(),
        delivery_times(demand, 0.0, count + 1, outward).tolist(),
    )
    times, pending = list[float](), [(time, time, 0) for time in in_host]  # 0: a holder; n: its n-th message arrives
    while len(times) < count and pending:
        now, since, sent = heapq.heappop(pending)
        heapq.heappush(pending, (since + across[sent], since, sent + 1))
        if sent:
            for time in in_host:
                heapq.heappush(pending, (now + time, now + time, 0))
        else:
            times.append(now)
        if now == np.inf or sent == count - 1 + (count == 1):
            break
    return np.array(times + [now] * (count - len(times)))


@dataclass(frozen=True, eq=False)
class _SourcesAndSinks:
    sources: Floats  # how long a node needs to collect from 1, 2, ... ranks
    sinks: Floats  # and to pass on to so many nodes of the host
    width: int  # the host's ranks
    rate: float  # the most at which one of its nodes can send to the others
    shard: float
    merged: tuple[bool, bool]  # one byte serves many sources, and many sinks

    def most_served(self, time: float, bandwidth: float, overhead: float, latency: float) -> float:
        """Bytes times the pairs that they serve, over one link's messages. Every time is rounded in their favour."""
        step, cell = (time - latency) / _STEPS, np.arange(_STEPS)
        if step <= 0:
            return 0.0
        left = (_STEPS - cell) * step * _GENEROUS  # by the cell of a message's end
        givers = np.searchsorted(self.sources, (cell + 1) * step * _GENEROUS, "right")[:, None]  # by that of its start
        takers = np.minimum(np.searchsorted(self.sinks, left, "right"), self.width)
        passed_on = self.rate * np.maximum(left[:, None] - self.sinks - self.sinks[:2].max(), 0).sum(axis=1)
        size = np.maximum((cell + 1 - cell[:, None]) * step - overhead, 0) * bandwidth
        each = givers if self.merged[0] else 1
        own = givers * self.shard / each  # the most bytes that one sink can need of it
        delivered = np.minimum(size * (takers if self.merged[1] else 1), own * takers)
        served, best = each * np.minimum(delivered, np.minimum(size, own) + passed_on), np.zeros(_STEPS)
        for start in range(_STEPS - 2, -1, -1):
            best[start] = (served[start, start + 1 :] + best[start + 1 :]).max()
        return float(best[0])
