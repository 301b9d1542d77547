"""The stage that composes a schedule. Its work grows with the ranks, and not with the pairs of ranks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from synth.model.collective.collective import Collective
from synth.model.collective.storage import is_standard
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.hosts import host_kinds
from synth.schedule.bound import Bound
from synth.schedule.loops import EXCHANGED, MOST_KINDS
from synth.schedule.occupancy import arrival_times
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import Symmetry
from synth.schedule.transfers import Transfers
from synth.solve.budget import Budget
from synth.solve.compose.exchange import exchanges
from synth.solve.compose.host import Host
from synth.solve.compose.pipeline import Built, can_pipeline, pipelines

STAGE = "composition"
_MOST_HOST_NODES = 256  # a host's routes are listed for all its pairs
_WORK, _WORK_PER_RANK = 0.1, 1e-4  # for one schedule


@dataclass(frozen=True, eq=False)
class Composer:
    fabric: Fabric
    collective: Collective
    hosts: list[Host]
    by_exchange: bool

    @classmethod
    def of(cls, fabric: Fabric, collective: Collective) -> Composer | None:
        """None where the collective has no loop on this fabric."""
        if not is_standard(collective) or np.bincount(fabric.host_of + 1)[1:].max(initial=0) > _MOST_HOST_NODES:
            return None
        hosts = [Host.of(kind) for kind in host_kinds(fabric)]
        by_exchange = collective.name in EXCHANGED and _meet_at_one_switch(fabric, hosts)
        return (
            cls(fabric, collective, hosts, by_exchange)
            if by_exchange or can_pipeline(fabric, hosts, collective)
            else None
        )

    def best(self, bound: Bound, budget: Budget, gap: float) -> Schedule | None:
        """Until there is a schedule, the budget is ignored. `gap` is a fraction."""
        best, before = None, budget.used
        for schedule in self.schedules(bound):
            budget.spend(_WORK + _WORK_PER_RANK * self.fabric.rank_count)
            best = schedule if best is None or schedule.time < best.time else best
            work, before = budget.used - before, budget.used
            if best.time <= bound.seconds * (1 + gap) or not budget.affords(4 * work):
                break
        return best

    def schedules(self, bound: Bound) -> Iterator[Schedule]:
        """The likeliest first."""
        fabric, collective, found = self.fabric, self.collective, iter(list[Built]())
        if self.by_exchange:
            found = ((per_shard, Transfers.none(), loop) for per_shard, loop in exchanges(self.hosts, collective))
        elif bound.seconds:
            found = pipelines(fabric, self.hosts, collective, bound.seconds)
        for per_shard, once, loop in found:
            schedule = Schedule(
                fabric, collective, per_shard, once, Symmetry.none(fabric.node_count), 0.0, bound, STAGE, loop=loop
            )
            last = schedule.only(Transfers.joined([once, loop.last_transfers(collective, per_shard)]))
            yield replace(schedule, time=float(arrival_times(last).max()))


def _meet_at_one_switch(fabric: Fabric, hosts: list[Host]) -> bool:
    kinds = [host.kind for host in hosts]
    switches = np.unique(np.concatenate([kind.nodes[:, kind.inner_count :].ravel() for kind in kinds]))
    no_other_links = sum(len(kind.nodes) * kind.host.link_count for kind in kinds) == fabric.link_count
    several = sum(len(kind.nodes) for kind in kinds) > 1 and len(kinds) <= MOST_KINDS
    return len(switches) == 1 and no_other_links and several and all(len(host.exits) for host in hosts)
