"""How far a schedule is from its bound, and for which schedules the bound holds."""

from synth.io.wording import counted
from synth.schedule.occupancy import SLACK
from synth.schedule.schedule import Schedule


def gap_percent(time: float, bound: float) -> float | None:
    """None where no bound above zero is known."""
    if time <= bound * (1 + SLACK):
        return 0.0
    return 100 * (time / bound - 1) if bound else None


def format_gap(gap: float | None) -> str:
    if gap is None:
        return "unknown"
    return "under 0.01%" if 0 < gap < 0.01 else f"{gap:.2f}%"


def bound_scope(schedule: Schedule) -> str:
    chunks = schedule.bound.chunks_per_shard or schedule.rules.chunks
    with_chunks = f" with {counted(chunks, 'chunk')} per shard" if chunks else ""
    return f"all schedules{with_chunks}{' that keep to the sketch' * (schedule.rules.document is not None)}"
