"""The trees of an earlier schedule that still stand on today's fabric."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, Ints
from synth.schedule.schedule import Schedule
from synth.solve.problem.problem import Problem


class Inheritance(NamedTuple):
    whole: Bools  # by chunk: has it kept both of its trees?
    root: Ints  # by chunk
    route: Ints  # chunk by (reducing, spreading) by node: the route that joins it to the tree, or -1


def inherit(earlier: Schedule, problem: Problem) -> Inheritance:
    """`problem` has the earlier schedule's ranks, collective and chunk count, and no symmetry."""
    fabric, collective, transfers = problem.fabric, problem.collective, earlier.transfers
    chunks, nodes = problem.total_chunks, fabric.node_count
    renamed = np.array([fabric.node_index.get(name, -1) for name in earlier.fabric.nodes])
    row, chunk = transfers.chunks.row_of_value, transfers.chunks.values
    src, dst, spreads = renamed[transfers.src[row]], renamed[transfers.dst[row]], ~transfers.reduce[row]
    near, far = np.where(spreads, src, dst), np.where(spreads, dst, src)
    route = np.where((src >= 0) & (dst >= 0), problem.network.routes.between[src, dst], -1)
    place = (chunk * 2 + spreads) * nodes + far % nodes
    whole = np.ones(chunks, bool)
    whole[chunk[(route < 0) | (np.bincount(place)[place] > 1)]] = False

    if transfers.scratch is not None:
        whole[chunk[transfers.scratch[row].any(axis=1)]] = False
    kept = whole[chunk]
    joining, top = np.full((chunks, 2, nodes), -1), np.tile(np.arange(nodes), (chunks, 2, 1))
    joining.flat[place[kept]], top.flat[place[kept]] = route[kept], near[kept]
    for _ in range(nodes.bit_length()):
        top = np.take_along_axis(top, top, axis=2)
    # An exchange has no root: there, not every rank's way up ends at the same node.
    root = top[np.arange(chunks), 1, problem.home]
    wanted = collective.groups.membership(nodes)[
        np.stack([collective.sources, collective.sinks], axis=1)[problem.shard]
    ]
    whole &= ((top == root[:, None, None]) | ~(wanted | (joining >= 0))).all(axis=(1, 2))
    whole &= (joining[np.arange(chunks), :, root] < 0).all(axis=1)
    whole &= (root == problem.home) | (np.minimum(collective.source_counts, collective.sink_counts)[problem.shard] > 1)
    joining[~whole] = -1
    return Inheritance(whole, np.where(whole, root, problem.home), joining)
