"""A pipeline is right if each channel's first chunk is, since the others follow it on the same tree."""

from dataclasses import replace

import numpy as np

from synth.arrays import Ints, Ragged
from synth.errors import CheckError
from synth.schedule.loops import PipelineLoop
from synth.schedule.schedule import Schedule
from synth.schedule.transfers import Transfers
from synth.verify.endpoints import check_endpoints, check_range
from synth.verify.links import SLACK, timeline_of
from synth.verify.periods import check_beside_loop, check_periodic_capacity, span_of
from synth.verify.routes import check_routes
from synth.verify.trees import Slots, check_trees


def check_pipeline(schedule: Schedule, loop: PipelineLoop) -> None:
    """The transfers outside the loop take each chunk from a lone source to its root, or from there to a lone sink."""
    collective, ranks = schedule.collective, np.arange(schedule.fabric.rank_count)
    _check_numbers(schedule, loop)
    firsts, last_round = loop.channels.firsts, (loop.channels.lengths.max() - 1) * loop.period
    trees = schedule.only(replace(loop.trees, chunks=Ragged.singles(firsts[loop.trees.chunks.values])))
    once, both = schedule.only(schedule.orbit), schedule.only(Transfers.joined([schedule.orbit, trees.orbit]))
    check_endpoints(both)
    timeline_of(both)
    check_routes(both)
    check_periodic_capacity(trees, loop.period)
    check_beside_loop(once, span_of(trees, last_round))

    reduces, spreads = collective.source_counts[0] > 1, collective.sink_counts[0] > 1
    at_roots, everywhere = Slots(firsts, loop.roots), Slots(firsts.repeat(len(ranks)), np.tile(ranks, len(firsts)))
    in_trees, outside = timeline_of(trees), timeline_of(once)
    if not (reduces or spreads) or once.orbit.reduce.any() or (reduces and spreads and len(once.orbit)):
        raise CheckError(
            "a pipeline reduces or spreads its chunks, and the transfers outside it only copy them to or from its roots"
        )
    check_trees(trees, in_trees.arrival, everywhere if reduces else at_roots, everywhere if spreads else at_roots)
    if reduces and spreads:
        return
    chunks = loop.channels.values
    held = Slots(chunks, loop.roots[loop.channels.row_of_value])
    ends = Slots(
        chunks,
        collective.groups.firsts[
            (collective.sinks if reduces else collective.sources)[chunks // schedule.chunks_per_shard]
        ],
    )
    check_trees(once, outside.arrival, *((held, ends) if reduces else (ends, held)))
    if (trees.orbit.reduce != reduces).any():
        raise CheckError(f"each of this pipeline's transfers must {'reduce' if reduces else 'copy'}")
    end, beginning = (in_trees.time + last_round, once.orbit.start) if reduces else (outside.time, trees.orbit.start)
    if (beginning < end * (1 - SLACK / 2)).any():
        raise CheckError(
            f"the transfers outside the loop must {'start after it ends' if reduces else 'end before it starts'}"
        )


def _check_numbers(schedule: Schedule, loop: PipelineLoop) -> None:
    trees, fabric = loop.trees, schedule.fabric
    check_range("node", np.concatenate([trees.src, trees.dst, trees.via.values]), fabric.node_count)
    check_range("channel", trees.chunks.values, len(loop.channels))
    check_range("rank", loop.roots, fabric.rank_count)
    if not is_each_once(loop.channels.values, schedule.chunk_count) or not loop.channels.lengths.all():
        raise CheckError("every chunk must be in one of the pipeline's channels, and every channel must have a chunk")
    if (trees.chunks.lengths != 1).any() or len(loop.roots) != len(loop.channels):
        raise CheckError("each of the pipeline's transfers must name one channel, and each channel one root")
    if len(trees) < len(loop.channels) * (fabric.rank_count - 1):
        raise CheckError("the pipeline has too few transfers for each channel to reach every rank")


def is_each_once(numbers: Ints, count: int) -> bool:
    return len(numbers) == count and np.array_equal(np.sort(numbers), np.arange(count))
