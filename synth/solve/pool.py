"""The best candidates so far, and the bound that they are measured against."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from synth.errors import InputError
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.solve.bounding import bound_within
from synth.solve.budget import Budget
from synth.solve.candidate import Candidate
from synth.solve.expansion import unbundle
from synth.solve.options import Options, Progress
from synth.solve.problem.setting import Setting
from synth.solve.timing import time_in_order

ROUNDING = 1e-9
_REFUSAL_SHARE = 0.25  # of the work of scoring a candidate, to find that it does not fit
_LEAST_SHARE = 0.35  # of the work counted for a long schedule, the seconds that it is sure to take
OUT_OF_TIME = "too little time or work was left"


class Found(NamedTuple):
    score: float  # its link time, or the objective's estimate
    candidate: Candidate | Schedule  # a composed schedule has no other form
    stage: str
    link_time: float
    expected_time: Callable[[], float | None] = lambda: None
    blocks: int | None = None


def time_to_check(hops: int) -> float:
    """About the seconds that verifying and saving a schedule take."""
    return 0.25 + 4e-6 * hops


@dataclass(eq=False)
class Pool:
    """What all stages share. Each offers its candidates here."""

    fabric: Fabric
    collective: Collective
    rules: Rules
    options: Options
    budget: Budget
    report: Callable[[Progress], None] | None = None
    overrun: Callable[[float, str], None] | None = None  # if given, a first candidate is scored even with no time left
    best_trees: Candidate | None = None  # the fastest that has no exchange, which CP-SAT can take
    ring_time: float | None = None
    gained_at: float = 0.0
    is_closed: bool = False  # no later stage could finish within the limits
    exhausted: bool = False  # CP-SAT has searched all that it can
    skipped: dict[str, str] = field(default_factory=dict)  # by stage, why it did not run in full
    refusal: tuple[float, str] = (math.inf, "")  # the fewest transfers that did not fit the target, and why
    _front: list[Found] = field(default_factory=list)  # ever slower, with ever fewer transfers
    _textbook_score: float = math.inf
    _noticed: float = math.inf

    def __post_init__(self) -> None:
        self.rng, self.gap = np.random.default_rng(self.options.seed), self.options.gap / 100
        self.parameters, objective = self.options.parameters, self.options.objective
        self.planned_on = objective.planned_on if objective and not self.options.algorithm else None

    @cached_property
    def stated(self) -> Setting:
        """The question on the model's own links, in which schedules are stated. Large fabrics may never need it."""
        return setting_for(self.fabric, self.collective, self.rules, self.options)

    @cached_property
    def setting(self) -> Setting:
        """What the search plans on: the rates that the target really has, if it knows them."""
        stated = self.stated
        return stated.on(stated.rules.usable(self.planned_on(self.collective.size))) if self.planned_on else stated

    @cached_property
    def stated_bound(self) -> Bound:
        """It is checked on the user's model and sketch, so it must hold whatever the target cannot do."""
        setting, options = self.stated, self.options
        if setting.rules is not self.rules:
            setting = Setting.prepare(self.fabric, self.collective, self.rules, options.chunks)
        return bound_within(setting, 2.0 if options.algorithm else self.budget.total)

    @cached_property
    def bound(self) -> Bound:
        return bound_within(self.setting, self.budget.left / 2) if self.planned_on else self.stated_bound

    @property
    def _reported_bound(self) -> Bound:
        return self.stated_bound if self.planned_on else self.bound

    @property
    def score(self) -> float:
        return self._front[0].score if self._front else math.inf

    @property
    def link_time(self) -> float:
        return self._front[0].link_time if self._front else math.inf

    @property
    def good_enough(self) -> float:
        return self._floor * (1 + self.gap + ROUNDING)

    @property
    def _floor(self) -> float:
        return self.bound.seconds + (self.options.objective.call if self.options.objective else 0.0)

    @property
    def near_tie(self) -> float:
        """The worst score that could still be chosen."""
        return self.score * (1 + min(self.gap, self.parameters.near_tie))

    @property
    def is_close(self) -> bool:
        return self.score <= self.good_enough

    @property
    def is_composed(self) -> bool:
        return any(isinstance(found.candidate, Schedule) for found in self._front)

    @property
    def settled(self) -> bool:
        return bool(self._front) and (self.is_close or self.exhausted or not self.budget.left)

    @property
    def most_transfers(self) -> float:
        """In a candidate that can fit the target, and be scored in a third of what is left."""
        if not (objective := self.options.objective):
            return math.inf
        return min(objective.most_transfers, self.budget.left / 3 / objective.transfer_work)

    def offer(self, candidate: Candidate, stage: str, *, textbook: bool = False) -> float:
        """Returns its score, which is infinite if it does not fit the target."""
        found = self._scored(candidate, stage)
        if (score := found.score) == math.inf:
            return score
        if textbook:
            self._textbook_score = min(self._textbook_score, score)
        if candidate.flow.replaces is None and (self.best_trees is None or candidate.time < self.best_trees.time):
            self.best_trees = candidate
        self.keep(found)
        return score

    def keep(self, new: Found) -> None:
        """If it is among the best."""
        before, score = self.score, new.score
        ranked, self._front = sorted([*self._front, new], key=_merit), []
        for found in ranked:
            leaner = not self._front or found.candidate.transfer_count < self._front[-1].candidate.transfer_count
            if leaner and found.score <= ranked[0].score * (1 + self.parameters.near_tie):
                self._front.append(found)
        self.budget.reserved = time_to_check(max(self._hops(found.candidate) for found in self._front))
        if self.planned_on and isinstance(best := self._front[0].candidate, Candidate):
            self.budget.reserved += self.work_to_score(best)  # to read its file back, for its expected time
        if score < self._noticed * (1 - self.parameters.noticeable_gain):
            self._noticed, self.gained_at = score, self.budget.used
        if score < before * (1 - ROUNDING):
            self._announce()

    def estimate(self, candidate: Candidate) -> float:
        """No lowering is much faster. Tiles shorten the time for which the busiest link is idle."""
        if not (objective := self.options.objective):
            return candidate.time
        tiles = min(max(float(candidate.problem.size.min()) / objective.tile, 1.0), self.parameters.most_tiles)
        busiest = float(candidate.problem.network.loads(candidate.connection, candidate.size).max())
        return objective.call + busiest + (candidate.time - busiest) / tiles

    def work_to_score(self, candidate: Candidate) -> float:
        if not (objective := self.options.objective):
            return 0.0
        return 0.005 + objective.transfer_work * candidate.transfer_count + objective.hop_work * self._hops(candidate)

    def _scored(self, candidate: Candidate, stage: str) -> Found:
        objective, count = self.options.objective, candidate.transfer_count
        if (estimate := self.estimate(candidate)) > self.score * (1 + self.parameters.near_tie) or objective is None:
            return Found(estimate, candidate, stage, candidate.time)
        work, unfit = self.work_to_score(candidate), Found(math.inf, candidate, stage, candidate.time)
        try:
            if count > objective.most_transfers:
                raise InputError(f"it takes at most {objective.most_transfers:,} transfers here")
            if self.overrun and not self._front:
                self.overrun(
                    _LEAST_SHARE * work, f"to check that a schedule of {count:,} transfers fits {objective.target}"
                )
            elif not self.budget.affords(1.5 * work):
                self.skipped[f"lowering some candidates for {objective.target}"] = OUT_OF_TIME
                return unfit
            self.budget.spend(_REFUSAL_SHARE * work)
            score = objective.score(schedule := self.schedule_of(candidate))
            self.budget.spend((1 - _REFUSAL_SHARE) * work)
            return Found(score.estimate, candidate, stage, schedule.time, score.expected_time, score.blocks)
        except InputError as error:
            self.refusal = min(self.refusal, (count, str(error)))
            return unfit

    def _hops(self, candidate: Candidate | Schedule) -> int:
        """To verify, once its chunks are cut into as many as the user asked for."""
        if isinstance(candidate, Schedule):
            return 100 * self.fabric.rank_count
        bundle = (self.setting.chunks or 0) // candidate.problem.chunks_per_shard or 1
        return len(candidate.flow) * candidate.problem.network.symmetry.order * bundle

    def prove(self, bound: Bound) -> None:
        if bound.seconds > self.bound.seconds * (1 + ROUNDING):
            self.bound = bound
            self._announce()

    def choice(self) -> Found:
        """The fewest transfers, giving up no more time than the user's gap, and none to a textbook algorithm."""
        worst = min(self.near_tie, self._textbook_score, self.good_enough if self.is_close else math.inf)
        return [found for found in self._front if found.score <= worst * (1 + ROUNDING)][-1]

    def schedule_of(self, candidate: Candidate | Schedule, stage: str = "") -> Schedule:
        if isinstance(candidate, Schedule):
            return replace(candidate, bound=self._reported_bound)
        setting, bound = self.stated, self._reported_bound
        if self.planned_on:
            network = setting.networks[self.setting.networks.index(candidate.problem.network)]
            flow = replace(candidate.flow, problem=replace(candidate.problem, network=network))
            if not (retimed := time_in_order(flow, candidate.messages)):
                raise InputError("its exchanges have no timing on the model's own links")
            candidate = retimed
        candidate = unbundle(candidate, setting.chunks or candidate.problem.chunks_per_shard)
        return Schedule(
            setting.fabric, setting.collective, candidate.problem.chunks_per_shard, candidate.orbit(),
            candidate.problem.network.symmetry, candidate.time, bound, stage, setting.rules,
        )  # fmt: skip

    def _announce(self) -> None:
        if self.report and self._front:
            self.report(
                Progress(self.budget.elapsed, self._front[0].stage, self.link_time, self._reported_bound.seconds)
            )


def _merit(found: Found) -> tuple[float, int]:
    return float(f"{found.score:.10e}"), found.candidate.transfer_count


def setting_for(fabric: Fabric, collective: Collective, rules: Rules, options: Options) -> Setting:
    objective = options.objective
    return Setting.prepare(
        fabric,
        collective,
        objective.restricted(rules) if objective else rules,
        options.chunks,
        bool(objective and objective.round_counts),
    )
