"""The keys of a traffic file."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from synth.io.schema import Count, Index, Name, OneOrMore, Section, Size, number_or_name

MOST_PARTS = 4096

# A rank's number, a range or list of numbers such as `0-7,16`, or the name of a rank or a host.
Who = Annotated[int | str, BeforeValidator(number_or_name)]
Ranks = Annotated[list[Who], Field(min_length=1), OneOrMore]

Counts = list[Index] | list[list[Index]] | list[list[list[Index]]] | list[str] | str


class Shard(Section):
    sources: Ranks = Field(alias="from")
    sinks: Ranks = Field(alias="to")
    count: Count = 1


class Part(Section):
    """One collective, on one group of ranks or on several at once."""

    collective: Name
    ranks: Ranks | None = None
    groups: Annotated[list[Ranks], Field(min_length=1, max_length=MOST_PARTS)] | None = None
    root: Who | None = None
    size: Size | None = None
    counts: Counts | None = None
    token_size: Size | None = None
    pairs: Annotated[list[tuple[Who, Who]], Field(min_length=1)] | None = None
    shards: Annotated[list[Shard], Field(min_length=1), OneOrMore] | None = None


class _TrafficHeader(Section):
    format: str | None = None
    version: int | None = None
    description: str | None = None


class TrafficFile(_TrafficHeader):
    together: Annotated[list[Part], Field(min_length=1, max_length=MOST_PARTS), OneOrMore]


class SingleTrafficFile(_TrafficHeader, Part):
    """A file that is one entry."""
