"""A sweep as a figure: time against its first parameter, with a panel for each value of the others."""

import math
from statistics import median
from typing import Any

from synth.analysis.pictures.chart import BLUE, COLOURS, FAINT, INK, ChartAxes, Series, draw_lines, stacked
from synth.analysis.solves import RINGS
from synth.analysis.sweep.table import BOUND, SYNTH, SweepTable
from synth.io.units import format_size, format_time

_AXIS_NAMES = {"dead_links": "dead links", "dead_nics": "dead NICs"}
_NEAR = 1.05  # a baseline that leads the named ones by less is left grey
_WIDE = 30  # a greater ratio of the ends gets a logarithmic axis


def value_label(name: str, value: Any) -> str:
    return format_size(value) if name == "size" else str(value)


def sweep_figure(table: SweepTable) -> str:
    """Algorithms that were asked for or clearly lead somewhere, and `multi-ring`, are named. The others are grey."""
    times, (across, *others) = table.times(), table.parameters or ("",)
    names = list(dict.fromkeys(name for point in times.values() for name in point))
    rivals = [
        {name: median(each) for name, each in point.items() if name not in (SYNTH, BOUND)} for point in times.values()
    ]
    leaders = {RINGS[0]}
    for point in filter(None, rivals):
        if all(point.get(name, math.inf) > _NEAR * min(point.values()) for name in leaders):
            leaders.add(min(point, key=point.__getitem__))
    shown = [name for name in names if name in (*table.asked, *leaders) and name not in (SYNTH, BOUND)]
    styles: dict[str, tuple[str, float, str]] = {BOUND: (INK, 1.2, "6 4"), SYNTH: (BLUE, 2.8, "none")}
    styles |= {name: (COLOURS[place % len(COLOURS)], 1.6, "none") for place, name in enumerate(shown)}
    seeds = len({row["seed"] for row in table.rows})
    caption = "link time" + f": the median of {seeds} seeds, and their range" * (seeds > 1)
    charts = []
    for panel in dict.fromkeys(point[1:] for point in times):
        values, places = _placed([point[0] if point else "" for point in times if point[1:] == panel])
        by_point = [times[(value, *panel) if across else ()] for value in values]
        named, grey = (
            [_series(name, by_point, style) for name, style in chosen.items() if any(name in each for each in by_point)]
            for chosen in (styles, {name: (FAINT, 0.8, "none") for name in names if name not in styles})
        )
        drawn = [value for each in named for value in each.values if value] or [1.0]
        grey = [each for each in grey if max(filter(None, each.values)) <= 1.1 * max(drawn)]  # or they set the scale
        axes = ChartAxes(
            _AXIS_NAMES.get(across, across), [value_label(across, value) for value in values], places, "Time",
            format_time, lambda _, time: format_time(time), max(drawn) > _WIDE * min(drawn),
        )  # fmt: skip
        fixed = (f", {name} {value_label(name, value)}" for name, value in zip(others, panel, strict=True))
        charts.append(draw_lines(table.title + "".join(fixed), caption, axes, named, grey))
    return stacked(charts)


def _placed(values: list[Any]) -> tuple[list[Any], list[float]]:
    """Numbers lie in order and to scale, and other values evenly, as they were given."""
    if not all(isinstance(value, int | float) for value in values):
        return values, list(range(len(values)))
    values = sorted(values)
    return values, [*map(math.log, values)] if 0 < values[0] < values[-1] / _WIDE else values


def _series(name: str, by_point: list[dict[str, list[float]]], style: tuple[str, float, str]) -> Series:
    times = [point.get(name) for point in by_point]
    spread = [(min(each), max(each)) if each and style[0] != FAINT else None for each in times]
    return Series(
        "lower bound" if name == BOUND else name, [median(each) if each else None for each in times], *style, spread
    )
