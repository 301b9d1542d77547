"""The compact form of a model: kinds of node, how many of each, and the network between them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from synth.files.schema import Bandwidth, Count, Index, Name, OneOrMore, Seconds, Section, number_or_name
from synth.hardware.flat import MAX_RANKS, Figures, Header

# A part of a node: a GPU by its position, or a switch by its name.
Part = Annotated[int | str, PlainValidator(number_or_name)]


class NodeSwitch(Section):
    name: Name
    gpus: Figures | None = None  # a link like this to every GPU of the node
    multicast: bool = False
    reduce: bool = False


class NodeLinks(Figures):
    pairs: list[tuple[Part, Part]] = Field(min_length=1)
    bidirectional: bool = True


class Nics(Section):
    count: Annotated[Index, Field(le=MAX_RANKS)] | None = None
    serves: list[Annotated[list[Part], Field(min_length=1), OneOrMore]] | None = None  # by NIC
    bandwidth: Bandwidth | None = None
    latency: Seconds = 0.0
    overhead: Seconds = 0.0
    pcie: Figures | None = None  # the link from a GPU to its NIC


def _count_alone(value: Any) -> Any:
    return {"count": value} if isinstance(value, int | str) else value


class Nodes(Section):
    """`count` nodes of one kind. Any other key that is given overrides that of `type`."""

    type: Name | None = None
    count: Annotated[Count, Field(le=MAX_RANKS)] = 1
    gpus: Annotated[Count, Field(le=MAX_RANKS)] | None = None
    switches: Annotated[list[NodeSwitch], OneOrMore] = Field(default_factory=list)
    links: Annotated[list[NodeLinks], OneOrMore] = Field(default_factory=list)
    nics: Annotated[Nics, BeforeValidator(_count_alone)] = Field(default_factory=Nics)


class Network(Section):
    kind: Literal["switch"] = "switch"
    multicast: bool = False
    reduce: bool = False


def _kind_alone(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


class CompactModel(Header):
    nodes: Annotated[list[Nodes], Field(min_length=1, max_length=MAX_RANKS), OneOrMore]
    network: Annotated[Network, BeforeValidator(_kind_alone)] = Field(default_factory=Network)
