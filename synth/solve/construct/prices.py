"""Link prices that rise steeply with load, so that the cheapest routes also level the busiest links."""

import math
from typing import NamedTuple

import numpy as np

from synth.arrays import FloatMatrix, Floats, IntMatrix, Ints
from synth.compiled import inner
from synth.solve.candidate import Flow
from synth.solve.problem.network import Network


class LinkPrices(NamedTuple):
    resources: IntMatrix  # connection by place on it, padded with the last resource, which is always free
    overhead: Floats
    byte_time: Floats
    load: Floats  # by resource: seconds busy
    price: FloatMatrix  # resource by (first hop on its connection, later hop)
    hop_counts: Ints  # by connection: hops on it
    markup: Floats  # by connection
    terms: Floats  # indexed by the names below


SIZE, STEEPNESS, LEVEL, LATER_OVERHEAD, CONNECTION_FEE, PEAK = range(6)


def initial_prices(network: Network, later_overhead: float, connection_fee: float) -> LinkPrices:
    """`later_overhead` is the share of a message's overhead paid by a hop whose connection is already in use.

    `connection_fee` keeps hops to few connections: behind a switch, each change of partner leaves a port waiting.
    """
    connections, count = network.connections, network.resource_count
    return LinkPrices(
        np.where(connections.resources < 0, count, connections.resources),
        np.append(connections.overhead, 0.0),
        np.append(connections.byte_time, 0.0),
        np.zeros(count + 1),
        np.zeros((count + 1, 2)),
        np.zeros(len(connections.latency), np.int64),
        np.zeros(len(connections.latency)),
        np.array([0.0, 1.0, 0.0, later_overhead, connection_fee, 0.0]),
    )


def book_flow(prices: LinkPrices, flow: Flow) -> None:
    """Put hops on idle links, each paying a whole overhead."""
    prices.load[:-1] = flow.problem.network.loads(flow.connection, flow.size)
    prices.hop_counts[:] = np.bincount(flow.connection, minlength=len(prices.hop_counts))
    prices.markup[:] = -prices.terms[CONNECTION_FEE] * prices.hop_counts / (prices.hop_counts + 2)


def set_steepness(prices: LinkPrices, sharpness: float, expected_load: float) -> None:
    """Make the price grow by a factor of e for each `1 / sharpness` of the highest load."""
    level = float(prices.load.max()) or expected_load
    prices.terms[[SIZE, STEEPNESS, LEVEL]] = 0.0, sharpness / level, level


@inner
def _reprice(prices: LinkPrices, resource: int) -> None:
    """A price is the rise in the sum of exp(steepness * load) / steepness: about 1 per second on the busiest."""
    terms, steepness = prices.terms, prices.terms[STEEPNESS]
    wire, overhead = terms[SIZE] * prices.byte_time[resource], prices.overhead[resource]
    rate = math.exp(min(steepness * (prices.load[resource] - terms[LEVEL]), 300.0)) / steepness
    terms[PEAK] = min(max(terms[PEAK], rate * steepness), 1.0)
    prices.price[resource, 0] = rate * math.expm1(min(steepness * (wire + overhead), 300.0))
    prices.price[resource, 1] = rate * math.expm1(min(steepness * (wire + overhead * terms[LATER_OVERHEAD]), 300.0))


@inner
def quote_for(prices: LinkPrices, size: float) -> None:
    """Prices are kept for one chunk size at a time."""
    if prices.terms[SIZE] != size:
        prices.terms[SIZE] = size
        for resource in range(len(prices.load)):
            _reprice(prices, resource)


@inner
def connection_price(
    resources: IntMatrix, price: FloatMatrix, hop_counts: Ints, markup: Floats, connection: int
) -> float:
    total, later = 0.0, 1 if hop_counts[connection] else 0
    for place in range(resources.shape[1]):
        total += price[resources[connection, place], later]
    return float(total * (1 + markup[connection]))


@inner
def book(prices: LinkPrices, connection: int, sign: int) -> None:
    """Put one hop on a connection (`sign` 1) or take one off (-1)."""
    shared = prices.hop_counts[connection] + min(sign, 0) > 0
    prices.hop_counts[connection] += sign
    prices.markup[connection] = (
        -prices.terms[CONNECTION_FEE] * prices.hop_counts[connection] / (prices.hop_counts[connection] + 2)
    )
    for place in range(prices.resources.shape[1]):
        resource = prices.resources[connection, place]
        overhead = prices.overhead[resource] * (prices.terms[LATER_OVERHEAD] if shared else 1.0)
        prices.load[resource] += sign * (overhead + prices.terms[SIZE] * prices.byte_time[resource])
        _reprice(prices, resource)


@inner
def book_at_price(prices: LinkPrices, connection: int, sign: int) -> float:
    """`book`, which also returns the hop's price while it is not on the connection."""
    if sign < 0:
        book(prices, connection, sign)
    price = connection_price(prices.resources, prices.price, prices.hop_counts, prices.markup, connection)
    if sign > 0:
        book(prices, connection, sign)
    return price
