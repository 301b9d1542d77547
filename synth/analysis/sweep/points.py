"""From the values that a sweep varies to the problem at each of its points."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from synth.analysis.sweep.random_faults import KINDS, check_parts
from synth.errors import InputError
from synth.io.arguments import optional, whole_number
from synth.io.documents import brief, suggestion
from synth.io.units import parse_size
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.faults import apply_faults
from synth.model.hardware.load import fabric_of, model_document
from synth.model.sketch.load import load_sketch, resolve_sketch
from synth.model.sketch.rules import Rules
from synth.model.traffic.load import load_traffic

MOST_POINTS = 1024
OWN = ("hardware", "collective", "size", "chunks", "sketch", "root")
_KEYS = re.compile(r"[A-Za-z_]\w*(\[\d{1,9}\]|\.\w+)*", re.ASCII)


@dataclass(frozen=True, eq=False)
class SweepPoint:
    values: dict[str, Any]  # of the parameters, as a table shows them
    fabric: Fabric  # before its random faults
    collective: Collective
    rules: Rules
    chunks: int | None
    random_faults: dict[str, int]  # how many of each kind


def points_of(fixed: Mapping[str, Any], vary: Mapping[str, Sequence[Any]], faults: Sequence[str]) -> list[SweepPoint]:
    """Every combination of the values. `fixed` has the arguments that `OWN` names."""
    if (count := math.prod(map(len, vary.values()))) > MOST_POINTS:
        raise InputError(f"this sweep has {count:,} points, past the limit of {MOST_POINTS:,}: give fewer values")
    points = []
    for places in product(*(range(len(values)) for values in vary.values())):
        given = {name: values[at] for (name, values), at in zip(vary.items(), places, strict=True)}
        shown = {name: _shown(name, value, at) for (name, value), at in zip(given.items(), places, strict=True)}
        try:
            points.append(_point(shown, dict(fixed) | given, faults))
        except InputError as error:
            raise InputError(f"{f'with {described(shown)}: ' * bool(shown)}{error}") from None
        if any(shown == other.values for other in points[:-1]):
            raise InputError(f"the sweep has {described(shown)} twice: give each value once")
    return points


def described(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _shown(name: str, value: Any, place: int) -> Any:
    if name == "size":
        return parse_size(value)
    if isinstance(value, str | int | float | Path | None):
        return value if isinstance(value, int | float) else str(value or "none")
    label = (
        value.get("name") or value.get("description") if isinstance(value, Mapping) else getattr(value, "name", None)
    )
    return f"{place}: {label}" if label else place


def _point(shown: dict[str, Any], given: dict[str, Any], faults: Sequence[str]) -> SweepPoint:
    hardware, collective, size, chunks, sketch, root = (given.pop(name) for name in OWN)
    random_faults = {kind: whole_number(kind, given.pop(kind), 0) for kind in KINDS if kind in given}
    in_sketch = {name.removeprefix("sketch."): given.pop(name) for name in list(given) if name.startswith("sketch.")}
    fabric = apply_faults(_fabric(hardware, given), [("--fault", line) for line in faults])
    check_parts(fabric, random_faults)
    rules = Rules() if sketch in (None, "none") else load_sketch(sketch, fabric)
    if in_sketch:
        rules = resolve_sketch(_with_keys(dict(rules.document or {}), in_sketch), fabric, rules.origin)
    rules = rules.yielding_to(size := None if size is None else parse_size(size), chunks)
    wanted = load_traffic(collective, fabric, size or rules.size, root=root)
    return SweepPoint(shown, fabric, wanted, rules, optional("chunks", chunks, 1) or rules.chunks, random_faults)


def _fabric(hardware: Any, keys: dict[str, Any]) -> Fabric:
    if callable(hardware):
        hardware, keys = hardware(**keys), {}
    if isinstance(hardware, Fabric):
        if keys:
            raise InputError("a loaded fabric has no keys to vary: give its file, its catalogue name or a mapping")
        return hardware
    document, origin, folder = model_document(hardware)
    if "nodes" in keys and "nodes" not in document:
        raise InputError(f"{origin} has no `nodes`: vary `dimensions.size`, or `hardware`")
    known = [*OWN, "algorithm", *KINDS, *document, "network", "profile", "nvlink_domains"]
    for name in keys:
        if name not in known and not re.search(r"[.\[]", name):
            raise InputError(
                f"{brief(name)} is no parameter, and no key at the top of the model: {suggestion(name, known)}"
            )
    keys = {"nodes[0].count" if name == "nodes" else name: value for name, value in keys.items()}
    return fabric_of(_with_keys(document, keys), origin, folder)


def _with_keys(document: dict[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    document = copy.deepcopy(document)
    for name, value in keys.items():
        if not _KEYS.fullmatch(name):
            raise InputError(f"{brief(name)} is no path of keys: write it as in network.tiers[0].oversubscription")
        _set(document, re.findall(r"\w+", name), value)
    return document


def _set(holder: Any, path: list[str], value: Any) -> None:
    """A key applies to every item of a list. What is no key of the format is left for its reader to refuse."""
    step, *rest = path
    if isinstance(holder, list) and not step.isdecimal():
        for item in holder:
            _set(item, path, value)
    elif isinstance(holder, list) and int(step) < len(holder):
        if rest:
            _set(holder[int(step)], rest, value)
        else:
            holder[int(step)] = value
    elif isinstance(holder, dict) and step == "0" and rest:  # a list of one may be written as just that item
        _set(holder, rest, value)
    elif not isinstance(holder, dict) or step.isdecimal():
        raise InputError(f"{brief(holder)} has no part {brief(step)}: write that part out in the file")
    elif rest:
        _set(holder.setdefault(step, {}), rest, value)
    else:
        holder[step] = value
