"""A fabric from a file in either form, or from the catalogue."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from synth.errors import InputError
from synth.files.documents import brief, check_format, read_document, suggestion, validate
from synth.files.shipped import names_a_file, shipped_descriptions, shipped_files
from synth.hardware.compact import expand
from synth.hardware.fabric import Fabric
from synth.hardware.flat import VERSION, from_flat
from synth.hardware.schema import CompactModel, Nics, Nodes

MAX_TYPE_DEPTH = 8
_FOLDER = "hardware_models"


def catalogue() -> dict[str, str]:
    """Each machine's name and a line about it."""
    return shipped_descriptions(_FOLDER)


def load_hardware(source: str | Path) -> Fabric:
    """`source` is a file, or a catalogue name with an optional node count, such as `ndv2:2`."""
    if not names_a_file(source):
        return _from_catalogue(str(source))
    path, origin = Path(source), str(source)
    document = read_document(path)
    check_format(document, "hardware", VERSION, origin, required=False)
    document = {"name": path.stem, **document}
    if _is_flat(document):
        return from_flat(document, origin)
    return expand(_compact(document, origin, path.parent, 0), origin)


def _is_flat(document: dict[str, Any]) -> bool:
    return "ranks" in document or ("nodes" not in document and "links" in document)


def _catalogue_file(name: str, place: str) -> Path:
    files = shipped_files(_FOLDER)
    by_spelling = {re.sub(r"[-_ ]", "", known): file for known, file in files.items()}
    file = by_spelling.get(re.sub(r"[-_ ]", "", name.lower()))
    if file is None:
        raise InputError(f"{place}{brief(name)} is neither a file nor in the catalogue: {suggestion(name, files)}")
    return file


def _from_catalogue(source: str) -> Fabric:
    name, colon, count = source.strip().partition(":")
    file = _catalogue_file(name, "")
    if colon and not re.fullmatch(r" *0*[1-9][0-9]{0,17}", count):
        raise InputError(f"{brief(source)}: a node count of at least 1 must follow the colon, as in {file.stem}:2")
    model = _compact(read_document(file), source, file.parent, 0)
    model.nodes[0].count = int(count or 1)
    model.name = file.stem if model.nodes[0].count == 1 else f"{file.stem}:{int(count)}"
    return expand(model, source)


def _compact(document: Any, origin: str, folder: Path, depth: int) -> CompactModel:
    """The model with each `type` replaced by what it stands for."""
    model = validate(CompactModel, document, origin)
    types: dict[str, Nodes] = {}
    for number, nodes in enumerate(model.nodes):
        if nodes.type is not None:
            if nodes.type not in types:
                types[nodes.type] = _node_type(nodes.type, f"{origin}: nodes[{number}].type: ", folder, depth)
            model.nodes[number] = _overridden(types[nodes.type], nodes)
    return model


def _node_type(name: str, place: str, folder: Path, depth: int) -> Nodes:
    if depth >= MAX_TYPE_DEPTH:
        raise InputError(f"{place}types refer to each other in a circle, or more than {MAX_TYPE_DEPTH} deep")
    file = folder / name if names_a_file(name, folder) else _catalogue_file(name, place)
    try:
        document = read_document(file)
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    check_format(document, "hardware", VERSION, str(file), required=False)
    entries = document.get("nodes")
    if _is_flat(document) or (isinstance(entries, list) and len(entries) != 1):
        raise InputError(f"{place}{name} cannot be a type: use a compact model with one entry under `nodes`")
    return _compact(document, str(file), file.parent, depth + 1).nodes[0]


def _given(section: Nodes | Nics) -> dict[str, Any]:
    return {key: getattr(section, key) for key in section.model_fields_set}


def _overridden(base: Nodes, nodes: Nodes) -> Nodes:
    nics = _given(nodes.nics)
    if "count" in nics or "serves" in nics:  # either one replaces the type's whole arrangement
        nics = {"count": None, "serves": None} | nics
    return base.model_copy(update=_given(nodes) | {"count": nodes.count, "nics": base.nics.model_copy(update=nics)})
