"""Starts the search from the schedule of a healthier cluster."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from synth.errors import InputError
from synth.schedule.schedule import Schedule
from synth.solve.budget import Budget
from synth.solve.construct.inheritance import inherit
from synth.solve.construct.recipes import Recipe, cook
from synth.solve.incumbent import Incumbent
from synth.solve.obedience import obeys
from synth.solve.problem.setting import Setting

STAGE = "repair"
_MOST_PLACES = 20_000_000  # chunks times nodes
_RECIPE = Recipe("prices", -1, 1, sweeps=3)


def check_repairable(earlier: Schedule, setting: Setting) -> None:
    if earlier.collective.name != setting.collective.name:
        raise InputError(
            f"the schedule to start from is of {earlier.collective.name}, not {setting.collective.name}: "
            "give one of the same collective"
        )


def repair(earlier: Schedule, setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator) -> str:
    """Keep the trees that still stand, grow the others, and move any for which prices now find a cheaper way.

    Returns why that cannot be done, if it cannot.
    """
    problem = setting.problem(-1, earlier.chunks_per_shard)
    if not _same_chunks(earlier, setting):
        return "its ranks or its chunks are not those of this problem"
    if problem.network.symmetry.order > 1:
        return "a repair would not keep the sketch's symmetry"
    if problem.total_chunks * problem.fabric.node_count > _MOST_PLACES:
        return "it has too many chunks to repair"
    inherited = inherit(earlier, problem)
    for lane_fee in (0.0, 0.9):
        recipe = replace(_RECIPE, chunks=problem.chunks_per_shard, lane_fee=lane_fee)
        bound, best = incumbent.bound.seconds, incumbent.time
        cooked = cook(recipe, problem, setting.limits, bound, best, budget, rng, incumbent.good_enough, inherited)
        if cooked and obeys(cooked[0].flow, setting.limits):
            incumbent.offer(cooked[0], STAGE)
        if incumbent.settled:
            break
    return ""


def _same_chunks(earlier: Schedule, setting: Setting) -> bool:
    """A chunk means the same only if the same ranks give and need it."""
    before, now, count = earlier.collective, setting.collective, setting.fabric.rank_count
    sides = ((before.groups.values, now.groups.values), (before.sources, now.sources), (before.sinks, now.sinks))
    return (
        earlier.fabric.nodes[: earlier.fabric.rank_count] == setting.fabric.nodes[:count]
        and (setting.chunks or earlier.chunks_per_shard) % earlier.chunks_per_shard == 0
        and all(np.array_equal(old, new) for old, new in sides)
    )
