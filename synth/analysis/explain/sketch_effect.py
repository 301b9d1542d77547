"""What a sketch did to a schedule: who sends to whom, who relays, and what it costs against no sketch."""

from dataclasses import dataclass, replace

import numpy as np

from synth.analysis.solves import finished, general_bound
from synth.io.units import format_time
from synth.io.wording import counted, first_few
from synth.model.hardware.fabric import NO_HOST
from synth.model.sketch.rules import Rules
from synth.schedule.schedule import Schedule
from synth.solve import search
from synth.solve.options import Options
from synth.verify.schedule import verify_once

_MOST_SHOWN = 8


@dataclass(frozen=True)
class SketchEffect:
    pairs: tuple[tuple[str, str], ...]  # each sender with each of its receivers
    relays: tuple[str, ...]  # the ranks that send other ranks' data out of their host
    switches: tuple[str, ...]  # those that reduce or multicast
    time_without: float | None = None  # of the best schedule known without the sketch
    bound_without: float | None = None


def effect_of(schedule: Schedule, options: Options | None) -> SketchEffect:
    """With `options`, the problem is solved again without its sketch."""
    fabric, transfers, collective = schedule.fabric, schedule.transfers, schedule.collective
    src, dst = np.divmod(np.unique(transfers.src * fabric.node_count + transfers.dst), fabric.node_count)
    home, row = fabric.host_of[transfers.src], transfers.chunks.row_of_value
    leaves = ((home != fabric.host_of[transfers.dst]) & (home != NO_HOST) & (transfers.src < fabric.rank_count))[row]
    shard, sender = transfers.chunks.values[leaves] // schedule.chunks_per_shard, transfers.src[row][leaves]
    foreign = (collective.source_counts[shard] > 1) | (collective.groups.firsts[collective.sources[shard]] != sender)
    names = np.array(fabric.nodes, object)
    effect = SketchEffect(
        tuple(zip(names[src], names[dst], strict=True)),
        tuple(names[np.unique(sender[foreign])]),
        tuple(names[np.unique(dst[dst >= fabric.rank_count])]),
    )
    if options is None:
        return effect
    free = finished(search.synthesize(fabric, collective, Rules(), options, None, verify_once))
    return replace(effect, time_without=min(free.time, schedule.time), bound_without=general_bound(free))


def effect_rows(effect: SketchEffect, schedule: Schedule) -> dict[str, str]:
    host = dict(zip(schedule.fabric.nodes, schedule.fabric.host_of.tolist(), strict=True))
    across = [pair for pair in effect.pairs if host[pair[0]] != host[pair[1]]]
    shown = first_few([f"{src} -> {dst}" for src, dst in across or effect.pairs])
    rows = {
        "pairs used": f"{len(effect.pairs):,}{f', of which {len(across):,} between hosts' * bool(across)}: {shown}",
        "relays used": first_few(effect.relays, _MOST_SHOWN) or "none: no rank sends another's data out of its host",
    }
    if effect.switches:
        rows["switches used"] = f"{counted(len(effect.switches), 'switch', 'switches')}: {first_few(effect.switches)}"
    if not effect.time_without or not effect.bound_without:
        return rows
    # A bound for one chunk count says nothing of a sketch that leaves the count open.
    holds = schedule.bound.chunks_per_shard in (None, schedule.rules.chunks)
    least = max(schedule.bound.seconds * holds / effect.time_without - 1, 0.0)
    found, most = schedule.time / effect.time_without - 1, schedule.time / effect.bound_without - 1
    return rows | {
        "with no sketch": f"{format_time(effect.time_without)}, lower bound {format_time(effect.bound_without)}",
        "the sketch costs": f"{found:.1%} more time; the lower bounds prove that it is from {least:.1%} to {most:.1%}",
    }
