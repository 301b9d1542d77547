"""Every textbook algorithm on one problem, within a time limit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from time import monotonic

from synth.analysis.comparison import RINGS
from synth.problem.setting import Setting
from synth.schedule.schedule import Schedule
from synth.solve.baselines import NAMES
from synth.solve.options import Options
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
    survey, deadline = Survey(), monotonic() + options.time_limit

    def enter(name: str, allowed: float) -> bool:
        """Whether it finished."""
        began, best = monotonic(), survey.best.time if survey.best else math.inf
        to_beat = best if only_best and name not in RINGS else math.inf
        schedule = textbook_schedule(name, setting, replace(options, time_limit=allowed), to_beat)
        if schedule:
            survey.times[name] = min(schedule.time, survey.times.get(name, math.inf))
            survey.best = schedule if schedule.time < best else survey.best
        return monotonic() - began < allowed or (schedule is None and to_beat == math.inf)

    unfinished = {}
    for name in sorted(dict.fromkeys((*_ALWAYS, *NAMES)), key=_LAST.__contains__):
        left = max(deadline - monotonic(), 0.0)
        if not left and survey.best and name not in _ALWAYS:
            survey.untimed.append(name)
        elif not enter(name, _SHARE * left):
            unfinished[name] = _SHARE * left
    for name, had in unfinished.items():  # once more, where the others left more time than it had
        left = deadline - monotonic()
        if left <= had or not enter(name, left):
            survey.cut_short.append(name)
    return survey
