"""A fabric as an SVG picture, with its links coloured by their rates or by a schedule's load on them."""

from html import escape

import numpy as np

from synth.analysis.pictures.placement import HIDDEN, Placement, place
from synth.arrays import Floats, Ints
from synth.io.units import format_rate, format_size, format_time
from synth.io.wording import counted
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.naming import link_name
from synth.schedule.occupancy import link_loads
from synth.schedule.schedule import Schedule

# Evenly spaced from idle to always busy. Darker is busier, so it also reads without colour.
LOAD_COLOURS = ((221, 226, 233), (240, 208, 122), (240, 150, 62), (214, 72, 54), (128, 20, 66))
_RATE_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666")
_MARGIN, _LETTER = 24, 6.2


def load_colour(load: float) -> str:
    stops = np.linspace(0, 1, len(LOAD_COLOURS))
    return "#" + "".join(f"{round(np.interp(load, stops, channel)):02x}" for channel in np.transpose(LOAD_COLOURS))


def picture(fabric: Fabric) -> str:
    return draw(fabric, place(fabric), f"{fabric.name}: {counted(fabric.rank_count, 'rank')}")


def draw(fabric: Fabric, placed: Placement, title: str = "", loads: Floats | None = None) -> str:
    """`loads` is each link's busy share of the time. A line or a group shows its busiest link, or else its slowest."""
    pen = _RatePen(fabric) if loads is None else _LoadPen(loads)
    inside = np.where(placed.line_of == HIDDEN, placed.mark_of[fabric.link_src], HIDDEN)
    sizes = np.bincount(placed.line_of[placed.line_of != HIDDEN], minlength=len(placed.lines))
    back = fabric.links_between(fabric.link_dst, fabric.link_src)

    def tip(link: int) -> str:
        return f"{link_name(fabric, link)}: {format_rate(fabric.bandwidth[link])}{pen.remark(link)}"

    shapes = [_box(*box) for box in placed.boxes]
    corners = [placed.at + side * np.outer(placed.reach, (1, 0)) + side * placed.radius for side in (-1, 1)]
    corners += [np.reshape(box[1:], (2, 2)) for box in placed.boxes]
    crowded = len(placed.lines) > 600 or np.count_nonzero(placed.bend) > 40
    width = 1.5 if crowded else 3
    for line, link in sorted(_worst(placed.line_of, pen.stress).items(), key=lambda pair: pen.stress[pair[1]]):
        path, middle = _path(placed, line)
        corners.append(middle[None])
        dashes = ' stroke-dasharray="6 3"' * bool(back[link] < 0)
        among = f" (the {pen.worst} of {sizes[line]:,})" * bool(sizes[line] > 2)
        shapes.append(
            f'<path data-line="{line}" d="{path}" fill="none" stroke="{pen.colour(link)}" stroke-width="{width}"'
            f"{dashes}><title>{escape(tip(link) + among)}</title></path>"
        )
    within = _worst(inside, pen.stress)
    for mark, name in enumerate(placed.names):
        if mark in within:
            text = f"{name}; {pen.worst} inside: {tip(within[mark])}"
            shapes.append(_mark(placed, mark, text, pen.colour(within[mark])))
        else:
            shapes.append(_mark(placed, mark, name, None))
    note = f"Each square is a {placed.group}, numbered by its first rank and coloured by its {pen.worst} link."
    return _framed(shapes, np.concatenate(corners), title, pen.legend(), note if placed.group else "")


class _RatePen:
    worst = "slowest"

    def __init__(self, fabric: Fabric) -> None:
        self.stress = -fabric.bandwidth
        self._rates, self._places = np.unique(self.stress, return_inverse=True)

    def colour(self, link: int) -> str:
        return _RATE_COLOURS[min(int(self._places[link]), len(_RATE_COLOURS) - 1)]

    def remark(self, link: int) -> str:
        return ""

    def legend(self) -> list[tuple[str, str]]:
        keys = [(colour, format_rate(-rate)) for colour, rate in zip(_RATE_COLOURS, self._rates, strict=False)]
        if len(self._rates) > len(keys):
            keys[-1] = keys[-1][0], f"{keys[-1][1]} and slower"
        return keys


class _LoadPen:
    worst = "busiest"

    def __init__(self, loads: Floats) -> None:
        self.stress = loads

    def colour(self, link: int) -> str:
        return load_colour(self.stress[link])

    def remark(self, link: int) -> str:
        return f", busy {self.stress[link]:.0%} of the time"

    def legend(self) -> list[tuple[str, str]]:
        words = ("idle", "25%", "50%", "75%", "always busy")
        return [(load_colour(step / 4), word) for step, word in enumerate(words)]


