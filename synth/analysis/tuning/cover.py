"""Chooses few schedules that between them are nearly the fastest at every size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synth.arrays import Floats

TOLERANCE = 1.03


class Stretch(NamedTuple):
    schedule: int
    first: int  # places among the sizes
    last: int


def cover(times: Floats, starts: int | None = None, most: int | None = None) -> list[Stretch]:
    """`times` is schedule by size. Taking the longest stretch from each size in turn gives the fewest.

    A stretch may begin only at the first `starts` sizes, so from the last of those on, a schedule counts by its worst.
    The tolerance grows until there are at most `most` stretches, or no more could be saved.
    """
    if starts is not None and starts < times.shape[1]:
        tail = times[:, starts - 1 :]
        worst = (tail / tail.min(axis=0)).max(axis=1)
        *stretches, final = cover(np.column_stack([times[:, : starts - 1], worst]), most=most)
        return [*stretches, final._replace(last=times.shape[1] - 1)]
    excess = times / times.min(axis=0)
    for tolerance in [TOLERANCE, *np.unique(excess[(excess > TOLERANCE) & np.isfinite(excess)])]:
        stretches = _longest_first(times, excess <= tolerance)
        if most is None or len(stretches) <= most:
            break
    return stretches


def _longest_first(times: Floats, good: NDArray[np.bool_]) -> list[Stretch]:
    stretches, first = [], 0
    while first < times.shape[1]:
        lengths = np.cumprod(good[:, first:], axis=1).sum(axis=1)
        longest = np.flatnonzero(lengths == lengths.max())
        last = first + int(lengths.max()) - 1
        stretches.append(
            Stretch(int(longest[np.log(times[longest, first : last + 1]).sum(axis=1).argmin()]), first, last)
        )
        first = last + 1
    return stretches
