"""A fabric in a few lines."""

from __future__ import annotations

from collections import Counter

import networkx as nx
import numpy as np

from synth.files.units import format_rate, format_time
from synth.hardware.fabric import Fabric
from synth.hardware.naming import node_kinds

_MOST_ROWS = 20


def summary(fabric: Fabric) -> str:
    counts = [
        _counted(fabric.rank_count, "rank", "ranks"),
        _counted(len(fabric.hosts), "host", "hosts"),
        _counted(fabric.node_count - fabric.rank_count, "switch", "switches"),
        _counted(fabric.link_count, "directed link", "directed links"),
    ]
    lines = [f"{fabric.name}: {', '.join(counts)}"]
    for ability, able in (("multicast", fabric.can_multicast), ("reduce", fabric.can_reduce)):
        if count := int(able[fabric.rank_count :].sum()):
            lines.append(f"{_counted(count, 'switch', 'switches')} can {ability}")
    if fabric.link_count:
        lines += ["", *_link_table(fabric)]
    return "\n".join(lines)


def cut_off(fabric: Fabric) -> str:
    """Names the ranks that links do not join to rank 0 in both directions, if there are any."""
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_node(0)
    graph.add_edges_from(zip(fabric.link_src.tolist(), fabric.link_dst.tolist(), strict=True))
    joined = nx.descendants(graph, 0) & nx.ancestors(graph, 0)
    lost = [fabric.nodes[rank] for rank in range(1, fabric.rank_count) if rank not in joined]
    return f"Cut off from {fabric.nodes[0]}: {', '.join(lost[:16])}{', ...' * (len(lost) > 16)}" if lost else ""


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _link_table(fabric: Fabric) -> list[str]:
    """One row for the links that have the same figures and join the same kinds of node."""
    kinds = node_kinds(fabric)
    figures = np.stack([fabric.bandwidth, fabric.latency, fabric.overhead], axis=1)
    back = fabric.links_between(fabric.link_dst, fabric.link_src)
    duplex = (back >= 0) & (figures[back] == figures).all(axis=1)
    groups = Counter(
        (f"{kinds[src]} {'<->' if both else '->'} {kinds[dst]}", bandwidth, latency, overhead)
        for src, dst, both, (bandwidth, latency, overhead) in zip(
            fabric.link_src.tolist(), fabric.link_dst.tolist(), duplex.tolist(), figures.tolist(), strict=True
        )
        if not both or src < dst
    )
    rows = [("links", "count", "each way", "latency", "overhead")] + [
        (ends, f"{count:,}", format_rate(bandwidth), format_time(latency), format_time(overhead))
        for (ends, bandwidth, latency, overhead), count in list(groups.items())[:_MOST_ROWS]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"and {len(groups) - _MOST_ROWS:,} more kinds of link"] * (len(groups) > _MOST_ROWS)
