"""Link prices that rise steeply with load, so that the cheapest routes also level the busiest links."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints
from synth.compiled import inner
from synth.solve.draft import Flow
from synth.solve.problem.network import Network


class Market(NamedTuple):
    resources: IntMatrix  # lane by place on it, padded with the last resource, which is always free
    overhead: Floats
    byte_time: Floats
    load: Floats  # by resource: seconds busy
    price: FloatMatrix  # resource by (first hop on its lane, later hop)
    riders: Ints  # by lane: hops on it
    markup: Floats  # by lane
    terms: Floats  # indexed by the names below


SIZE, STEEPNESS, LEVEL, LATER_OVERHEAD, LANE_FEE, PEAK = range(6)


def open_market(network: Network, later_overhead: float, lane_fee: float) -> Market:
    """`later_overhead` is the share of a message's overhead paid by a hop whose lane is already in use.

    `lane_fee` keeps hops to few lanes: behind a switch, each change of partner leaves a port waiting.
    """
    lanes, count = network.lanes, network.resource_count
    return Market(
        np.where(lanes.resources < 0, count, lanes.resources),
        np.append(lanes.overhead, 0.0),
        np.append(lanes.byte_time, 0.0),
        np.zeros(count + 1),
        np.zeros((count + 1, 2)),
        np.zeros(len(lanes.latency), np.int64),
        np.zeros(len(lanes.latency)),
        np.array([0.0, 1.0, 0.0, later_overhead, lane_fee, 0.0]),
    )


def book_flow(market: Market, flow: Flow) -> None:
    """Put hops on an empty market, each paying a whole overhead."""
    market.load[:-1] = flow.problem.network.loads(flow.lane, flow.size)
    market.riders[:] = np.bincount(flow.lane, minlength=len(market.riders))
    market.markup[:] = -market.terms[LANE_FEE] * market.riders / (market.riders + 2)


def set_steepness(market: Market, sharpness: float, expected_load: float) -> None:
    """Make the price grow by a factor of e for each `1 / sharpness` of the highest load."""
    level = float(market.load.max()) or expected_load
    market.terms[[SIZE, STEEPNESS, LEVEL]] = 0.0, sharpness / level, level


@inner
def _reprice(market: Market, resource: int) -> None:
    """A price is the rise in the sum of exp(steepness * load) / steepness: about a second a second on the busiest."""
    terms, steepness = market.terms, market.terms[STEEPNESS]
    wire, overhead = terms[SIZE] * market.byte_time[resource], market.overhead[resource]
    rate = math.exp(min(steepness * (market.load[resource] - terms[LEVEL]), 300.0)) / steepness
    terms[PEAK] = min(max(terms[PEAK], rate * steepness), 1.0)
    market.price[resource, 0] = rate * math.expm1(min(steepness * (wire + overhead), 300.0))
    market.price[resource, 1] = rate * math.expm1(min(steepness * (wire + overhead * terms[LATER_OVERHEAD]), 300.0))


@inner
def quote_for(market: Market, size: float) -> None:
    """Prices are kept for one chunk size at a time."""
    if market.terms[SIZE] != size:
        market.terms[SIZE] = size
        for resource in range(len(market.load)):
            _reprice(market, resource)


@inner
def lane_price(resources: IntMatrix, price: FloatMatrix, riders: Ints, markup: Floats, lane: int) -> float:
    total, later = 0.0, 1 if riders[lane] else 0
    for place in range(resources.shape[1]):
        total += price[resources[lane, place], later]
    return float(total * (1 + markup[lane]))


@inner
def book(market: Market, lane: int, sign: int) -> None:
    """Put one hop on a lane (`sign` 1) or take one off (-1)."""
    shared = market.riders[lane] + min(sign, 0) > 0
    market.riders[lane] += sign
    market.markup[lane] = -market.terms[LANE_FEE] * market.riders[lane] / (market.riders[lane] + 2)
    for place in range(market.resources.shape[1]):
        resource = market.resources[lane, place]
        overhead = market.overhead[resource] * (market.terms[LATER_OVERHEAD] if shared else 1.0)
        market.load[resource] += sign * (overhead + market.terms[SIZE] * market.byte_time[resource])
        _reprice(market, resource)
