"""Line charts, as SVG elements that need nothing else."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from synth.io.markup import xml_text
from synth.io.units import format_rate, format_size, format_time

_WIDTH, _HEIGHT = 860, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 630, 58, 392
INK, FAINT, _GRID, BLUE = "#1f2328", "#b9c0c8", "#e7eaee", "#0b5cd5"
COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#7b4fc9", "#8c564b", "#6b8e23")
_BAR_GAP = 3.5  # between the bars that show the ranges of several series at one point
_LETTER, _LONGEST_NAME = 7, 28  # in pixels, and in letters


class Series(NamedTuple):
    name: str
    values: Sequence[float | None]  # by point
    colour: str
    width: float = 1.6
    dashes: str = "none"
    spread: Sequence[tuple[float, float] | None] = ()  # by point, the least and the greatest value


class ChartAxes(NamedTuple):
    across: str  # what the points differ in
    labels: Sequence[str]  # by point
    places: Sequence[float]  # by point, rising
    measure: str
    format: Callable[[float], str]
    tip: Callable[[int, float], str]  # of a point and its value
    logarithmic: bool = False


def draw_chart(
    title: str,
    caption: str,
    sizes: Sequence[int],
    factor: float,
    named: Sequence[Series],
    others: Sequence[Series] = (),
) -> str:
    """Bus bandwidth against size, of series of times. `sizes` rise, and `factor` makes it of size over time."""

    def rates(series: Series) -> Series:
        pairs = zip(sizes, series.values, strict=True)
        return series._replace(values=[factor * size / time if time else None for size, time in pairs])

    def tip(point: int, rate: float) -> str:
        return f"{format_time(factor * sizes[point] / rate)}, {format_rate(rate)}"

    axes = ChartAxes("size", [*map(format_size, sizes)], [*map(math.log, sizes)], "Bus bandwidth", format_rate, tip)
    return draw_lines(title, caption, axes, [*map(rates, named)], [*map(rates, others)])


def draw_lines(title: str, caption: str, axes: ChartAxes, named: Sequence[Series], others: Sequence[Series]) -> str:
    """The `others` share one entry of the legend."""
    values = [value for each in (*named, *others) for value in each.values if value] or [1.0]
    values += [value for each in named for ends in each.spread for value in ends or ()]
    ticks = _decades(min(values), max(values)) if axes.logarithmic else _ticks(max(values))
    first, span = axes.places[0], axes.places[-1] - axes.places[0]
    xs = [_LEFT + 12 + (_RIGHT - _LEFT - 24) * ((place - first) / span if span else 0.5) for place in axes.places]

    def y(value: float) -> float:
        share = math.log(value / ticks[0], ticks[-1] / ticks[0]) if axes.logarithmic else value / ticks[-1]
        return _BOTTOM - (_BOTTOM - _TOP) * share

    def curve(series: Series) -> Iterator[str]:
        name = xml_text(series.name)
        yield f'<g fill="{series.colour}"><title>{name}</title>'
        for _, run in groupby(enumerate(series.values), lambda point: not point[1]):
            marks = [(at, value) for at, value in run if value]
            for at, _ in marks if series.spread else ():
                if (ends := series.spread[at]) and ends[0] < ends[1]:
                    x = xs[at] + _BAR_GAP * (named.index(series) - (len(named) - 1) / 2)
                    bar = f"M{x - 2:.1f} {y(ends[0]):.1f}h4m-2 0V{y(ends[1]):.1f}m-2 0h4"
                    yield f'<path d="{bar}" fill="none" stroke="{series.colour}" stroke-width="0.8"/>'
            if marks:
                line = " ".join(f"{xs[at]:.1f},{y(value):.1f}" for at, value in marks)
                yield f'<polyline points="{line}" {_stroke(series)}/>'
            for at, value in marks:
                tip = f"<title>{name}, {xml_text(axes.labels[at])}: {axes.tip(at, value)}</title>"
                yield f'<circle cx="{xs[at]:.1f}" cy="{y(value):.1f}" r="{series.width + 0.8}">{tip}</circle>'
        yield "</g>"

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" role="img" '
        f'style="max-width:100%" font-family="sans-serif" font-size="12" fill="{INK}" '
        f'aria-label="{xml_text(f"{axes.measure} against {axes.across}: {title}")}">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-size="15" font-weight="bold">{xml_text(title)}</text>',
        _text(_LEFT, 42, caption),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, axes.across, "middle"),
    ]
    for tick in ticks:
        parts.append(f'<path d="M{_LEFT} {y(tick):.1f}H{_RIGHT}" stroke="{_GRID if tick > ticks[0] else INK}"/>')
        parts.append(_text(_LEFT - 8, y(tick) + 4, axes.format(tick) if tick else "0", "end"))
    last = -math.inf
    for x, label in zip(xs, axes.labels, strict=True):
        parts.append(f'<path d="M{x:.1f} {_BOTTOM}v4" stroke="{INK}"/>')
        if x - last >= _LETTER * (max(map(len, axes.labels)) + 2):
            parts.append(_text(last := x, _BOTTOM + 18, label, "middle"))
    parts += (part for series in (*others, *reversed(named)) for part in curve(series))
    for place, series in enumerate([*named, *(each._replace(name="other baselines") for each in others[:1])]):
        level, name = _TOP + 6 + 19 * place, series.name
        parts.append(f'<path d="M{_RIGHT + 16} {level}h24" {_stroke(series)}/>')
        parts.append(_text(_RIGHT + 46, level + 4, f"…{name[1 - _LONGEST_NAME :]}" if name[_LONGEST_NAME:] else name))
    return "\n".join([*parts, "</svg>"])


def stacked(charts: Sequence[str]) -> str:
    height = _HEIGHT * len(charts)
    panels = (
        chart.replace("<svg ", f'<svg y="{_HEIGHT * at}" height="{_HEIGHT}" ', 1) for at, chart in enumerate(charts)
    )
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}">'
    return charts[0] if len(charts) == 1 else "\n".join([head, *panels, "</svg>"])


def _decades(lowest: float, highest: float) -> list[float]:
    return [10.0**power for power in range(math.floor(math.log10(lowest)), math.floor(math.log10(highest)) + 2)]


def _ticks(highest: float) -> list[float]:
    power = 10 ** math.floor(math.log10(highest / 6))
    step = next(power * each for each in (1, 2, 5, 10) if power * each * 6 >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def _stroke(series: Series) -> str:
    return f'fill="none" stroke="{series.colour}" stroke-width="{series.width}" stroke-dasharray="{series.dashes}"'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{xml_text(text)}</text>'
