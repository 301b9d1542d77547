"""The best of all the bounds."""

from collections.abc import Iterator
from itertools import chain

from synth.bounds.cuts import cut_loads
from synth.bounds.demand import Demand
from synth.bounds.flows import flow_loads
from synth.bounds.latency import doubling_bounds, path_bounds
from synth.bounds.partitions import partition_loads
from synth.bounds.usable import usable_links
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.symmetry import Symmetry


def lower_bound(
    fabric: Fabric,
    collective: Collective,
    *,
    chunks_per_shard: int | None,
    rules: Rules,
    symmetry: Symmetry | None = None,
    seconds: float = 5.0,
) -> Bound:
    """A time that no schedule under `rules` beats, with any chunk count if `chunks_per_shard` is None.

    `seconds` scales budgets of work, so the result does not depend on the clock. `symmetry` only shortens the search.
    """
    best = Bound(0.0, "nothing has to move")
    usable = usable_links(fabric, rules)
    if not usable.any() or not collective.shard_count:
        return best
    demand = Demand.of(fabric, collective, usable, symmetry or Symmetry.none(fabric.node_count))
    for bound in _bounds(demand, fabric, chunks_per_shard, max(seconds, 0.0)):
        if bound.seconds > best.seconds * (1 + 1e-10):  # in a tie, the earlier has the plainer reason
            best = bound
    return best


def _bounds(demand: Demand, whole: Fabric, chunks_per_shard: int | None, effort: float) -> Iterator[Bound]:
    loads = list(chain(cut_loads(demand, effort), partition_loads(demand, effort), flow_loads(demand, whole, effort)))
    for chunks in dict.fromkeys((None, chunks_per_shard)):
        yield from (load.bound(demand, chunks) for load in loads)
        yield from path_bounds(demand, chunks, effort)
        yield from doubling_bounds(demand, chunks)
