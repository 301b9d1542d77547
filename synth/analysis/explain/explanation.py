"""A schedule's use of links, its critical path, and the parts of its gap to the bound. All are in link time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from synth.analysis.explain.critical_path import PathStep, critical_path
from synth.analysis.explain.link_use import LinkGroup, LinkUse, group_links
from synth.analysis.explain.sketch_effect import SketchEffect
from synth.arrays import Floats, Ragged
from synth.model.hardware.naming import link_name
from synth.schedule.occupancy import SLACK, arrival_times, occupancy
from synth.schedule.schedule import Schedule

_BANDWIDTH_PROOFS = ("cut", "partition", "flow")
_ON_A_LINK = {
    "bytes": "carrying data",
    "overheads": "the fixed cost of each message",
    "ramp": "waiting for its first message",
    "idle": "gaps between its messages",
    "tail": "from its last message to the last arrival",
}
_ALONG_THE_PATH = {
    "latency": "on the wire",
    "overheads": "the fixed cost of each message",
    "bytes": "carrying data",
    "queueing": "waiting for a link that another transfer holds",
    "idle": "starting later than data and links allow",
}


@dataclass(frozen=True)
class GapPart:
    name: str
    meaning: str
    seconds: float  # beyond the bound. These sum to the schedule's time less its bound
    total: float  # these sum to the schedule's time


@dataclass(frozen=True, eq=False)
class Explanation:
    schedule: Schedule
    links: LinkUse
    groups: tuple[LinkGroup, ...]  # of all links, busiest first
    critical_path: tuple[PathStep, ...]
    gap: tuple[GapPart, ...]
    gap_link: int | None  # the link on which the gap is split, or None if that is done along the critical path
    sketch: SketchEffect | None = None

    @property
    def bottlenecks(self) -> tuple[LinkGroup, ...]:
        return tuple(group for group in self.groups if group.bottleneck)

    @property
    def gap_place(self) -> str:
        if self.gap_link is None:
            return "along the critical path"
        return f"on the busiest link, {link_name(self.schedule.fabric, self.gap_link)}"


def explanation_of(schedule: Schedule) -> Explanation:
    fabric, occupied = schedule.fabric, occupancy(schedule)
    routes, link, held = occupied.routes, occupied.link, occupied.seconds
    busy, volume = (np.bincount(link, each, fabric.link_count).astype(float) for each in (held, occupied.bytes))
    use = LinkUse(busy, volume, np.bincount(link, minlength=fabric.link_count), busy / (schedule.time or 1.0))
    path = critical_path(schedule.transfers, routes, held, arrival_times(schedule))
    tight = _binding_link(schedule, use)
    gap = _gap_along(path, schedule, routes, held) if tight is None else _gap_on(tight, schedule, routes, held, use)
    return Explanation(schedule, use, group_links(fabric, use), path, gap, tight)


def _binding_link(schedule: Schedule, use: LinkUse) -> int | None:
    """The busiest link, if bandwidth is what the bound is about."""
    bound = schedule.bound
    if not schedule.transfer_count or (bound.certificate or {}).get("kind") not in _BANDWIDTH_PROOFS:
        return None
    link = int(np.argmax(use.busy >= use.busy.max() * (1 - SLACK)))
    return link if use.busy[link] >= bound.seconds / 2 else None


def _gap_on(link: int, schedule: Schedule, routes: Ragged, held: Floats, use: LinkUse) -> tuple[GapPart, ...]:
    fabric, places = schedule.fabric, np.flatnonzero(routes.values == link)
    rows = routes.offsets.searchsorted(places, "right") - 1
    start = schedule.transfers.start[rows]
    end = start + held[places]
    totals = {
        "bytes": use.bytes[link] / fabric.bandwidth[link],
        "overheads": len(rows) * fabric.overhead[link],
        "ramp": start[0],
        "idle": (start[1:] - end[:-1]).sum(),
        "tail": schedule.time - end[-1],
    }
    # A bandwidth bound allows for one overhead and one route's latency.
    allowed = [("overheads", fabric.overhead[link]), ("tail", fabric.latency[routes[rows[-1]]].sum())]
    return _beyond_bound(schedule, totals, _ON_A_LINK, allowed)


def _gap_along(path: Sequence[PathStep], schedule: Schedule, routes: Ragged, held: Floats) -> tuple[GapPart, ...]:
    fabric, totals = schedule.fabric, dict.fromkeys(_ALONG_THE_PATH, 0.0)
    for step, after in zip_longest(path, path[1:]):
        totals["idle"] += step.slack
        if after and after.waited_for == "link":
            totals["queueing"] += after.start - after.slack - step.start
            continue
        links, times = routes[step.transfer], held[routes.offsets[step.transfer] : routes.offsets[step.transfer + 1]]
        overhead = fabric.overhead[links[times.argmax()]]
        totals["latency"] += fabric.latency[links].sum()
        totals["overheads"] += overhead
        totals["bytes"] += times.max() - overhead
    return _beyond_bound(schedule, totals, _ALONG_THE_PATH, [])


def _beyond_bound(
    schedule: Schedule, totals: dict[str, float], meanings: dict[str, str], allowed: list[tuple[str, float]]
) -> tuple[GapPart, ...]:
    """Take the bound out of the parts: first what it is known to allow for, then from each in order."""
    noise = SLACK * schedule.time
    totals = {name: float(seconds) if seconds > noise else 0.0 for name, seconds in totals.items()}
    beyond, left = dict(totals), schedule.bound.seconds
    for name, most in [*allowed, *totals.items()]:
        taken = min(float(most), beyond[name], left)
        beyond[name], left = beyond[name] - taken, left - taken
    beyond = {name: seconds if seconds > noise else 0.0 for name, seconds in beyond.items()}
    gap = schedule.time - schedule.bound.seconds
    if gap > noise:  # rounding goes to the largest part
        beyond[max(beyond, key=beyond.__getitem__)] += gap - math.fsum(beyond.values())
    return tuple(GapPart(name, meanings[name], beyond[name], totals[name]) for name in totals)
