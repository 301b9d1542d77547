"""Swing and Bine, whose partners swing between left and right and so stay nearer than those of halving and doubling.

They are written as a user writes an algorithm, because each relayed message must stay the message that the paper sends.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from synth.arrays import Ints
from synth.solve.algorithm.algorithm import Algorithm
from synth.solve.algorithm.scheduling import AlgorithmFunction
from synth.solve.baselines.meshes import grid_of
from synth.solve.baselines.pattern import Traits
from synth.solve.problem.layout import Layout

Partners = list[list[int]]  # by step of a reduce-scatter, and by rank


class WrittenVariant(NamedTuple):
    function: AlgorithmFunction
    chunks: int  # per shard, unless the user fixes them


def swing(layout: Layout, traits: Traits) -> Iterator[WrittenVariant]:
    """On one port, and on all: each port then begins with another dimension of the torus, or runs the other way."""
    if layout.count.bit_count() == 1 and not (traits.rooted or traits.personal):
        grid = layout.order if (found := grid_of(layout)) is None else found
        ports = [_partners(grid, first, sign) for sign in (1, -1) for first in range(grid.ndim)]
        for count in (1, len(ports)):
            yield WrittenVariant(partial(_butterflies, ports[:count]), count * (layout.count if traits.total else 1))


def bine(layout: Layout, traits: Traits) -> Iterator[WrittenVariant]:
    """Binomial negabinary trees and butterflies, over the ranks in one circle."""
    if layout.count.bit_count() == 1:
        partners = _partners(layout.order, 0, 1)
        if traits.rooted or traits.personal:
            yield WrittenVariant(partial(_tree if traits.rooted else _alltoall, partners), 1)
        else:
            yield WrittenVariant(partial(_butterflies, [partners]), layout.count if traits.total else 1)


def _partners(grid: Ints, first: int, sign: int) -> Partners:
    """The dimensions take turns. In a dimension's steps, even places go 1, -1, 3, -5, 11, ... on, and odd ones back."""
    partners = []
    for turn in range(max(grid.shape).bit_length() - 1):
        for dimension in np.roll(np.arange(grid.ndim), -first).tolist():
            if (length := grid.shape[dimension]) > 1 << turn:
                place, distance = np.arange(length), sign * (1 - (-2) ** (turn + 1)) // 3
                facing = grid.take((place + distance * (-1) ** place) % length, dimension)
                partners.append(facing.ravel()[np.argsort(grid.ravel())].tolist())
    return partners


def _reached(partners: Partners, ranks: int) -> list[list[list[int]]]:
    """By step and rank: the ranks that it reaches in that step and the later ones, itself included."""
    reached = [[[rank] for rank in range(ranks)]]
    for peers in partners[::-1]:
        reached.insert(0, [reached[0][rank] + reached[0][peer] for rank, peer in enumerate(peers)])
    return reached


def _butterflies(ports: Sequence[Partners], algorithm: Algorithm) -> None:
    """A reduce-scatter, and an allgather that retraces it. Each port carries an equal part of every rank's block."""
    shards = 1 if algorithm.collective == "allreduce" else algorithm.ranks
    ends = np.linspace(0, shards * algorithm.chunks_per_shard, algorithm.ranks * len(ports) + 1).round(6).astype(int)
    for port, partners in enumerate(ports):
        block = [range(ends[at], ends[at + 1]) for at in range(port, len(ends) - 1, len(ports))]
        steps = list(zip(partners, _reached(partners, algorithm.ranks)[1:], strict=True))
        for peers, owned in steps * (algorithm.collective != "allgather"):
            for rank, peer in enumerate(peers):
                algorithm.reduce(rank, peer, (chunk for owner in owned[peer] for chunk in block[owner]))
        for peers, owned in steps[::-1] * (algorithm.collective != "reducescatter"):
            for rank, peer in enumerate(peers):
                algorithm.copy(rank, peer, (chunk for owner in owned[rank] for chunk in block[owner]))


def _tree(partners: Partners, algorithm: Algorithm) -> None:
    """From the root, the farthest partner comes first. A reduce or a gather runs up the same tree."""
    holders, edges = [algorithm.root or 0], []
    for peers, below in zip(partners[::-1], _reached(partners[::-1], algorithm.ranks)[1:], strict=True):
        for rank in holders.copy():
            shards = [0] if algorithm.collective in ("broadcast", "reduce") else below[peers[rank]]
            edges.append((rank, peers[rank], [chunk for shard in shards for chunk in algorithm.shard(shard)]))
            holders.append(peers[rank])
    if algorithm.collective in ("broadcast", "scatter"):
        for parent, child, chunks in edges:
            algorithm.copy(parent, child, chunks)
    else:
        for parent, child, chunks in edges[::-1]:
            (algorithm.reduce if algorithm.collective == "reduce" else algorithm.copy)(child, parent, chunks)


def _alltoall(partners: Partners, algorithm: Algorithm) -> None:
    """In each step a rank hands its partner all that it has for the ranks which that partner is still to reach."""
    count = algorithm.ranks
    origins = [[rank] for rank in range(count)]
    for peers, ahead in zip(partners, _reached(partners, count)[1:], strict=True):
        for rank, peer in enumerate(peers):
            shards = (src * count + dst for src in origins[rank] for dst in ahead[peer])
            algorithm.copy(rank, peer, (chunk for shard in shards for chunk in algorithm.shard(shard)))
        origins = [origins[rank] + origins[peer] for rank, peer in enumerate(peers)]
