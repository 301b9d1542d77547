"""A TACCL sketch in this project's terms."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from synth.errors import InputError
from synth.io.documents import validate
from synth.io.schema import Count, Index


class _Inside(BaseModel):
    strategy: Literal["none", "switch", "maxmin", "minmax"] = "none"
    switches: list[list[Index]] = Field(default=[])
    switch_hyperedge_strategy: list[Literal["uc-min", "uc-max", "free"]] = Field(default=[])


class _Between(BaseModel):
    internode_conn: dict[Index, list[Index]] | Literal["direct-map", "fully-connected"] = "fully-connected"
    gpus_to_sender_rev_map: dict[Index, list[Index]] = Field(default={})


class _Hyperparameters(BaseModel):
    input_chunkup: Count | None = None


class TacclSketch(BaseModel):
    nnodes: Count
    intranode_sketch: _Inside = _Inside()
    internode_sketch: _Between = _Between()
    symmetry_offsets: list[tuple[Count, Count]] = Field(default=[])
    hyperparameters: _Hyperparameters = _Hyperparameters()


def is_taccl_sketch(document: Any) -> bool:
    return isinstance(document, Mapping) and "nnodes" in document


def translate(document: Mapping[str, Any], gpus: int, origin: str) -> dict[str, Any]:
    """`gpus` is a node's. The node count is left to the model."""
    taccl = validate(TacclSketch, document, origin)
    inside, between = taccl.intranode_sketch, taccl.internode_sketch
    rings = [
        ring for ring, rule in zip(inside.switches, inside.switch_hyperedge_strategy, strict=False) if rule == "uc-min"
    ]
    connections = between.internode_conn
    if isinstance(connections, str):
        connections = {gpu: [gpu] if connections == "direct-map" else list(range(gpus)) for gpu in range(gpus)}
    relays = [
        {"sender": sender, "receivers": receivers, "for": between.gpus_to_sender_rev_map.get(sender) or "all"}
        for sender, receivers in connections.items()
        if receivers and between != _Between()
    ]
    sketch = {
        "switch_groups": [
            {"positions": ring, "policy": "few"}
            for ring in rings[:1] + [r for r in rings[1:] if set(r) != set(rings[0])]
        ],
        "relays": relays,
        "symmetry": [_rotation(offset, group, gpus, taccl.nnodes, origin) for offset, group in taccl.symmetry_offsets],
        "chunks": taccl.hyperparameters.input_chunkup,
    }
    return {key: value for key, value in sketch.items() if value}


def _rotation(offset: int, group: int, gpus: int, nodes: int, origin: str) -> dict[str, int]:
    if group <= gpus:
        return {"shift": offset, "within": group}
    if offset % gpus == 0 and group == gpus * nodes:
        return {"rotate_hosts": offset // gpus}
    raise InputError(
        f"{origin}: symmetry_offsets: [{offset}, {group}] neither stays in a node of {gpus} GPUs nor rotates all "
        "nodes: remove it"
    )
