"""The order in which a schedule's transfers take a link, for runtimes that would otherwise send them all at once."""

from __future__ import annotations

import numpy as np

from synth.arrays import Floats, Ints, Ragged
from synth.schedule.arrivals import SLACK
from synth.schedule.occupancy import occupancy
from synth.schedule.schedule import Schedule

# A send that holds its link for less than this gains less from its turn than the dependency costs.
WORTH_ORDERING = 2e-6


def link_holds(schedule: Schedule) -> tuple[Ragged, Floats, Floats]:
    """Each transfer's links, the seconds that its bytes take on each, and when it has left them all."""
    held = occupancy(schedule)
    return held.routes, held.bytes / schedule.fabric.bandwidth[held.link], held.ends


def sender_turns(schedule: Schedule, order: Ints, window: int) -> Ints:
    """For each transfer, its sender's transfer `window` places earlier in `order` on the same slowest link, or -1."""
    routes, holds, _ = link_holds(schedule)
    slowest = np.lexsort((-holds, routes.row_of_value))[routes.offsets[:-1]]
    queue = schedule.transfers.src * schedule.fabric.link_count + routes.values[slowest]
    waiting = order[holds[slowest][order] >= WORTH_ORDERING]
    waiting = waiting[np.argsort(queue[waiting], kind="stable")]
    earlier, later = waiting[:-window], waiting[window:]
    turns = np.full(len(order), -1)
    turns[later] = np.where(queue[earlier] == queue[later], earlier, -1)
    return turns


def previous_on_links(schedule: Schedule, pieces: int = 1) -> list[list[int]]:
    """For each transfer, those just before it on the links that it fills, latest first.

    A link on which it takes less than half its time has room for another beside it. Transfers are judged as if each
    were sent in `pieces`.
    """
    (routes, holds, ends), starts = link_holds(schedule), schedule.transfers.start
    owners = routes.row_of_value
    slowest = np.zeros(len(routes))
    np.maximum.at(slowest, owners, holds)
    filled = (holds >= WORTH_ORDERING * pieces) & (2 * holds > slowest[owners])
    order = np.lexsort((owners[filled], routes.values[filled]))
    links, users = routes.values[filled][order], owners[filled][order]
    follows = (links[:-1] == links[1:]) & (ends[users[:-1]] <= starts[users[1:]] * (1 + SLACK))
    previous: list[set[int]] = [set() for _ in range(len(routes))]
    for earlier, later in zip(users[:-1][follows].tolist(), users[1:][follows].tolist(), strict=True):
        previous[later].add(earlier)
    return [sorted(earlier, reverse=True) for earlier in previous]
