"""When each transfer holds each link and when it arrives; no two may hold a link at once."""

from dataclasses import dataclass

import numpy as np

from synth.arrays import Floats, Ragged, offsets_of
from synth.model.hardware.naming import link_name
from synth.schedule.schedule import Schedule
from synth.verify.wording import node_name, step_error, step_name

SLACK = 1e-9  # times that differ by less than this fraction are the same time


@dataclass(frozen=True, eq=False)
class Timeline:
    links: Ragged  # by step, its route
    released: Floats  # beside `links.values`: when the step lets go of that link
    arrival: Floats  # by step

    @property
    def time(self) -> float:
        return float(self.arrival.max(initial=0.0))


def timeline_of(schedule: Schedule) -> Timeline:
    fabric, transfers = schedule.fabric, schedule.transfers
    links = _route_links(schedule)
    if not len(transfers):
        return Timeline(links, np.zeros(0), np.zeros(0))
    per_shard = schedule.chunks_per_shard
    carried = schedule.collective.shard_bytes[transfers.chunks.values // per_shard] / per_shard
    size = np.add.reduceat(carried, transfers.chunks.offsets[:-1])
    step, link, first = links.row_of_value, links.values, links.offsets[:-1]
    released = transfers.start[step] + (fabric.overhead[link] + size[step] / fabric.bandwidth[link])
    arrival = np.maximum.reduceat(released, first) + np.add.reduceat(fabric.latency[link], first)
    return Timeline(links, released, arrival)


def _route_links(schedule: Schedule) -> Ragged:
    transfers = schedule.transfers
    via = transfers.via
    offsets = offsets_of(via.lengths + 1)
    tails, heads = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    into_switch = np.arange(len(via.values)) + via.row_of_value
    tails[offsets[:-1]], tails[into_switch + 1] = transfers.src, via.values
    heads[offsets[1:] - 1], heads[into_switch] = transfers.dst, via.values
    links = Ragged(offsets, schedule.fabric.links_between(tails, heads))
    for place in np.flatnonzero(links.values < 0)[:1]:
        tail, head = node_name(schedule, tails[place]), node_name(schedule, heads[place])
        raise step_error(schedule, links.row_of_value[place], f"needs a link from {tail} to {head}, and there is none")
    return links


def check_capacity(schedule: Schedule, timeline: Timeline) -> None:
    fabric = schedule.fabric
    # Steps are in order of start, so a stable sort queues them on each link. Narrow keys sort in linear time.
    order = np.argsort(timeline.links.values.astype(np.min_scalar_type(fabric.link_count)), kind="stable")
    link, step, released = timeline.links.values[order], timeline.links.row_of_value[order], timeline.released[order]
    early = (link[1:] == link[:-1]) & (schedule.transfers.start[step[1:]] < released[:-1] * (1 - SLACK))
    clashes = np.flatnonzero(early)
    if len(clashes):
        place = clashes[step[clashes + 1].argmin()]
        raise step_error(
            schedule,
            step[place + 1],
            f"overlaps on the link {link_name(fabric, link[place])} with {step_name(schedule, step[place])}, "
            f"which holds it until {released[place] * 1e6:.9g} us",
        )
