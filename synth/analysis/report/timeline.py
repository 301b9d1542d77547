"""How busy the links are over time, in rows and bins whose number does not grow with the schedule."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats, Ints
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.groups import NO_GROUP, group_nodes
from synth.model.hardware.naming import link_name
from synth.schedule.occupancy import occupancy
from synth.schedule.schedule import Schedule

BINS = 240
_MOST_LINKS, _MOST_GROUPS = 160, 32
_SECTIONS = ("inside", "out of", "into", "between switches")


class LinkTimeline(NamedTuple):
    row_of: Ints  # by link; -1 for an unused one
    names: list[str]  # by row
    sections: list[str]  # by row
    busy: Floats  # by row and bin: the mean share of the time for which its links are busy
    note: str


def timeline(schedule: Schedule) -> LinkTimeline:
    fabric, held = schedule.fabric, occupancy(schedule)
    used, row_of = np.unique(held.link), np.full(fabric.link_count, -1)
    used = used[np.lexsort((fabric.link_dst[used], fabric.link_src[used]))]
    row_of[used], names, sections, note = _rows(fabric, used)
    scale = BINS / (schedule.time or 1.0)
    rows, shape = row_of[held.link], (len(names), BINS)
    busy = _from(held.start * scale, rows, shape) - _from((held.start + held.seconds) * scale, rows, shape)
    return LinkTimeline(row_of, names, sections, busy / np.bincount(row_of[used], minlength=len(names))[:, None], note)


def _from(moments: Floats, rows: Ints, shape: tuple[int, int]) -> Floats:
    """By row and bin, how much of the bin lies after each moment, summed."""
    bins = np.minimum(moments.astype(np.int64), BINS - 1)
    cells, size = rows * BINS + bins, shape[0] * BINS
    whole = np.bincount(cells, minlength=size).reshape(shape).cumsum(axis=1)
    after: Floats = whole - np.bincount(cells, moments - bins, size).reshape(shape)
    return after


def _rows(fabric: Fabric, links: Ints) -> tuple[Ints, list[str], list[str], str]:
    """Each link's row, each row's name and section, and what a row is."""
    by_link = len(links) <= _MOST_LINKS
    groups = group_nodes(fabric, _MOST_GROUPS)
    tail, head = groups.of[fabric.link_src[links]], groups.of[fabric.link_dst[links]]
    section = np.select([(tail == head) & (tail != NO_GROUP), tail != NO_GROUP, head != NO_GROUP], [0, 1, 2], 3)
    within = np.arange(len(links)) if by_link else np.maximum(np.where(section == 2, head, tail), 0)
    keys, row = np.unique(np.stack([section, within], axis=1), axis=0, return_inverse=True)
    titles = [f"{words} a {groups.noun}" for words in _SECTIONS[:3]] + [_SECTIONS[3]]
    sections = [titles[kind] for kind, _ in keys]
    if by_link:
        return row.ravel(), [link_name(fabric, links[at]) for _, at in keys], sections, "A row is a link in use."
    names = [groups.names[group] if kind < 3 else "all" for kind, group in keys]
    return (
        row.ravel(),
        names,
        sections,
        f"The {len(links):,} links in use are grouped by {groups.noun}: a row is their mean.",
    )
