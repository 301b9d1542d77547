"""Writes a candidate out in more detail: with less symmetry, or with more chunks."""

from dataclasses import replace

import numpy as np

from synth.arrays import Ints, Ragged, offsets_of
from synth.schedule.symmetry import rename_chunks
from synth.solve.candidate import Candidate, Flow
from synth.solve.problem.problem import Problem
from synth.solve.timing import time_trees


def expand(candidate: Candidate, problem: Problem) -> Candidate:
    """`problem` is the candidate's own, but for its network, whose symmetry must be part of the candidate's."""
    quotient, routes = candidate.problem.network, problem.network.routes
    if quotient is problem.network:
        return candidate
    elements, orbit = quotient.symmetry.elements, candidate.orbit()
    order = np.argsort(orbit.start, kind="stable")
    message, element = np.repeat(order, len(elements)), np.tile(np.arange(len(elements)), len(order))
    route = routes.between[elements[element, orbit.src[message]], elements[element, orbit.dst[message]]]
    stands = problem.network.onto_connection[route] == 0
    message, element, route = message[stands], element[stands], route[stands]

    carried = orbit.chunks.take(message)
    row, digits = (
        carried.row_of_value,
        (problem.fabric.rank_count, problem.collective.rank_digits, problem.total_chunks),
    )
    chunk = rename_chunks(elements, element[row], carried.values, *digits)
    # Each hop is then renamed to the one of its images whose chunk the new problem routes.
    kept = problem.network.symmetry.elements
    images = rename_chunks(kept, np.arange(len(kept))[:, None], chunk, *digits)
    back = images.argmin(axis=0)
    hop_route = routes.between[kept[back, routes.src[route[row]]], kept[back, routes.dst[route[row]]]]
    flow = Flow.of_trees(
        problem, np.searchsorted(problem.chunk_ids, images.min(axis=0)), hop_route, orbit.reduce[message[row]]
    )
    return time_trees(flow, Ragged(offsets_of(carried.lengths), np.arange(len(flow))))


def unbundle(candidate: Candidate, chunks_per_shard: int) -> Candidate:
    """Cut each chunk into equal ones that travel together, which changes no time."""
    flow, parts = candidate.flow, chunks_per_shard // candidate.problem.chunks_per_shard
    if parts == 1:
        return candidate

    def cut(numbers: Ints) -> Ints:
        return (numbers[:, None] * parts + np.arange(parts)).ravel()

    finer = Flow(
        replace(flow.problem, chunks_per_shard=chunks_per_shard), cut(flow.chunk), flow.route.repeat(parts),
        flow.reduce.repeat(parts), cut(flow.reads), cut(flow.writes),
    )  # fmt: skip
    return Candidate(
        finer,
        Ragged(candidate.messages.offsets * parts, cut(candidate.messages.values)),
        candidate.start,
        candidate.arrival,
    )
