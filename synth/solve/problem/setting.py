"""A user's question, checked and prepared once for every chunk count that the search will try."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from synth.errors import InputError
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes, find_routes
from synth.model.sketch.rules import Rules
from synth.schedule.symmetry import Symmetry
from synth.solve.problem.feasibility import check_feasible, hops_from, joined_nodes
from synth.solve.problem.layout import Layout
from synth.solve.problem.limits import UNLIMITED, Limits, chunk_limits
from synth.solve.problem.network import Network
from synth.solve.problem.problem import Problem, least_hops
from synth.solve.problem.symmetry import find_symmetry, required_symmetry

MOST_RANKS = 2048
MOST_HOPS = 10_000_000  # chunks carried, summed over all transfers
_COMPOSED = (
    "Larger ones are composed, with no --sketch, --chunks, --algorithm, --target or --start-from: allreduce, broadcast "
    "and reduce on most connected fabrics, allgather and reducescatter on direct links or on hosts that meet at one "
    "switch, and alltoall on such hosts"
)


@dataclass(frozen=True, eq=False)
class Setting:
    collective: Collective
    rules: Rules
    limits: Limits
    networks: tuple[Network, ...]  # the quotients that may be used, the most symmetric first
    chunks: int | None  # per shard, if the user fixed it
    hops_per_chunk: int  # about how many hops one chunk per shard takes
    round_counts: bool = False  # choose chunk counts that divide real buffers

    @classmethod
    def prepare(
        cls, fabric: Fabric, collective: Collective, rules: Rules, chunks: int | None, round_counts: bool = False
    ) -> Setting:
        if chunks and rules.chunks and chunks != rules.chunks:
            raise InputError(f"{rules.origin} asks for {rules.chunks} chunks and --chunks for {chunks}: drop one")
        chunks, fabric = chunks or rules.chunks, rules.usable(fabric)
        if fabric.rank_count > MOST_RANKS:
            raise InputError(
                f"{fabric.name} has {fabric.rank_count:,} ranks, past the limit of {MOST_RANKS:,} for a schedule "
                f"that lists its transfers. {_COMPOSED}. Otherwise solve for fewer nodes, or for one group at a time"
            )
        hops = least_hops(collective)
        _check_size(hops, chunks)
        routes = find_routes(fabric, rules)
        check_feasible(fabric, collective, rules, routes)
        if hops == collective.shard_count:
            distance = hops_from(joined_nodes(fabric, routes, outward=True), 0)[: fabric.rank_count]
            hops = max(hops, round(hops * float(distance[distance < UNLIMITED].mean())))
            _check_size(hops, chunks)
        networks = tuple(
            Network.quotient(fabric, routes, group) for group in _groups(fabric, routes, collective, rules, chunks)
        )
        return cls(collective, rules, chunk_limits(fabric, collective, rules), networks, chunks, hops, round_counts)

    @property
    def fabric(self) -> Fabric:
        return self.networks[0].fabric

    def on(self, fabric: Fabric) -> Setting:
        """With the same routes and symmetries, on the same links with other figures."""
        networks = tuple(Network.quotient(fabric, each.routes, each.symmetry) for each in self.networks)
        return replace(self, networks=networks)

    def chunk_step(self, network: int) -> int:
        return self.networks[network].chunk_step(self.collective)

    def chunk_count_near(self, network: int, wanted: float) -> int:
        """The nearest count that may be routed. A divisor of the user's will do: its chunks travel in bundles."""
        step = self.chunk_step(network)
        most = max(1, self.collective.most_chunks // step)
        if not self.chunks and self.round_counts:
            return step << min(max(0, round(math.log2(wanted / step))), most.bit_length() - 1)
        if not self.chunks:
            return step * min(max(1, round(wanted / step)), most)
        small = [d for d in range(1, math.isqrt(self.chunks) + 1) if self.chunks % d == 0]
        counts = [count for d in small for count in (d, self.chunks // d) if count % step == 0]
        return min(counts, key=lambda count: (abs(math.log(count / wanted)), -count))

    def problem(self, network: int, chunks: int) -> Problem:
        return Problem(self.networks[network], self.collective, self.rules, chunks)


def can_list(fabric: Fabric, collective: Collective) -> bool:
    """Whether a schedule that lists its transfers is within the limits, relays aside."""
    return fabric.rank_count <= MOST_RANKS and least_hops(collective) <= MOST_HOPS


def _check_size(hops: int, chunks: int | None) -> None:
    if hops * (chunks or 1) > MOST_HOPS:
        fix = f"Use --chunks {MOST_HOPS // hops} or fewer" if hops <= MOST_HOPS else "Solve for fewer ranks"
        raise InputError(
            f"this needs about {hops * (chunks or 1):,} sends of a chunk, past the limit of {MOST_HOPS:,}. {fix}"
        )


def _groups(fabric: Fabric, routes: Routes, collective: Collective, rules: Rules, chunks: int | None) -> list[Symmetry]:
    none = Symmetry.none(fabric.node_count)
    if not collective.rank_digits or not len(routes):
        return [none]
    required = required_symmetry(fabric, routes, rules)
    if chunks and chunks * collective.shard_count % fabric.rank_count:
        if required.order > 1:
            raise InputError(
                f"{rules.origin}: with a symmetry, {collective.name} needs a chunk count that is a multiple of its "
                f"{fabric.rank_count} ranks, not {chunks}. Change the count, or remove the symmetry"
            )
        return [none]
    if required.order > 1 and rules.pinned:
        raise InputError(f"{rules.origin}: symmetry and {next(iter(rules.pinned))} cannot be combined. Remove one")
    if not chunks and collective.shard_count * collective.most_chunks < fabric.rank_count:
        return [required]  # a symmetry needs a chunk for each rank
    found = find_symmetry(fabric, routes, rules, required, lambda: Layout(fabric, routes).order)
    return [found, required] if found.order > required.order else [required]
