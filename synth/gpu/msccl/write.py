"""Export a schedule as MSCCL XML."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synth.gpu.msccl import runtimes
from synth.gpu.msccl.algo import NONE, Block, Gpu
from synth.gpu.msccl.lanes import Lane, Operation, build_lanes
from synth.gpu.msccl.notes import loading_notes
from synth.gpu.msccl.numbering import number_steps, replicate
from synth.gpu.msccl.packing import Draft, Joining, cut_lanes, finishes, join_blocks
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target
from synth.io.units import format_size
from synth.model.collective.storage import is_standard
from synth.schedule.schedule import Schedule

_UNBOUNDED = 1 << 40  # for a runtime that has no way to say so
_STEP = (
    '      <step s="{}" type="{}" srcbuf="{}" srcoff="{}" dstbuf="{}" dstoff="{}" cnt="{}" '
    'depid="{}" deps="{}" hasdep="{}"/>'
)


def write_msccl(schedule: Schedule, target: Target, options: ExportOptions) -> Exported:
    return _Export(schedule, target, options).run()


@dataclass(frozen=True)
class _Export:
    schedule: Schedule
    target: Target
    options: ExportOptions

    def run(self) -> Exported:
        self._refuse_what_the_runtime_lacks()
        self._refuse_what_is_plainly_too_large()
        lanes = build_lanes(self.schedule, self.target, self.options)
        ordered = any(each.turn and each.turn.lane != lane for own in lanes for lane in own for each in own[lane])
        try:
            gpus = self._gpus(lanes, ordered)
        except LimitError:
            if not ordered:
                raise
            gpus = self._gpus(lanes, False)
        scratch = max(gpu.chunks["s"] for gpu in gpus)
        least, most = self._byte_range(scratch)
        notes = loading_notes(self.schedule.collective, self.target, self.options, self._chunks_per_loop, least, most)
        text = "\n".join(self._lines(gpus, least, most)) + "\n"
        return Exported(text, max(len(gpu.blocks) for gpu in gpus), self._scratch_bytes(scratch), notes)

    @property
    def _chunks_per_loop(self) -> int:
        collective = self.schedule.collective
        shards = runtimes.shards_per_loop(collective.name, collective.rank_count)
        return shards * self.schedule.chunks_per_shard * self.options.instances

    @property
    def _loops(self) -> int:
        return runtimes.loops_per_buffer(self.schedule.collective.name, self.schedule.collective.rank_count)

    @property
    def _most_blocks(self) -> int:
        return min(self.target.blocks, self.options.max_blocks or self.target.blocks)

    @property
    def _solve_again(self) -> str:
        return f"`synth solve --target {self.target.name}`"

    def _require(self, what: str, needed: int, most: int, flag: str | None = None) -> None:
        """`flag` is the option that set the limit, if the runtime did not."""
        if needed <= most:
            return
        fixes = [f"raise {flag}"] if flag else []
        fixes += ["lower --instances"] * (self.options.instances > 1)
        fixes.append(f"search within the limit with {self._solve_again}" + (f" and {flag}" if flag else ""))
        raise LimitError(
            f"the plan needs {needed:,} {what}, {needed - most:,} more than the {most:,} that "
            f"{flag or self.target.runtime} allows: {', or '.join(fixes)}"
        )

    def _require_blocks(self, what: str, needed: int) -> None:
        self._require(
            what, needed, self._most_blocks, "--max-blocks" if self._most_blocks < self.target.blocks else None
        )

    def _refuse_what_the_runtime_lacks(self) -> None:
        collective, orbit, runtime = self.schedule.collective, self.schedule.orbit, self.target.runtime
        self.target.check_collective(collective.name)
        if not is_standard(collective):
            raise LimitError(f"{runtime} takes only standard collectives with equal shards: pass --format plan")
        if runtimes.is_classic(self.target) and collective.name == "alltoall" and self.options.in_place:
            raise LimitError(f"{runtime} has no alltoall in place: leave out --in-place")
        if (node := int(max(orbit.src.max(initial=0), orbit.dst.max(initial=0)))) >= collective.rank_count:
            raise LimitError(
                f"the schedule folds or multicasts in the switch {self.schedule.fabric.nodes[node]}, which "
                f"{runtime} cannot do: find one that does not with {self._solve_again}"
            )

    def _refuse_what_is_plainly_too_large(self) -> None:
        """Lower bounds, which spare the work of lowering."""
        ranks, instances = self.schedule.collective.rank_count, self.options.instances
        self._require("ranks", ranks, runtimes.MAX_CHILDREN)
        self._require("chunks in a buffer", self._chunks_per_loop * self._loops, runtimes.MAX_OFFSET + 1)
        steps = self.schedule.transfer_count * instances // ranks
        self._require("or more XML elements on a rank", 1 + ranks + steps, runtimes.MAX_ELEMENTS)
        transfers = self.schedule.transfers
        pairs, messages = np.unique(transfers.src * ranks + transfers.dst, return_counts=True)
        parts = -(-messages // self.target.steps_per_block)
        blocks = max(np.bincount(end, parts, ranks).max() for end in np.divmod(pairs, ranks))
        self._require_blocks("or more thread blocks on a rank", int(blocks) * instances)

    def _gpus(self, lanes: list[dict[Lane, list[Operation]]], ordered: bool) -> list[Gpu]:
        instances, drafts = self.options.instances, cut_lanes(lanes, self.target.steps_per_block, ordered)
        channels = 1 + max((draft.channel for own in drafts for draft in own), default=0)
        self._require("channels", channels * instances, self.target.channels)
        gpus = []
        for rank, own in enumerate(self._joined(drafts)):
            blocks, scratch = number_steps(own)
            longest = max((len(block.steps) for block in blocks), default=0)
            self._require(f"steps in a block of rank {rank}", longest, self.target.steps_per_block)
            elements = 1 + len(lanes) + instances * sum(1 + len(block.steps) for block in blocks)
            self._require(f"XML elements on rank {rank}", elements, runtimes.MAX_ELEMENTS)
            self._require(f"chunks of scratch on rank {rank}", scratch * instances, runtimes.MAX_OFFSET + 1)
            if (allowed := self.options.max_scratch) is not None:
                what = f"bytes of scratch on rank {rank} for a call of {format_size(self._largest_size)}"
                self._require(what, self._scratch_bytes(scratch * instances), allowed, "--max-scratch")
            blocks = replicate(blocks, instances, self.schedule.chunks_per_shard, scratch, channels)
            idle = Block(0, NONE, NONE, 0, ())  # a kernel cannot be launched with no block
            gpus.append(Gpu(rank, self._buffer_chunks(rank) | {"s": scratch * instances}, tuple(blocks or [idle])))
        return gpus

    def _joined(self, drafts: list[list[Draft]]) -> list[list[Draft]]:
        """The most eager way of joining blocks that fits and cannot deadlock."""
        instances, depth = self.options.instances, runtimes.FIFO_DEPTH[self.options.protocol]
        steps, blocks = self.target.steps_per_block, self._most_blocks // instances
        fuses = self.options.fuses and "rcs" in self.target.operations
        for joining in [Joining.FUSED] * fuses + [Joining.TIMED, Joining.PLAIN]:
            joined = [join_blocks(own, steps, blocks, joining) for own in drafts]
            needed = max(map(len, joined)) * instances
            if joining is Joining.FUSED and needed > self._most_blocks:
                continue
            self._require_blocks("thread blocks on a rank", needed)
            if joining is Joining.PLAIN or joined == drafts or finishes(joined, depth):
                break
        return joined

    def _buffer_chunks(self, rank: int) -> dict[str, int]:
        collective = self.schedule.collective
        per_shard = self.schedule.chunks_per_shard * self.options.instances
        sides = {"i": collective.sources, "o": collective.sinks}
        return {name: int(collective.weight_by_rank(side)[rank]) * per_shard for name, side in sides.items()}

    @property
    def _largest_size(self) -> int:
        return self.options.max_bytes or max(self.schedule.collective.size, self.options.min_bytes)

    def _scratch_bytes(self, chunks: int) -> int:
        return -(-self._largest_size * chunks // (self._chunks_per_loop * self._loops))

    def _byte_range(self, scratch: int) -> tuple[int, int | None]:
        """In the runtime's terms, both ends included. Microsoft's allocates scratch for the greatest at start-up."""
        least, most = -(-self.options.min_bytes // self._loops), self.options.max_bytes
        if most is None and runtimes.is_classic(self.target):
            most = self._largest_size if scratch else max(_UNBOUNDED, self._largest_size)
        if most is None and scratch and self.options.max_scratch is not None:
            most = self.options.max_scratch * self._chunks_per_loop * self._loops // scratch
            most = min(most, max(_UNBOUNDED, self._largest_size))
        if most is None:
            return least, None
        chunks = self._chunks_per_loop
        if (smallest := max(1, -(-least // chunks)) * chunks * self._loops) > most:
            raise LimitError(
                f"no size up to {most:,} bytes in the range divides into the plan's {chunks * self._loops} chunks, "
                f"so the runtime would never use it: pass --max-bytes {smallest} or more"
            )
        return least, most // self._loops

    def _lines(self, gpus: list[Gpu], least: int, most: int | None) -> Iterator[str]:
        options, classic = self.options, runtimes.is_classic(self.target)
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", options.name)[:60]
        channels = 1 + max(block.channel for gpu in gpus for block in gpu.blocks)
        yield (
            f'<algo name="{"synth_2D" if name == "2D" else name}" proto="{options.protocol}" nchannels="{channels}" '
            f'nchunksperloop="{self._chunks_per_loop}" ngpus="{len(gpus)}" '
            f'coll="{runtimes.spelling(self.schedule.collective.name, self.target)}" '
            f'inplace="{options.in_place:d}" outofplace="{not options.in_place:d}" '
            f'minBytes="{least}" maxBytes="{0 if most is None else most + classic}">'
        )
        for gpu in gpus:
            yield '  <gpu id="{}" i_chunks="{i}" o_chunks="{o}" s_chunks="{s}">'.format(gpu.rank, **gpu.chunks)
            for block in gpu.blocks:
                yield f'    <tb id="{block.number}" send="{block.send}" recv="{block.recv}" chan="{block.channel}">'
                yield from (_STEP.format(*step) for step in block.steps)
                yield "    </tb>"
            yield "  </gpu>"
        yield "</algo>"
