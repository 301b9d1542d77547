"""Measures the links of a model whose shape is known, by filling each with a few flows at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synth.arrays import Floats, IntMatrix, Ints
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.flat import LEAST_BANDWIDTH
from synth.model.routes import plain_routes
from synth.runtime.network.flows import ProbeFlow, Timer

TRIAL_SECONDS, ROUND_TRIPS = 0.16, 10  # a trial lasts for the longer of these
_LEAST_BYTES, _MOST_BYTES = 64 << 10, 32 << 20  # of a flow
_MOST_TRIALS = 6
_FLOWS_PER_RANK = 3
_ALIKE = 1.12  # rates that differ by less count as the same


def sustained(timer: Timer, pairs: Sequence[tuple[int, int]], seconds: float, trials: int) -> list[tuple[Ints, Floats]]:
    """The bytes and seconds of flows whose sizes have been adjusted until all last about so long."""
    sizes, found = np.full(len(pairs), _LEAST_BYTES), []
    for trial in range(_MOST_TRIALS):
        took = timer([ProbeFlow(*pair, size) for pair, size in zip(pairs, sizes.tolist(), strict=True)])
        wanted = np.clip(sizes / took * seconds, _LEAST_BYTES, _MOST_BYTES).astype(np.int64)
        if (2 * sizes >= wanted).all() or trial >= _MOST_TRIALS - trials:
            found.append((sizes, took))
        if len(found) == trials:
            break
        sizes = wanted
    return found


def joint_rate(sizes: Ints, took: Floats) -> float:
    """Until the large flows have ended. Their size is limited, so a slow one may last far longer."""
    return float((sizes / np.maximum(took, took[2 * sizes >= sizes.max()].max())).sum())


def link_rates(timer: Timer, fabric: Fabric) -> Floats:
    """The most that each link was seen to carry. A link on no route keeps its figure."""
    routes, rates = plain_routes(fabric.without_in_network()), fabric.bandwidth.copy()
    seconds = max(TRIAL_SECONDS, 2 * ROUND_TRIPS * routes.along(fabric.latency).sum(axis=1).max(initial=0.0))
    order = np.lexsort(((routes.dst - routes.src) % fabric.rank_count, (routes.links >= 0).sum(axis=1)))
    ends, links = np.column_stack([routes.src, routes.dst])[order], routes.links[order]
    rounds: list[tuple[set[int], dict[int, list[int]]]] = []  # the links in use, and the routes that fill each link
    for link in np.unique(links[links >= 0]).tolist():
        filling = _filling(link, ends, links, fabric.bandwidth)
        used = set(links[filling].ravel().tolist()) - {-1}
        if not (free := next((each for each in rounds if each[0].isdisjoint(used)), None)):
            rounds.append(free := (set(), {}))
        free[0].update(used)
        free[1][link] = filling
    for _, fillings in rounds:
        trials = sustained(
            timer, [tuple(ends[route].tolist()) for each in fillings.values() for route in each], seconds, 2
        )
        owner = np.repeat(list(fillings), [len(each) for each in fillings.values()])
        for link in fillings:
            rates[link] = max(joint_rate(sizes[owner == link], took[owner == link]) for sizes, took in trials)
    return np.maximum(rates, LEAST_BANDWIDTH)


def with_rates(fabric: Fabric, rates: Floats, kept: bool = False) -> Fabric:
    """Rates that are alike get their median, or if `kept` the model's own figure, so that noise breaks no symmetry."""
    figures = fabric.bandwidth.copy()
    left = np.abs(np.log(rates / figures)) > np.log(_ALIKE) if kept else np.ones(len(rates), bool)
    while left.any():
        neighbours = (np.abs(np.log(rates[left] / rates[left, None])) < np.log(_ALIKE) / 2).sum(axis=1)
        alike = left & (np.abs(np.log(rates / rates[left][neighbours.argmax()])) < np.log(_ALIKE))
        figures[alike], left = float(f"{np.median(rates[alike]):.3g}"), left & ~alike
    return replace(fabric, bandwidth=figures)


def _filling(link: int, ends: IntMatrix, links: IntMatrix, bandwidth: Floats) -> list[int]:
    """Routes over a link, each the one whose other links have most to spare beside those before it."""
    over = np.flatnonzero((links == link).any(axis=1))
    width, flows, chosen = np.append(bandwidth, np.inf), np.ones(len(bandwidth) + 1), list[int]()
    width[link] = np.inf
    for _ in range(min(len(over), _FLOWS_PER_RANK * min(len(set(column)) for column in ends[over].T))):
        spare = (width / flows)[links[over]].min(axis=1)
        spare[chosen] = -1
        chosen.append(int(spare.argmax()))
        flows[links[over[chosen[-1]]]] += 1
    return [int(over[place]) for place in chosen]
