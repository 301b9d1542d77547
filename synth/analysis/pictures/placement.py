"""Where a picture puts a fabric: on a grid, on a circle, or in a row under tiers of switches."""

import math
from dataclasses import dataclass, field

import numpy as np

from synth.arrays import Floats, Ints
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.hardware.groups import NO_GROUP, Groups, coordinates, group_nodes, lattice_shape, span_name

HIDDEN = -1
_MOST_IN_A_ROW, _MOST_GROUPS_IN_A_ROW = 48, 32
_MOST_ON_A_PLANE, _MOST_IN_SPACE = 256, 64
_TIER = 72


@dataclass(eq=False)
class Placement:
    """A mark stands for one node or several, and a line for all links between two marks."""

    mark_of: Ints  # by node, or HIDDEN
    names: list[str]  # by mark
    labels: list[str]
    end_count: int  # the marks that hold ranks come first; those of switches follow
    group: str | None  # what each of the first stands for, if more than one rank
    line_of: Ints  # by link, or HIDDEN for one inside a mark
    lines: Ints  # by line: its two marks, the lower first
    at: Floats  # by mark: x and y
    reach: Floats  # by mark: half the width over which lines meet it
    bend: Floats  # by line: how far it bows out
    radius: float = 11.0
    boxes: list[tuple[str, float, float, float, float]] = field(default_factory=list)  # name, left, top, right, bottom


def place(fabric: Fabric) -> Placement:
    count, shape = fabric.rank_count, lattice_shape(fabric)
    fits = count <= {2: _MOST_ON_A_PLANE}.get(len(shape), _MOST_IN_SPACE if len(shape) > 2 else _MOST_IN_A_ROW)
    if fits:
        of = np.where(np.arange(fabric.node_count) < count, np.arange(fabric.node_count), NO_GROUP)
        groups = Groups(of, list(fabric.nodes[:count]), "rank", shape)
    else:
        groups = group_nodes(fabric, _MOST_IN_SPACE if len(shape) > 1 else _MOST_GROUPS_IN_A_ROW)
    tiers = _tiers(fabric, groups, by_host=fits)
    placed = _marks(fabric, groups, tiers, fits)
    if tiers:
        _in_tiers(placed, fabric, tiers)
    elif len(groups.shape) > 1 and not _small_and_dense(placed, groups.shape):
        _on_grid(placed, groups.shape)
    else:
        _on_circle(placed)
    return placed


def _tiers(fabric: Fabric, groups: Groups, by_host: bool) -> dict[int, Ints]:
    """The switches to draw, by height above the ranks. Those that only join one host's ranks lie below, at -1."""
    src, dst = np.append(fabric.link_src, fabric.link_dst), np.append(fabric.link_dst, fabric.link_src)
    depth = np.where(groups.of == NO_GROUP, -1, 0)
    while len(fresh := dst[(depth[src] >= 0) & (depth[dst] < 0)]):
        depth[fresh] = depth.max() + 1
    shown = depth > 0
    if by_host:
        hosted = fabric.host_of != NO_HOST
        leads_on = np.isin(np.arange(fabric.node_count), src[dst >= fabric.rank_count])
        depth[hosted & ~leads_on] = -1
        depth[~hosted] += depth[hosted & shown].max(initial=0)
    heights = np.unique(depth[shown]).tolist()
    above = [height for height in heights if height > 0]
    return {(above.index(h) + 1 if h > 0 else h): np.flatnonzero(shown & (depth == h)) for h in heights}


def _marks(fabric: Fabric, groups: Groups, tiers: dict[int, Ints], single: bool) -> Placement:
    mark_of, names = groups.of.copy(), list(groups.names)
    labels = [str(rank) for rank in np.unique(mark_of[: fabric.rank_count], return_index=True)[1]]
    labels += [""] * (len(names) - len(labels))
    for switches in tiers.values():
        for merged in np.array_split(switches, min(len(switches), _MOST_IN_A_ROW)):
            mark_of[merged] = len(names)
            names.append(span_name(tuple(fabric.nodes[node] for node in merged)))
            labels.append(names[-1] if fabric.host_of[merged[0]] == NO_HOST else names[-1].rpartition(".")[2])
    ends = np.sort(np.stack([mark_of[fabric.link_src], mark_of[fabric.link_dst]], axis=1), axis=1)
    drawn, line_of = (ends[:, 0] != ends[:, 1]) & (ends[:, 0] != HIDDEN), np.full(fabric.link_count, HIDDEN)
    keys, line_of[drawn] = np.unique(ends[drawn] @ (len(names), 1), return_inverse=True)
    lines = np.stack(np.divmod(keys, len(names)), axis=1)
    at, reach, bend = np.zeros((len(names), 2)), np.zeros(len(names)), np.zeros(len(lines))
    group = None if single else groups.noun
    return Placement(mark_of, names, labels, len(groups.names), group, line_of, lines, at, reach, bend)


