"""The keys of a training step's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from synth.errors import InputError
from synth.io.arguments import plain
from synth.io.documents import brief, check_format, read_document, suggestion, validate
from synth.io.schema import Count, Name, OneOrMore, Section, Size
from synth.model.collective.standard import canonical_name
from synth.model.collective.tokens import PHASES, of_counts, padded
from synth.model.traffic.batches import read_batches
from synth.model.traffic.schema import Counts

VERSION = 1
MOST_AXES = 6
MOST_CALLS = 16  # on one axis
COLLECTIVES = ("allreduce", "allgather", "reducescatter", "alltoall", "permute", *PHASES)


def _collective(value: Any) -> str:
    if (name := canonical_name(str(value))) not in COLLECTIVES:
        raise ValueError(f"an axis cannot run {brief(value)}: {suggestion(name, COLLECTIVES)}")
    return name


class AxisCall(Section):
    """A collective that every group along the axis runs at once, `count` times per step."""

    collective: Annotated[str, BeforeValidator(_collective)]
    size: Size | None = None
    count: Annotated[Count, Field(le=10**9)] = 1
    counts: Counts | None = None  # of tokens, between the members of a group
    token_size: Size | None = None

    @model_validator(mode="after")
    def _is_sized(self) -> Self:
        if (self.counts is None) == (self.collective in PHASES):
            raise ValueError("`counts` go with dispatch and combine, which need them")
        if (self.size is None) == (self.token_size is None) or (self.token_size and self.counts is None):
            raise ValueError("give a `size` or, with `counts`, a `token_size`")
        return self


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
    folder = Path() if isinstance(step, Mapping) else Path(step).parent
    for place, axis in enumerate(axes):
        axis.collectives[:] = (
            _counted(call, axis.size, folder, f"{origin}: axes[{place}]") for call in axis.collectives
        )
    return axes


def _counted(call: AxisCall, members: int, folder: Path, place: str) -> AxisCall:
    """With its batches read, and with a size."""
    if call.counts is None:
        return call
    batches = read_batches(call.counts, folder, [f"rank{each}" for each in range(members)], range(members), place)
    if not batches.any():
        raise InputError(f"{place}: every count is zero, so there is nothing to send")
    tables = batches.reshape(-1, members, members)
    size = call.size or of_counts(call.collective, tables.sum(axis=0), (call.token_size or 0) / len(tables)).size
    return call.model_copy(update={"counts": tables.tolist(), "size": size})


def as_exported(call: AxisCall) -> tuple[str, int]:
    """The collective and the size that a GPU runtime would run for a loaded call. Tokens are padded."""
    assert call.size
    if call.counts is None:
        return call.collective, call.size
    tables = np.array(call.counts)
    token = call.size * len(tables) / of_counts(call.collective, tables.sum(axis=0), 1).largest_weight
    return "alltoall", padded(of_counts(call.collective, tables.max(axis=0), token), None)[0].size
