"""The runtimes that plans are exported to, and their limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from synth.cost.workload import Workload
from synth.errors import InputError
from synth.io.arguments import optional
from synth.io.documents import brief, suggestion
from synth.io.units import parse_size
from synth.model.collective.groups import is_in_groups, kind_of
from synth.model.hardware.fabric import Fabric

_MOST_BLOCKS = 1024
_PROTOCOLS = {"simple": "Simple", "ll": "LL", "ll128": "LL128"}
_REDUCING = ("allreduce", "reducescatter")
_UNROOTED = ("allgather", "alltoall", *_REDUCING)


@dataclass(frozen=True)
class Target:
    name: str
    runtime: str  # as its makers call it
    format: Literal["msccl", "mscclpp"]
    collectives: tuple[str, ...]
    steps_per_block: int
    blocks: int  # per rank. Blocks spin, so all must be resident at once
    channels: int
    chunks_per_message: int
    operations: frozenset[str]
    has_switches: bool = False  # it can reduce and multicast in a switch inside a host
    reduce_scatter: str = "reducescatter"  # its spelling in a file

    @property
    def protocols(self) -> tuple[str, ...]:
        """Those that an export may choose. RCCL turns LL128 off unless it is told otherwise."""
        return ("Simple", "LL") if self.name in ("rccl", "mscclpp") else ("Simple", "LL128", "LL")

    def most_blocks(self, options: ExportOptions, fabric: Fabric) -> int:
        """Returns the most on a rank that the runtime, the GPU and the user all allow."""
        resident = fabric.profile and fabric.profile.multiprocessors
        return min(self.blocks, resident or self.blocks, options.max_blocks or self.blocks)

    def check_collective(self, name: str) -> None:
        if is_in_groups(name) and self.format == "msccl":
            raise LimitError(f"a file of {self.runtime} serves one group alone: for several, use --target mscclpp")
        if name.endswith(" at once") and self.format == "mscclpp":
            raise LimitError(
                f"MSCCL++ takes several groups only for one of {', '.join(_UNROOTED)}, and only if they are of one "
                "size, hold every rank once, and list their ranks in rising order"
            )
        if kind_of(name) not in self.collectives:
            raise LimitError(f"{self.runtime} has no {name}: it takes {', '.join(self.collectives)}")


class LimitError(InputError):
    """A schedule does not fit a runtime. The message says which limit, by how much, and what to pass."""


@dataclass(frozen=True)
class ExportOptions:
    instances: int = 1  # copies of the whole plan, each on its own part of every chunk
    in_place: bool = False
    protocol: str = "Simple"
    min_bytes: int = 0
    max_bytes: int | None = None
    max_blocks: int | None = None  # per rank
    max_scratch: int | None = None  # bytes per rank, at `max_bytes` or else at the schedule's size
    name: str = "synth"
    free: tuple[str, ...] = ()  # of "instances" and "protocol", those that the exporter may choose


BUDGETS = "in_place", "max_blocks", "max_scratch"  # the options that a search has to know
DEFAULT_EXPORT = ExportOptions(free=("instances", "protocol"))  # what a user who passes no flag gets


class Variant(NamedTuple):
    """Choices in lowering that change only the speed."""

    window: int | None = 1  # the most of a rank's sends on one link at once, or None to add no waits for that
    fuses: bool = True  # in XML, a relay's receives and sends share a block; in JSON, sums are made by their readers
    passes: int = 1  # of MSCCL++'s pipeline operation, at the schedule's size
    stages: int = 1  # the most blocks among which a connection's messages are dealt, so that tiles overlap
    orders_inside: bool = True  # whether the window holds on the links inside a host too


def protocol_named(name: str) -> str:
    if name.lower() not in _PROTOCOLS:
        raise InputError(f"unknown protocol {brief(name)}: use Simple, LL or LL128")
    return _PROTOCOLS[name.lower()]


def export_options(
    in_place: bool, max_blocks: int | None, max_scratch: int | str | None, instances: int | None = None,
    protocol: str | None = None, min_bytes: int | str | None = None, max_bytes: int | str | None = None,
) -> ExportOptions:  # fmt: skip
    """From what a user typed."""
    instances = optional("--instances", instances, 1, _MOST_BLOCKS)
    max_blocks = optional("--max-blocks", max_blocks, 1, _MOST_BLOCKS)
    spelled = protocol_named(protocol or "simple")
    scratch, least, most = (
        None if size is None else 0 if size in (0, "0") else parse_size(size)
        for size in (max_scratch, min_bytes, max_bytes)
    )
    if most is not None and most < max(least or 0, 1):
        raise InputError("--max-bytes must be above 0 and at least --min-bytes")
    free = tuple(name for name, given in (("instances", instances), ("protocol", protocol)) if given is None)
    return ExportOptions(instances or 1, in_place, spelled, least or 0, most, max_blocks, scratch, free=free)


@dataclass(frozen=True)
class Exported:
    render: Callable[[], str]
    options: ExportOptions
    blocks: int  # the most on any rank
    scratch_bytes: int
    notes: Callable[[], tuple[str, ...]]  # how to load it, and when the runtime would not use it
    # For a size, a number of instances and a protocol: one instance's steps, and how often the runtime repeats them.
    workload: Callable[[int, int, str], tuple[Workload, int]]
    multiple: int  # bytes, of which the size must be one whatever the type of its elements
    largest: int | None  # the end of its range
    for_range: Callable[[ExportOptions], Exported]  # the same steps, for options that differ only in range and name

    @cached_property
    def text(self) -> str:
        return self.render()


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
