"""What a launcher hands to the supervisor of a run."""

from __future__ import annotations

from dataclasses import dataclass

from synth.runtime.layout import Layout
from synth.runtime.shared_memory import Ring


@dataclass(frozen=True)
class Job:
    layout: Layout
    dtype: str
    op: str
    timeout: float
    rings: dict[tuple[int, int], Ring]
    segment: int  # an inherited file descriptor
