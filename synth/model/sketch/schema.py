"""The sketch language."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from synth.io.documents import brief
from synth.io.schema import Bandwidth, Count, Index, OneOrMore, Section, Size, number_or_name

VERSION = 1
MAX_ENTRIES = 1024  # under one key

# A position, `all`, or the name of a rank, a host or a switch.
Role = Annotated[int | str, PlainValidator(number_or_name)]
Roles = Annotated[list[Role], Field(min_length=1), OneOrMore]
_Entries = Field(max_length=MAX_ENTRIES)


class Pairs(Section):
    """Ordered pairs of ranks."""

    senders: Roles = Field(["all"], alias="from")
    receivers: Roles = Field(["all"], alias="to")
    hosts: Literal["same", "different", "any"] | None = None  # by default `same`, or `any` if a name is used
    both_ways: bool | None = None  # by default false of pairs and true of a link


class Keep(Pairs):
    direct: bool = False
    min_bandwidth: Bandwidth | None = None


class Forbid(Pairs):
    link: tuple[Role, Role] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        pair_keys = self.model_fields_set & {"senders", "receivers", "hosts"}
        if bool(pair_keys) == (self.link is not None):
            raise ValueError("give either `link`, or `from`, `to` and `hosts`")
        return self


class Relay(Section):
    sender: Roles
    receivers: Roles = Field(["all"])  # or `same`: the sender's position
    owners: Roles = Field(["all"], alias="for")  # or `self`


class SwitchGroup(Section):
    positions: list[Index] = Field(min_length=2)  # in ring order
    policy: Literal["few", "many"]

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(set(self.positions)) < len(self.positions):
            raise ValueError("a position is listed twice: list each once")
        return self


class Rotation(Section):
    rotate_hosts: Count | None = None
    shift: Count | None = None
    within: Count | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.rotate_hosts is None) == (self.shift is None) or (self.within and not self.shift):
            raise ValueError("give either `rotate_hosts`, or `shift` with an optional `within`")
        return self


class Stop(Section):
    rank: Role
    hosts_ahead: Index = 0


def _rank_alone(value: Any) -> Any:
    return value if isinstance(value, dict) else {"rank": value}


class Pin(Section):
    path: list[Annotated[Stop, BeforeValidator(_rank_alone)]] = Field(min_length=2)


def _same_position(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lower().replace("_", "-") != "same-position":
        raise ValueError(f"expected same-position, or an entry with a `sender`, not {brief(value)}")
    return {"sender": "all", "receivers": "same"}


class Sketch(Section):
    format: str = "synth-sketch"
    version: int = VERSION
    description: str = ""
    keep: Annotated[list[Keep], _Entries, OneOrMore] = Field([])
    forbid: Annotated[list[Forbid], _Entries, OneOrMore] = Field([])
    relays: Annotated[list[Annotated[Relay, BeforeValidator(_same_position)]], _Entries, OneOrMore] = Field([])
    switch_policy: Literal["few", "many"] = "many"
    switch_groups: Annotated[list[SwitchGroup], _Entries, OneOrMore] = Field([])
    symmetry: Annotated[list[Rotation], Field(max_length=16), OneOrMore] = Field([])
    nvls: bool = True
    collnet: bool = True
    chunks: Count | None = None
    size: Size | None = None
    longest_path: Count | None = None
    pin: Annotated[list[Pin], _Entries, OneOrMore] = Field([])
