"""Export a schedule as MSCCL XML."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, count, product
from typing import NamedTuple

import numpy as np

from synth.cost.workload import Workload, workload_of
from synth.gpu.msccl import runtimes
from synth.gpu.msccl.algo import NONE
from synth.gpu.msccl.blocks import by_link_time, cut_connections, join_relays, peers_of, share_blocks, steps_of
from synth.gpu.msccl.notes import loading_notes
from synth.gpu.nics import route_notes
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target, Variant
from synth.io.units import format_size
from synth.model.collective.storage import is_standard
from synth.program.buffers import allocate_buffers, close_up_scratch, split_into_runs
from synth.program.build import build_graph
from synth.program.fusion import fuse_forwards, fuse_receives
from synth.program.graph import NO_PEER, GraphOp, OpGraph, Thread
from synth.program.slots import BUFFER_LETTERS, BUFFERS, instance_index
from synth.program.threads import assign_threads, find_stages, order_sends, synchronise
from synth.schedule.schedule import Schedule

_UNBOUNDED = 1 << 40  # for a runtime that has no way to say so
_WIDEST_ELEMENT = 8
_STEP = (
    '      <step s="{}" type="{}" srcbuf="{}" srcoff="{}" dstbuf="{}" dstoff="{}" cnt="{}" '
    'depid="{}" deps="{}" hasdep="{}"/>'
)
_Row = tuple[str, int, int, int, int, int, int]  # a step's type, slots, length, awaited block and step, and `hasdep`


class _Rank(NamedTuple):
    chunks: dict[str, int]  # by buffer, over all instances
    blocks: list[Thread]  # of one instance
    steps: list[list[_Row]]


def write_msccl(schedule: Schedule, target: Target, options: ExportOptions, variant: Variant) -> Exported:
    return _Export(schedule, target, options, variant).run()


@dataclass(frozen=True)
class _Export:
    schedule: Schedule
    target: Target
    options: ExportOptions
    variant: Variant

    def run(self) -> Exported:
        self._refuse_what_the_runtime_lacks()
        self._refuse_what_is_plainly_too_large()
        fuses = self.variant.fuses and "rcs" in self.target.operations
        # Ever more careful ways of sharing blocks. The last cannot deadlock.
        for fused, timed in [(True, True)] * fuses + [(False, True), (False, False)]:
            graph = self._lowered(fused, timed)
            if not timed or self._is_usable(graph, fused):
                break
        gpus = self._gpus(graph)
        scratch = max(graph.scratch) * self.options.instances
        least, most = self._byte_range(scratch)
        notes = loading_notes(self.schedule.collective, self.target, self.options, self._chunks_per_loop, least, most)
        blocks = max(max(len(gpu.blocks) for gpu in gpus) * self.options.instances, 1)
        longest = max((each.length for each in graph.operations), default=1)
        cut = cache(partial(workload_of, graph))

        def workload(size: int, instances: int, protocol: str) -> tuple[Workload, int]:
            chunks = self._chunks_per_loop * self._loops // self.options.instances * instances
            rounds, at_once = runtimes.tiling(size, chunks, protocol, self.target)
            return cut(runtimes.FIFO_DEPTH[protocol], min(at_once, longest)), rounds

        return Exported(
            lambda: "\n".join(self._lines(gpus, least, most)) + "\n", self.options, blocks,
            self._scratch_bytes(scratch), lambda: (*notes, *route_notes(self.schedule)), workload,
            _WIDEST_ELEMENT * self._chunks_per_loop * self._loops, most and most * self._loops,
            lambda ranged: replace(self, options=ranged).run(),
        )  # fmt: skip

    def _lowered(self, fused: bool, timed: bool) -> OpGraph:
        schedule, steps, instances = self.schedule, self.target.steps_per_block, self.options.instances
        graph = build_graph(schedule)
        find_stages(graph, schedule, self.variant.stages)
        if "rrc" in self.target.operations:
            fuse_receives(graph)
        allocate_buffers(graph, in_place=self.options.in_place)
        if self.variant.window:
            order_sends(graph, schedule, self.variant.window)
        split_into_runs(graph, self.target.chunks_per_message, schedule.chunks_per_shard if instances > 1 else None)
        self._require(
            "or more XML elements on a rank", max(map(len, graph.by_process())) * instances // 2, runtimes.MAX_ELEMENTS
        )
        assign_threads(graph)
        synchronise(graph)
        cut_connections(graph, steps)
        order = by_link_time(graph) if timed else dict(zip(graph.operations, count())).__getitem__
        if fused:
            join_relays(graph, steps)
            fuse_forwards(graph)
            close_up_scratch(graph)
            synchronise(graph)
        share_blocks(graph, steps, self._most_blocks // instances, order)
        synchronise(graph)
        return graph

    def _is_usable(self, graph: OpGraph, fused: bool) -> bool:
        """If a round ends with messages of one chunk, it ends with longer ones, and leaves every connection empty."""
        if all(NO_PEER in peers_of(block) for block in graph.threads):
            return True
        blocks = max(Counter(block.process for block in graph.threads).values()) * self.options.instances
        if blocks > self._most_blocks:
            return not fused
        return workload_of(graph, self._depth, 1).finishes()

    @property
    def _depth(self) -> int:
        return runtimes.FIFO_DEPTH[self.options.protocol]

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
        return self.target.most_blocks(self.options, self.schedule.fabric)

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
            what, needed, self._most_blocks, "--max-blocks" if self._most_blocks == self.options.max_blocks else None
        )

    def _refuse_what_the_runtime_lacks(self) -> None:
        collective, orbit, runtime = (
            self.schedule.collective,
            self.schedule.transfers if self.schedule.loop else self.schedule.orbit,
            self.target.runtime,
        )
        self.target.check_collective(collective.name)
        if not is_standard(collective):
            raise LimitError(f"{runtime} takes only standard collectives with equal shards: pass --format plan")
        if runtimes.is_classic(self.target) and collective.name == "alltoall" and self.options.in_place:
            raise LimitError(f"{runtime} has no alltoall in place: leave out --in-place")
        if (node := int(max(orbit.src.max(initial=0), orbit.dst.max(initial=0)))) >= collective.rank_count:
            raise LimitError(
                f"the schedule reduces or multicasts in the switch {self.schedule.fabric.nodes[node]}, which "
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

    def _gpus(self, graph: OpGraph) -> list[_Rank]:
        instances, ranks = self.options.instances, len(graph.names)
        channels = 1 + max((block.channel for block in graph.threads), default=0)
        self._require("channels", channels * instances, self.target.channels)
        gpus, awaited = [], {earlier for each in graph.operations for earlier in each.after}
        for rank, scratch in enumerate(graph.scratch):
            own = [block for block in graph.threads if block.process == rank]
            self._require_blocks("thread blocks on a rank", len(own) * instances)
            self._require(f"chunks of scratch on rank {rank}", scratch * instances, runtimes.MAX_OFFSET + 1)
            if (allowed := self.options.max_scratch) is not None:
                what = f"bytes of scratch on rank {rank} for a call of {format_size(self._largest_size)}"
                self._require(what, self._scratch_bytes(scratch * instances), allowed, "--max-scratch")
            steps = _numbered_steps(graph, own, awaited)
            self._require(
                f"steps in a block of rank {rank}", max(map(len, steps), default=0), self.target.steps_per_block
            )
            elements = 1 + ranks + instances * sum(1 + len(each) for each in steps)
            self._require(f"XML elements on rank {rank}", elements, runtimes.MAX_ELEMENTS)
            gpus.append(_Rank(self._buffer_chunks(rank) | {"s": scratch * instances}, own, steps))
        return gpus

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

    def _lines(self, gpus: list[_Rank], least: int, most: int | None) -> Iterator[str]:
        options, classic = self.options, runtimes.is_classic(self.target)
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", options.name)[:60]
        channels = 1 + max((block.channel for gpu in gpus for block in gpu.blocks), default=0)
        yield (
            f'<algo name="{"synth_2D" if name == "2D" else name}" proto="{options.protocol}" '
            f'nchannels="{channels * options.instances}" '
            f'nchunksperloop="{self._chunks_per_loop}" ngpus="{len(gpus)}" '
            f'coll="{runtimes.spelling(self.schedule.collective.name, self.target)}" '
            f'inplace="{options.in_place:d}" outofplace="{not options.in_place:d}" '
            f'minBytes="{least}" maxBytes="{0 if most is None else most + classic}">'
        )
        for rank, (chunks, blocks, steps) in enumerate(gpus):
            yield '  <gpu id="{}" i_chunks="{i}" o_chunks="{o}" s_chunks="{s}">'.format(rank, **chunks)
            for instance, (number, block) in product(range(options.instances), enumerate(blocks)):
                first, (send, recv) = instance * len(blocks), peers_of(block)
                channel = block.channel + instance * channels
                yield f'    <tb id="{first + number}" send="{send}" recv="{recv}" chan="{channel}">'
                layout = instance, options.instances, self.schedule.chunks_per_shard, chunks["s"] // options.instances
                for at, (kind, *slots, length, other, step, publishes) in enumerate(steps[number]):
                    src, dst = ((BUFFER_LETTERS[slot % BUFFERS], instance_index(slot, *layout)) for slot in slots)
                    places = ("i", NONE, "o", NONE) if kind == "nop" else (*src, *dst)
                    yield _STEP.format(at, kind, *places, length, other + first * (other != NONE), step, publishes)
                yield "    </tb>"
            if not blocks:  # a kernel cannot be launched with none
                yield '    <tb id="0" send="-1" recv="-1" chan="0">\n    </tb>'
            yield "  </gpu>"
        yield "</algo>"


def _numbered_steps(graph: OpGraph, blocks: list[Thread], awaited: set[GraphOp]) -> list[list[_Row]]:
    """One rank's steps. A step waits for one other, so each further wait takes a nop before it."""
    actions = {each: steps_of(graph, each) for block in blocks for each in block.operations}
    last_step: dict[GraphOp, tuple[int, int]] = {}
    for number, block in enumerate(blocks):
        ends = accumulate(max(len(each.after), 1) + len(actions[each]) - 1 for each in block.operations)
        last_step.update((each, (number, end - 1)) for each, end in zip(block.operations, ends, strict=True))
    numbered = []
    for block in blocks:
        rows: list[_Row] = []
        for operation in block.operations:
            *extra, wait = map(last_step.__getitem__, operation.after) if operation.after else [(NONE, NONE)]
            rows += [("nop", 0, 0, 0, *each, 0) for each in extra]
            for action in actions[operation]:
                # The loaders fuse neighbouring reductions into one slot, which may change their lengths and order.
                if action[0] == "re" and rows and (rows[-1][0], rows[-1][2]) == ("re", action[2]):
                    rows[-1] = *rows[-1][:6], 1
                rows.append(
                    (*action, operation.length, *wait, int(operation in awaited and action is actions[operation][-1]))
                )
                wait = NONE, NONE
        numbered.append(rows)
    return numbered
