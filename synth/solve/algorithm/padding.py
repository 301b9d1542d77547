"""The schedule of an uneven alltoall, as one of the even alltoall that a GPU runtime can run."""

from dataclasses import replace

import numpy as np

from synth.io.units import format_time
from synth.model.collective.tokens import padded, pairs_of
from synth.model.sketch.rules import Rules
from synth.schedule.schedule import Schedule
from synth.solve.algorithm.algorithm import Algorithm, finished
from synth.solve.algorithm.scheduling import schedule_of


def padded_schedule(schedule: Schedule, capacity: int | None) -> tuple[Schedule, str]:
    """With the same messages, and one more for each pair that had no tokens; and a note that says so."""
    even, note = padded(schedule.collective, capacity)
    transfers, count, pairs = schedule.transfers, schedule.chunks_per_shard, pairs_of(schedule.collective)
    algorithm, names = Algorithm(schedule.fabric, even, count), schedule.fabric.nodes
    ids = replace(
        transfers.chunks, values=pairs[transfers.chunks.values // count] * count + transfers.chunks.values % count
    )
    for src, dst, chunks in zip(transfers.src.tolist(), transfers.dst.tolist(), ids.tolist(), strict=True):
        algorithm.copy(names[src], names[dst], chunks)
    for pair in np.setdiff1d(np.arange(even.shard_count), pairs).tolist():
        algorithm.copy(pair // even.rank_count, pair % even.rank_count, algorithm.shard(pair))
    routing = Rules(schedule.rules.banned_pairs, schedule.rules.banned_links)
    result = schedule_of(finished(algorithm, "the padded schedule"), schedule.fabric, even, routing, schedule.stage)
    return result, (
        f"{note} The padding raises the link time from {format_time(schedule.time)} to {format_time(result.time)}. "
        "`synth solve --target` searches for the padded alltoall itself, and may find a faster schedule."
    )
