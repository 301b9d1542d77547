"""When, and for how long, the search turns to CP-SAT."""

from __future__ import annotations

import numpy as np

from synth.schedule.bound import Bound
from synth.solve.budget import Budget
from synth.solve.cpsat.window import whole_size
from synth.solve.draft import Draft
from synth.solve.incumbent import OUT_OF_TIME, ROUNDING, Incumbent
from synth.solve.obedience import obeys
from synth.solve.problem.setting import Setting
from synth.solve.unfolding import unbundle, unfold

STAGE = "cp-sat"
_LOAD_SECONDS = 0.8  # to import CP-SAT and build a model
_MOST_VARIABLES = 2500
_PATIENCE = 25  # rounds of windows without a gain


def prove_whole(setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator) -> None:
    """Solve a small problem whole. With the user's chunk count, that can prove the result optimal."""
    if incumbent.settled or incumbent.best_trees is None or not budget.has_time(_LOAD_SECONDS):
        return
    problem = setting.problem(-1, setting.chunks or incumbent.best_trees.problem.chunks_per_shard)
    if whole_size(problem) > _MOST_VARIABLES:
        return
    draft = unfold(unbundle(incumbent.best_trees, problem.chunks_per_shard), problem)
    from synth.solve.cpsat.improve import is_exhaustive, solve_whole

    proves = setting.chunks is not None and is_exhaustive(draft.problem, setting.limits)
    seconds = budget.left if proves else min(budget.left / 2, budget.total / 10)
    seed = int(rng.integers(1 << 30))
    solved = solve_whole(draft, setting.limits, incumbent.bound.seconds, incumbent.gap, seconds, budget, seed)
    if solved.draft and obeys(solved.draft.flow, setting.limits):
        incumbent.offer(solved.draft, STAGE)
    # A bound above a schedule that exists would be a fault in the model, and must not pass for a proof.
    if proves and solved.bound <= incumbent.time * (1 + ROUNDING):
        reason = "CP-SAT's search of every route, order and merging"
        incumbent.prove(Bound(min(solved.bound, incumbent.time), reason, None, setting.chunks))
    incumbent.exhausted = solved.proven


def refine_windows(setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator) -> None:
    current = incumbent.best_trees
    if incumbent.is_close or incumbent.exhausted or current is None:
        return
    if not budget.left or not budget.has_time(_LOAD_SECONDS + _round_time(current)):
        incumbent.skipped[STAGE] = OUT_OF_TIME
        return
    from synth.solve.cpsat.improve import Neighbourhoods

    neighbourhoods, gained_at, idle = Neighbourhoods(setting.limits, budget, rng), budget.used, 0
    while not incumbent.settled and idle < _PATIENCE and budget.used - gained_at < budget.total / 8:
        if not budget.has_time(_round_time(current)):
            return
        idle += 1
        for draft in neighbourhoods.improve(current):
            # An equal time is taken too: it may have made room for the next window.
            if draft.time <= current.time * (1 + 1e-12) and obeys(draft.flow, setting.limits):
                if draft.time < current.time * (1 - 2e-4):
                    gained_at, idle = budget.used, 0
                current = draft
                incumbent.offer(draft, STAGE)


def _round_time(draft: Draft) -> float:
    """To cut windows from a draft and splice their results back."""
    return 0.15 + 4e-6 * len(draft.flow)
