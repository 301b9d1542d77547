"""The page's chart: this schedule at other sizes, beside the baselines and the bound. Nothing is searched for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from synth import clock
from synth.analysis.compare.comparison import Comparison, SizeRow
from synth.analysis.compare.rows import compare_at_sizes
from synth.analysis.pictures.chart import bandwidth_chart
from synth.analysis.report.markup import paragraph
from synth.errors import InputError
from synth.io.units import MAX_SIZE, format_size, format_time
from synth.schedule.retiming import times_at
from synth.schedule.schedule import Schedule
from synth.solve.options import Options

SECONDS = 8.0  # for the baselines and bounds of all sizes
_MOST_RETIMED = 500_000  # chunks carried, over all transfers


def across_sizes(schedule: Schedule) -> str:
    if not schedule.time:
        return paragraph("Nothing has to move.")
    own, retimes = schedule.collective.size, len(schedule.transfers.chunks.values) <= _MOST_RETIMED
    sizes = _sizes(own)
    try:
        rows = _surveyed(schedule, sizes)
    except InputError as error:
        return paragraph(f"There is no chart, since the baselines cannot be timed: {error}")
    rows[0], others = replace(rows[0], ours=schedule.time), rows[1:]
    if retimes and others:
        times = times_at(schedule, np.array([row.size for row in others], float))
        rows[1:] = [replace(row, ours=time) for row, time in zip(others, times.tolist(), strict=True)]
    chart = bandwidth_chart(Comparison(schedule.fabric, schedule.collective, tuple(sorted(rows, key=lambda r: r.size))))
    notes = [_verdict(rows[0])]
    if retimes and others:
        notes.append(
            f"The line of synth is this one schedule, made for {format_size(own)} and retimed with its routes, "
            "messages and order kept; each baseline is tuned for each size. "
            "The command synth compare solves at each size."
        )
    if not retimes:
        notes.append("This schedule is one point, since it is too large to retime at other sizes.")
    if len(rows) < len(sizes):
        notes.append(f"There was time for {len(rows)} of {len(sizes)} sizes.")
    if hurried := dict.fromkeys(name for row in rows for name in row.cut_short + row.untimed):
        notes.append(f"Time ran out for {', '.join(hurried)}, which may be missing or faster than shown.")
    return f'<div class="figure">{chart}</div>{"".join(map(paragraph, notes))}'


def _sizes(own: int) -> list[int]:
    """Its own, then ever further from it in steps of 8, so that running out of time costs the least useful."""
    sizes = (round(own * 8.0**power) for power in (0, -1, 1, -2, -3, -4, 2))
    return [size for size in sizes if size == own or 64 <= size <= MAX_SIZE]


def _surveyed(schedule: Schedule, sizes: list[int]) -> list[SizeRow]:
    rows: list[SizeRow] = []
    deadline = clock.now() + SECONDS
    for place, size in enumerate(sizes):
        if place and clock.now() >= deadline:
            break
        share = (deadline - clock.now()) / (len(sizes) - place) if place else SECONDS / 2
        options = Options(schedule.rules.chunks, max(share, 0.0))
        rows += compare_at_sizes(
            schedule.fabric, schedule.collective, schedule.rules, options, [size], solve=False
        ).rows
    return [_without_understated(row, rows) for row in rows]


def _without_understated(row: SizeRow, rows: list[SizeRow]) -> SizeRow:
    """Drop a hurried baseline's time where its own schedule for another size would be faster."""

    def understated(name: str, time: float) -> bool:
        known = (other.baselines[name] * max(row.size / other.size, 1) for other in rows if name in other.baselines)
        return name in row.cut_short and min(known) < time

    return replace(row, baselines={name: time for name, time in row.baselines.items() if not understated(name, time)})


def _verdict(row: SizeRow) -> str:
    if not row.best_time:
        return f"No baseline was timed at {format_size(row.size)}."
    best = f"the best baseline timed, {row.best_baselines[0]}, takes {format_time(row.best_time)}"
    return f"At {format_size(row.size)} {best}: {row.speedup_over_best:.2f} times as long as this schedule."
