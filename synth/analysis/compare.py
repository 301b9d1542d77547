"""Ours, the textbook algorithms, a user's files and the bound, side by side under the same options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from synth import api, clock
from synth.analysis.baselines import survey_baselines
from synth.analysis.comparison import Comparison, FileTime, Row
from synth.analysis.entrants import Entrant, read_entrant
from synth.api.solving import load_rules
from synth.errors import InputError
from synth.gpu import exporting, files
from synth.gpu.objective import as_seen_by, objective_for
from synth.gpu.targets import ExportOptions, Target, target_named
from synth.io.arguments import amount, optional, unused, whole_number
from synth.io.units import format_size, format_time, parse_size
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.model.traffic.load import Traffic, load_traffic
from synth.schedule.arrivals import SLACK
from synth.schedule.schedule import Schedule
from synth.solve import search
from synth.solve.budget import Budget
from synth.solve.options import Options
from synth.solve.problem.setting import Setting

MOST_SIZES = 64
_MOST_TRANSFERS_EXPORTED = 5000  # on the chance that they fit a runtime: about a second's work


def compare(
    hardware: str | Path | Fabric,
    collective: Traffic,
    sizes: int | str | Iterable[int | str] | None = None,
    *,
    with_files: str | Path | Sequence[str | Path] = (),
    solve: bool = True,
    sketch: str | Path | Rules | None = None,
    chunks: int | None = None,
    root: int | None = None,
    target: str | None = None,
    time_limit: float = 10.0,
    seed: int = 0,
    on_size: Callable[[int], None] | None = None,
    work_limit: float | None = None,
    workers: int | None = None,
) -> Comparison:
    """`time_limit` is for each size. A schedule's own `fabric`, `collective` and `rules` may be passed."""
    time_limit, seed = amount("the time limit", time_limit), whole_number("the seed", seed, 0)
    chunks, workers = optional("the chunk count", chunks, 1), optional("the number of workers", workers, 1)
    work_limit = None if work_limit is None else amount("the work limit", work_limit)
    unused({"--seed": seed and not solve}, "--no-solve makes no random choice")
    fabric = api.load_hardware(hardware)
    listed = _parse_sizes(sizes)
    budget = Budget(time_limit * max(len(listed), 1))
    if sketch is None or isinstance(sketch, Rules):
        rules = replace(sketch or Rules(), size=None)
    else:
        rules = load_rules(sketch, fabric, listed[0] if listed else None, chunks)
    collective = load_traffic(collective, fabric, listed[0] if listed else rules.size, root=root)
    listed = listed or [collective.size]
    if not search.moves_data(collective):
        raise InputError(f"this {collective.name} moves no data, so there is nothing to compare: use more ranks")
    runtime = None if target is None else target_named(target)
    options = Options(chunks or rules.chunks, time_limit, seed=seed, work_limit=work_limit, workers=workers)
    question = _Question.of(fabric, collective, rules, options, runtime)
    paths = dict.fromkeys(map(str, [with_files] if isinstance(with_files, str | Path) else with_files))
    entrants = [read_entrant(path, fabric, collective, listed, runtime) for path in paths]

    rows, notes = list[Row](), [note for entrant in entrants for note in entrant.notes]
    with budget.watched("to time the baselines and files"):
        for size in budget.paced(listed, "sizes"):
            if on_size:
                on_size(size)
            share = min(budget.seconds_left / (len(listed) - len(rows)), time_limit)
            rows.append(_row(replace(question.at(size), options=question.within(share)), solve, entrants, notes))
    notes += _caveats(rows)
    return Comparison(fabric, replace(collective, size=listed[0]), tuple(rows), tuple(paths), tuple(notes))


def _parse_sizes(sizes: int | str | Iterable[int | str] | None) -> list[int]:
    if sizes is None:
        return []
    listed = sorted(
        set(map(parse_size, [sizes] if isinstance(sizes, str) or not isinstance(sizes, Iterable) else sizes))
    )
    if not 0 < len(listed) <= MOST_SIZES:
        raise InputError(f"give from 1 to {MOST_SIZES} sizes, not {len(listed)}")
    return listed