def _small_and_dense(placed: Placement, shape: tuple[int, ...]) -> bool:
    """Lines that skip along an axis lie on one another in a grid, and apart on a circle."""
    steps = np.diff(coordinates(shape)[placed.lines], axis=1)[:, 0]
    return placed.end_count <= 16 and bool(((steps > 1) & (steps < np.subtract(shape, 1))).any())


def _on_grid(placed: Placement, shape: tuple[int, ...]) -> None:
    """Each further axis repeats the whole so far, to the side or below, whichever keeps the picture wide."""
    cells, extent = np.zeros((placed.end_count, 2)), [1.0, 1.0]
    for axis, (side, along) in enumerate(zip(shape, coordinates(shape).T, strict=True)):
        way = axis if axis < 2 else int(extent[0] > 1.5 * extent[1])
        step = extent[way] + 0.6 * (axis >= 2)
        cells[:, way] += along * step
        extent[way] += (side - 1) * step
    pitch = float(np.clip(min(1000 / extent[0], 520 / extent[1]), 32, 80))
    placed.at, placed.radius = cells * pitch, 6 if pitch < 40 and not placed.group else 12
    length = np.abs(np.diff(cells[placed.lines], axis=1)).sum(axis=(1, 2))
    placed.bend = np.where(length > 1.01, pitch * np.minimum(0.2 + 0.05 * length, 0.6), 0)


def _on_circle(placed: Placement) -> None:
    count = placed.end_count
    angle = 2 * math.pi * (np.arange(count) + 0.5) / count
    placed.at = np.stack([np.sin(angle), -np.cos(angle)], axis=1) * max(min(20 * count, 150), 5.2 * count)
    placed.radius = 14 if count <= 16 else 12


def _in_tiers(placed: Placement, fabric: Fabric, tiers: dict[int, Ints]) -> None:
    count, at = placed.end_count, placed.at
    host = np.full(len(at), NO_HOST)
    if not placed.group:
        host[placed.mark_of[placed.mark_of != HIDDEN]] = fabric.host_of[placed.mark_of != HIDDEN]
    order, pitch = np.argsort(host[:count], kind="stable"), float(np.clip(860 / count, 32 if placed.group else 26, 64))
    at[order, 0] = pitch * np.arange(count) + 20 * np.append(0, np.cumsum(np.diff(host[order]) != 0))
    placed.radius = 14 if placed.group else 11
    direct = placed.lines[:, 1] < count
    across = np.diff(at[placed.lines[direct], 0], axis=1)[:, 0]
    placed.bend[direct] = np.sign(across) * np.minimum(8 + 0.25 * np.abs(across), 110)
    done = count
    for height, switches in tiers.items():
        marks = np.unique(placed.mark_of[switches])
        at[marks, 1] = -_TIER * height
        _spread(placed, marks, done, pitch)
        done += len(marks)
    for number in np.unique(host[host != NO_HOST]).tolist():
        members = host == number
        sag = np.abs(placed.bend[members[placed.lines].all(axis=1)]).max(initial=0)
        left, right = (at[:, 0] - placed.reach)[members].min(), (at[:, 0] + placed.reach)[members].max()
        top, bottom = at[members, 1].min(), max(at[members, 1].max(), sag)
        placed.boxes.append((fabric.hosts[number], left - 19, top - 20, right + 19, bottom + 34))


def _spread(placed: Placement, marks: Ints, done: int, pitch: float) -> None:
    """Each switch is a bar over what it joins, so that its lines run straight; if bars would collide, all are short."""
    x, (lower, upper) = placed.at[:, 0], placed.lines.T
    below = [lower[(upper == mark) & (lower < done)] for mark in marks]
    spans = np.array([(x[joined].min(), x[joined].max()) if len(joined) else (0, 0) for joined in below])
    order = np.argsort(spans.sum(axis=1), kind="stable")
    if (spans[order[1:], 0] - spans[order[:-1], 1] >= pitch - 1).all():
        x[marks], placed.reach[marks] = spans.mean(axis=1), np.diff(spans, axis=1)[:, 0] / 2
        return
    room = max(x[: placed.end_count].max() / len(marks), 26)
    x[marks[order]], placed.reach[marks] = (np.arange(len(marks)) + 0.5) * room, min(room / 2 - 13, 30)
