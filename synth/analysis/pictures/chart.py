"""Bus bandwidth against size, as an SVG element that needs nothing else."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from synth.io.markup import xml_text
from synth.io.units import format_rate, format_size, format_time

_WIDTH, _HEIGHT = 860, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 630, 58, 392
INK, FAINT, _GRID, BLUE = "#1f2328", "#b9c0c8", "#e7eaee", "#0b5cd5"
COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#7b4fc9", "#8c564b", "#6b8e23")
_MOST_LABELS, _LONGEST_NAME = 8, 28


class Series(NamedTuple):
    name: str
    times: Sequence[float | None]  # by row
    colour: str
    width: float = 1.6
    dashes: str = "none"


def draw_chart(
    title: str,
    caption: str,
    sizes: Sequence[int],
    factor: float,
    named: Sequence[Series],
    others: Sequence[Series] = (),
) -> str:
    """`sizes` rise, and `factor` makes bus bandwidth of size over time. The `others` share one entry of the legend."""
    points = [(size, time) for each in (*named, *others) for size, time in zip(sizes, each.times, strict=True) if time]
    ticks = _ticks(max((factor * size / time for size, time in points), default=1.0))
    span = math.log(sizes[-1] / sizes[0])
    xs = [_LEFT + 12 + (_RIGHT - _LEFT - 24) * (math.log(size / sizes[0]) / span if span else 0.5) for size in sizes]

    def y(rate: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * rate / ticks[-1]

    def curve(series: Series) -> Iterator[str]:
        name = xml_text(series.name)
        yield f'<g fill="{series.colour}"><title>{name}</title>'
        for _, run in groupby(zip(xs, sizes, series.times, strict=True), lambda point: not point[2]):
            marks = [(x, size, time, factor * size / time) for x, size, time in run if time]
            if marks:
                line = " ".join(f"{x:.1f},{y(rate):.1f}" for x, _, _, rate in marks)
                yield f'<polyline points="{line}" {_stroke(series)}/>'
            for x, size, time, rate in marks:
                tip = f"{name}, {format_size(size)}: {format_time(time)}, {format_rate(rate)}"
                yield f'<circle cx="{x:.1f}" cy="{y(rate):.1f}" r="{series.width + 0.8}"><title>{tip}</title></circle>'
        yield "</g>"

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" role="img" '
        f'style="max-width:100%" font-family="sans-serif" font-size="12" fill="{INK}" '
        f'aria-label="Bus bandwidth against size: {xml_text(title)}">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-size="15" font-weight="bold">{xml_text(title)}</text>',
        _text(_LEFT, 42, caption),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, "size", "middle"),
    ]
    for tick in ticks:
        parts.append(f'<path d="M{_LEFT} {y(tick):.1f}H{_RIGHT}" stroke="{_GRID if tick else INK}"/>')
        parts.append(_text(_LEFT - 8, y(tick) + 4, format_rate(tick) if tick else "0", "end"))
    last = -math.inf
    for x, size in zip(xs, sizes, strict=True):
        parts.append(f'<path d="M{x:.1f} {_BOTTOM}v4" stroke="{INK}"/>')
        if x - last >= (_RIGHT - _LEFT) / _MOST_LABELS:
            parts.append(_text(last := x, _BOTTOM + 18, format_size(size), "middle"))
    parts += (part for series in (*others, *reversed(named)) for part in curve(series))
    for place, series in enumerate([*named, *(each._replace(name="other baselines") for each in others[:1])]):
        level, name = _TOP + 6 + 19 * place, series.name
        parts.append(f'<path d="M{_RIGHT + 16} {level}h24" {_stroke(series)}/>')
        parts.append(_text(_RIGHT + 46, level + 4, f"…{name[1 - _LONGEST_NAME :]}" if name[_LONGEST_NAME:] else name))
    return "\n".join([*parts, "</svg>"])


def _ticks(highest: float) -> list[float]:
    power = 10 ** math.floor(math.log10(highest / 6))
    step = next(power * each for each in (1, 2, 5, 10) if power * each * 6 >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def _stroke(series: Series) -> str:
    return f'fill="none" stroke="{series.colour}" stroke-width="{series.width}" stroke-dasharray="{series.dashes}"'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{xml_text(text)}</text>'
