"""The form that cuts, partitions and flows share: traffic that some links must carry between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.arrays import Floats
from synth.bounds.demand import Demand
from synth.schedule.bound import Bound

_ROUNDING = 1e-11  # an error in a sum of bytes must not call for one more whole chunk


@dataclass(frozen=True, eq=False)
class Load:
    """In every schedule, the bytes on each link times its weight sum to at least `total`."""

    weights: Floats
    total: float
    reason: str
    certificate: Mapping[str, Any]

    def bound(self, demand: Demand, chunks_per_shard: int | None) -> Bound:
        """A link that carries anything also spends one overhead and its route's latency, and carries whole chunks."""
        links = np.flatnonzero(self.weights)
        if not len(links) or self.total <= 0:
            return Bound(0.0, self.reason)
        weights, bandwidth = self.weights[links], demand.fabric.bandwidth[links]
        delay = (demand.fabric.overhead + demand.route_latency)[links]
        piece = demand.grain / chunks_per_shard if chunks_per_shard else 0.0
        early = 0.0
        late = float(self.total / (weights * bandwidth).sum() + (delay + piece / bandwidth).max())
        for _ in range(52):
            time = (early + late) / 2
            carried = np.maximum(time - delay, 0) * bandwidth
            if piece:
                carried = np.floor(carried / piece) * piece
            if (weights * carried).sum() < self.total * (1 - _ROUNDING):
                early = time
            else:
                late = time
        return Bound(early, self.reason + (", in whole chunks" if piece else ""), self.certificate, chunks_per_shard)
