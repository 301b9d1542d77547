"""The transfer list: one JSON object per transfer, the form in which schedules pass to and from other tools."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.arrays import Ragged
from synth.io.columns import Record, is_seconds
from synth.io.documents import brief, check_format, suggestion
from synth.io.text import write_atomically
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule, Transfers
from synth.schedule.storage import read_chunks_per_shard
from synth.schedule.symmetry import Symmetry

VERSION = 1
_KEYS = ("src", "dst", "via", "chunks", "op", "start")
_OPS = ("copy", "reduce")
_BLOCK = 1 << 15  # transfers turned into text at once


def save_transfer_list(schedule: Schedule, path: str | Path) -> None:
    write_atomically(path, _pieces(schedule))


def _pieces(schedule: Schedule) -> Iterator[str]:
    head = {
        "format": "synth-transfers",
        "version": VERSION,
        "chunks_per_shard": int(schedule.chunks_per_shard),
        "time": float(schedule.time),
        "lower_bound": float(schedule.bound.seconds),
    }
    yield json.dumps(head)[:-1] + ',\n"transfers": ['
    names = np.array([json.dumps(node) for node in schedule.fabric.nodes], object)
    count = len(schedule.transfers)
    for first in range(0, count, _BLOCK):
        block = schedule.transfers.take(np.arange(first, min(first + _BLOCK, count)))
        yield (",\n" if first else "\n") + ",\n".join(_lines(block, names))
    yield "\n]}\n"


def _lines(block: Transfers, names: np.ndarray[Any, Any]) -> list[str]:
    starts, which = np.unique(block.start, return_inverse=True)
    columns = (
        names[block.src].tolist(),
        names[block.dst].tolist(),
        _joined(block.via, names[block.via.values].tolist()),
        _joined(block.chunks, list(map(str, block.chunks.values.tolist()))),
        np.array(_OPS, object)[block.reduce.astype(np.int8)].tolist(),
        np.array(list(map(repr, starts.tolist())), object)[which].tolist(),
    )
    return [
        f'{{"src":{src},"dst":{dst},"via":[{via}],"chunks":[{chunks}],"op":"{op}","start":{start}}}'
        for src, dst, via, chunks, op, start in zip(*columns, strict=True)
    ]


def _joined(rows: Ragged, words: list[str]) -> list[str]:
    if (rows.lengths == 1).all():
        return words
    offsets = rows.offsets.tolist()
    return [",".join(words[offsets[row] : offsets[row + 1]]) for row in range(len(rows))]


def transfer_list_from_document(document: object, fabric: Fabric, collective: Collective, origin: str) -> Schedule:
    """With no time or bound yet: the file's own `time` and `lower_bound` are not read."""
    check_format(document, "transfers", VERSION, origin, required=False)
    record = Record(document, origin)
    chunks_per_shard = read_chunks_per_shard(record, collective)
    reader = _RowReader(record, fabric, collective.shard_count * chunks_per_shard)
    rows = [reader.read(place, row) for place, row in enumerate(record.items("transfers"))]
    columns: list[list[Any]] = [[row[column] for row in rows] for column in range(len(_KEYS))]
    src, dst, via, chunks, reduce, start = columns
    transfers = Transfers(
        np.array(src, np.int64),
        np.array(dst, np.int64),
        Ragged.from_rows(via),
        Ragged.from_rows(chunks),
        np.array(reduce, bool),
        np.array(start, float),
    )
    symmetry, bound = Symmetry.none(fabric.node_count), Bound(0.0, "not worked out")
    return Schedule(fabric, collective, chunks_per_shard, transfers, symmetry, 0.0, bound, "import")


@dataclass(frozen=True)
class _RowReader:
    record: Record
    fabric: Fabric
    chunk_count: int

    def read(self, place: int, row: object) -> tuple[int, int, list[int], list[int], bool, float]:
        where = f"transfers[{place}]"
        if not isinstance(row, dict):
            raise self.record.error(where, f"must be an object with src, dst and chunks, not {brief(row)}")
        for key in row:
            if key not in _KEYS:
                raise self.record.error(where, f"has the unknown key {brief(key)}: {suggestion(key, _KEYS)}")
        via, op, start = row.get("via", []), row.get("op", "copy"), row.get("start")
        if not isinstance(via, list):
            raise self.record.error(f"{where}.via", f"must be a list of switches, not {brief(via)}")
        if not isinstance(op, str) or op.lower() not in _OPS:
            raise self.record.error(f"{where}.op", f"must be 'copy' or 'reduce', not {brief(op)}")
        if start is None:
            raise self.record.error(f"{where}.start", "is missing: give every transfer a start, in seconds")
        if not is_seconds(start):
            raise self.record.error(f"{where}.start", f"must be a number of seconds from 0 on, not {brief(start)}")
        src, dst = self._node(where, "src", row.get("src")), self._node(where, "dst", row.get("dst"))
        switches = [self._node(where, "via", name) for name in via]
        return src, dst, switches, self._chunks(where, row.get("chunks")), op.lower() == "reduce", start

    def _node(self, where: str, key: str, name: object) -> int:
        if isinstance(name, str) and name in self.fabric.node_index:
            return self.fabric.node_index[name]
        hint = suggestion(str(name), self.fabric.nodes)
        raise self.record.error(f"{where}.{key}", f"must name a node of {self.fabric.name}, not {brief(name)}: {hint}")

    def _chunks(self, where: str, chunks: object) -> list[int]:
        if not isinstance(chunks, list) or not chunks:
            raise self.record.error(f"{where}.chunks", "must be a list of one or more chunk ids")
        for chunk in chunks:
            if type(chunk) is not int or not 0 <= chunk < self.chunk_count:
                problem = f"must hold ids from 0 to {self.chunk_count - 1}, not {brief(chunk)}"
                raise self.record.error(f"{where}.chunks", f"{problem}: check chunks_per_shard and the collective")
        return chunks
