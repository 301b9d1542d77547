"""A schedule's figures, for people and for programs."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from synth.cli.output import Report, counted, table
from synth.io.units import format_rate, format_size, format_time
from synth.model.collective.standard import bus_factor
from synth.schedule.gap import bound_scope, format_gap, gap_percent
from synth.schedule.schedule import Schedule

if TYPE_CHECKING:
    from synth.gpu.files import Times


def schedule_report(schedule: Schedule, more_data: dict[str, Any], more_rows: dict[str, str]) -> Report:
    collective, bound = schedule.collective, schedule.bound
    gap, scope = gap_percent(schedule.time, bound.seconds), bound_scope(schedule)
    rate = collective.size / schedule.time if schedule.time else None
    data = {
        "hardware": schedule.fabric.name,
        "collective": collective.name,
        "ranks": collective.rank_count,
        "size": collective.size,
        "predicted_time": schedule.time,
        "algorithm_bandwidth": rate,
        "bus_bandwidth": rate and rate * bus_factor(collective),
        "lower_bound": bound.seconds,
        "bound_reason": bound.reason,
        "bound_holds_for": scope,
        "bound_certified": bound.certificate is not None,
        "gap_percent": gap,
        "optimal": gap == 0,
        "stage": schedule.stage,
        "chunks_per_shard": int(schedule.chunks_per_shard),
        "transfers": schedule.transfer_count,
    }
    rows = {"predicted time": format_time(schedule.time)}
    if rate:
        rows["bandwidth"] = (
            f"{format_rate(rate)} algorithm, {format_rate(rate * bus_factor(collective))} bus, predicted"
        )
    uncertified = " (the solver's own proof, with no certificate)" * (bound.certificate is None and bound.seconds > 0)
    rows |= {
        "lower bound": f"{format_time(bound.seconds)}: {bound.reason}{uncertified}",
        "gap": f"none: optimal over {scope}" if gap == 0 else f"{format_gap(gap)}, over {scope}",
        "found by": schedule.stage,
        "schedule": f"{counted(schedule.chunks_per_shard, 'chunk')} per shard, "
        f"{counted(schedule.transfer_count, 'transfer')}, verified",
    }
    ranks = counted(collective.rank_count, "rank")
    title = f"{collective.name} of {format_size(collective.size)} on {schedule.fabric.name} ({ranks})"
    return Report(data | more_data, table(title, rows | more_rows))


def lowered_times(times: Times) -> tuple[dict[str, Any], dict[str, str]]:
    data = {f"self_timed_{name}": seconds for name, seconds in asdict(times).items()}
    costly, jittered = format_time(times.with_local_costs), format_time(times.with_jitter)
    rows = {
        "self-timed": f"{format_time(times.links_only)} predicted, with free local work",
        "with local costs": f"{costly} predicted, {jittered} under 10% jitter",
    }
    return data, rows
