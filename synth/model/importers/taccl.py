"""TACCL's topology files. A beta there is the microseconds for one chunk of the size in the file's name."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from synth.errors import InputError
from synth.io.documents import validate
from synth.io.units import parse_size
from synth.model.hardware.load import load_hardware
from synth.model.importers.assumptions import Assumptions, Figure
from synth.model.importers.node import Node, Wire, add_gpu_switch, share_nics

_SLOWEST_LINK = 8e9  # a node's best link is faster, unless the costs were scaled
_Cost = Annotated[float, Field(ge=0, le=1e12)]
_Beta = Annotated[float, Field(ge=1e-9, le=1e12)]


class _TacclTopology(BaseModel):
    name: str = ""
    gpus_per_node: int = Field(ge=1, le=256)
    alpha: _Cost
    node_betas_list: list[_Beta] = Field([])
    links: list[list[Annotated[int, Field(ge=0, le=1000)]]] | None = None  # by receiver, then sender
    betas: list[list[_Cost]] | None = None
    nics_per_node: int = Field(0, ge=-1, le=256)
    remote_alpha: float = Field(0, ge=-1, le=1e12)
    remote_beta: float = Field(0, ge=-1, le=1e12)


def recognises(document: Mapping[str, Any]) -> bool:
    return "gpus_per_node" in document


def read(document: Mapping[str, Any], origin: str, assumptions: Assumptions) -> Node:
    topology = validate(_TacclTopology, document, origin)
    chunk, betas = _chunk_bytes(topology, origin, assumptions), _betas(topology, origin)
    fastest = chunk / min([*betas.values(), *topology.node_betas_list], default=1e-9) * 1e6
    likely = next((scale for scale in (1, 10, 100, 1000) if fastest * scale >= _SLOWEST_LINK), 1)
    scale = Figure(1.0)
    if likely > 1 or assumptions.is_set("scale"):
        scale = assumptions.number(
            "scale", likely, "what the file's costs were multiplied by, to survive rounding", 0.01
        )

    def rate(beta: float) -> Figure:
        exact = chunk / beta * 1e6 * scale.value
        return Figure(round(exact, -9) if exact >= _SLOWEST_LINK else exact, scale.assumed)  # betas have few digits

    inside, between = (
        Figure(max(a, 0) * 1e-6 / scale.value, scale.assumed) for a in (topology.alpha, topology.remote_alpha)
    )
    node = Node(topology.gpus_per_node, overheads=(inside, between))
    if topology.links is not None:
        node.wires = [
            Wire(a, b, rate(beta), betas.get((b, a)) == beta)
            for (a, b), beta in betas.items()
            if a < b or betas.get((b, a)) != beta
        ]
    elif len(topology.node_betas_list) == 1:
        assumptions.note("that one switch joins the GPUs, as in TACCL's DGX2 and HubAndSpoke, which have one beta")
        add_gpu_switch(node, "nvswitch", dict.fromkeys(range(node.gpus), rate(topology.node_betas_list[0])), False)
    elif len(topology.node_betas_list) == 2 and node.gpus == 8:
        assumptions.note("that the GPUs are wired as in TACCL's NDv2, which has two betas")
        wiring, (double, single) = load_hardware("ndv2"), map(rate, sorted(topology.node_betas_list))
        links = zip(
            wiring.link_src.tolist(), wiring.link_dst.tolist(), wiring.bandwidth > wiring.bandwidth.min(), strict=True
        )
        node.wires = [Wire(a, b, double if is_double else single) for a, b, is_double in links if a < b]
    else:
        raise InputError(f"{origin} does not say how the GPUs are wired: add `links` and `betas` matrices")
    if topology.nics_per_node > 0 and topology.remote_beta >= 1e-9:
        port = rate(topology.remote_beta)
        share_nics(
            node, topology.nics_per_node, assumptions.stated("nic", port.value) if assumptions.is_set("nic") else port
        )
    return node


def _chunk_bytes(topology: _TacclTopology, origin: str, assumptions: Assumptions) -> int:
    if assumptions.is_set("chunk"):
        return assumptions.word("chunk", "", "", parse_size)
    if sizes := re.findall(r"(?<![\d.])(\d{1,6}) ?([KMG]?)B(?![A-Z])", topology.name.upper()):
        return parse_size("".join(sizes[-1]))
    raise InputError(f"{origin}: the betas are for a chunk size that the `name` does not give: pass --set chunk=1MiB")


def _betas(topology: _TacclTopology, origin: str) -> dict[tuple[int, int], float]:
    """By sender and receiver, for all of a pair's links together."""
    if topology.links is None:
        return {}
    count, links, betas = topology.gpus_per_node, topology.links, topology.betas or []
    if any(len(rows) != count or any(len(row) != count for row in rows) for rows in (links, betas)):
        raise InputError(f"{origin}: `links` and `betas` must each be {count} rows of {count}")
    pairs = [(src, dst) for src in range(count) for dst in range(count) if src != dst and links[dst][src]]
    if any(betas[dst][src] < 1e-9 for src, dst in pairs):
        raise InputError(f"{origin}: a link has a beta of 0: give its cost")
    return {(src, dst): betas[dst][src] / links[dst][src] for src, dst in pairs}
