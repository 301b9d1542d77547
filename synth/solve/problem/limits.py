"""A sketch's limits on single chunks, as the arrays that routing reads."""

from typing import NamedTuple

import numpy as np

from synth.arrays import BoolMatrix, Bools, IntMatrix, Ints
from synth.errors import InputError
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.sketch.rules import Rules

FREE = -1
UNLIMITED = 1 << 30


class Limits(NamedTuple):
    host_of: Ints
    exits: BoolMatrix  # owner by node: may the node send the owner's chunk to another host?
    has_exits: bool
    pin_row: Ints  # by shard: a row of `pins`. Row 0 pins nothing
    pins: IntMatrix  # row by node: its neighbour on the way to the shard's root, or FREE
    max_hops: int

    def permits(self, shard: Ints, owner: Ints, near: Ints, far: Ints) -> Bools:
        """May each hop join `near` to `far`, the end farther from the root? `owner` is FREE for a reduction."""
        pin = self.pins[self.pin_row[shard], far]
        stays = (self.host_of[near] == self.host_of[far]) | (owner == FREE) | self.exits[owner, near]
        permitted: Bools = stays & ((pin == FREE) | (pin == near))
        return permitted


def chunk_limits(fabric: Fabric, collective: Collective, rules: Rules) -> Limits:
    count = fabric.rank_count
    exits = np.ones((count, fabric.node_count), bool)
    if rules.exits is not None:
        exits[:, :count] = rules.exits | (fabric.host_of[:count, None] != fabric.host_of[None, :count])
    pin_row, pins = _pins(fabric, collective, rules)
    return Limits(fabric.host_of, exits, rules.exits is not None, pin_row, pins, rules.max_hops or UNLIMITED)


def _pins(fabric: Fabric, collective: Collective, rules: Rules) -> tuple[Ints, Ints]:
    pin_row, rows = np.zeros(collective.shard_count, np.int64), [np.full(fabric.node_count, FREE)]
    pinned_by: dict[tuple[int, int], str] = {}
    for entry, paths in rules.pinned.items():
        for path in paths:
            for shard in _shards_from_to(collective, path[0], path[-1]):
                if collective.source_counts[shard] > 1 and collective.sink_counts[shard] > 1:
                    raise InputError(
                        f"{rules.origin}: {entry} pins a path, but {collective.name} carries each contribution to a "
                        "root and back. Remove the entry for this collective"
                    )
                if not pin_row[shard]:
                    pin_row[shard] = len(rows)
                    rows.append(np.full(fabric.node_count, FREE))
                outward = path if collective.source_counts[shard] == 1 else path[::-1]
                for place in range(1, len(outward)):
                    near, far, row = outward[place - 1], outward[place], rows[pin_row[shard]]
                    if row[far] not in (FREE, near):
                        raise InputError(
                            f"{rules.origin}: {pinned_by[shard, far]} and {entry} give the chunks of shard {shard} "
                            f"two different ways through {fabric.nodes[far]}. Make them agree"
                        )
                    row[far], pinned_by[shard, far] = near, entry
    return pin_row, np.array(rows)


def _shards_from_to(collective: Collective, source: int, sink: int) -> list[int]:
    groups = collective.groups
    with_source, with_sink = (groups.row_of_value[groups.values == rank] for rank in (source, sink))
    return np.flatnonzero(np.isin(collective.sources, with_source) & np.isin(collective.sinks, with_sink)).tolist()
