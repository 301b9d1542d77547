"""A training step's communication time, for each order in which its mesh's axes can lie on the ranks."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from synth import api
from synth.analysis.comparison import RINGS
from synth.analysis.effort import Effort, general_bound
from synth.analysis.step_file import Axis, Call, load_axes
from synth.errors import InputError
from synth.io.units import format_size
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.traffic.load import load_traffic

MOST_RANKS = 1024


@dataclass(frozen=True)
class CallTime:
    """Predicted seconds for one call, made by all the axis's groups at once."""

    axis: str
    collective: str
    size: int
    count: int
    inside_hosts: bool
    time: float
    ring_time: float
    bound: float


@dataclass(frozen=True)
class Order:
    """Predicted seconds for the whole step."""

    axes: tuple[str, ...]  # the last changes fastest
    time: float
    ring_time: float
    bound: float
    calls: tuple[CallTime, ...]


@dataclass(frozen=True)
class TrainingStep:
    orders: tuple[Order, ...]  # the fastest first
    written: Order  # the file's own


class _Job(NamedTuple):
    """All that a call's time depends on, so that orders and axes share solves."""

    collective: str
    size: int
    members: int
    stride: int


def training_step(
    hardware: str | Path | Fabric,
    step: str | Path | Mapping[str, Any],
    *,
    work_limit: float = 1.0,
    time_limit: float = 30.0,
    seed: int = 0,
    on_status: Callable[[str], None] | None = None,
    workers: int | None = None,
) -> TrainingStep:
    """`step` is a step file or its content. Calls run one after another, and none overlaps with compute."""
    fabric = api.load_hardware(hardware)
    if fabric.rank_count > MOST_RANKS:
        raise InputError(f"{fabric.name} has {fabric.rank_count:,} ranks: a step may have {MOST_RANKS:,}")
    axes = [axis for axis in load_axes(step, fabric.rank_count) if axis.size > 1]
    plans = [(order, _jobs(order)) for order in permutations(axes)]
    jobs = list(dict.fromkeys(job for _, calls in plans for _, _, job in calls))
    effort = Effort(work_limit, time_limit, seed, workers)
    costs = {}
    for number, job in enumerate(effort.paced(jobs), 1):
        what = f"{job.collective} of {format_size(job.size)} in groups of {job.members}, {job.stride} apart"
        if on_status:
            on_status(f"{number} of {len(jobs)}: {what}")
        costs[job] = _cost(fabric, job, effort)
    orders = [
        _order(
            order, [CallTime(axis.name, job.collective, job.size, call.count, *costs[job]) for axis, call, job in calls]
        )
        for order, calls in plans
    ]
    return TrainingStep(tuple(sorted(orders, key=lambda order: order.time)), orders[0])


def _jobs(order: Sequence[Axis]) -> list[tuple[Axis, Call, _Job]]:
    return [
        (axis, call, _Job(call.collective, call.size, axis.size, math.prod(inner.size for inner in order[place + 1 :])))
        for place, axis in enumerate(order)
        for call in axis.collectives
    ]


def _cost(fabric: Fabric, job: _Job, effort: Effort) -> tuple[bool, float, float, float]:
    groups = np.arange(fabric.rank_count).reshape(-1, job.members, job.stride).swapaxes(1, 2).reshape(-1, job.members)
    traffic: dict[str, Any] = {"collective": job.collective}
    if job.collective == "permute":
        traffic["pairs"] = np.stack([groups, np.roll(groups, -1, axis=1)], axis=-1).reshape(-1, 2).tolist()
    else:
        traffic["groups"] = groups.tolist()
    # For these two, libraries send directly.
    algorithms = ("pairwise",) if job.collective in ("alltoall", "permute") else RINGS
    schedule, baselines = effort.solve(fabric, load_traffic(traffic, fabric, job.size), algorithms)
    ring_time, hosts = min(filter(None, baselines.values()), default=schedule.time), fabric.host_of[groups]
    inside = bool(((hosts == hosts[:, :1]) & (hosts != NO_HOST)).all())
    return inside, min(schedule.time, ring_time), ring_time, general_bound(schedule)


def _order(axes: Sequence[Axis], calls: Sequence[CallTime]) -> Order:
    def total(figure: str) -> float:
        return math.fsum(call.count * getattr(call, figure) for call in calls)

    return Order(tuple(axis.name for axis in axes), total("time"), total("ring_time"), total("bound"), tuple(calls))
