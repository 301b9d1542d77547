"""A fabric as an SVG picture: hosts as boxes, outer switches in rows above them."""

from __future__ import annotations

import math
from html import escape

import networkx as nx
import numpy as np

from synth.arrays import Floats
from synth.files.units import format_rate
from synth.hardware.fabric import NO_HOST, Fabric
from synth.hardware.faults import apply_faults

MOST_RANKS = 128  # more would be a blur
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666")
_MARGIN, _ROW = 30, 80


def picture(whole: Fabric) -> str:
    fabric = whole
    title = f"{whole.name}: {whole.rank_count:,} ranks"
    if whole.rank_count > MOST_RANKS:
        fabric = apply_faults(whole, [("the picture", f"keep 0-{MOST_RANKS - 1}")])
        title += f", of which the first {MOST_RANKS} are shown"
    at, boxes = _places(fabric)
    rates = sorted(set(fabric.bandwidth.tolist()), reverse=True)
    colours = {rate: _COLOURS[min(place, len(_COLOURS) - 1)] for place, rate in enumerate(rates)}
    drawn = np.bincount(np.append(fabric.link_src, fabric.link_dst), minlength=fabric.node_count) > 0
    drawn[: fabric.rank_count] = True
    width, bottom = np.maximum(at[drawn].max(axis=0) + 2 * _MARGIN, (480, 0))
    shapes = [f'<text x="{_MARGIN}" y="24" font-size="15" font-weight="bold">{escape(title)}</text>', *boxes]
    shapes += _links(fabric, at, colours)
    shapes += [_node(fabric, node, *at[node]) for node in np.flatnonzero(drawn).tolist()]
    for row, rate in enumerate(rates[: len(_COLOURS)]):
        y, more = bottom + 18 * row, " and slower" * (row == len(_COLOURS) - 1 < len(rates) - 1)
        shapes.append(f'<path d="M{_MARGIN} {y:.0f}h30" stroke="{colours[rate]}" stroke-width="3"/>')
        shapes.append(f'<text x="{_MARGIN + 38}" y="{y + 4:.0f}">{format_rate(rate)}{more}</text>')
    size = f'width="{width:.0f}" height="{bottom + 18 * len(rates[: len(_COLOURS)]) + 10:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def _places(fabric: Fabric) -> tuple[Floats, list[str]]:
    graph: nx.Graph[int] = nx.empty_graph(fabric.node_count)
    graph.add_edges_from(zip(fabric.link_src.tolist(), fabric.link_dst.tolist(), strict=True))
    at = np.zeros((fabric.node_count, 2))
    if (fabric.host_of[: fabric.rank_count] == NO_HOST).any():
        shown = graph.subgraph([node for node in graph if node < fabric.rank_count or graph.degree[node]][:400])
        side = 120 + 70 * math.sqrt(len(shown))
        for node, place in nx.spring_layout(shown, seed=0, iterations=400).items():
            at[node] = (np.asarray(place) + 1) / 2 * side + 2 * _MARGIN
        return at, []
    depth = nx.multi_source_dijkstra_path_length(graph, set(np.flatnonzero(fabric.host_of != NO_HOST).tolist()))
    levels = max(depth.values())
    side = 90 + 15 * min(int(np.bincount(fabric.host_of[fabric.host_of != NO_HOST]).max()), 50)
    columns, boxes = min(len(fabric.hosts), max(4, math.isqrt(len(fabric.hosts)))), []
    for host, name in enumerate(fabric.hosts):
        row, column = divmod(host, columns)
        x, y = _MARGIN + column * (side + 16), 50 + _ROW * levels + row * (side + 16)
        boxes.append(f'<rect x="{x}" y="{y:.0f}" width="{side}" height="{side}" rx="8" fill="#f3f3f3"/>')
        boxes.append(f'<text x="{x + 6}" y="{y + 14:.0f}">{escape(name)}</text>')
        nodes = np.flatnonzero(fabric.host_of == host)
        switches = nodes[nodes >= fabric.rank_count]
        for ring, radius in ((fabric.ranks_of(host), 0.4), (switches, 0.22 * (len(switches) > 1))):
            angle = 2 * np.pi * (np.arange(len(ring)) + 0.5) / max(len(ring), 1)
            at[ring] = np.stack([np.sin(angle), -np.cos(angle)], axis=1) * radius * side + (x + side / 2, y + side / 2)
    for level in range(1, int(levels) + 1):
        tier = [node for node in sorted(depth) if depth[node] == level]
        at[tier, 0] = _MARGIN + (np.arange(len(tier)) + 0.5) * columns * (side + 16) / len(tier)
        at[tier, 1] = 70 + _ROW * (levels - level)
    return at, boxes


def _links(fabric: Fabric, at: Floats, colours: dict[float, str]) -> list[str]:
    back, lines = fabric.links_between(fabric.link_dst, fabric.link_src), []
    for link, (src, dst, rate) in enumerate(zip(fabric.link_src, fabric.link_dst, fabric.bandwidth, strict=True)):
        duplex = back[link] >= 0 and fabric.bandwidth[back[link]] == rate
        if not duplex or src < dst:
            tip = escape(f"{fabric.nodes[src]} {'<->' if duplex else '->'} {fabric.nodes[dst]}: {format_rate(rate)}")
            dashes = "" if duplex else ' stroke-dasharray="5 3"'
            lines.append(
                f'<path d="M{at[src, 0]:.0f} {at[src, 1]:.0f}L{at[dst, 0]:.0f} {at[dst, 1]:.0f}" '
                f'stroke="{colours[rate]}" stroke-width="1.6" opacity="0.8"{dashes}><title>{tip}</title></path>'
            )
    return lines


def _node(fabric: Fabric, node: int, x: float, y: float) -> str:
    name = fabric.nodes[node]
    if node < fabric.rank_count:
        label, shape = str(node), '<circle r="11" fill="white" stroke="#222"/>'
    else:
        label = (name if fabric.host_of[node] == NO_HOST else name.rpartition(".")[2])[:16]
        half = 5 + 3.2 * len(label)
        shape = f'<rect x="{-half:.0f}" y="-9" width="{2 * half:.0f}" height="18" rx="3" fill="#ffe9b3" stroke="#222"/>'
    text = f'<text y="4" text-anchor="middle">{escape(label)}</text>'
    return f'<g transform="translate({x:.0f} {y:.0f})"><title>{escape(name)}</title>{shape}{text}</g>'
