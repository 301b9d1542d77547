"""No two transfers of a loop hold a link at once, in any two rounds."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Floats
from synth.model.hardware.naming import link_name
from synth.schedule.schedule import Schedule
from synth.verify.links import SLACK, check_capacity, timeline_of
from synth.verify.wording import step_error, step_name


class Span(NamedTuple):
    """By link: when it is first taken, and last let go of."""

    first: Floats
    last: Floats


def check_periodic_capacity(rows: Schedule, period: float) -> None:
    """Rows that do not overlap on a circle of one period do not overlap in any rounds."""
    timeline = timeline_of(rows)
    link, step = timeline.links.values, timeline.links.row_of_value
    start = rows.transfers.start[step]
    order = np.lexsort((start % period, link))
    link, step, start, busy = link[order], step[order], start[order], (timeline.released - start)[order]
    wraps = np.diff(link, append=-1) != 0
    following = np.where(wraps, np.searchsorted(link, link), np.arange(len(link)) + 1)
    room = start[following] % period - start % period + wraps * period
    for place in np.flatnonzero(room < busy * (1 - SLACK / 2))[:1]:
        other = f"{step_name(rows, step[following[place]])} of some round"
        raise step_error(rows, step[place], f"overlaps on the link {link_name(rows.fabric, link[place])} with {other}")


def span_of(rows: Schedule, last_round: float) -> Span:
    """Of rows that repeat, the last time `last_round` seconds after the first."""
    timeline, count = timeline_of(rows), rows.fabric.link_count
    span, link = Span(np.full(count, np.inf), np.zeros(count)), timeline.links.values
    np.minimum.at(span.first, link, rows.transfers.start[timeline.links.row_of_value])
    np.maximum.at(span.last, link, timeline.released + last_round)
    return span


def check_beside_loop(once: Schedule, loop: Span) -> None:
    """A transfer that does not repeat must use each link before the loop first does, or after it last does."""
    timeline = timeline_of(once)
    check_capacity(once, timeline)
    link, step = timeline.links.values, timeline.links.row_of_value
    before = timeline.released * (1 - SLACK / 2) <= loop.first[link]
    after = once.transfers.start[step] >= loop.last[link] * (1 - SLACK / 2)
    for place in np.flatnonzero(~before & ~after)[:1]:
        raise step_error(once, step[place], f"takes the link {link_name(once.fabric, link[place])} while the loop runs")
