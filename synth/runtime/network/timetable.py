"""When each message of each tile starts. That fixes the order on every connection, and lets tiles overlap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from synth.program.plan.plan import RECEIVES, Op
from synth.runtime.ordered_plan import OrderedPlan, Value

TICK = 1e-9  # seconds. Whole numbers sort alike on every rank


class PlanMessage(NamedTuple):
    src: int
    dst: int
    chunks: list[int]
    after: list[int]  # the messages that bring its data


class Departure(NamedTuple):
    start: int
    tile: int
    message: int
    arrival: int


def messages_of(ordered: OrderedPlan) -> list[PlanMessage]:
    """By number. Each comes after those that it needs."""
    found: dict[int, PlanMessage] = {}
    for process, steps in enumerate(ordered.steps):
        needs: dict[Value | None, set[int]] = {}
        for step in steps:
            own = {step.message} if step.op in RECEIVES else set()
            after = own.union(*(needs.get(value, ()) for row in step.rows for value in row.operands))
            if step.op == Op.SEND:
                found[step.message] = PlanMessage(process, step.peer, [row.chunk for row in step.rows], sorted(after))
            else:
                needs.update((row.result, after) for row in step.rows)
    return [found[number] for number in range(len(found))]


@dataclass(frozen=True)
class SendTimetable:
    """For a batch of tiles, which a longer call repeats. A message starts later than those that it needs."""

    starts: list[list[int]]  # by tile and message, in ticks
    arrivals: list[list[int]]
    period: int  # from one batch to the next
    tile_bytes: float  # over all shards. Times are in proportion to it
    # By message: the ticks for which it fills its slowest link. With these, a send waits for its start and for the
    # one before it on its connection, and not only for its data.
    holds: list[int] | None = None

    @classmethod
    def in_order(cls, ordered: OrderedPlan, piece_bytes: int) -> SendTimetable:
        """With no model: the plan's own order, and half of each tile beside the next."""
        order = [list(range(ordered.message_count))]
        return cls(order, order, ordered.message_count // 2 + 1, piece_bytes * ordered.plan.chunk_count)

    @cached_property
    def window(self) -> int:
        """So many tiles are open at most: each starts after the end of all that lie this far before it."""
        if not self.starts[0]:
            return 1
        batches = range(max(map(max, self.starts)) // self.period + 3)
        firsts, lasts = (
            [batch * self.period + time for batch in batches for time in map(pick, self.starts)] for pick in (min, max)
        )
        firsts, most, ended = list(accumulate(reversed(firsts), min))[::-1], 1, 0
        lasts = list(accumulate(lasts, max))
        for tile, first in enumerate(firsts):
            while lasts[ended] < first:
                ended += 1
            most = max(most, tile - ended + 1)
        return most

    def pattern(self, messages: Sequence[int]) -> list[Departure]:
        """One period of an endless call, in order. A message that is left from an earlier batch has a negative tile."""
        found = []
        for tile, (starts, arrivals) in enumerate(zip(self.starts, self.arrivals, strict=True)):
            for message in messages:
                late, start = divmod(starts[message], self.period)
                arrival = arrivals[message] - late * self.period
                found.append(Departure(start, tile - late * len(self.starts), message, arrival))
        return sorted(found)

    def departures(self, pattern: list[Departure], tiles: int) -> Iterator[Departure]:
        """A pattern's messages in a call of so many tiles, in order."""
        for batch, first in enumerate(range(0, tiles - min(each.tile for each in pattern), len(self.starts))):
            shift = batch * self.period
            for start, tile, message, arrival in pattern:
                if 0 <= first + tile < tiles:
                    yield Departure(start + shift, first + tile, message, arrival + shift)
