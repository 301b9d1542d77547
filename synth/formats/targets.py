"""The runtimes that plans are exported to, and their limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from synth.errors import InputError
from synth.files.documents import brief, suggestion

_REDUCING = ("allreduce", "reducescatter")
_UNROOTED = ("allgather", "alltoall", *_REDUCING)


@dataclass(frozen=True)
class Target:
    name: str
    runtime: str  # as its makers call it
    format: Literal["msccl", "mscclpp"]
    collectives: tuple[str, ...]
    steps_per_block: int
    blocks: int  # a rank. Blocks spin, so all must be resident at once
    channels: int
    chunks_per_message: int
    operations: frozenset[str]
    has_switches: bool = False  # it can reduce and multicast in a switch inside a host
    reduce_scatter: str = "reducescatter"  # its spelling in a file


class LimitError(InputError):
    """A schedule does not fit a runtime. The message says which limit, by how much, and what to pass."""


@dataclass(frozen=True)
class ExportOptions:
    instances: int = 1  # copies of the whole plan, each on its own part of every chunk
    in_place: bool = False
    protocol: str = "Simple"
    min_bytes: int = 0
    max_bytes: int | None = None
    max_blocks: int | None = None  # a rank
    max_scratch: int | None = None  # bytes a rank, at `max_bytes` or else at the schedule's size
    name: str = "synth"


class Exported(NamedTuple):
    text: str
    blocks: int  # the most on any rank
    scratch_bytes: int
    notes: tuple[str, ...]  # how to load it, and when the runtime would not use it


_XML_STEPS = frozenset({"s", "r", "rcs", "rrc", "rrs", "rrcs", "cpy", "re", "nop"})
_ALL = (*_UNROOTED, "broadcast", "reduce")
TARGETS = {
    target.name: target
    for target in (
        Target("msccl", "Azure's MSCCL executor", "msccl", _ALL, 64, 108, 32, 71, _XML_STEPS),
        Target(
            "msccl-classic", "Microsoft's MSCCL", "msccl", _ALL, 256, 108, 32, 71, _XML_STEPS, False, "reduce_scatter"
        ),
        Target(
            "rccl",
            "RCCL with MSCCL",
            "msccl",
            (*_ALL, "gather", "scatter"),
            64,
            64,
            128,
            71,
            frozenset({"s", "r", "cpy", "re", "nop"}),
        ),
        Target("mscclpp", "MSCCL++", "mscclpp", (*_UNROOTED, "broadcast"), 64, 108, 16, 1 << 30, frozenset(), True),
    )
}


def target_named(name: str) -> Target:
    key = name.strip().lower().replace("++", "pp").replace("_", "-")
    if key not in TARGETS:
        raise InputError(f"unknown target {brief(name)}: {suggestion(key, TARGETS)}")
    return TARGETS[key]
