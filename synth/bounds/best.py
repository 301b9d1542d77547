"""The best of all the bounds."""

from collections.abc import Iterator
from itertools import chain

from synth.bounds.cuts import alltoall_cut_loads, cut_loads
from synth.bounds.demand import Demand
from synth.bounds.flows import flow_loads
from synth.bounds.latency import doubling_bounds, path_bounds
from synth.bounds.messages import message_bounds
from synth.bounds.partitions import partition_loads
from synth.bounds.usable import usable_links
from synth.model.collective.collective import AllToAll, Collective
from synth.model.collective.standard import standard
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.symmetry import Symmetry

_MOST_STREAMS = 1 << 20  # of an alltoall, for the arguments that look at each pair of ranks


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
    symmetry, effort = symmetry or Symmetry.none(fabric.node_count), max(seconds, 0.0)
    if isinstance(collective, AllToAll) and collective.shard_count > _MOST_STREAMS:
        # A cut or a path is the same for an allgather, but for the bytes that cross.
        demand = Demand.of(fabric, standard("allgather", fabric.rank_count, collective.size), usable, symmetry)
        cuts = (load.bound(demand, chunks_per_shard) for load in alltoall_cut_loads(demand))
        bounds = chain(cuts, path_bounds(demand, chunks_per_shard, effort))
    else:
        demand = Demand.of(fabric, collective, usable, symmetry)
        bounds = chain(_bounds(demand, fabric, chunks_per_shard, effort))
    for bound in bounds:
        if bound.seconds > best.seconds * (1 + 1e-10):  # in a tie, the earlier has the plainer reason
            best = bound
    return next(message_bounds(demand, collective, best.seconds, effort), best)


def _bounds(demand: Demand, whole: Fabric, chunks_per_shard: int | None, effort: float) -> Iterator[Bound]:
    loads = list(chain(cut_loads(demand, effort), partition_loads(demand, effort), flow_loads(demand, whole, effort)))
    for chunks in dict.fromkeys((None, chunks_per_shard)):
        yield from (load.bound(demand, chunks) for load in loads)
        yield from path_bounds(demand, chunks, effort)
        yield from doubling_bounds(demand, chunks)
