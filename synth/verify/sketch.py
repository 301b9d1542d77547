"""A schedule keeps to its sketch."""

from collections import defaultdict

import numpy as np

from synth.arrays import Ints, Ragged
from synth.errors import CheckError
from synth.model.hardware.fabric import NO_HOST
from synth.model.hardware.naming import link_name
from synth.schedule.schedule import Schedule
from synth.schedule.symmetry import rename_chunks
from synth.verify.history import NONE, History
from synth.verify.wording import node_name, step_error


def check_transfers_keep_sketch(schedule: Schedule, links: Ragged) -> None:
    """The rules that can be read off the transfers alone."""
    _check_sizes(schedule)
    _check_bans(schedule, links)
    _check_exits(schedule)
    if schedule.collective.rank_digits:
        for entry, permutation in schedule.rules.symmetry.items():
            _check_symmetry(schedule, entry, permutation)


def check_paths_keep_sketch(schedule: Schedule, history: History, holds: list[int]) -> None:
    """The rules on the way that a contribution takes. `holds` is what `check_reductions` returns."""
    if schedule.rules.max_hops is not None:
        _check_hops(schedule, history, schedule.rules.max_hops)
    if schedule.rules.pinned:
        _check_pins(schedule, history, holds)


def _breaks(schedule: Schedule, entry: str) -> str:
    return f"breaks {entry} of {schedule.rules.origin}"


def _check_sizes(schedule: Schedule) -> None:
    rules = schedule.rules
    for entry, wanted, actual in (
        ("chunks", rules.chunks, schedule.chunks_per_shard),
        ("size", rules.size, schedule.collective.size),
    ):
        if wanted not in (None, actual):
            raise CheckError(f"the schedule {_breaks(schedule, entry)}: it has {actual}, not {wanted}")


def _between_ranks(schedule: Schedule) -> Ints:
    return np.flatnonzero(np.maximum(schedule.transfers.src, schedule.transfers.dst) < schedule.fabric.rank_count)


def _check_bans(schedule: Schedule, links: Ragged) -> None:
    fabric, transfers = schedule.fabric, schedule.transfers
    for entry, banned in schedule.rules.banned_pairs.items():
        steps = _between_ranks(schedule)
        for step in steps[banned[transfers.src[steps], transfers.dst[steps]]][:1]:
            raise step_error(schedule, step, f"{_breaks(schedule, entry)}: its sender may not send to its receiver")
    for entry, switches in schedule.rules.passive_switches.items():
        for step in np.flatnonzero(np.isin(transfers.dst, switches))[:1].tolist():
            raise step_error(schedule, step, f"{_breaks(schedule, entry)}: that switch may not reduce or multicast")
    for entry, closed in schedule.rules.banned_links.items():
        for place in np.flatnonzero(np.isin(links.values, closed))[:1]:
            problem = f"{_breaks(schedule, entry)}: it uses the link {link_name(fabric, links.values[place])}"
            raise step_error(schedule, links.row_of_value[place], problem)


def _check_exits(schedule: Schedule) -> None:
    exits, transfers, collective = schedule.rules.exits, schedule.transfers, schedule.collective
    if exits is None:
        return
    step, shard = transfers.chunks.row_of_value, transfers.chunks.values // schedule.chunks_per_shard
    owner = collective.groups.firsts[collective.sources[shard]]
    src, host_of = transfers.src[step], schedule.fabric.host_of
    home = host_of[owner]
    leaves = (home != NO_HOST) & (host_of[src] == home) & (host_of[transfers.dst[step]] != home)
    hops = np.flatnonzero(leaves & (collective.source_counts[shard] == 1) & (src < collective.rank_count))
    for hop in hops[~exits[owner[hops], src[hops]]][:1]:
        chunk, name = transfers.chunks.values[hop], node_name(schedule, owner[hop])
        problem = f"{_breaks(schedule, 'the relays')}: chunk {chunk} of {name} may not leave its host from this rank"
        raise step_error(schedule, step[hop], problem)


