"""Chooses how a schedule is lowered for a runtime: the variant, the protocol and the number of instances."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from synth.cost.costs import Costs, costs_for
from synth.cost.simulation import JITTER, Simulation
from synth.cost.workload import Workload
from synth.gpu.msccl.write import write_msccl
from synth.gpu.mscclpp.write import write_mscclpp
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target, Variant
from synth.model.hardware.fabric import NETWORK, NVLINK, PCIE
from synth.model.routes import plain_routes
from synth.resources import without_collecting
from synth.schedule.occupancy import occupancy
from synth.schedule.schedule import Schedule

_NEARLY = 1.03  # of the plans this close to the fastest, the one with the fewest thread blocks is chosen
_INSTANCES = (32, 16, 8, 4, 2, 1)  # powers of two, since a runtime takes only sizes that all its chunks divide
_PASSES, _USUAL_PASSES = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128), 16
_LEAST_PART, _LEAST_PASS = 16, 1 << 14  # bytes of a chunk, in one instance and in one pass of a pipeline
_SHARING = 0.4  # a plan with x times too many blocks takes about x ** this as long once they are shared
# Transfers lowered in all, after which no further variant is tried, and then no further number of instances.
_VARIANTS_EFFORT, _WHOLE_EFFORT = 15_000, 32_000
# Hops over all instances, past which checking the file takes too long. A pipeline is checked at several lengths.
_MOST_CHECKED, _PIPELINE_CHECKS = 300_000, 4
_IDLE = 1.6  # times its busiest link's load, past which a schedule needs a pipeline
_FASTEST_PCIE = 64e9
_BRIEF = 10e-6  # seconds on the busiest link, within which the order of sends does not matter


class Lowering(NamedTuple):
    estimate: float  # seconds, from the writer's own graph. It only guides choices, and is never shown
    exported: Exported


class _Trial(NamedTuple):
    merit: float
    time: float
    blocks: int
    options: ExportOptions
    variant: Variant
    exported: Exported | None  # None while its figures are estimated from the plan for one instance


@without_collecting()
def write(schedule: Schedule, target: Target, options: ExportOptions, variant: Variant) -> Exported:
    return (write_msccl if target.format == "msccl" else write_mscclpp)(schedule, target, options, variant)


@without_collecting()
def write_fastest(schedule: Schedule, target: Target, options: ExportOptions) -> Lowering:
    """At the schedule's own size. Raises LimitError if nothing fits the target."""
    return _Chooser(schedule, target, options).choose()


def seconds_to_choose(schedule: Schedule) -> float:
    """About what `write_fastest` takes on one core."""
    count = schedule.transfer_count
    return 0.1 + 1.6e-4 * max(min(6 * count, _WHOLE_EFFORT), 2 * count)


