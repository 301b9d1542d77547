"""The keys of a training step's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from synth.errors import InputError
from synth.io.arguments import plain
from synth.io.documents import brief, check_format, read_document, suggestion, validate
from synth.io.schema import Count, Name, OneOrMore, Section, Size
from synth.model.collective.standard import canonical_name

VERSION = 1
MOST_AXES = 6
MOST_CALLS = 16  # on one axis
COLLECTIVES = ("allreduce", "allgather", "reducescatter", "alltoall", "permute")


def _collective(value: Any) -> str:
    if (name := canonical_name(str(value))) not in COLLECTIVES:
        raise ValueError(f"an axis cannot run {brief(value)}: {suggestion(name, COLLECTIVES)}")
    return name


class AxisCall(Section):
    """A collective that every group along the axis runs at once, `count` times per step."""

    collective: Annotated[str, BeforeValidator(_collective)]
    size: Size
    count: Annotated[Count, Field(le=10**9)] = 1


class MeshAxis(Section):
    name: Name
    size: Count
    collectives: Annotated[list[AxisCall], Field(max_length=MOST_CALLS), OneOrMore] = Field(default_factory=list)


class StepFile(Section):
    """The last axis changes fastest: its groups are consecutive ranks."""

    format: str | None = None
    version: int | None = None
    description: str | None = None
    axes: Annotated[list[MeshAxis], Field(min_length=1, max_length=MOST_AXES), OneOrMore]


def load_axes(step: str | Path | Mapping[str, Any], rank_count: int) -> list[MeshAxis]:
    document, origin = (plain(step), "the step") if isinstance(step, Mapping) else (read_document(step), str(step))
    check_format(document, "step", VERSION, origin, required=False)
    axes = validate(StepFile, document, origin).axes
    ranks = 1
    for place, axis in enumerate(axes):
        if any(axis.name == other.name for other in axes[:place]):
            raise InputError(f"{origin}: axes[{place}]: two axes are named {brief(axis.name)}: rename one")
        ranks *= axis.size
    if ranks != rank_count:
        raise InputError(
            f"{origin}: axes: the sizes multiply to {brief(ranks)}, but the hardware has {rank_count} ranks: "
            "change a size, or leave ranks out with --fault 'keep ...'"
        )
    if not any(axis.collectives and axis.size > 1 for axis in axes):
        raise InputError(f"{origin}: axes: nothing is sent: give `collectives` to an axis of size 2 or more")
    return axes
