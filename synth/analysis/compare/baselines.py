"""Every textbook algorithm on one problem, within a time limit."""

import math
from dataclasses import dataclass, field

from synth.analysis.solves import RINGS
from synth.schedule.schedule import Schedule
from synth.solve.baselines import NAMES
from synth.solve.budget import Budget
from synth.solve.options import Options
from synth.solve.problem.setting import Setting
from synth.solve.search import textbook_schedule

_ALWAYS = ("hierarchical", *RINGS)  # timed even when no time is left: the usual winner, and the yardstick
_LAST = ("all-pairs", "reduce-to-root")  # at hundreds of ranks, one variant can take all the time left
_SHARE = 1 / 3  # of the time left, that one algorithm may take. Most need far less


@dataclass
class Survey:
    times: dict[str, float] = field(default_factory=dict)
    best: Schedule | None = None
    cut_short: list[str] = field(default_factory=list)
    untimed: list[str] = field(default_factory=list)


def survey_baselines(setting: Setting, options: Options, *, only_best: bool = False) -> Survey:
    """With `only_best`, an algorithm other than the rings is dropped as soon as it cannot beat those before it."""
    survey, budget = Survey(), Budget(options.time_limit, options.work_limit, options.workers)

    def enter(name: str, share: float) -> bool:
        """Whether it finished."""
        best = survey.best.time if survey.best else math.inf
        to_beat = best if only_best and name not in RINGS else math.inf
        part = budget.part(share)
        schedule = textbook_schedule(name, setting, options, to_beat, part, needed=not survey.best)
        budget.spend(part.used)
        if schedule:
            survey.times[name] = min(schedule.time, survey.times.get(name, math.inf))
            survey.best = schedule if schedule.time < best else survey.best
        return bool(part.left) and not part.fell_short.is_set()

    unfinished = {}
    for name in sorted(dict.fromkeys((*_ALWAYS, *NAMES)), key=_LAST.__contains__):
        had = _SHARE * budget.left
        if not had and survey.best and name not in _ALWAYS:
            survey.untimed.append(name)
        elif not enter(name, _SHARE):
            unfinished[name] = had
    for name, had in unfinished.items():  # once more, where the others left more time than it had
        if budget.left <= had or not enter(name, 1.0):
            (survey.cut_short if name in survey.times else survey.untimed).append(name)
    return survey
