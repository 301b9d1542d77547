"""The stages of a solve, in order: bound, construction, textbook algorithms, CP-SAT."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from synth import interrupts
from synth.arrays import Ragged
from synth.bounds.best import lower_bound
from synth.errors import InputError
from synth.model.collective import standard
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule, Transfers
from synth.schedule.symmetry import Symmetry
from synth.solve import baselines
from synth.solve.breeding import Breeder
from synth.solve.budget import Budget
from synth.solve.construct.arcs import is_dense
from synth.solve.draft import Draft
from synth.solve.gate import Gate, Overrun
from synth.solve.incumbent import OUT_OF_TIME, Found, Incumbent, time_to_check
from synth.solve.options import Options, Outcome, Progress
from synth.solve.problem.problem import least_hops
from synth.solve.problem.setting import Setting
from synth.solve.refinement import prove_whole, refine_windows
from synth.solve.repair import check_repairable, repair
from synth.solve.unclocked import choose_unclocked
from synth.solve.unfolding import unbundle

_log = logging.getLogger(__name__)
# The others run after the constructions, whose times rule most of them out cheaply.
_FIRST_ALGORITHMS = ("hierarchical", "nvls", "ring")
_FEW_RANKS = 8  # among which rings cost next to nothing to lay, and often win


def synthesize(
    fabric: Fabric, collective: Collective, rules: Rules, options: Options,
    on_progress: Callable[[Progress], None] | None = None, check: Callable[[Schedule], None] = lambda _: None,
) -> Outcome:  # fmt: skip
    """The best schedule found within the options' limits, passed by `check`. Ctrl-C ends the search, not the call."""
    budget = Budget(options.time_limit, options.work_limit, options.workers)
    if options.algorithm is not None and options.algorithm not in baselines.NAMES:
        raise InputError(f"unknown algorithm {options.algorithm!r}: use one of {', '.join(baselines.NAMES)}")
    if not moves_data(collective):
        return Outcome(_empty_schedule(fabric, collective, rules, options.chunks), None, {}, interrupted=False)
    purpose = f"to build and verify {options.algorithm or 'a first schedule'} for {fabric.rank_count:,} ranks"
    with budget.watched(purpose):
        budget.needs(time_to_check(least_hops(collective) * (options.chunks or 1)), purpose)
        setting = Setting.prepare(fabric, collective, rules, options.chunks)
        if options.start_from:
            check_repairable(options.start_from, setting)
        bound = lower_bound(
            fabric, collective, chunks_per_shard=setting.chunks, rules=rules, symmetry=setting.networks[0].symmetry,
            seconds=1.0 if options.algorithm else min(5.0, budget.total / 2),
        )  # fmt: skip
        searching = budget.unlimited() if options.algorithm else budget
        incumbent = Incumbent(bound, options.gap / 100, searching, on_progress, setting.chunks)
        search = _Search(setting, incumbent, searching, options, budget.needs)
        with interrupts.deferred(budget.interruption, lambda: incumbent.time < np.inf):
            if options.algorithm:
                search.textbook_only(options.algorithm)
            else:
                search.run(options.start_from)
            budget.needs(searching.reserved, purpose)
            outcome = search.outcome()
            check(outcome.schedule)
    if outcome.stopped_by == "time limit" and budget.counts_work:
        _log.warning("the time limit, not the work limit, ended the search, so it may not repeat: raise --time-limit")
    return replace(outcome, interrupted=budget.interrupted)


def bound_for(fabric: Fabric, collective: Collective) -> Bound:
    """A bound on every schedule, whatever its chunk count."""
    return lower_bound(fabric, collective, chunks_per_shard=None, rules=Rules())


def textbook_schedule(
    name: str, setting: Setting, options: Options, to_beat: float = np.inf, budget: Budget | None = None,
    needed: bool = True,
) -> Schedule | None:  # fmt: skip
    """An algorithm as `--algorithm` gives it, with no bound. None where it is not defined or not below `to_beat`."""
    budget = budget or Budget(np.inf)
    incumbent = Incumbent(Bound(0.0, "not worked out"), 0.0, budget, None, setting.chunks)
    search = _Search(setting, incumbent, budget, options, budget.needs if needed else None)
    return search.outcome().schedule if search.textbook(name, to_beat) else None


