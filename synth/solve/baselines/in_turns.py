"""An order for an uneven alltoall that suits any lengths of its shards."""

from dataclasses import replace

from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.solve.baselines.catalogue import best_baseline
from synth.solve.baselines.pattern import places_in
from synth.solve.budget import Budget
from synth.solve.dispatch import Dispatcher, Policy
from synth.solve.problem.layout import layout_of, side_by_side
from synth.solve.problem.setting import Setting
from synth.solve.timing import time_trees


def in_turns(name: str, setting: Setting) -> Schedule | None:
    """An algorithm's routes, on which each turn carries one chunk of each rank of a host to each rank of another.

    All connections then advance together whichever rank is busiest, so none waits behind a message that is far off.
    """
    if not (found := best_baseline(name, setting, setting.chunks, Budget(0.0))):
        return None
    flow, problem, collective = found.flow, found.problem, setting.collective
    grid = side_by_side(layout_of(problem.network).boxes)
    width, shard = grid.shape[1], problem.shard[flow.chunk]
    src, dst = (
        places_in(grid)[collective.groups.firsts[side[shard]]] for side in (collective.sources, collective.sinks)
    )
    turn = ((dst - src) % width * width + src % width) * len(grid) + (dst // width - src // width) % len(grid)
    even = replace(flow, problem=replace(problem, collective=replace(collective, weights=0 * collective.weights + 1)))
    timed = time_trees(flow, Dispatcher(even).forward(-turn.astype(float), Policy(), 1.0).messages)
    return Schedule(
        setting.fabric, collective, problem.chunks_per_shard, timed.orbit(), problem.network.symmetry, timed.time,
        Bound(0.0, "not worked out"), name, setting.rules,
    )  # fmt: skip
