"""The search over recipes: climb the chunk counts, then vary what did best."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from synth.problem.setting import Setting
from synth.solve.budget import Budget
from synth.solve.construct.flood import can_flood
from synth.solve.construct.recipes import Recipe, cook, work_of
from synth.solve.incumbent import Incumbent, time_to_check

_MOST_CHUNKS = 8192
_STAGES = {"prices": "link prices", "flood": "flooding"}
_PATIENCE = 120  # trials without a gain


class Breeder:
    def __init__(self, setting: Setting, incumbent: Incumbent, budget: Budget, rng: np.random.Generator) -> None:
        self._setting, self._incumbent, self._budget, self._rng = setting, incumbent, budget, rng
        self._results: list[tuple[float, Recipe]] = []
        # Past this, more chunks cost more to check, store and run than they save.
        self._most_hops = min(max(300_000, 8 * setting.fabric.rank_count**2), 4_200_000)

    def climb(self, until: float) -> None:
        """Double each method's chunk count while that helps. Always ends with a draft, if routes can be found."""
        climbers = {recipe: (np.inf, 0) for recipe in self._first_recipes()}
        while climbers:
            for recipe, (best, misses) in list(climbers.items()):
                del climbers[recipe]
                stop = self._incumbent.settled or self._budget.used > until
                if self._results and (stop or not self._affordable(recipe)):
                    continue
                time = self._try(recipe)
                misses = 0 if time < best * 0.998 else misses + 1
                if misses < 2 + (recipe.chunks < 8) and not self._setting.chunks:
                    climbers[replace(recipe, chunks=2 * recipe.chunks)] = min(best, time), misses

    def vary(self, until: float, patience: float) -> None:
        began, idle = self._budget.used, 0
        while self._results and not self._incumbent.settled and self._budget.used < until and idle < _PATIENCE:
            gained_at = self._incumbent.gained_at
            if self._budget.used - max(gained_at, began) > patience:
                return
            recipe = self._offspring()
            if self._affordable(recipe):
                self._try(recipe)
            idle = idle + 1 if self._incumbent.gained_at == gained_at else 0

    def _first_recipes(self) -> list[Recipe]:
        setting, recipes = self._setting, []
        last = len(setting.networks) - 1
        for network in range(last + 1):
            chunks = setting.chunks or setting.chunk_step(network)
            if network == 0 or setting.chunk_step(0) > 1 or setting.hops_a_chunk * chunks < 2000:
                recipes.append(Recipe("prices", network, chunks))
        if (setting.networks[0].lanes.resources[:, 1:] >= 0).any():
            recipes.append(replace(recipes[0], lane_fee=0.9))
        if can_flood(setting.problem(last, 1)):
            flooding = Recipe("flood", last, setting.chunks or 1)
            recipes.insert(int(setting.networks[0].symmetry.order > 8), flooding)
        return recipes

    def _offspring(self) -> Recipe:
        rng = self._rng
        self._results.sort(key=lambda result: result[0])
        # Now and then from a kind of recipe that is behind, which may only need other settings.
        kinds = {(recipe.method, recipe.network): recipe for _, recipe in reversed(self._results)}
        if rng.random() < 0.25:
            recipe = list(kinds.values())[rng.integers(len(kinds))]
        else:
            recipe = self._results[min(int(rng.geometric(0.35)), len(self._results)) - 1][1]
        if not self._setting.chunks and rng.random() < 0.5:
            step = self._setting.chunk_step(recipe.network)
            scaled = recipe.chunks / step * rng.choice([0.5, 0.67, 0.8, 1.25, 1.5, 2.0])
            recipe = replace(recipe, chunks=step * max(1, int(scaled + rng.random())))
        return recipe.varied(rng)

    def _affordable(self, recipe: Recipe) -> bool:
        setting, budget = self._setting, self._budget
        hops = setting.hops_a_chunk * recipe.chunks
        if recipe.chunks > (setting.chunks or 1) and (hops > self._most_hops or recipe.chunks > _MOST_CHUNKS):
            return False
        work = work_of(recipe, hops // setting.networks[recipe.network].symmetry.order, setting.fabric.rank_count)
        extra_check = max(time_to_check(hops) - budget.reserved, 0.0)
        return work < budget.left / 2 and work + extra_check < budget.seconds_left

    def _try(self, recipe: Recipe) -> float:
        incumbent, setting = self._incumbent, self._setting
        problem = setting.problem(recipe.network, recipe.chunks)
        cooked = cook(recipe, problem, setting.limits, incumbent.bound.seconds, incumbent.time, self._budget, self._rng)
        if cooked is None:
            return np.inf
        draft, recipe = cooked
        self._results.append((draft.time, recipe))
        incumbent.offer(draft, _STAGES[recipe.method])
        return draft.time
