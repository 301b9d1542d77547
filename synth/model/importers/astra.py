"""ASTRA-sim's analytical network: a shape, a size, a rate and a latency for each dimension."""

import math
from collections.abc import Mapping
from typing import Any

from synth.errors import InputError
from synth.io.documents import brief, suggestion
from synth.model.importers.assumptions import Assumptions
from synth.model.importers.writing import marked, time_text

_KINDS = {"ring": "ring", "fullyconnected": "full-mesh", "alltoall": "full-mesh", "switch": "switch"}
_KEYS = ("topology", "npus_count", "bandwidth", "latency")
_OLD_KEYS = ("topologies-per-dim", "units-count", "link-bandwidth", "link-latency")  # of ASTRA-sim 1
_OLD_EXTRAS = ("links-count", "nic-latency", "router-latency")


def recognises(document: Mapping[str, Any]) -> bool:
    return "npus_count" in document or "link-bandwidth" in document


def read(document: Mapping[str, Any], origin: str, assumptions: Assumptions) -> list[str]:
    old = "npus_count" not in document
    keys = [*_OLD_KEYS, *(key for key in _OLD_EXTRAS if key in document)] if old else _KEYS
    if old and keys[0] not in document:
        raise InputError(f"{origin} is ASTRA-sim 1 JSON with no `{keys[0]}`: list each dimension's shape there")
    lists = [value if isinstance(value := document.get(key), list) else [value] for key in keys]
    if old and "dimensions-count" in document:
        count = int(_number(document["dimensions-count"], f"{origin}: dimensions-count"))
        lists = [column[:count] for column in lists]
    for key, column in zip(keys, lists, strict=True):
        if len(column) != len(lists[0]) or not column:
            raise InputError(
                f"{origin}: `{key}` has {len(column)} entries for {len(lists[0])} dimensions: give one for each"
            )
    overhead = assumptions.time("overhead", "0.1 us", "of each link; ASTRA-sim has none, so set 0 to match it")
    lines = []
    for axis, (shape, *values) in enumerate(zip(*lists, strict=True)):
        if not (kind := _KINDS.get(str(shape).lower())):
            raise InputError(
                f"{origin}: {keys[0]}[{axis}] is {brief(shape)}: "
                f"{suggestion(str(shape), ['Ring', 'FullyConnected', 'Switch'])}"
            )
        numbers = {key: _number(value, f"{origin}: {key}[{axis}]") for key, value in zip(keys[1:], values, strict=True)}
        size, rate, latency = (numbers[key] for key in keys[1:4])
        # A chip's links are dealt out over its neighbours, and a message passes two NICs and any router.
        peers = max(1, {"ring": min(2, size - 1), "full-mesh": size - 1}.get(kind, 1))
        if not (parallel := numbers.get("links-count", peers) // peers):
            raise InputError(f"{origin}: links-count[{axis}] is too few for {peers:g} neighbours: give one for each")
        nic, router = numbers.get("nic-latency", 0), numbers.get("router-latency", 0)
        latency += nic + router / 2 if kind == "switch" else 2 * nic
        figures = f"bandwidth: {rate * parallel:.10g} {'GB' if old else 'GiB'}/s, latency: {latency:.10g} ns"
        line = f"  - {{kind: {kind}, size: {size:.15g}, {figures}, overhead: {time_text(overhead)}}}"
        lines.append(marked(line, overhead))
    has_hosts = len(lines) > 1 and str(lists[0][0]).lower() == "switch"
    unit = ["# ASTRA-sim takes a GB as 2^30 bytes."] * (not old)
    return [*unit, *["host_dimensions: 1"] * has_hosts, "dimensions:", *lines]


def _number(value: Any, place: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{place} is {brief(value)}: put a number there")
    return number
