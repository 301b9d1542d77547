"""GraphML, and networkx graphs in memory or as node-link JSON."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any
from xml.etree.ElementTree import tostring

import networkx as nx

from synth.errors import InputError
from synth.io.documents import brief
from synth.io.markup import parse_xml
from synth.io.units import parse_bandwidth, parse_time
from synth.model.hardware.flat import LEAST_BANDWIDTH, MAX_LINKS, MOST_SECONDS, check_limit
from synth.model.importers.assumptions import Assumptions, Figure
from synth.model.importers.writing import delays, figures_text, listed, marked, quoted

_RATE_KEYS = ("bandwidth", "capacity", "bw")
# networkx reports a malformed file with whichever error its code meets first.
_MALFORMED = (nx.NetworkXError, LookupError, TypeError, ValueError, AttributeError, OverflowError)


def recognises_graphml(text: str) -> bool:
    return re.search(r"<graphml[\s>]", text) is not None


def recognises_node_link(document: Mapping[str, Any]) -> bool:
    return "nodes" in document and "directed" in document


def from_graphml(text: str, origin: str) -> nx.Graph[Any]:
    root = parse_xml(text, "graphml", origin)
    if not root.tag.startswith("{"):
        root.set("xmlns", "http://graphml.graphdrawing.org/xmlns")
    return _parsed(lambda: nx.parse_graphml(tostring(root, "unicode")), origin)


def from_node_link(document: Mapping[str, Any], origin: str) -> nx.Graph[Any]:
    edges = "edges" if "edges" in document else "links"
    return _parsed(lambda: nx.node_link_graph(dict(document), edges=edges), origin)


def _parsed(parse: Callable[[], nx.Graph[Any]], origin: str) -> nx.Graph[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse()
    except _MALFORMED as error:
        raise InputError(
            f"{origin} is not a graph that networkx can read ({brief(str(error))}): save it again"
        ) from None


def read(graph: nx.Graph[Any], origin: str, assumptions: Assumptions) -> list[str]:
    check_limit(graph.number_of_edges(), MAX_LINKS, "links", origin)
    ranks, switches, hosts = [], [], dict[str, list[str]]()
    for node, given in graph.nodes(data=True):
        data, name = _with_defaults(graph, "node", given), quoted(_name(node))
        host = None if data.get("host") in (None, "") else quoted(_name(data["host"]))
        if "switch" in (str(data.get(key)).lower() for key in ("kind", "type", "role")) or _is_true(data.get("switch")):
            keys = [f"name: {name}", *([f"host: {host}"] if host else [])]
            switches.append(
                ", ".join(keys + [f"{key}: true" for key in ("multicast", "reduce") if _is_true(data.get(key))])
            )
        else:
            ranks.append(name)
            if host:
                hosts.setdefault(host, []).append(name)
    lines = [f"ranks: {listed(ranks, 2)}", *["hosts:"] * bool(hosts)]
    lines += [f"  {host}: {listed(members, 4)}" for host, members in hosts.items()]
    lines += [*["switches:"] * bool(switches), *(f"  - {{{switch}}}" for switch in switches)]
    links = _links(graph, origin, assumptions)
    return [*lines, *["links:"] * bool(links), *links]


def _links(graph: nx.Graph[Any], origin: str, assumptions: Assumptions) -> list[str]:
    """Parallel edges become one link with the summed bandwidth."""
    merged: dict[tuple[Any, Any], tuple[Figure, Figure, Figure]] = {}
    for a, b, given in graph.edges(data=True):
        data = _with_defaults(graph, "edge", given)
        try:
            rate = _rate(next((data[key] for key in _RATE_KEYS if key in data), None), assumptions)
            latency, overhead = (_time(key, data.get(key), assumptions) for key in ("latency", "overhead"))
        except InputError as error:
            raise InputError(f"{origin}: the edge from {brief(a)} to {brief(b)}: {error}") from None
        if a != b:
            earlier = merged[a, b][0] if (a, b) in merged else Figure(0.0)
            merged[a, b] = Figure(rate.value + earlier.value, rate.assumed | earlier.assumed), latency, overhead
    one_way = ", bidirectional: false" * graph.is_directed()
    return [
        marked(f"  - {{src: {quoted(_name(a))}, dst: {quoted(_name(b))}, {figures_text(*figures)}{one_way}}}", *figures)
        for (a, b), figures in merged.items()
    ]


def _rate(value: Any, assumptions: Assumptions) -> Figure:
    if value is None:
        return assumptions.rate("bandwidth", "25 GB/s", "of an edge with no `bandwidth`")
    rate = parse_bandwidth(value)
    if rate >= LEAST_BANDWIDTH and not (_is_bare(value) and assumptions.is_set("bandwidth-unit")):
        return Figure(rate)
    return assumptions.rate("bandwidth-unit", "1 GB/s", "what a bare 1 means in a bandwidth").times(rate)


def _time(key: str, value: Any, assumptions: Assumptions) -> Figure:
    if value is None:
        return delays(assumptions)[key == "overhead"]
    seconds = parse_time(value)
    if not _is_bare(value) or (seconds < MOST_SECONDS / 100 and not assumptions.is_set("time-unit")):
        return Figure(seconds)
    return assumptions.time("time-unit", "1 us", "what a bare 1 means in a latency or an overhead").times(seconds)


def _is_bare(value: Any) -> bool:
    return not str(value).strip()[-1:].isalpha()


def _with_defaults(graph: nx.Graph[Any], kind: str, data: Mapping[Any, Any]) -> dict[str, Any]:
    defaults = graph.graph.get(f"{kind}_default") if isinstance(graph.graph, dict) else None
    return {
        str(key).lower(): value for key, value in {**(defaults if isinstance(defaults, dict) else {}), **data}.items()
    }


def _name(node: Any) -> str:
    return "-".join(map(str, node)) if isinstance(node, tuple) else str(node)


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "1")
