"""What is proven about every schedule of a problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Bound:
    """No schedule that the user's options allow takes less than `seconds`."""

    seconds: float
    reason: str  # what binds, in the user's terms
    # Plain data from which the verifier recomputes `seconds`. None where the proof is CP-SAT's own.
    certificate: Mapping[str, Any] | None = None
    # The chunk count for which it is proven, or None if it holds for all.
    chunks_per_shard: int | None = None