def _check_symmetry(schedule: Schedule, entry: str, permutation: Ints) -> None:
    transfers, ranks, digits = schedule.transfers, schedule.fabric.rank_count, schedule.collective.rank_digits
    if schedule.chunk_count % ranks**digits:
        raise CheckError(
            f"the schedule {_breaks(schedule, entry)}: {ranks} ranks cannot share {schedule.chunk_count} chunks evenly"
        )
    steps = _between_ranks(schedule)
    chunks = transfers.chunks.take(steps)
    step, chunk = steps[chunks.row_of_value], chunks.values
    src, dst = transfers.src[step], transfers.dst[step]
    twin = rename_chunks(permutation[None, :], np.zeros_like(chunk), chunk, ranks, digits, schedule.chunk_count)
    images = (twin * ranks + permutation[src]) * ranks + permutation[dst]
    for hop in np.flatnonzero(~np.isin(images, (chunk * ranks + src) * ranks + dst))[:1]:
        sender, receiver = node_name(schedule, permutation[src[hop]]), node_name(schedule, permutation[dst[hop]])
        problem = f"{_breaks(schedule, entry)}: no step likewise takes chunk {twin[hop]} from {sender} to {receiver}"
        raise step_error(schedule, step[hop], problem)


def _check_hops(schedule: Schedule, history: History, most: int) -> None:
    (origin, copies), reductions = history.lineage, history.reductions
    depth = [0] * len(origin)
    base, carried = history.base[reductions], history.carried[reductions]
    columns = (reductions, origin[base], copies[base], origin[carried], copies[carried] + 1)
    for write, own, own_hops, other, other_hops in zip(*(column.tolist() for column in columns), strict=True):
        depth[write] = max(depth[own] + own_hops, depth[other] + other_hops)
    hops = np.array(depth)[origin] + copies
    for write in history.final[hops[history.final] > most][:1]:
        problem = f"chunk {history.chunk[write]} has taken {hops[write]} transfers to get there, more than {most}"
        raise step_error(schedule, history.step[write], f"{_breaks(schedule, 'longest_path')}: {problem}")


def _check_pins(schedule: Schedule, history: History, holds: list[int]) -> None:
    collective = schedule.collective
    pins = defaultdict(list)
    for entry, paths in schedule.rules.pinned.items():
        for path in paths:
            pins[path[0], path[-1]].append((entry, list(path)))
    shards = history.chunk[history.final] // schedule.chunks_per_shard
    bound = (collective.source_counts[shards] == 1) | (collective.sink_counts[shards] == 1)
    bound &= np.isin(history.node[history.final], [sink for _, sink in pins])
    for write, shard in zip(history.final[bound].tolist(), shards[bound].tolist(), strict=True):
        sink = int(history.node[write])
        for source in collective.sources_of(shard).tolist():
            for entry, pinned in pins.get((source, sink), ()):
                writes = _trace(history, holds, source, write)
                if (taken := history.node[writes].tolist()) != pinned:
                    went, wanted = (" -> ".join(schedule.fabric.nodes[node] for node in way) for way in (taken, pinned))
                    problem = f"{_breaks(schedule, entry)}: chunk {history.chunk[write]} goes {went}, not {wanted}"
                    if len(writes) == 1:
                        raise CheckError(f"{node_name(schedule, sink)} {problem}")
                    raise step_error(schedule, history.step[writes[-1]], problem)


def _trace(history: History, holds: list[int], source: int, write: int) -> list[int]:
    """The writes by which what `source` contributes came to be in `write`, the contribution first."""
    origin, _ = history.lineage
    writes = []
    while write != NONE:
        base = history.base[write]
        if base != NONE and holds[origin[base]] >> source & 1:
            write = base
        else:
            writes.append(write)
            write = history.carried[write]
    return writes[::-1]
