"""A solve: the lower bound, and then a list of stages over one pool of candidates."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from synth import interrupts
from synth.errors import InputError
from synth.io.shipped import synth_version
from synth.model.collective.collective import AllToAll, Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.schedule.transfers import Transfers
from synth.solve import baselines
from synth.solve.budget import Budget
from synth.solve.composing import compose
from synth.solve.options import Options, Outcome, Progress
from synth.solve.parameter_search import ParameterSearch
from synth.solve.pool import Pool, time_to_check
from synth.solve.problem.problem import least_hops
from synth.solve.problem.setting import Setting, can_list
from synth.solve.refinement import prove_whole, refine_windows, trade_steps
from synth.solve.repair import repair
from synth.solve.textbook import offer_algorithm, offer_first_algorithms, offer_other_algorithms
from synth.solve.two_level.stage import offer_two_level
from synth.solve.two_level.tokens import offer_for_tokens

_log = logging.getLogger(__name__)

Stage = Callable[[Pool], None]


def stages() -> list[tuple[str, Stage]]:
    """In order, each with the name under which the best time after it is reported."""
    constructions = ParameterSearch()
    return [
        ("construction", offer_for_tokens),
        ("textbook", compose),
        ("textbook", announce_overrun),
        ("textbook", repair),
        ("construction", offer_two_level),
        ("textbook", offer_first_algorithms),
        ("construction", constructions.climb),
        ("construction", offer_other_algorithms),
        ("variation", constructions.vary),
        ("cp-sat", trade_steps),
        ("cp-sat", prove_whole),
        ("cp-sat", refine_windows),
    ]


def announce_overrun(pool: Pool) -> None:
    if pool.overrun and can_list(pool.fabric, pool.collective):
        checking = time_to_check(least_hops(pool.collective) * (pool.options.chunks or 1))
        pool.overrun(checking, _purpose(pool.fabric, pool.options))


def _purpose(fabric: Fabric, options: Options) -> str:
    purpose = f"to build and verify {options.algorithm or 'a first schedule'} for {fabric.rank_count:,} ranks"
    return f"{purpose}, and to lower it for {options.objective.target}" if options.objective else purpose


def synthesize(
    fabric: Fabric, collective: Collective, rules: Rules, options: Options,
    on_progress: Callable[[Progress], None] | None = None, check: Callable[[Schedule], None] = lambda _: None,
) -> Outcome:  # fmt: skip
    """The best schedule found within the options' limits, passed by `check`. Ctrl-C ends the search, not the call."""
    budget, named = Budget(options.time_limit, options.work_limit, options.workers), options.algorithm
    if named is not None and named not in baselines.NAMES:
        raise InputError(f"unknown algorithm {named!r}: use one of {', '.join(baselines.NAMES)}")
    if not moves_data(collective):
        return Outcome(_empty_schedule(fabric, collective, rules, options.chunks), None, {}, interrupted=False)
    with budget.watched(purpose := _purpose(fabric, options)):
        pool = Pool(
            fabric, collective, rules, options, budget.unlimited() if named else budget, on_progress, budget.needs
        )
        outcome = _searched(pool, budget)
        budget.needs(0.0, purpose)
        made_with = {"version": synth_version(), "seed": options.seed, "work_limit": options.work_limit}
        made_with |= {"gap": options.gap, "stopped_by": outcome.stopped_by}
        made_with |= options.objective.record if options.objective else {}
        with interrupts.deferred(budget.interruption):
            check(schedule := replace(outcome.schedule, fabric=fabric, rules=rules, made_with=made_with))
    if outcome.stopped_by == "time limit" and budget.counts_work:
        _log.warning("the time limit, not the work limit, ended the search, so it may not repeat: raise --time-limit")
    return replace(outcome, schedule=schedule, interrupted=budget.interrupted)


def _searched(pool: Pool, budget: Budget) -> Outcome:
    named, times = pool.options.algorithm, dict[str, float]()
    with interrupts.deferred(budget.interruption, lambda: pool.score < math.inf):
        if named:
            announce_overrun(pool)
            offer_algorithm(pool, named)
        for name, stage in () if named else pool.options.stages or stages():
            stage(pool)
            times |= {name: pool.link_time} if pool.score < math.inf else {}
            if pool.is_closed:
                break
        if pool.score == math.inf:
            raise InputError(_why_none(pool))
        stopped_by, found = _why_stopped(pool), pool.choice()
        schedule, ring_time = (
            pool.schedule_of(found.candidate, found.stage),
            None if pool.planned_on else pool.ring_time,
        )
        return Outcome(schedule, ring_time, times, False, stopped_by, pool.skipped, found.expected_time(), found.blocks)


def textbook_schedule(
    name: str, setting: Setting, options: Options, to_beat: float = math.inf, budget: Budget | None = None,
    needed: bool = True,
) -> Schedule | None:  # fmt: skip
    """An algorithm as `--algorithm` gives it, with no bound. None where it is not defined or not below `to_beat`.

    Unless it is `needed`, it is also None if the budget does not cover lowering it for the target.
    """
    budget = budget or Budget(math.inf)
    overrun = budget.needs if needed else None
    pool = Pool(setting.fabric, setting.collective, setting.rules, replace(options, gap=0), budget, None, overrun)
    pool.stated, pool.bound, pool.planned_on = setting, Bound(0.0, "not worked out"), None
    return pool.schedule_of(*pool.choice()[1:3]) if offer_algorithm(pool, name, to_beat) else None


def _why_none(pool: Pool) -> str:
    setting, (_, refusal) = pool.setting, pool.refusal
    if refusal:
        return f"no schedule was found that the target takes. The nearest: {refusal}"
    if pool.options.algorithm:
        return (
            f"{pool.options.algorithm} is not defined for {setting.collective.name} on {setting.fabric.name} with "
            "these options, or is too large to build. Choose another --algorithm, or leave it out"
        )
    return (
        f"{setting.rules.origin}: under longest_path, chunk 0 cannot be reduced at a rank and spread again "
        f"within {setting.rules.max_hops} transfers, and no direct exchange fits. Raise longest_path"
    )


def _why_stopped(pool: Pool) -> str:
    budget = pool.budget
    reasons = {
        "interrupt": budget.interrupted,
        "algorithm": pool.options.algorithm is not None,
        "time limit": budget.timed_out.is_set() and (budget.counts_work or not pool.is_close),
        "gap": pool.is_close,
        "proof": pool.exhausted,
        "work limit": budget.counts_work and not budget.left,
    }
    return next((reason for reason, holds in reasons.items() if holds), "no gain")


def moves_data(collective: Collective) -> bool:
    if isinstance(collective, AllToAll):
        return collective.rank_count > 1
    first = collective.groups.firsts
    alone = (collective.source_counts == 1) & (collective.sink_counts == 1)
    return not (alone & (first[collective.sources] == first[collective.sinks])).all()


def _empty_schedule(fabric: Fabric, collective: Collective, rules: Rules, chunks: int | None) -> Schedule:
    return Schedule(
        fabric, collective, chunks or rules.chunks or 1, Transfers.none(), Symmetry.none(fabric.node_count), 0.0,
        Bound(0.0, "no data has to move"), "construction", rules,
    )  # fmt: skip
