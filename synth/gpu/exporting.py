"""Writes a schedule as a runtime's file, in the variant that is fastest in simulation."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from synth.cost.costs import Costs
from synth.cost.simulation import Simulation
from synth.gpu.files import JITTER, Times, check, parse, times
from synth.gpu.loaded import RuntimeFile
from synth.gpu.msccl.write import write_msccl
from synth.gpu.mscclpp.write import write_mscclpp
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target, Variant
from synth.io.text import write_atomically
from synth.model.routes import plain_routes
from synth.resources import without_collecting
from synth.schedule.occupancy import link_loads
from synth.schedule.schedule import Schedule

_CLOSE = 1.04  # of a lowered time over the busiest link's, past which another variant is tried
_VARIANTS = {
    "msccl": (Variant(), Variant(None, False), Variant(3, False)),
    "mscclpp": (Variant(), Variant(None), Variant(None, passes=16)),
}


@dataclass(frozen=True)
class Written:
    blocks: int  # the most on any rank
    scratch_bytes: int
    notes: tuple[str, ...]  # how to load the file, and when the runtime would not use it
    schedule_time: float
    times: Times


@without_collecting()
def write(schedule: Schedule, target: Target, options: ExportOptions, variant: Variant) -> Exported:
    return (write_msccl if target.format == "msccl" else write_mscclpp)(schedule, target, options, variant)


@without_collecting()
def write_fastest(schedule: Schedule, target: Target, options: ExportOptions) -> tuple[Exported, float]:
    """Also its simulated seconds on the links alone. Local costs and jitter settle near ties."""
    routes, chunk = plain_routes(schedule.fabric), schedule.collective.shard_bytes.max() / schedule.chunks_per_shard
    floor, tried = link_loads(schedule).max(initial=0.0) * schedule.time, list[tuple[float, Exported, float]]()
    for variant in _VARIANTS[target.format]:
        try:
            exported = write(schedule, target, options, variant)
        except LimitError:
            if not tried and variant.window is None:  # no other variant needs less
                raise
            continue
        simulation, copies = Simulation(exported.workload(), schedule.fabric, routes), options.instances
        ideal = simulation.time(chunk, instances=copies, rounds=exported.rounds)
        shaken = simulation.time(chunk, Costs(), instances=copies, rounds=exported.rounds, jitter=JITTER)
        tried.append((ideal + shaken / 4, exported, ideal))
        if ideal <= _CLOSE * floor and shaken <= (_CLOSE + JITTER) * floor:
            break
    return min(tried, key=lambda each: each[0])[1:]


def write_checked(
    schedule: Schedule, target: Target, options: ExportOptions, origin: str
) -> tuple[Exported, RuntimeFile]:
    """The text, and the same read back."""
    exported, _ = write_fastest(schedule, target, options)
    check(file := parse(exported.text, origin, target, schedule.collective.root or 0))
    return exported, file


def save(schedule: Schedule, target: Target, options: ExportOptions, path: str | Path) -> Written:
    exported, file = write_checked(schedule, target, options, str(path))
    simulated = times(file, schedule.fabric, schedule.collective.size)
    write_atomically(path, exported.text)
    return Written(exported.blocks, exported.scratch_bytes, exported.notes, schedule.time, simulated)
