"""ASTRA-sim's analytical network: a shape, a size, a rate and a latency for each dimension."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from synth.errors import InputError
from synth.files.documents import brief, suggestion
from synth.importers.assumptions import Assumptions
from synth.importers.writing import marked, time_text

_KINDS = {"ring": "ring", "fullyconnected": "full-mesh", "switch": "switch"}
_KEYS = ("topology", "npus_count", "bandwidth", "latency")


def recognises(document: Mapping[str, Any]) -> bool:
    return "npus_count" in document


def read(document: Mapping[str, Any], origin: str, assumptions: Assumptions) -> list[str]:
    columns = [document.get(key) if isinstance(document.get(key), list) else [document.get(key)] for key in _KEYS]
    lists = [column or [] for column in columns]
    for key, column in zip(_KEYS, lists, strict=True):
        if len(column) != len(lists[0]) or not column:
            raise InputError(
                f"{origin}: `{key}` has {len(column)} entries for {len(lists[0])} dimensions: give one for each"
            )
    overhead = assumptions.time("overhead", "0.1 us", "of each link; ASTRA-sim has none, so set 0 to match it")
    lines = []
    for axis, (shape, *numbers) in enumerate(zip(*lists, strict=True)):
        if str(shape).lower() not in _KINDS:
            raise InputError(
                f"{origin}: topology[{axis}] is {brief(shape)}: "
                f"{suggestion(str(shape), ['Ring', 'FullyConnected', 'Switch'])}"
            )
        size, rate, latency = (
            _number(value, f"{origin}: {key}[{axis}]") for key, value in zip(_KEYS[1:], numbers, strict=True)
        )
        figures = f"bandwidth: {rate:.10g} GiB/s, latency: {latency:.10g} ns, overhead: {time_text(overhead)}"
        lines.append(marked(f"  - {{kind: {_KINDS[str(shape).lower()]}, size: {size:.15g}, {figures}}}", overhead))
    boxed = len(lines) > 1 and str(lists[0][0]).lower() == "switch"
    return ["# ASTRA-sim takes a GB as 2^30 bytes.", *["host_dimensions: 1"] * boxed, "dimensions:", *lines]


def _number(value: Any, place: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{place} is {brief(value)}: put a number there")
    return number
