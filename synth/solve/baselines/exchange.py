"""Allreduces in which ranks swap partial sums, so that no tree describes them."""

import math
from dataclasses import dataclass, field

import numpy as np

from synth.arrays import Ints
from synth.solve.baselines.routed_steps import MOST_HOPS, RoutedSteps
from synth.solve.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Exchange:
    """Reduce-scatter along the first axes of `core`, exchange and reduce along the others, and allgather back.

    A rank outside the core reduces into its partner first, and gets the result from it last.
    """

    core: Ints
    scattered: int = 0  # axes
    outsiders: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    partners: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def shares(self) -> int:
        return math.prod(self.core.shape[: self.scattered])

    def rounds(self, problem: Problem) -> tuple[RoutedSteps, Ints] | None:
        """The hops, and the round of each. None if a pair has no route: a relay's slot holds its own sum."""
        count, swapped = len(problem.size), self.core.shape[self.scattered :]
        swaps = math.prod(swapped) * (sum(swapped) - len(swapped))
        if count * (2 * problem.fabric.rank_count + swaps) > MOST_HOPS:
            return None
        scatters, active = self._scatter(problem.chunk_ids % problem.chunks_per_shard * self.shares, problem)
        phases = [*scatters, *_swaps(active), *((dst, src) for src, dst in scatters[::-1])]
        chunks, routes, rounds, steps = [], [], [], []
        for number, (src, dst) in enumerate(phases):
            route = problem.network.routes.between[src, dst]
            chunk, order, _ = np.indices(route.shape).reshape(3, -1)
            chunks.append(chunk)
            routes.append(route.ravel())
            rounds.append(np.full(route.size, number))
            steps.append(number * self.core.size + order)
        chunk, route, in_round, step = map(np.concatenate, (chunks, routes, rounds, steps))
        if (route < 0).any():
            return None
        reduce = in_round < len(phases) - len(scatters)
        return RoutedSteps(problem, chunk, route, reduce, step, np.zeros(count, np.int64), 0.0), in_round

    def _scatter(self, scaled_ids: Ints, problem: Problem) -> tuple[list[tuple[Ints, Ints]], Ints]:
        """Senders and receivers of each phase, chunk by step by pair; and the ranks left with each chunk's sums."""
        count, owner = len(scaled_ids), scaled_ids // problem.chunks_per_shard
        every = np.arange(count)[:, None]
        phases = [(np.tile(self.outsiders, (count, 1, 1)), np.tile(self.partners, (count, 1, 1)))]
        active = np.broadcast_to(self.core, (count, *self.core.shape))
        for radix in self.core.shape[: self.scattered]:
            lined_up = active[every, (owner[:, None] + np.arange(radix)) % radix]
            rows = lined_up.reshape(count, radix, -1)
            phases.append((rows[:, 1:], rows[:, :1]))
            active, owner = lined_up[:, 0], owner // radix
        return phases, active


def _swaps(active: Ints) -> list[tuple[Ints, Ints]]:
    phases = []
    for axis in range(1, active.ndim):
        peers = [np.roll(active, -shift, axis).reshape(len(active), -1) for shift in range(1, active.shape[axis])]
        if peers:
            phases.append((active.reshape(len(active), 1, -1), np.stack(peers, axis=1)))
    return phases
