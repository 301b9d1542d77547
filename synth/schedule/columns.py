"""Transfers and loops as the columns of a schedule file."""

from typing import Any

import numpy as np

from synth.arrays import Ragged, offsets_of
from synth.io.columns import Record
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.schedule.loops import EXCHANGED, MOST_KINDS, ExchangeLoop, HostKind, Loop, PipelineLoop
from synth.schedule.transfers import Transfers

MOST_HOPS = 1 << 27  # chunks carried plus switches passed, over all transfers
SCRATCH_KEYS = ("src_scratch", "dst_scratch")
_PARTS = ("own", "sending", "receiving")


def transfers_to_document(transfers: Transfers) -> dict[str, Any]:
    return {
        "src": transfers.src.tolist(),
        "dst": transfers.dst.tolist(),
        "via_counts": transfers.via.lengths.tolist(),
        "via": transfers.via.values.tolist(),
        "chunks_counts": transfers.chunks.lengths.tolist(),
        "chunks": transfers.chunks.values.tolist(),
        "reduce": transfers.reduce.astype(np.int8).tolist(),
        "start": transfers.start.tolist(),
        **({} if transfers.scratch is None else dict(zip(SCRATCH_KEYS, transfers.scratch.T.tolist(), strict=True))),
    }


def read_transfers(record: Record, node_count: int, chunk_count: int) -> Transfers:
    last_node = node_count - 1
    src = record.integers("src", 0, last_node)

    def ragged(key: str, most: int) -> Ragged:
        offsets = offsets_of(record.integers(f"{key}_counts", 0, MOST_HOPS, len(src)))
        return Ragged(offsets, record.integers(key, 0, most, int(offsets[-1])))

    return Transfers(
        src,
        record.integers("dst", 0, last_node, len(src)),
        ragged("via", last_node),
        ragged("chunks", chunk_count - 1),
        record.integers("reduce", 0, 1, len(src)).astype(bool),
        record.as_seconds("start", record.items("start", len(src))),
        np.stack([record.integers(key, 0, MOST_HOPS, len(src)) for key in SCRATCH_KEYS], axis=1)
        if any(map(record.has, SCRATCH_KEYS))
        else None,
    )


def loop_to_document(loop: Loop) -> dict[str, Any]:
    if isinstance(loop, PipelineLoop):
        columns = {"channels": loop.channels.tolist(), "roots": loop.roots.tolist()}
        return {"form": "pipeline", "period": loop.period, **columns, "trees": transfers_to_document(loop.trees)}
    kinds = [
        {
            "nodes": kind.nodes.tolist(),
            "ranks": kind.ranks,
            "exits": kind.exits.tolist(),
            "entries": kind.entries.tolist(),
        }
        | {part: transfers_to_document(getattr(kind, part)) for part in _PARTS}
        for kind in loop.kinds
    ]
    columns = {"messages": loop.messages.tolist(), "start": loop.start.tolist(), "kinds": kinds}
    return {"form": "exchange", "period": loop.period, **columns}


def read_loop(record: Record, fabric: Fabric, collective: Collective, per_shard: int) -> Loop:
    """Well formed, but not yet verified."""
    form, period, chunk_count = record.text("form"), record.seconds("period"), collective.shard_count * per_shard
    if form == "pipeline":
        channels = record.rows("channels", 0, chunk_count - 1)
        trees = read_transfers(record.record("trees"), fabric.node_count, len(channels))
        return PipelineLoop(period, trees, channels, record.integers("roots", 0, fabric.rank_count - 1, len(channels)))
    if form != "exchange" or collective.name not in EXCHANGED:
        raise record.error("form", f"must be pipeline, or exchange for {', '.join(EXCHANGED)}")
    messages, kinds = record.rows("messages", 0, chunk_count - 1), record.records("kinds")
    if not 0 < len(kinds) <= MOST_KINDS:
        raise record.error("kinds", f"must have from 1 to {MOST_KINDS} entries")
    start = record.as_seconds("start", record.items("start", len(messages)))
    return ExchangeLoop(period, messages, start, tuple(_read_kind(kind, fabric, messages) for kind in kinds))


def _read_kind(record: Record, fabric: Fabric, messages: Ragged) -> HostKind:
    nodes = record.rows("nodes", 0, fabric.node_count - 1)
    if len(set(nodes.lengths.tolist())) != 1 or (columns := int(nodes.lengths[0])) < 2:
        raise record.error("nodes", "must be one or more lists of the same length, which is 2 or more")
    own, sending, receiving = (read_transfers(record.record(part), columns, len(messages.values)) for part in _PARTS)
    paths = {key: record.rows(key, 0, columns - 2) for key in ("exits", "entries")}
    for key in (key for key, rows in paths.items() if len(rows) != len(messages)):
        raise record.error(key, f"must have a list for each of the {len(messages)} messages")
    ranks = record.integer("ranks", 1, columns - 1)
    return HostKind(nodes.values.reshape(-1, columns), ranks, own, sending, receiving, *paths.values())