def _worst(owner: Ints, stress: Floats) -> dict[int, int]:
    """By owner, its link under most stress."""
    order = np.argsort(-stress, kind="stable")
    owners, first = np.unique(owner[order], return_index=True)
    return {each: link for each, link in zip(owners.tolist(), order[first].tolist(), strict=True) if each != HIDDEN}


def _path(placed: Placement, line: int) -> tuple[str, Floats]:
    """A line's path, and its middle."""
    (lower, upper), bend = placed.lines[line], placed.bend[line]
    a, b = placed.at[lower].copy(), placed.at[upper].copy()
    b[0] += np.clip(a[0] - b[0], -placed.reach[upper], placed.reach[upper])
    a[0] += np.clip(b[0] - a[0], -placed.reach[lower], placed.reach[lower])
    if not bend:
        return f"M{a[0]:.0f} {a[1]:.0f}L{b[0]:.0f} {b[1]:.0f}", (a + b) / 2
    bow = (b - a)[::-1] * (-1, 1) / np.hypot(*(b - a)) * bend
    pull = (a + b) / 2 + 2 * bow
    return f"M{a[0]:.0f} {a[1]:.0f}Q{pull[0]:.0f} {pull[1]:.0f} {b[0]:.0f} {b[1]:.0f}", pull - bow


def _fitted(text: str, room: float) -> str:
    letters = int(room / _LETTER)
    return escape(text if len(text) <= letters else f"\u2026{text[len(text) - letters + 1 :]}")


def _box(name: str, left: float, top: float, right: float, bottom: float) -> str:
    size = f'x="{left:.0f}" y="{top:.0f}" width="{right - left:.0f}" height="{bottom - top:.0f}"'
    label = f'<text x="{left + 8:.0f}" y="{bottom - 8:.0f}" fill="#5b6575">{_fitted(name, right - left - 8)}</text>'
    return f'<rect {size} rx="9" fill="#f4f6f9"/>{label}'


def _mark(placed: Placement, mark: int, tip: str, colour: str | None) -> str:
    (x, y), radius, label, ink = placed.at[mark], placed.radius, placed.labels[mark], ""
    if mark >= placed.end_count:
        half = placed.reach[mark] + 12
        shape = f'<rect x="{-half:.0f}" y="-10" width="{2 * half:.0f}" height="20" rx="5" fill="#dfe6f0"'
        label = _fitted(label, 2 * half + 2)
    elif placed.group:
        shape = f'<rect x="{-radius}" y="{-radius}" width="{2 * radius}" height="{2 * radius}" rx="4" '
        shape += f'fill="{colour or "white"}"'
        ink = ' font-size="10"' + ' fill="white"' * bool(colour and int(colour[3:5], 16) < 130)
    else:
        shape = f'<circle r="{radius}" fill="white"'
    text = f'<text y="4" text-anchor="middle"{ink}>{label}</text>' if radius > 8 else ""
    head = f'<g data-mark="{mark}" transform="translate({x:.0f} {y:.0f})"><title>{escape(tip)}</title>'
    return f'{head}{shape} stroke="#465063"/>{text}</g>'


def _framed(shapes: list[str], corners: Floats, title: str, legend: list[tuple[str, str]], note: str) -> str:
    low, (wide, high) = corners.min(axis=0), np.ptp(corners, axis=0)
    top, x, around = _MARGIN + 26 * bool(title), float(_MARGIN), []
    y = top + high + 28
    for colour, word in legend:
        around.append(f'<path d="M{x:.0f} {y - 4:.0f}h22" stroke="{colour}" stroke-width="5"/>')
        around.append(f'<text x="{x + 27:.0f}" y="{y:.0f}">{word}</text>')
        x += 42 + _LETTER * len(word)
    width = max(wide, x - _MARGIN, 5.6 * len(note), 8.2 * min(len(title), 110)) + 2 * _MARGIN
    if title:
        around.append(f'<text x="{_MARGIN}" y="28" font-size="14" font-weight="bold">{escape(title)}</text>')
    if note:
        y += 20
        around.append(f'<text x="{_MARGIN}" y="{y:.0f}" fill="#5b6575">{note}</text>')
    size = f'width="{width:.0f}" height="{y + 16:.0f}" viewBox="0 0 {width:.0f} {y + 16:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11" fill="#1c2330">'
    shift = f'<g transform="translate({(width - wide) / 2 - low[0]:.0f} {top - low[1]:.0f})">'
    return "\n".join(
        [head, '<rect width="100%" height="100%" fill="white"/>', shift, *shapes, "</g>", *around, "</svg>\n"]
    )


def caption(schedule: Schedule) -> str:
    return f"{schedule.collective.name} of {format_size(schedule.collective.size)} on {schedule.fabric.name}"


def load_picture(schedule: Schedule) -> str:
    title = f"{caption(schedule)}: link time {format_time(schedule.time)}"
    return draw(schedule.fabric, place(schedule.fabric), title, link_loads(schedule))
