"""The routes that a tree may grow along, seen from its root."""

from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, Floats, Ints, Ragged
from synth.compiled import inner
from synth.solve.problem.feasibility import hops_from
from synth.solve.problem.limits import FREE, UNLIMITED, Limits
from synth.solve.problem.network import Network
from synth.solve.problem.problem import Problem

# Behind a large switch every rank can reach every other, but a sample of the far ones is enough to choose from.
_ALL_ROUTES_UP_TO = 72
LONG = 1e200  # where every arc takes this long, only their number counts


class Arcs(NamedTuple):
    """Sorted by `near`, the end closer to the root: the sender when copying, the receiver when reducing."""

    near: Ints
    far: Ints
    route: Ints
    connection: Ints
    duration: Floats  # for a chunk of the mean size
    out_start: Ints  # by node: where the arcs from it begin
    in_start: Ints  # by node: where it begins in `inward`
    inward: Ints


def is_dense(network: Network) -> bool:
    return len(network.routes) > _ALL_ROUTES_UP_TO * network.fabric.node_count


def arcs_of(problem: Problem, rng: np.random.Generator, *, outward: bool, sample: bool) -> Arcs:
    fabric, network, routes = problem.fabric, problem.network, problem.network.routes
    near, far = (routes.src, routes.dst) if outward else (routes.dst, routes.src)
    keep = (fabric.can_multicast if outward else fabric.can_reduce)[far]
    if sample and is_dense(network) and not problem.rules.limits_chunks:
        keep = keep & _sample(problem, near, far)
    route = rng.permutation(np.flatnonzero(keep))
    by_near = Ragged.group(near[route], fabric.node_count)
    route = route[by_near.values]
    by_far, connection = Ragged.group(far[route], fabric.node_count), network.connection_of[route]
    duration = network.duration(connection, float(problem.size.mean()))
    return Arcs(near[route], far[route], route, connection, duration, by_near.offsets, by_far.offsets, by_far.values)


def arcs_along(arcs: Arcs, problem: Problem, routes: Ints) -> Ints:
    """The arc of each route. A route of -1 stays so, and one that is no arc becomes -2."""
    arc_of = np.append(np.full(len(problem.network.routes), -2), -1)
    arc_of[arcs.route] = np.arange(len(arcs.route))
    return arc_of[routes]


def _sample(problem: Problem, near: Ints, far: Ints) -> Bools:
    """Keep close neighbours, and beyond them a few distances of each scale, so that trees stay shallow."""
    fabric = problem.fabric
    count, direct = fabric.rank_count, (problem.network.routes.links >= 0).sum(axis=1) == 1
    per_host = max(1, int(np.bincount(fabric.host_of[:count] + 1)[1:].max(initial=1)))
    per_host = per_host if per_host <= _ALL_ROUTES_UP_TO // 2 else 8
    strides = (per_host << np.arange(max(1, count // per_host).bit_length()))[:, None] + np.arange(-1, 2)
    chosen = np.zeros(count, bool)
    for distances in (np.arange(per_host), strides.ravel()):
        chosen[distances % count] = chosen[-distances % count] = True
    keep: Bools = direct | (near >= count) | (far >= count) | chosen[(far - near) % count]
    joined = np.zeros((fabric.node_count, fabric.node_count), bool)
    joined[near[keep], far[keep]] = True
    connected = all(hops_from(matrix, 0)[:count].max() < UNLIMITED for matrix in (joined, joined.T))
    return keep if connected else np.ones_like(keep)


@inner
def permitted(limits: Limits, pin_row: int, owner: int, near: int, far: int) -> bool:
    """`Limits.permits` for one hop."""
    pin = limits.pins[pin_row, far]
    if pin != FREE and pin != near:
        return False
    return bool(owner == FREE or limits.host_of[near] == limits.host_of[far] or limits.exits[owner, near])
