"""Recognises each source by its content, and puts them together as one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

from synth.errors import InputError
from synth.files.documents import parse_document, validate
from synth.files.pasted import read_pasted
from synth.hardware.fabric import Fabric
from synth.hardware.flat import MAX_RANKS, check_limit
from synth.hardware.load import fabric_of
from synth.importers import astra, graphs, nccl_xml, nvidia_smi, rocm_smi, slurm, taccl
from synth.importers.assumptions import Assumptions
from synth.importers.node import Node, assume_nics
from synth.importers.writing import listed, model_text, node_lines, quoted
from synth.sketch.taccl import TacclSketch, is_taccl_sketch

MOST_BYTES = 64 << 20
_FORMATS = (
    "`nvidia-smi topo -m`, NCCL or RCCL topology XML, `rocm-smi --showtopo`, Slurm's topology.conf, an ASTRA-sim "
    "network, GraphML, networkx node-link JSON or a TACCL topology"
)
_NODE_READERS = {"NCCL topology XML": nccl_xml, "rocm-smi": rocm_smi, "nvidia-smi topo -m": nvidia_smi}


class Imported(NamedTuple):
    text: str  # the model, as commented YAML
    fabric: Fabric
    assumptions: tuple[str, ...]


@dataclass
class _Sources:
    assumptions: Assumptions
    formats: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    wholes: list[list[str]] = field(default_factory=list)  # whole fabrics, as lines
    networks: list[slurm.Network] = field(default_factory=list)
    count: int | None = None  # from a TACCL sketch

    def add(self, source: str | Path | nx.Graph[Any]) -> None:
        if isinstance(source, nx.Graph):
            return self._add_graph(source, "the graph")
        text, origin = read_pasted(source, MOST_BYTES), str(source)
        if graphs.recognises_graphml(text):
            return self._add_graph(graphs.from_graphml(text, origin), origin)
        for name, reader in _NODE_READERS.items():
            if reader.recognises(text):
                self.formats.append(name)
                return self.nodes.append(reader.read(text, origin, self.assumptions))
        if slurm.recognises(text):
            self.formats.append("Slurm's topology.conf")
            return self.networks.append(slurm.read(text, origin, self.assumptions))
        return self._add_document(text, origin)

    def _add_graph(self, graph: nx.Graph[Any], origin: str) -> None:
        self.formats.append("a graph")
        self.wholes.append(graphs.read(graph, origin, self.assumptions))

    def _add_document(self, text: str, origin: str) -> None:
        known = any(key in text for key in ("npus_count", "gpus_per_node", "nnodes", "directed"))
        document = parse_document(_without_prompt(text), origin) if known else None
        if not isinstance(document, Mapping):
            document = {}
        if astra.recognises(document):
            self.formats.append("an ASTRA-sim network")
            self.wholes.append(astra.read(document, origin, self.assumptions))
        elif taccl.recognises(document):
            self.formats.append("a TACCL topology")
            self.nodes.append(taccl.read(document, origin, self.assumptions))
        elif is_taccl_sketch(document):
            self.count = validate(TacclSketch, document, origin).nnodes
        elif graphs.recognises_node_link(document):
            self._add_graph(graphs.from_node_link(document, origin), origin)
        else:
            raise InputError(f"{origin} describes no hardware in a format that is read: give {_FORMATS}")


def import_hardware(
    sources: Sequence[str | Path | nx.Graph[Any]], count: int | None = None, settings: Mapping[str, str] | None = None
) -> Imported:
    """Several nodes' files make a cluster of unlike nodes, and `count` repeats each."""
    found = _Sources(Assumptions(settings or {}))
    for source in sources:
        found.add(source)
    origin = ", ".join("the graph" if isinstance(source, nx.Graph) else str(source) for source in sources[:3])
    if not found.formats:
        raise InputError(
            f"{origin} is a TACCL sketch, which holds no hardware: give its topology file too. `synth solve "
            "--sketch` reads the sketch as it is"
            if sources
            else "name a file to import"
        )
    if found.wholes and (len(found.formats) > 1 or count):
        raise InputError(
            f"{origin}: a graph or an ASTRA-sim network is a whole fabric: import it alone, with no --count"
        )
    body = found.wholes[0] if found.wholes else _cluster(found, count or found.count, origin)
    found.assumptions.check_all_used()
    text = model_text(found.formats, found.assumptions, body)
    return Imported(text, fabric_of(parse_document(text, origin), origin), tuple(found.assumptions.made))


def _cluster(found: _Sources, count: int | None, origin: str) -> list[str]:
    assumptions, nodes = found.assumptions, found.nodes
    if len(found.networks) > 1 or (found.networks and count):
        raise InputError(f"{origin}: one topology.conf sets the hosts and their number: give one, and no --count")
    if not found.networks:
        check_limit((count or 1) * sum(node.gpus for node in nodes), MAX_RANKS, "ranks", origin)
        entries = [(node, f"count: {(count or 1) * len(list(run))}") for node, run in groupby(nodes)]
        several, network = (count or 1) * len(nodes) > 1, list[str]()
    else:
        hosts, network = found.networks[0]
        if len(nodes) not in (0, 1, len(hosts)):
            raise InputError(
                f"{origin}: {len(nodes)} nodes' files for {len(hosts)} hosts: give one for all, or one for each"
            )
        if not nodes and assumptions.is_set("node"):
            kind = assumptions.word("node", "", "", str)
            return ["nodes:", f"  - type: {quoted(kind)}", f"    names: {listed(map(quoted, hosts), 6)}", *network]
        if not nodes:
            assumptions.note("that a host is one rank: give a node's file too, or --set node=dgx-a100 or another type")
        names = iter(hosts)
        entries = [
            (node, f"names: {listed((quoted(next(names)) for _ in run), 6)}")
            for node, run in groupby(nodes if len(nodes) > 1 else (nodes or [Node(1)]) * len(hosts))
        ]
        several = len(hosts) > 1
    lines = ["nodes:"]
    for node, how_many in entries:
        if several and not node.nics:
            assume_nics(node, assumptions, "100 Gb/s", "NICs a node, of which the source shows none")
        lines += node_lines(node, how_many, assumptions)
    if several and not network:
        assumptions.note("that one non-blocking switch joins the nodes: give a topology.conf too, or edit `network`")
        network = ["network: switch"]
    return lines + network


def _without_prompt(text: str) -> str:
    """Blank out what stands above a pasted YAML or JSON document, keeping the line numbers."""
    lines = text.split("\n")
    for place, line in enumerate(lines):
        word = line.split(":")[0].strip()
        if line.lstrip().startswith(("{", "#", "---")) or (":" in line and word.isidentifier()):
            return "\n" * place + "\n".join(lines[place:])
    return text
