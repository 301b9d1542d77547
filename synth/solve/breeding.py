"""The search over recipes: climb the chunk counts, then vary what did best."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from synth.solve.budget import Budget
from synth.solve.construct.flood import can_flood
from synth.solve.construct.recipes import Recipe, cook, work_of
from synth.solve.incumbent import Incumbent, time_to_check
from synth.solve.problem.setting import Setting

_log = logging.getLogger(__name__)
_MOST_CHUNKS = 8192
_FEW_CHUNKS = 4
_MOST_RANKS_TO_CLIMB = 128
_STAGES = {"prices": "link prices", "flood": "flooding"}
_BYTES_A_HOP = 400  # at the peak of a construction, and of verifying its result
_PATIENCE = 80  # rounds without a gain


class _Climber(NamedTuple):
    recipe: Recipe
    best: float
    misses: int


class Breeder:
    def __init__(self, setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator) -> None:
        self._setting, self._incumbent, self._budget, self._rng = setting, incumbent, budget, rng
        self._results: list[tuple[float, Recipe]] = []
        # Past this, more chunks cost more to check, store and run than they save.
        self._most_hops = min(
            max(300_000, 8 * setting.fabric.rank_count**2), 4_200_000, budget.memory / 2 / _BYTES_A_HOP
        )

    def climb(self, until: float) -> None:
        """Double each method's chunk count while that helps. Until there is a draft, the budget is ignored."""
        incumbent = self._incumbent
        queue = [_Climber(recipe, np.inf, 0) for recipe in self._first_recipes()]
        while queue and not (incumbent.time < np.inf and (incumbent.settled or self._budget.used > until)):
            if incumbent.time < np.inf:
                queue = [climber for climber in queue if self._affordable(climber.recipe)]
            width = self._budget.width if incumbent.time < np.inf else 1
            batch, queue = queue[:width], queue[width:]
            for (recipe, best, misses), time in zip(batch, self._try([c.recipe for c in batch]), strict=True):
                misses = 0 if time < best * 0.998 else misses + 1
                hopeless = recipe.chunks >= 8 and time - 3 * max(best - time, 0.0) > 1.1 * incumbent.time
                far_off = 3 * incumbent.bound.seconds < time < 0.75 * best
                finer = self._finer(recipe, 4 if far_off else 2)
                if misses < 2 + (recipe.chunks < 8) and not hopeless and finer.chunks > recipe.chunks:
                    queue.append(_Climber(finer, min(best, time), misses))

    def vary(self, until: float, patience: float) -> None:
        incumbent, budget = self._incumbent, self._budget
        began, idle = budget.used, 0
        while self._results and not incumbent.settled and budget.used < until and idle < _PATIENCE:
            gained_at = incumbent.gained_at
            if budget.used - max(gained_at, began) > patience:
                return
            self._try(list(filter(self._affordable, (self._offspring() for _ in range(budget.width)))))
            idle = idle + 1 if incumbent.gained_at == gained_at else 0

    def _first_recipes(self) -> list[Recipe]:
        setting, recipes = self._setting, []
        last = len(setting.networks) - 1
        for network in range(last + 1):
            chunks = self._first_count(network)
            if network == 0 or setting.chunk_step(0) > 1 or setting.hops_a_chunk * chunks < 2000:
                recipes.append(Recipe("prices", network, chunks))
        if (setting.networks[0].lanes.resources[:, 1:] >= 0).any():
            recipes.append(replace(recipes[0], lane_fee=0.9, sharpness=20.0))
        if can_flood(setting.problem(last, 1)):
            # On a large fabric there is no time to climb to a chunk for each rank, which an allreduce needs.
            collective = setting.collective
            shared = (
                collective.rank_count > _MOST_RANKS_TO_CLIMB and collective.rank_digits and collective.shard_count == 1
            )
            count = setting.chunk_count_near(last, collective.rank_count) if shared else self._first_count(last)
            flooding = Recipe("flood", last, count)
            recipes.insert(int(setting.networks[0].symmetry.order > 8), flooding)
            if setting.networks[last].rewards_merging.any() and setting.networks[0].symmetry.order <= 8:
                recipes.append(replace(flooding, tail=0.1))
        return recipes

    def _first_count(self, network: int) -> int:
        chunks = self._setting.chunks
        return chunks if chunks and chunks <= _FEW_CHUNKS else self._setting.chunk_count_near(network, 1)

    def _finer(self, recipe: Recipe, factor: int) -> Recipe:
        """A few hundred different trees balance the links; more chunks can follow the same ones."""
        trees = recipe.chunks // recipe.repeats * self._setting.collective.shard_count
        enough = trees >= max(256, 8 * self._setting.fabric.rank_count) and recipe.chunks // recipe.repeats >= 16
        chunks = self._setting.chunk_count_near(recipe.network, factor * recipe.chunks)
        chunks = chunks if chunks > recipe.chunks else self._setting.chunks or chunks
        return replace(recipe, chunks=chunks, repeats=recipe.repeats * (factor if enough else 1))

    def _offspring(self) -> Recipe:
        rng = self._rng
        self._results.sort(key=lambda result: result[0])
        # Now and then from a kind of recipe that is behind, which may only need other settings.
        kinds = {(recipe.method, recipe.network): recipe for _, recipe in reversed(self._results)}
        if rng.random() < 0.25:
            recipe = list(kinds.values())[rng.integers(len(kinds))]
        else:
            recipe = self._results[min(int(rng.geometric(0.35)), len(self._results)) - 1][1]
        if rng.random() < 0.5:
            scaled = recipe.chunks * rng.choice([0.5, 0.67, 0.8, 1.25, 1.5, 2.0])
            recipe = replace(recipe, chunks=self._setting.chunk_count_near(recipe.network, float(scaled)))
        return recipe.varied(rng)

    def _affordable(self, recipe: Recipe) -> bool:
        setting, budget = self._setting, self._budget
        hops = setting.hops_a_chunk * recipe.chunks
        if recipe.chunks > self._first_count(recipe.network) and (
            hops > self._most_hops or recipe.chunks > _MOST_CHUNKS
        ):
            return False
        work = work_of(recipe, hops // setting.networks[recipe.network].symmetry.order, setting.fabric.rank_count)
        extra_check = max(time_to_check(hops) - budget.reserved, 0.0)
        share = 0.5 if self._results else 0.75  # a first construction usually gains the most
        return work < budget.left * share and budget.has_time(work + extra_check)

    def _try(self, recipes: list[Recipe]) -> list[float]:
        """Cook these side by side: the kernels let go of the interpreter's lock."""
        incumbent, setting = self._incumbent, self._setting
        jobs = [
            partial(
                cook, recipe, setting.problem(recipe.network, recipe.chunks), setting.limits, incumbent.bound.seconds,
                incumbent.time, rng=rng, good_enough=incumbent.good_enough,
            )
            for recipe, rng in zip(recipes, self._rng.spawn(len(recipes)), strict=True)
        ]  # fmt: skip
        times = []
        hops = setting.hops_a_chunk * max((recipe.chunks for recipe in recipes), default=0)
        for cooked in self._budget.side_by_side(jobs, _BYTES_A_HOP * hops):
            times.append(np.inf)
            if cooked and incumbent.offer(cooked[0], _STAGES[cooked[1].method]):
                times[-1] = cooked[0].time
                self._results.append((times[-1], cooked[1]))
                _log.debug("%.2f s: %.4g s by %s", self._budget.used, *self._results[-1])
        return times