class _Chooser:
    """Each variant is lowered once, for one instance, and simulated with more. Only the winner is lowered for those."""

    def __init__(self, schedule: Schedule, target: Target, options: ExportOptions) -> None:
        self._schedule, self._target, self._options, fabric = schedule, target, options, schedule.fabric
        self._most_blocks = target.most_blocks(options, fabric)
        self._chunk, self._routes = (
            schedule.collective.size / schedule.collective.largest_weight / schedule.chunks_per_shard,
            plain_routes(fabric),
        )
        self._simulations: dict[Workload, Simulation] = {}
        self._trials: list[_Trial] = []
        self._lowered, self._hops = 0, max(len(schedule.transfers.chunks.values), 1)
        self._effort = schedule.transfer_count + self._hops // 8
        held, self._kinds = occupancy(schedule), fabric.link_kind
        self._bytes = np.bincount(held.link, held.bytes, fabric.link_count)
        route_kinds = np.zeros(schedule.transfer_count, np.int64)
        np.maximum.at(route_kinds, held.transfer, self._kinds[held.link])
        # A model may leave a PCIe switch unmarked, so a switch counts as one unless it is too fast for that.
        switched = np.maximum(fabric.link_src, fabric.link_dst) >= fabric.rank_count
        doubtful = switched & (self._kinds == NVLINK) & (fabric.bandwidth <= _FASTEST_PCIE)
        self._by_pcie, self._across = PCIE in route_kinds or doubtful[held.link].any(), NETWORK in route_kinds

    def choose(self) -> Lowering:
        refusal, protocols = None, self._protocols()
        # XML is lowered alike for every protocol, while MSCCL++'s packets are another program.
        for group in [protocols] if self._target.format == "msccl" else [[each] for each in protocols]:
            for variant in self._variants(group[0]):
                if self._best > _NEARLY * min(map(self._floor, group)) and self._may_lower(_VARIANTS_EFFORT):
                    try:
                        self._estimate(variant, group)
                    except LimitError as error:
                        refusal = refusal or error
                        if variant.window is None and variant.passes == variant.stages == 1 and not self._trials:
                            break  # no later variant needs less
        refined = False
        while self._trials:
            if refined and not self._may_lower(_WHOLE_EFFORT):
                self._trials = [each for each in self._trials if each.exported]
            near = (each for each in self._trials if each.merit <= _NEARLY * self._best)
            chosen = min(near, key=lambda each: (each.blocks, each.merit))
            if chosen.exported:
                return Lowering(chosen.time, chosen.exported)
            self._trials.remove(chosen)
            try:
                self._write(chosen.options, chosen.variant)
                refined = True
            except LimitError as error:
                refusal = refusal or error
                self._trials = [each for each in self._trials if not _needs_more(each, chosen)]
        assert refusal
        raise refusal

    @property
    def _best(self) -> float:
        return min((each.merit for each in self._trials), default=math.inf)

    def _may_lower(self, effort: int) -> bool:
        return not self._trials or self._lowered + self._effort <= effort

    def _write(self, options: ExportOptions, variant: Variant) -> Exported:
        self._lowered += self._effort
        exported = write(self._schedule, self._target, options, variant)
        self._time(exported, options, variant, exact=True)
        return exported

    def _protocols(self) -> list[str]:
        target, options, name = self._target, self._options, self._schedule.collective.name
        hangs = target.format == "msccl" and self._across and name in ("broadcast", "reduce")
        if "protocol" not in options.free:
            if hangs and options.protocol == "Simple":
                raise LimitError(f"across hosts, {target.runtime} hangs in a Simple {name}: pass --protocol LL128")
            return [options.protocol]
        barred = {"Simple": hangs, "LL128": self._by_pcie}  # PCIe may split the stores that LL128 relies on
        allowed = [each for each in target.protocols if not barred.get(each)]
        return allowed if self._schedule.fabric.profile else allowed[:1]

    def _variants(self, protocol: str) -> Iterator[Variant]:
        is_xml, is_brief = self._target.format == "msccl", self._floor("Simple") - self._costs("Simple").call < _BRIEF
        if not is_xml and protocol == "LL":
            yield Variant(None)
            return
        has_stages = not is_brief and (self._across or self._schedule.collective.name == "allreduce")
        if is_xml:
            yield from [Variant()] * (not is_brief)
            yield from (Variant(None, False), Variant(None if is_brief else 3, is_brief))
            yield from [Variant(None, False, stages=3)] * has_stages
            return
        ordered = [Variant(1, False, orders_inside=False)] * self._across + [Variant()]
        plain = ordered * (not is_brief) + [Variant(None), Variant(None, False)]
        if self._schedule.collective.name == "reducescatter" and 2 * self._effort > _VARIANTS_EFFORT:
            plain.reverse()  # its sends already wait for their sums, so a window only leaves the NICs idle
        links = self._schedule.fabric.bandwidth, *self._costs(protocol).link_figures(self._schedule.fabric, self._kinds)
        piece = max(float((links[1] * links[2]).max(initial=0.0)), 1.0)  # below this, a NIC waits for its proxy
        passes = max(
            each for each in _PASSES if each <= _USUAL_PASSES and (each == _PASSES[0] or each * piece <= self._chunk)
        )
        pipelines = [Variant(None, False, passes, 3)] * has_stages + [Variant(None, True, passes)]
        if self._chunk < min(_PASSES) * _LEAST_PASS or self._hops * _PIPELINE_CHECKS > _MOST_CHECKED:
            pipelines = []
        # A long schedule is lowered only once, so the likeliest variant comes first.
        is_idle = self._schedule.time > _IDLE * float((self._bytes / links[0]).max(initial=0.0))
        for variant in pipelines + plain if is_idle else plain + pipelines:
            # Without stages, a schedule that crosses the network takes about its link time.
            if variant.stages > 1 or not self._across or self._best > self._schedule.time / _IDLE**0.5:
                yield variant

    def _costs(self, protocol: str) -> Costs:
        return costs_for(self._schedule.fabric.profile, self._target.format, protocol)

    def _floor(self, protocol: str) -> float:
        costs = self._costs(protocol)
        rate = costs.link_figures(self._schedule.fabric, self._kinds)[0]
        return costs.call + costs.wire_bytes * float((self._bytes / rate).max(initial=0.0))

    def _estimate(self, variant: Variant, protocols: list[str]) -> None:
        first = replace(self._options, protocol=protocols[0])
        exported = self._write(first, variant)
        if not self._schedule.fabric.profile or (self._target.format != "msccl" and not self._may_lower(_WHOLE_EFFORT)):
            return
        # With more instances than fit as it is, XML may still be fast once its blocks are shared.
        most = min(
            (1 + (self._target.format == "msccl")) * self._most_blocks / exported.blocks, self._chunk / _LEAST_PART
        )
        most = min(most, _MOST_CHECKED / self._hops / (_PIPELINE_CHECKS if variant.passes > 1 else 1))
        counts = [count for count in _INSTANCES if count <= max(most, 1)]
        for protocol in protocols:
            before = math.inf
            for count in counts if "instances" in first.free else [first.instances]:
                options, time = replace(first, instances=count, protocol=protocol), math.inf
                fitting = [each for each in _PASSES if each * count * _LEAST_PASS <= self._chunk]
                for passes in fitting[::-1] if variant.passes > 1 else [1]:
                    if (options, other := variant._replace(passes=passes)) == (first, variant):
                        continue
                    if (found := self._time(exported, options, other, exact=False)) > time:
                        break
                    time = found
                if math.inf > time > max(before, _NEARLY * self._best):
                    break  # fewer are slower still
                before = time

    def _time(self, exported: Exported, options: ExportOptions, variant: Variant, *, exact: bool) -> float:
        fabric, count, costs = self._schedule.fabric, options.instances, self._costs(options.protocol)
        workload, rounds = exported.workload(self._schedule.collective.size, count, options.protocol)
        if workload not in self._simulations:
            self._simulations[workload] = Simulation(workload, fabric, self._routes)
        simulation, rounds = self._simulations[workload], rounds if exact or variant.passes == 1 else variant.passes
        if not fabric.profile:  # the estimated costs only settle near ties
            time = simulation.time(self._chunk, instances=count, rounds=rounds)
            merit = 0.8 * time + 0.2 * simulation.time(
                self._chunk, costs, instances=count, rounds=rounds, jitter=JITTER
            )
        elif (
            not exact
            and max(simulation.busiest(self._chunk, costs, instances=count, rounds=rounds)[1:]) > _NEARLY * self._best
        ):
            return math.inf
        else:
            merit = time = simulation.time(self._chunk, costs, instances=count, rounds=rounds)
        blocks = exported.blocks // exported.options.instances * count
        merit *= math.pow(max(blocks / self._most_blocks, 1), _SHARING)
        self._trials.append(_Trial(merit, time, blocks, options, variant, exported if exact else None))
        return merit


def _needs_more(trial: _Trial, refused: _Trial) -> bool:
    """Whether it is the same lowering with at least as many instances."""
    alike = trial.variant[:2] == refused.variant[:2] and (trial.variant.passes > 1) == (refused.variant.passes > 1)
    return alike and not trial.exported and trial.options.instances >= refused.options.instances > 1