class _Search:
    def __init__(
        self, setting: Setting, incumbent: Incumbent, budget: Budget, options: Options, overrun: Overrun | None
    ) -> None:
        self._setting = replace(setting, round_counts=options.runtime is not None)
        self._incumbent, self._budget, self._algorithm = incumbent, budget, options.algorithm
        self._rng = np.random.default_rng(options.seed)
        self._gate = options.runtime and Gate(options.runtime, self._schedule_of, budget, not setting.chunks, overrun)
        if self._gate:
            incumbent.admits = self._gate.admits
        self._unclocked_time = options.runtime and options.runtime.unclocked_time
        self._chosen: Found | None = None  # in place of the incumbent's choice
        self._ring_time: float | None = None
        self._stage_times: dict[str, float] = {}

    def run(self, earlier: Schedule | None) -> None:
        setting, incumbent, budget = self._setting, self._incumbent, self._budget
        breeder = Breeder(setting, incumbent, budget, self._rng)
        if earlier and (reason := repair(earlier, setting, incumbent, budget, self._rng)):
            _log.warning("--start-from is not used: %s", reason)
        if is_dense(setting.networks[0]) and setting.rules.limits_chunks:
            incumbent.skipped["route sampling"] = "the sketch limits single chunks' paths, so every route is searched"
        first = (*_FIRST_ALGORITHMS, *["multi-ring"] * (setting.fabric.rank_count <= _FEW_RANKS))
        self._textbooks(first)
        if incumbent.time < np.inf:
            self._stage_times["seeds"] = incumbent.time
        breeder.climb(until=budget.used + budget.left / (4 if self._unclocked_time else 2))
        self._textbooks([name for name in baselines.NAMES if name not in first])
        self._stage_times["construction"] = incumbent.time
        self._refuse_if_nothing_fits()
        if incumbent.time == np.inf:
            raise InputError(
                f"{setting.rules.origin}: under longest_path, chunk 0 cannot be folded at a rank and spread again "
                f"within {setting.rules.max_hops} transfers, and no direct exchange fits. Raise longest_path"
            )
        judged = incumbent.choice().draft
        if self._chooses_unclocked():
            return
        if self._unclocked_time:
            breeder.climb(until=budget.used + budget.left / 3)
        breeder.vary(
            until=budget.used + (0.25 if self._unclocked_time else 0.6) * budget.left, patience=budget.total / 5
        )
        self._stage_times["variation"] = incumbent.time
        if incumbent.choice().draft is not judged and self._chooses_unclocked():
            return
        prove_whole(setting, incumbent, budget, self._rng)
        refine_windows(setting, incumbent, budget, self._rng)
        self._stage_times["cp-sat"] = incumbent.time

    def _chooses_unclocked(self) -> bool:
        if predict := self._unclocked_time:
            self._chosen = choose_unclocked(
                self._setting, self._incumbent, self._budget, self._rng, lambda draft: predict(self._schedule_of(draft))
            )
        return self._chosen is not None

    def textbook_only(self, name: str) -> None:
        if self.textbook(name, np.inf) is None:
            self._refuse_if_nothing_fits()
            setting = self._setting
            raise InputError(
                f"{name} is not defined for {setting.collective.name} on {setting.fabric.name} with these options. "
                "Choose another --algorithm, or leave it out"
            )

    def outcome(self) -> Outcome:
        schedule = self._schedule_of(*(self._chosen or self._incumbent.choice()))
        incumbent, budget = self._incumbent, self._budget
        reasons = {
            "interrupt": budget.interrupted,
            "algorithm": self._algorithm is not None,
            "time limit": budget.timed_out.is_set() and (budget.counts_work or not incumbent.is_close),
            "gap": incumbent.is_close,
            "proof": incumbent.exhausted,
            "work limit": budget.counts_work and not budget.left,
            "no gain": True,
        }
        stopped_by = next(reason for reason, holds in reasons.items() if holds)
        return Outcome(schedule, self._ring_time, self._stage_times, budget.interrupted, stopped_by, incumbent.skipped)

    def _schedule_of(self, draft: Draft, stage: str = "") -> Schedule:
        setting = self._setting
        draft = unbundle(draft, setting.chunks or draft.problem.chunks_per_shard)
        return Schedule(
            setting.fabric, setting.collective, draft.problem.chunks_per_shard, draft.orbit(),
            draft.problem.network.symmetry, draft.time, self._incumbent.bound, stage, setting.rules,
        )  # fmt: skip

    def _refuse_if_nothing_fits(self) -> None:
        if self._incumbent.time == np.inf and self._gate and self._gate.objection:
            raise InputError(f"no schedule was found that the target takes. The nearest: {self._gate.objection}")

    def _textbooks(self, names: Sequence[str]) -> None:
        for name in names:
            if self._incumbent.time == np.inf or self._budget.has_time():
                self.textbook(name, np.inf if name == "ring" else self._incumbent.near_tie)
            else:
                self._incumbent.skipped["some textbook algorithms"] = OUT_OF_TIME

    def textbook(self, name: str, to_beat: float) -> Draft | None:
        """Its best variant or, where the runtime cannot take that, the best with ever fewer chunks."""
        setting, chunks = self._setting, self._setting.chunks
        while draft := baselines.best_baseline(
            name, setting.networks, setting.collective, setting.rules, setting.limits, chunks=chunks,
            budget=self._budget, to_beat=to_beat,
        ):  # fmt: skip
            if name == "ring" and setting.collective.name in standard.NAMES:
                self._ring_time = self._ring_time or draft.time
            count = draft.problem.chunks_per_shard
            wanted = setting.chunk_count_near(0 if count >= setting.chunk_step(0) else -1, count)
            is_round = not setting.round_counts or setting.chunks or count == wanted or chunks
            if is_round and self._incumbent.offer(draft, name, textbook=True):
                return draft
            fewer = count / 4 if is_round else count
            chunks = setting.chunk_count_near(0 if fewer >= setting.chunk_step(0) else -1, fewer)
            if setting.chunks or (is_round and chunks >= count):  # a sketch's symmetry may allow no fewer
                break
        return None


def moves_data(collective: Collective) -> bool:
    groups = collective.groups
    first = groups.values[groups.offsets[:-1]]
    alone = (collective.source_counts == 1) & (collective.sink_counts == 1)
    return not (alone & (first[collective.sources] == first[collective.sinks])).all()


def _empty_schedule(fabric: Fabric, collective: Collective, rules: Rules, chunks: int | None) -> Schedule:
    none, rows = np.zeros(0, np.int64), Ragged.from_rows([])
    transfers = Transfers(none, none, rows, rows, none.astype(bool), none.astype(float))
    return Schedule(
        fabric, collective, chunks or rules.chunks or 1, transfers, Symmetry.none(fabric.node_count), 0.0,
        Bound(0.0, "no data has to move"), "construction", rules,
    )  # fmt: skip
