"""The paths of a sample of chunks, for the page to replay."""

from typing import Any

import numpy as np

from synth.analysis.pictures.placement import HIDDEN, Placement
from synth.arrays import Ints, Ragged
from synth.schedule.occupancy import arrival_times, links_used
from synth.schedule.schedule import Schedule

_MOST_CHUNKS, _MOST_HOPS = 128, 8000


def journeys(schedule: Schedule, placed: Placement, row_of: Ints) -> tuple[list[dict[str, Any]], str]:
    """The chunks, led by one that arrives last, and a sentence that says which they are."""
    transfers = schedule.transfers
    if not len(transfers):
        return [], "Nothing has to move."
    arrival, routes, carrier = arrival_times(schedule), links_used(schedule), transfers.chunks.row_of_value
    by_chunk = Ragged.group(transfers.chunks.values, schedule.chunk_count)
    moved, last = np.flatnonzero(by_chunk.lengths), int(transfers.chunks[int(arrival.argmax())][0])
    longest = int(by_chunk.lengths.max())
    others = moved[moved != last]
    count = min(len(others), _MOST_CHUNKS - 1, max(_MOST_HOPS // longest - 1, 0))
    sample = [last, *others[np.linspace(0, len(others) - 1, count).round().astype(int)].tolist()]

    def hop(step: int) -> list[Any]:
        lines = placed.line_of[routes[step]]
        return [
            *(round(float(moment[step]) / (schedule.time or 1.0), 5) for moment in (transfers.start, arrival)),
            *(int(column[step]) for column in (transfers.src, transfers.dst, transfers.reduce)),
            lines[lines != HIDDEN].tolist(),
            row_of[routes[step]].tolist(),
        ]

    chunks = [
        {
            "name": _name(schedule, chunk) + ", last to arrive" * (chunk == last),
            "hops": [hop(step) for step in carrier[by_chunk[chunk][:_MOST_HOPS]].tolist()],
        }
        for chunk in sample
    ]
    note = f"A sample: {len(sample):,} of the {len(moved):,} chunks that move, evenly spaced, with the last to arrive."
    if len(sample) == len(moved):
        note = "Every chunk that moves is listed."
    return chunks, note + f" Only a chunk's first {_MOST_HOPS:,} transfers are shown." * (longest > _MOST_HOPS)


def _name(schedule: Schedule, chunk: int) -> str:
    shard, collective = chunk // schedule.chunks_per_shard, schedule.collective
    source, sink = (
        schedule.fabric.nodes[ranks[0]] if len(ranks) == 1 else f"{len(ranks):,} ranks"
        for ranks in (collective.sources_of(shard), collective.sinks_of(shard))
    )
    return f"chunk {chunk}: from {source} to {sink}"
