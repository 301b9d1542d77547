"""Turn a schedule into a plan.

Every step is placed in one order, that of its pacing, with a send and its receive at the same place.
Steps wait only for earlier ones, so the plan finishes even if connections hold nothing. That is possible because
a fold that arrives while its slot is still being sent is written to another cell.
"""

from __future__ import annotations

import numpy as np

from synth.program.plan.builder import ProgramBuilder
from synth.program.plan.dataflow import Value, trace
from synth.program.plan.pacing import Pacing, by_clock
from synth.program.plan.plan import NO_PEER, Plan
from synth.schedule.schedule import Schedule


def lower(schedule: Schedule, pacing: Pacing | None = None) -> Plan:
    """One send and one receive for each transfer of a valid schedule."""
    transfers, collective = schedule.transfers, schedule.collective
    order, departures, arrivals = pacing or by_clock(schedule)
    flow = trace(schedule, order)
    nodes = np.unique(np.concatenate([np.arange(collective.rank_count), transfers.src, transfers.dst]))
    weights = collective.weights.tolist()
    builders = [ProgramBuilder(schedule.fabric.nodes[node], weights, schedule.chunks_per_shard) for node in nodes]
    for rank, values in flow.kept.items():
        builders[rank].keep(values)
    columns = np.searchsorted(nodes, transfers.src), np.searchsorted(nodes, transfers.dst), departures, arrivals
    rows = zip(order.tolist(), *(column[order].tolist() for column in columns), strict=True)
    for position, (step, sender, receiver, start, end) in enumerate(rows):
        builders[sender].send(receiver, flow.sent[step], end)
        _receive(builders[receiver], sender, flow.received[step], flow.folds.get(position, []), start, end)
    return Plan(collective, schedule.chunks_per_shard, tuple(builder.build() for builder in builders))


def _receive(
    builder: ProgramBuilder, sender: int, values: list[Value], folds: list[Value], start: float, end: float
) -> None:
    """Take a message, folding as it comes if all its chunks allow, then make the folds that waited for it."""
    fused = [value.folded_into for value in values if value.folded_into and value.reads == 1]
    if len(fused) == len(values):
        builder.fold(sender, fused, start, end)
        done = set(fused)
        folds = [total for total in folds if total not in done]
    else:
        builder.receive(sender, values, start, end)
    for totals in _rounds(folds):
        builder.fold(NO_PEER, totals, end, end)


def _rounds(folds: list[Value]) -> list[list[Value]]:
    """Group folds so that none needs another of its own group or of a later one."""
    rounds: dict[int, list[Value]] = {}
    depth: dict[Value, int] = {}
    for total in folds:
        depth[total] = 1 + max(depth.get(operand, 0) for operand in total.operands or ())
        rounds.setdefault(depth[total], []).append(total)
    return list(rounds.values())
