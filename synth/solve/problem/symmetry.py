"""Finds renamings of the ranks that leave a problem unchanged.

Only groups that move every link are of use: a link's whole orbit can then be scheduled as one resource.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import attrgetter

import numpy as np

from synth.arrays import Bools, Ints
from synth.bounds.colours import blend, pooled
from synth.errors import InputError
from synth.io.units import format_rate
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.naming import nic_name
from synth.model.routes import Routes
from synth.model.sketch.rules import Rules
from synth.schedule.symmetry import Symmetry
from synth.solve.problem.automorphisms import commuting_with, even_movers, largest_order, orbit_sizes

_FEW_RANKS = 32
_MOST_TRIES = 60  # automorphisms, for each generator


def required_symmetry(fabric: Fabric, routes: Routes, rules: Rules) -> Symmetry:
    """The group that the sketch asks for."""
    group = Symmetry.none(fabric.node_count)
    for entry, ranks in rules.symmetry.items():
        larger = _extend(group, ranks, fabric, routes, rules)
        if larger is None and (odd := _odd_one_out(fabric, ranks)):
            raise InputError(
                f"{rules.origin}: {entry} is not a symmetry of {fabric.name}, since {odd}. "
                "Remove the entry: a fault or an unlike node leaves no such symmetry"
            )
        if larger is None:
            raise InputError(
                f"{rules.origin}: {entry} is not a symmetry of {fabric.name} under the sketch's other entries: it must "
                "move every rank and every link in use onto an equal one. Remove it, or make the other entries match"
            )
        group = larger
    return group


def _odd_one_out(fabric: Fabric, ranks: Ints) -> str:
    """How some node differs from those that a renaming of the ranks would put in its place, if any does."""
    nodes, intake = _with_switches(fabric, ranks), np.bincount(fabric.link_dst, fabric.bandwidth, fabric.node_count)
    images = ranks if nodes is None else nodes
    poorer = np.flatnonzero(intake[: len(images)] < intake[images] * (1 - 1e-9))
    down = [nic_name(name, nic) for name, nic in fabric.nics.items() if not nic.share]
    if down and (nodes is None or len(poorer)):
        return f"the NIC {down[0]} is down"
    for node in poorer[:1]:
        return (
            f"{fabric.nodes[node]} has a slower or missing link: its links carry {format_rate(intake[node])}, "
            f"and those of {fabric.nodes[images[node]]} {format_rate(intake[images[node]])}"
        )
    return ""


def find_symmetry(
    fabric: Fabric, routes: Routes, rules: Rules, start: Symmetry, nested: Callable[[], Ints] | None = None
) -> Symmetry:
    """The largest group found by adding to `start`. `nested` gives the ranks with each cluster's together.

    Shifts come first, along the ranks' numbers and then along their clusters, because the textbook algorithms follow
    those. Any other symmetry comes from the graph's automorphisms.
    """
    if rules.pinned:
        return start
    best = _from_shifts(fabric, routes, rules, start, np.arange(fabric.rank_count))
    # On a few ranks, a part of the group serves as well as the whole.
    wanted = best.order < fabric.rank_count and (best.order == 1 or fabric.rank_count > _FEW_RANKS)
    most = largest_order(fabric, _used_links(fabric, routes)) if wanted and rules.is_empty else 1
    if best.order < most and nested and (np.diff(order := nested()) < 0).any():
        best = max(best, _from_shifts(fabric, routes, rules, start, order), key=attrgetter("order"))
    if best.order < most:
        best = max(best, _from_graph(fabric, routes, rules, most), key=attrgetter("order"))
    return best


def _from_shifts(fabric: Fabric, routes: Routes, rules: Rules, start: Symmetry, order: Ints) -> Symmetry:
    """Of the places in this order of the ranks, trying shifts first and then mirror images first."""
    renamings = (order[places][np.argsort(order)] for places in _renumberings(fabric.rank_count))
    candidates, best = [ranks for ranks in renamings if _keeps_degrees(fabric, ranks)], start
    for ordering in (candidates, candidates[::-1]):
        if best.order < fabric.rank_count:
            found = _grow(start, ordering, fabric, routes, rules)
            best = found if found.order > best.order else best
    return best


def _from_graph(fabric: Fabric, routes: Routes, rules: Rules, most: int) -> Symmetry:
    """Add one automorphism at a time, choosing one that leaves room for a group of the `most` elements."""
    group, rng = Symmetry.none(fabric.node_count), np.random.default_rng(0)
    generators = commuting_with(fabric, group.generators)
    while (most := math.gcd(most, *orbit_sizes(generators).tolist())) > group.order:
        orbit_of, options = group.elements[:, : fabric.rank_count].min(axis=0), []
        for ranks in islice(even_movers(generators, orbit_of, most, rng), _MOST_TRIES):
            if larger := _extend(group, ranks, fabric, routes, rules):
                if larger.order == most:
                    return larger
                onward = commuting_with(fabric, larger.generators)
                options.append((math.gcd(most, *orbit_sizes(onward).tolist()), larger, onward))
                if options[-1][0] == most:
                    break
        if not options:
            break
        _, group, generators = max(options, key=lambda option: (option[0], option[1].order))
    return group


def link_images(fabric: Fabric, elements: Ints) -> Ints:
    """Element by link: where the link goes, or -1 if there is no link there."""
    return fabric.links_between(elements[:, fabric.link_src], elements[:, fabric.link_dst])


def _grow(group: Symmetry, candidates: Sequence[Ints], fabric: Fabric, routes: Routes, rules: Rules) -> Symmetry:
    for ranks in candidates:
        if group.order < fabric.rank_count:
            group = _extend(group, ranks, fabric, routes, rules) or group
    return group


def _renumberings(count: int) -> Iterator[Ints]:
    """Clusters are numbered regularly, so try what moves one digit of a rank's number, in any mixed radix."""
    ranks = np.arange(count)
    divisors = [d for d in range(1, count + 1) if count % d == 0]
    digits = [(place, base) for base in divisors[:0:-1] for place in divisors if count % (place * base) == 0]
    for place, base in digits:
        digit = ranks // place % base
        yield ranks + ((digit + 1) % base - digit) * place
    for place, base in digits:
        if base % 2 == 0 and base > 2:
            yield ranks + (base - 1 - 2 * (ranks // place % base)) * place
    yield from (ranks ^ mask for mask in range(3, 16) if count % (1 << mask.bit_length()) == 0)


def _keeps_degrees(fabric: Fabric, ranks: Ints) -> bool:
    intake = np.bincount(fabric.link_dst, fabric.bandwidth, fabric.node_count)
    return bool(np.allclose(intake[ranks], intake[: fabric.rank_count]))


def _extend(group: Symmetry, ranks: Ints, fabric: Fabric, routes: Routes, rules: Rules) -> Symmetry | None:
    """The group with one more generator, or None if that would not be a usable symmetry."""
    count = fabric.rank_count
    if (group.elements[:, :count] == ranks).all(axis=1).any():
        return group
    known = group.generators[:, :count]
    if ranks[0] in group.elements[:, 0] or not np.array_equal(ranks[known], known[:, ranks]):
        return None
    nodes = _with_switches(fabric, ranks)
    if nodes is None or not _preserves(nodes, fabric, routes, rules):
        return None
    larger = Symmetry(np.vstack([group.generators, nodes]))
    return larger if _acts_freely(larger, fabric, routes) else None


def _with_switches(fabric: Fabric, ranks: Ints) -> Ints | None:
    """Carry a renaming of the ranks to the switches, by colouring each with what it is wired to."""
    count = fabric.rank_count
    src, dst, before = fabric.link_src, fabric.link_dst, np.minimum(np.arange(fabric.node_count), count)
    after = before.copy()
    after[ranks] = np.arange(count)
    for _ in range(4):  # deeper than real switch trees
        for colour in (before, after):
            senders, receivers = (
                pooled(blend(colour)[src], dst, len(colour)),
                pooled(blend(colour)[dst], src, len(colour)),
            )
            colour[count:] = blend(colour, senders, receivers)[count:]
    old, new = np.argsort(before[count:], kind="stable"), np.argsort(after[count:], kind="stable")
    if not np.array_equal(before[count:][old], after[count:][new]):
        return None
    nodes = np.concatenate([ranks, np.zeros(len(old), np.int64)])
    nodes[count + old] = count + new
    return nodes


def _preserves(nodes: Ints, fabric: Fabric, routes: Routes, rules: Rules) -> bool:
    links = link_images(fabric, nodes[None, :])[0]
    if (links < 0).any():
        return False
    by_link = (fabric.bandwidth, fabric.latency, fabric.overhead)
    if not all(np.array_equal(figure[links], figure) for figure in by_link):
        return False
    if not all(np.array_equal(able[nodes], able) for able in (fabric.can_multicast, fabric.can_reduce)):
        return False
    ranks = nodes[: fabric.rank_count]
    if rules.exits is not None and not np.array_equal(rules.exits[np.ix_(ranks, ranks)], rules.exits):
        return False
    images = routes.between[nodes[routes.src], nodes[routes.dst]]
    return bool((images >= 0).all()) and np.array_equal(routes.links[images], np.append(links, -1)[routes.links])


def _used_links(fabric: Fabric, routes: Routes) -> Bools:
    return np.bincount(routes.links[routes.links >= 0], minlength=fabric.link_count) > 0


def _acts_freely(group: Symmetry, fabric: Fabric, routes: Routes) -> bool:
    """No transfer may meet one of its own images on a link."""
    if (group.elements[1:, : fabric.rank_count] == np.arange(fabric.rank_count)).any():
        return False
    images = link_images(fabric, group.elements)
    if ((images[1:] == images[0]) & _used_links(fabric, routes)).any():
        return False
    orbits = np.append(images.min(axis=0), -1)[routes.links[group.elements.min(axis=0)[routes.src] == routes.src]]
    orbits.sort(axis=1)
    return not ((orbits[:, 1:] == orbits[:, :-1]) & (orbits[:, 1:] >= 0)).any()
