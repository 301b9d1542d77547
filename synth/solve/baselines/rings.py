"""Rings and chains, embedded so that they share as few links as they can."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from synth.arrays import BoolMatrix, Floats, Ints
from synth.compiled import inner, kernel
from synth.solve.baselines.pattern import Edges, Pattern, Traits
from synth.solve.problem.layout import Layout

_MOST_RINGS = 16
_RESTARTS = 12  # of the search for one path; fewer past 64 ranks
_MOST_SHUFFLES, _SHUFFLED_RANKS = 12, 400  # fresh starts for the rings of a single box, and ranks in all of them
_EQUAL = 1 + 1e-9


Ring = list[Ints]  # an order of the ranks of each group


def ring(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    yield _round(layout, _embed_rings(layout, traits, 1)[0])


def multi_ring(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """The set of rings with the highest rate, then smaller sets, which send fewer messages."""
    rings, rates = _embed_rings(layout, traits, _MOST_RINGS)
    for seed in range(min(_MOST_SHUFFLES, _SHUFFLED_RANKS // layout.count) if len(layout.boxes) == 1 else 0):
        if rates.max() * _EQUAL < _narrowest_intake(layout):
            shuffled = _embed_rings(layout, traits, int(rates.argmax()) + 3, np.random.default_rng(seed))
            rings, rates = shuffled if shuffled[1].max() > rates.max() * _EQUAL else (rings, rates)
    count = len(rings)
    while count:
        count = int(np.argmax(rates[:count] * _EQUAL >= rates[:count].max())) + 1
        yield _round(layout, rings[:count], portable=True)
        count //= 4


def chain(layout: Layout, traits: Traits) -> Iterator[Pattern]:
    """A ring cut open at the root. A round trip reduces towards one end and is copied back."""
    if traits.rooted or traits.round_trip:
        rings = _embed_rings(layout, traits, 1)[0]
        along, hubs = _round(layout, rings), rings[0][0][:1] if len(rings[0]) == 1 else None
        yield Pattern(along.spread, reduce=along.reduce, hubs=hubs)
        if traits.round_trip:
            yield Pattern(along.spread, hubs=hubs)


def _round(layout: Layout, rings: Sequence[Ring], *, portable: bool = False) -> Pattern:
    def grow(direction: int, roots: Ints, channel: int) -> Edges:
        following, stops = np.arange(layout.count), [roots]
        for order in rings[channel]:
            following[order] = np.roll(order, -direction)
        for _ in range(max(map(len, rings[channel])) - 1):
            stops.append(following[stops[-1]])
        way = np.stack(stops, axis=1)
        return Edges(way[:, :-1], way[:, 1:], np.arange(len(stops) - 1))

    return Pattern(partial(grow, 1), len(rings), reduce=partial(grow, -1), portable=portable)


def _embed_rings(
    layout: Layout, traits: Traits, most: int, shuffler: np.random.Generator | None = None
) -> tuple[list[Ring], Floats]:
    """Add rings one by one, each where the others leave most room. Also the rate of the first so many together."""
    labels = traits.group_of[layout.order]
    groups = [layout.order[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)] or [layout.order]
    if max(map(len, groups)) <= 2:
        return [groups], np.ones(1)
    box_of = np.argsort(np.concatenate(layout.boxes))
    box_of = np.repeat(np.arange(len(layout.boxes)), list(map(len, layout.boxes)))[box_of]
    boxes = [[np.sort(group[box_of[group] == box]) for box in np.unique(box_of[group])] for group in groups]
    embedder, limit = _Embedder(layout), _narrowest_intake(layout)
    rings: list[Ring] = []
    rates: list[float] = []
    while len(rings) < min(most, 2 * max(map(len, groups))) and max(rates, default=0.0) * _EQUAL < limit:
        orders = []
        for place, (group, its_boxes) in enumerate(zip(groups, boxes, strict=True)):
            # A ring's reverse leaves both directions of each link equally used, which suits the rings to come.
            if len(its_boxes) == 1 and len(rings) % 2 and embedder.has_room(rings[-1][place][::-1]):
                orders.append(rings[-1][place][::-1])
            else:
                guess = shuffler.permutation(group) if shuffler else group
                orders.append(embedder.next_ring(len(rings), guess, its_boxes))
            embedder.take(orders[-1])
        rings.append(orders)
        rates.append(len(rings) / max(float(embedder.load.max()), 1e-300))
    return rings, np.array(rates)


def _narrowest_intake(layout: Layout) -> float:
    fabric = layout.fabric
    by_rank = np.bincount(fabric.link_dst, fabric.bandwidth, fabric.node_count)[: layout.count]
    host = fabric.host_of[fabric.link_dst]
    by_host = np.bincount(host + 1, fabric.bandwidth * (host != fabric.host_of[fabric.link_src]))[1:]
    intakes = np.append(by_rank, by_host).astype(float)
    return float(intakes[intakes > 0].min(initial=np.inf))


class _Embedder:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._rng = layout, np.random.default_rng(0)
        self._byte_time = np.append(1 / layout.fabric.bandwidth, 0.0)
        self.load = np.zeros_like(self._byte_time)  # by link, then 0 for the padding of routes

    def take(self, order: Ints) -> None:
        routes = self._layout.routes.between[order, np.roll(order, -1)]
        links = self._layout.routes.links[routes[routes >= 0]].ravel()
        np.add.at(self.load, links, self._byte_time[links])

    def has_room(self, order: Ints) -> bool:
        """Would this ring leave the busiest link's load as it is? Pairs that need a relay are not counted."""
        strain, back = self._strain(order, np.roll(order, -1)), self._strain(np.roll(order, -1), order)
        return bool((strain <= self.load.max() * _EQUAL)[np.isfinite(back)].all())

    def _strain(self, src: Ints, dst: Ints) -> Floats:
        """The load on the busiest link between each pair, with one more ring on it."""
        routes = self._layout.routes.between[src, dst]
        if not len(self._layout.routes):
            return np.full(routes.shape, np.inf)
        links = self._layout.routes.links[routes]
        return np.where(routes >= 0, (self.load[links] + self._byte_time[links]).max(axis=-1), np.inf)

    def next_ring(self, number: int, guess: Ints, boxes: list[Ints]) -> Ints:
        gateways = self._gateways(number, boxes) if len(boxes) > 1 else None
        if gateways is None:
            return self._path(np.append(guess, guess[0]))[:-1]
        paths = []
        for box, entry, leave in zip(boxes, *gateways, strict=True):
            inside = np.roll(box, -entry)
            paths.append(inside if entry == leave else self._path(np.append(inside[inside != box[leave]], box[leave])))
        return np.concatenate(paths)

    def _gateways(self, number: int, boxes: list[Ints]) -> tuple[list[int], list[int]] | None:
        """The places at which the ring enters and leaves each box. None if some box has no route to the next."""
        entries, exits = [number % len(boxes[0])], list[int]()
        for here, there in zip(boxes, [*boxes[1:], boxes[0]], strict=True):
            strain = self._strain(here[:, None], there)
            if np.isinf(strain).all():
                return None
            leave, enter = np.indices(strain.shape)
            doubles_back = (leave == entries[-1]) * bool(exits) + (there is boxes[0]) * (enter == (exits or [-1])[0])
            # Among equals, each ring shifts its gateways by one place, so that no gateway is left without a partner.
            shift = (leave + 1 - entries[-1]) % len(here) + (enter - number) % len(there)
            cost = self._layout.cost[self._layout.routes.between[here[:, None], there]]
            keys = shift, cost, strain.astype(np.float32), doubles_back, np.isinf(strain)
            best = int(np.lexsort([key.ravel() for key in keys])[0])
            exits.append(best // len(there))
            entries.append(best % len(there))
        return [entries[-1], *entries[1:-1]], exits

    def _path(self, ranks: Ints) -> Ints:
        """Reorder all but the first and last, to strain the links least. Failing that, leave gaps for relays."""
        strain = self._strain(ranks[:, None], ranks)
        needed = max(strain[:-1, 1:].min(axis=1).max(), strain[:-1, 1:].min(axis=0).max())
        as_given = strain.diagonal(1).max()
        if np.isfinite(as_given) and as_given <= needed * _EQUAL:
            return ranks
        noises = self._rng.random((max(_RESTARTS * 64 // max(len(ranks), 64), 2), len(ranks)))
        noises[0].sort()  # the first search keeps the given order where it can
        levels = np.unique(strain[np.isfinite(strain) & (strain >= needed)])
        for level in levels[np.unique(np.linspace(0, len(levels) - 1, min(len(levels), 8)).astype(np.int64))]:
            if as_given <= level * _EQUAL:
                return ranks
            allowed = strain <= level * _EQUAL
            for noise in noises:
                if len(found := _hamiltonian(allowed, noise, 4 * len(ranks) + 100)):
                    return ranks.take(found)
        return self._nearest_neighbours(ranks)

    def _nearest_neighbours(self, ranks: Ints) -> Ints:
        distance = self._layout.outward.distance[ranks, ranks[:, None]].astype(float)
        path = [0]
        distance[:, [0, -1]] = np.inf
        for _ in ranks[2:]:
            path.append(int(distance[path[-1]].argmin()))
            distance[:, path[-1]] = np.inf
        return np.append(ranks[path], ranks[-1])


@inner
def _visit(allowed: BoolMatrix, node: int, change: int, ways_in: Ints, ways_out: Ints, ways: Ints) -> None:
    for other in range(len(allowed)):
        ways_in[other] += change * allowed[node, other]
        ways_out[other] += change * allowed[other, node]
        ways[other] += change * (allowed[node, other] or allowed[other, node])


@kernel
def _hamiltonian(allowed: BoolMatrix, noise: Floats, moves: int) -> Ints:
    """A path through all nodes from the first to the last, or an empty one. Goes first where fewest ways are left."""
    count = len(allowed)
    ways_in, ways_out, path = np.full(count, 0), np.full(count, 0), np.full(count, 0)
    ways, visited, tried = np.full(count, 0), np.full(count, 0), np.full((count, count), 0)
    for node in range(1, count):
        _visit(allowed, node, 1, ways_in, ways_out, ways)
    visited[0], depth = 1, 0
    for _ in range(moves):
        here, best, least = path[depth], -1, np.inf
        if depth == count - 1:
            return path
        for node in range(1, count if depth == count - 2 else count - 1):
            if visited[node]:
                continue
            must_be_next = ways_in[node] == 0 or ways[node] < 2
            if node < count - 1 and (ways_out[node] == 0 or (must_be_next and not allowed[here, node])):
                best = -1
                break
            score = noise[node] + (0 if must_be_next else ways_in[node] + ways_out[node])
            if allowed[here, node] and not tried[depth, node] and score < least:
                best, least = node, score
        if best >= 0 and (depth == count - 2 or ways_in[count - 1] > 0):
            tried[depth, best], visited[best], path[depth + 1] = 1, 1, best
            _visit(allowed, best, -1, ways_in, ways_out, ways)
            depth += 1
            for node in range(count):
                tried[depth, node] = 0
        elif depth:
            visited[here] = 0
            _visit(allowed, here, 1, ways_in, ways_out, ways)
            depth -= 1
        else:
            break
    return path[:0]