@dataclass(frozen=True)
class _Question:
    """What all sides of a comparison are asked."""

    hardware: Fabric  # with all its abilities; the setting has those that the target can use
    setting: Setting
    options: Options
    target: Target | None

    @classmethod
    def of(
        cls, hardware: Fabric, collective: Collective, rules: Rules, options: Options, target: Target | None
    ) -> _Question:
        fabric = hardware
        if target:
            target.check_collective(collective.name)
            fabric = as_seen_by(target, fabric, collective.name)
            options = replace(options, objective=objective_for(target, ExportOptions(), fabric.rank_count))
        return cls(hardware, Setting.prepare(fabric, collective, rules, options.chunks, bool(target)), options, target)

    def at(self, size: int) -> _Question:
        return replace(self, setting=replace(self.setting, collective=replace(self.setting.collective, size=size)))

    def within(self, seconds: float) -> Options:
        return replace(self.options, time_limit=seconds)

    def solve(self, seconds: float) -> Schedule:
        setting = self.setting
        outcome = search.synthesize(
            setting.fabric, setting.collective, setting.rules, self.within(seconds), None, api.check
        )
        if outcome.interrupted:
            raise KeyboardInterrupt
        return outcome.schedule


def _row(question: _Question, solve: bool, entrants: Sequence[Entrant], notes: list[str]) -> Row:
    setting, limit, began = question.setting, question.options.time_limit, clock.now()
    size = setting.collective.size
    if any(entrant.runtime for entrant in entrants):  # an export to set against them takes the other half
        limit /= 2
    options, target = question.within(limit / 2 if solve else limit), question.target
    fitting = objective_for(target, ExportOptions(), setting.fabric.rank_count, simulated=False) if target else None
    survey = survey_baselines(setting, replace(options, objective=fitting))
    leader, search_time = survey.best, None
    if solve:
        leader = question.solve(max(limit - (clock.now() - began), 0.0))
        bound = leader.bound
        if survey.best and survey.best.time < leader.time * (1 - SLACK):
            leader, search_time = survey.best, leader.time
            api.check(leader)
    else:
        bound = search.bound_within(setting, question.options.work_limit or limit)
    references: dict[Target | None, float | None] = {None: leader.time if leader else None}
    timed = {}
    for entrant in entrants:
        if (time := entrant.time_at(size)) is None:
            continue
        if entrant.runtime and entrant.runtime not in references:
            try:
                references[entrant.runtime] = _self_timed(question, entrant.runtime, leader, solve)
            except InputError as error:
                references[entrant.runtime] = None
                notes.append(f"At {format_size(size)} nothing could be exported for {entrant.runtime.name}: {error}")
        timed[entrant.name] = FileTime(time, entrant.runtime is not None, references[entrant.runtime])
    ours, found_by = (leader.time, leader.stage) if solve and leader else (None, None)
    cut_short, untimed = tuple(survey.cut_short), tuple(survey.untimed)
    return Row(size, bound.seconds, ours, found_by, survey.times, timed, cut_short, untimed, search_time)


def _self_timed(question: _Question, target: Target, leader: Schedule | None, solve: bool) -> float:
    """What would run in a file's place: the faster export of the leader and of a schedule chosen for the runtime."""
    setting, seconds = question.setting, question.options.time_limit / 2

    def timed(schedule: Schedule | None) -> float:
        if schedule is None:
            raise InputError("no baseline fits its limits")
        text = exporting.write_fastest(schedule, target, ExportOptions())[0].text
        file = files.parse(text, "the export", target, setting.collective.root or 0)
        return files.times(file, question.hardware, setting.collective.size).links_only

    if question.target == target:
        return timed(leader)
    its = _Question.of(question.hardware, setting.collective, setting.rules, question.options, target)
    chosen = its.solve(seconds) if solve else survey_baselines(its.setting, its.within(seconds), only_best=True).best
    time = timed(chosen)
    if leader and leader.time < time and leader.transfer_count <= _MOST_TRANSFERS_EXPORTED:
        with suppress(InputError):  # it was not chosen to fit
            time = min(time, timed(leader))
    return time


def _caveats(rows: Sequence[Row]) -> list[str]:
    notes = [
        f"At {format_size(row.size)} the search gave {format_time(row.search_time)}, behind {row.found_by}, "
        "whose schedule therefore stands as ours."
        for row in rows
        if row.search_time
    ]
    if hurried := [row for row in rows if row.cut_short or row.untimed]:
        names = dict.fromkeys(name for row in hurried for name in row.cut_short + row.untimed)
        notes.append(
            f"At {', '.join(format_size(row.size) for row in hurried)} time ran out for {', '.join(names)}, "
            "which may be faster than shown: raise --time-limit."
        )
    return notes
