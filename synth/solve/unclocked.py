"""A last stage for a runtime, which has no clock to keep transfers apart: rank drafts by their time without one.

Behind a switch, ports that serve many partners hold each other up. A draft with few connections is often a little
slower by the clock, and much faster once lowered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, cycle, islice

import numpy as np

from synth.solve.budget import Budget
from synth.solve.construct.recipes import Recipe, cook
from synth.solve.draft import Draft
from synth.solve.incumbent import OUT_OF_TIME, Found, Incumbent
from synth.solve.problem.setting import Setting

_TOLERATED = 1.04  # of the unclocked time over the schedule's
_SECONDS_A_TRANSFER = 2e-4  # to predict a draft and to lower it
_MOST_TRIES = 40


def choose_unclocked(
    setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator, predict: Callable[[Draft], float]
) -> Found | None:
    """The draft to return in place of the incumbent's choice, or None if that loses little without its clock."""

    def timed(draft: Draft) -> float:
        work = _SECONDS_A_TRANSFER * draft.transfer_count
        if not budget.affords(2 * work):
            incumbent.skipped["choice for the target"] = OUT_OF_TIME
            return np.inf
        budget.spend(work)
        return predict(draft)

    best = incumbent.choice()
    clocked, time = best.draft.time, timed(best.draft)
    if not _TOLERATED * clocked < time < np.inf:
        return None
    incumbent.announce("fewer connections")
    sparse = _sparse(setting, lambda: best.draft, incumbent, budget, rng)
    for found in chain(incumbent.runners_up(), islice(sparse, _MOST_TRIES)):
        draft = found.draft
        if draft is not best.draft and draft.time < time and draft.time <= incumbent.textbook_time:
            its_time = timed(draft)
            if its_time < time and incumbent.admits(draft, True):
                best, time = found, its_time
        if time <= _TOLERATED * clocked:
            break
    return best


def _sparse(
    setting: Setting, best: Callable[[], Draft], incumbent: Incumbent, budget: Budget, rng: np.random.Generator
) -> Iterator[Found]:
    for scale in cycle((1.0, 2.0, 2.0, 0.5, 0.25)):
        like = best()
        if 3 * scale * _SECONDS_A_TRANSFER * like.transfer_count > budget.left:
            if scale < 0.5:
                return
            continue
        chunks = setting.chunks or setting.chunk_count_near(0, scale * like.problem.chunks_per_shard)
        fee, sharpness = float(rng.choice([0.85, 0.9, 0.95])), float(rng.choice([12, 20, 30]))
        recipe = Recipe("prices", 0, chunks, lane_fee=fee, sharpness=sharpness, sweeps=12)
        problem = setting.problem(0, chunks)
        if not (cooked := cook(recipe, problem, setting.limits, incumbent.bound.seconds, np.inf, budget, rng)):
            return
        yield Found(cooked[0], "link prices")
