"""What a caller tells the search, and what it hears back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from synth.schedule.schedule import Schedule


@dataclass(frozen=True)
class Runtime:
    """What must be able to take the result."""

    name: str
    # Raises InputError, with the limit, for a schedule that does not fit. Told whether it must fit at full speed.
    lower: Callable[[Schedule, bool], object]
    most_transfers: int
    unclocked_time: Callable[[Schedule], float]  # an estimate of the time once lowered


@dataclass(frozen=True)
class Options:
    chunks: int | None = None
    time_limit: float = 30.0  # seconds, with enough of them left over to verify and save the result
    gap: float = 1.0  # percent
    seed: int = 0
    work_limit: float | None = None  # counted work, about a second a unit, in place of the clock
    algorithm: str | None = None
    start_from: Schedule | None = None
    runtime: Runtime | None = None
    workers: int | None = None  # the most threads, if fewer than the cores


@dataclass(frozen=True)
class Progress:
    elapsed: float
    stage: str
    time: float  # predicted seconds of the best schedule so far
    bound: float


@dataclass(frozen=True)
class Outcome:
    schedule: Schedule  # not yet verified
    ring_time: float | None
    stage_times: Mapping[str, float]  # the best predicted time once each stage had run
    interrupted: bool
    stopped_by: str = "gap"  # or proof, time limit, work limit, no gain, algorithm or interrupt
    skipped: Mapping[str, str] = field(default_factory=dict)  # by stage, why it did not run in full
