"""Read an MSCCL++ execution plan, whoever wrote it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from math import lcm
from typing import Any, NoReturn

import numpy as np

from synth.arrays import Ragged
from synth.errors import CheckError, InputError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram
from synth.gpu.loaded import RuntimeFile, SizeRange
from synth.gpu.mscclpp import capacities, limits
from synth.gpu.mscclpp.operations import Blocks, Operation, Place, flattened, resolve
from synth.gpu.mscclpp.races import check_block
from synth.gpu.mscclpp.schema import Document
from synth.gpu.mscclpp.threads import Translator, scratch_name
from synth.gpu.mscclpp.tiling import Tiling, group_parts
from synth.gpu.targets import TARGETS, Target
from synth.io.documents import brief, parse_json, validate
from synth.model.collective.collective import Collective
from synth.model.collective.standard import canonical_name, standard

MAX_TILES = 4096
_TILES_TIMED = 16
MAX_CELLS = 1 << 22  # tiles of chunks in one buffer
_KNOWN = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "sendrecv")


def parse_strictly(text: str, origin: str) -> Any:
    """As the loader does: no comments, trailing commas or NaN, and of a repeated key the last."""

    def refuse(word: str) -> NoReturn:
        raise InputError(f"{origin} holds {word}, which is not JSON and which the loader rejects: write a number")

    document = parse_json(text, origin)
    if "NaN" in text or "Infinity" in text:
        json.loads(text, parse_constant=refuse)
    return document


def read_mscclpp(document: Any, origin: str, root: int = 0) -> RuntimeFile:
    """`document` is parsed JSON. A file does not name its root, so the caller does."""
    return _ExecutionPlan(validate(Document, document, origin), origin, root)


@dataclass(frozen=True, eq=False)
class _ExecutionPlan:
    document: Document
    origin: str
    root: int

    @property
    def rank_count(self) -> int:
        return len(self.document.gpus)

    @property
    def only_sums(self) -> bool:
        return self._kind in ("allreduce", "reducescatter", "reduce")

    @property
    def runtime(self) -> Target:
        return TARGETS["mscclpp"]

    @property
    def size_range(self) -> SizeRange:
        return SizeRange(self.document.min_message_size, self._sizes.stop - 1, self._granule)

    def check_limits(self) -> tuple[str, ...]:
        notes = list(limits.remarks(self.document, self._blocks))
        notes.append(f"a call throws unless its size is a multiple of {self._granule:,} bytes")
        if self._sizes[-1] + self._granule <= self.document.max_message_size:
            notes.append(f"its range has sizes above {self._sizes[-1]:,} bytes, where 32-bit offsets overflow")
        if self._kind == "sendrecv":
            notes.append("sendrecv names no partners: each rank's was taken to be the one whose output it lists")
        if self._kind == "allgather" and self.document.collective != "allgather":
            notes.append('the runtime knows only the spelling "allgather", and would measure its range on the input')
        return tuple(notes)

    def telling_sizes(self) -> tuple[int, ...]:
        """The smallest, a few passes of every pipeline, and the largest where scratch is shared."""
        sizes, operations = self._sizes, self._operations
        units = {op.raw.iter_context.unit_size for op in operations if op.raw.iter_context}
        wanted = [self._granule * group_parts(operations)]
        wanted += [self._chunks * lcm(*units) * passes for passes in (1, 3) if units]
        wanted += [sizes[-1]] if self.document.reuse_resources else []
        return tuple(sorted({min(max(-(-size // sizes.step) * sizes.step, sizes[0]), sizes[-1]) for size in wanted}))

    def programs(self, size: int, calls: int, most_tiles: int) -> tuple[DeviceProgram, ...]:
        document, chunk_bytes = self.document, max(1, -(-size // self._chunks))
        blocks, tiling = self._blocks, Tiling(self._operations, chunk_bytes, most_tiles)
        self._check_checkable(size, chunk_bytes, tiling.tiles)
        # In place, some ranks of a rooted collective have only one of the two names for their buffer.
        aliases = {"broadcast": {INPUT: OUTPUT}, "reduce": {OUTPUT: INPUT}}.get(self._kind, {})
        translator = Translator(document, blocks, tiling, aliases if document.inplace else {})
        threads = tuple(translator.call(call) for call in range(calls))
        buffers = {
            (rank, scratch_name(packets, half > 0)): gpu.scratch_chunks
            * (1 + (document.protocol == "LL" and not packets))
            for rank, gpu in enumerate(document.gpus)
            for packets in {False, any(op.uses_packets for op in self._operations)}
            for half in range(1 + document.use_double_scratch_buffer)
        }
        counters, collective = tuple(translator.counters), self._collective(size)
        return (DeviceProgram(collective, self._per_shard, document.inplace, buffers, counters, threads, tiling.tiles),)

    def timed_program(self, size: int) -> tuple[DeviceProgram, int]:
        return self.programs(size, 1, _TILES_TIMED)[0], 1

    @cached_property
    def _kind(self) -> str:
        kind = canonical_name(self.document.collective)
        if kind not in _KNOWN:
            name = brief(self.document.collective)
            raise InputError(f"{self.origin}: synth cannot tell what {name} must do: it checks {', '.join(_KNOWN)}")
        return kind

    @cached_property
    def _per_shard(self) -> int:
        limits.check_header(self.document, self.origin)
        gpu, ranks = self.document.gpus[0], self.rank_count
        shards = {"allgather": (1, ranks), "reducescatter": (ranks, 1), "alltoall": (ranks, ranks)}
        inputs, outputs = shards.get(self._kind, (1, 1))
        count = gpu.input_chunks // inputs
        if (gpu.input_chunks, gpu.output_chunks) != (count * inputs, count * outputs):
            raise CheckError(
                f"{self.origin}: {gpu.input_chunks} `input_chunks` and {gpu.output_chunks} `output_chunks` do not fit "
                f"{self._kind} on {ranks} ranks, which needs the same multiple of {inputs} and {outputs}"
            )
        return count

    @cached_property
    def _chunks(self) -> int:
        """In the larger buffer."""
        return self._per_shard * (self.rank_count if self._kind in ("allgather", "reducescatter", "alltoall") else 1)

    @property
    def _granule(self) -> int:
        return self._chunks * self.document.buffer_alignment

    @cached_property
    def _sizes(self) -> range:
        """Those that the runtime accepts and can address."""
        document, step = self.document, self._granule
        scratch = max(gpu.scratch_chunks for gpu in document.gpus) * (not document.reuse_resources)
        scratch *= (1 + (document.protocol == "LL")) * (1 + document.use_double_scratch_buffer)
        largest = min(document.max_message_size, capacities.BUFFER_BYTES * self._chunks // max(self._chunks, scratch))
        sizes = range(max(1, -(-document.min_message_size // step)) * step, largest + 1, step)
        if not sizes:
            raise CheckError(
                f"{self.origin}: no size from `min_message_size` to `max_message_size` is a multiple of {step:,} bytes "
                "(its chunks times `buffer_alignment`) and fits 32 bits with its `scratch_chunks`"
            )
        return sizes

    @cached_property
    def _blocks(self) -> Blocks:
        largest_chunk = self._sizes[-1] // self._chunks
        blocks = resolve(self.document, self.origin)
        limits.check_operations(self.document, blocks, largest_chunk, self.origin)
        for block in (block for row in blocks for block in row):
            check_block(block, self._locate, self.origin)
        return blocks

    @cached_property
    def _operations(self) -> list[Operation]:
        return [op for row in self._blocks for block in row for op in flattened(block)]

    def _locate(self, rank: int, place: Place) -> tuple[str, int]:
        if place.buffer == SCRATCH or not self.document.inplace:
            return place.buffer, place.first
        inside = place.buffer == {"allgather": INPUT, "reducescatter": OUTPUT}.get(self._kind)
        return OUTPUT, place.first + inside * rank * self._per_shard

    def _check_checkable(self, size: int, chunk_bytes: int, tiles: int) -> None:
        scratch = max(gpu.scratch_chunks for gpu in self.document.gpus)
        if tiles > MAX_TILES or tiles * max(scratch, self._chunks) > MAX_CELLS:
            raise InputError(
                f"{self.origin}: synth checks up to {MAX_TILES:,} parts of a chunk and {MAX_CELLS:,} of a buffer: "
                "use a `unit_size` that is a power of two, or a lower `tbg_size` or chunk count"
            )
        if self.document.reuse_resources and scratch:
            slot = capacities.SHARED_SCRATCH_BYTES // (1 + self.document.use_double_scratch_buffer) // scratch
            if chunk_bytes > slot:
                raise InputError(
                    f"{self.origin}: at {size:,} bytes its shared scratch wraps around, which synth cannot check: "
                    f"set max_message_size to {slot * self._chunks:,} or less"
                )

    def _collective(self, size: int) -> Collective:
        ranks = self.rank_count
        if self._kind != "sendrecv":
            return standard(self._kind, ranks, size, self.root)
        partners = [sorted({b.rank for b in gpu.remote_buffers if b.type == OUTPUT}) for gpu in self.document.gpus]
        if sorted(partners) != [[rank] for rank in range(ranks)]:
            raise InputError(f"{self.origin}: synth checks a sendrecv only if each rank writes one other's output")
        each = np.arange(ranks)
        groups = Ragged.from_rows([[rank] for rank in range(ranks)])
        return Collective("sendrecv", ranks, size, groups, each, np.array(partners).ravel(), np.ones(ranks, np.int64))
