"""Starts the search from the schedule of a healthier cluster."""

from dataclasses import replace

import numpy as np

from synth.errors import InputError
from synth.io.arguments import unused
from synth.schedule.schedule import Schedule
from synth.solve.construct.construction import Parameters, construct
from synth.solve.construct.inheritance import inherit
from synth.solve.pool import Pool
from synth.solve.problem.setting import Setting
from synth.solve.sketch_limits import satisfies_sketch

STAGE = "repair"
_MOST_PLACES = 20_000_000  # chunks times nodes
_PARAMETERS = Parameters("prices", -1, 1, sweeps=3)


def repair(pool: Pool) -> None:
    """Keep the trees that still stand, grow the others, and move any for which prices now find a cheaper way."""
    earlier, setting = pool.options.start_from, pool.setting
    if earlier is None:
        return
    if earlier.collective.name != setting.collective.name:
        raise InputError(
            f"the schedule to start from is of {earlier.collective.name}, not {setting.collective.name}: "
            "give one of the same collective"
        )
    problem = setting.problem(-1, earlier.chunks_per_shard)
    obstacles = {
        "its ranks or its chunks are not those of this problem": not _same_chunks(earlier, setting),
        "a repair would not keep the sketch's symmetry": problem.network.symmetry.order > 1,
        "it has too many chunks to repair": problem.total_chunks * problem.fabric.node_count > _MOST_PLACES,
    }
    if any(obstacles.values()):
        unused({"--start-from": earlier}, next(reason for reason, holds in obstacles.items() if holds))
        return
    inherited = inherit(earlier, problem)
    for fee in (0.0, 0.9):
        trial = replace(_PARAMETERS, chunks=problem.chunks_per_shard, connection_fee=fee)
        aims = pool.bound.seconds, pool.score, pool.budget, pool.rng, pool.good_enough
        built = None if pool.settled else construct(trial, problem, setting.limits, *aims, inherited)
        if built and satisfies_sketch(built[0].flow, setting.limits):
            pool.offer(built[0], STAGE)


def _same_chunks(earlier: Schedule, setting: Setting) -> bool:
    """A chunk means the same only if the same ranks give and need it."""
    before, now, count = earlier.collective, setting.collective, setting.fabric.rank_count
    sides = ((before.groups.values, now.groups.values), (before.sources, now.sources), (before.sinks, now.sinks))
    return (
        earlier.fabric.nodes[: earlier.fabric.rank_count] == setting.fabric.nodes[:count]
        and (setting.chunks or earlier.chunks_per_shard) % earlier.chunks_per_shard == 0
        and all(np.array_equal(old, new) for old, new in sides)
    )
