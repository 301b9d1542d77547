"""How transfers that meet on a link share it, where no clock keeps them apart."""

from __future__ import annotations

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix
from synth.compiled import allocating, largest


@allocating
def fair_rates(links: IntMatrix, needs: FloatMatrix, link_count: int) -> Floats:
    """Max-min fair shares of time: all moves speed up together, and each stops when one of its links is full."""
    moves, width = links.shape
    pace, rates, spare = np.zeros(moves), np.zeros(moves), np.full(link_count, 1.0)
    for move in range(moves):
        pace[move] = 1 / largest(needs[move])
    rising = moves
    while rising:
        demand = np.zeros(link_count)
        for move in range(moves):
            for place in range(width):
                demand[links[move, place]] += pace[move] * needs[move, place]
        rise = np.inf
        for link in range(link_count):
            if demand[link] > 0:
                rise = min(rise, spare[link] / demand[link])
        for link in range(link_count):
            spare[link] -= rise * demand[link]
        for move in range(moves):
            rates[move] += rise * pace[move]
            for place in range(width):
                if pace[move] > 0 and needs[move, place] > 0 and spare[links[move, place]] <= 1e-9:
                    pace[move], rising = 0.0, rising - 1
    return rates
