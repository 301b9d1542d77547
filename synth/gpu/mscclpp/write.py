"""Write a schedule as an MSCCL++ execution plan."""

from __future__ import annotations

import json
import zlib
from functools import cache

from synth.cost.costs import costs_for
from synth.cost.workload import Workload, workload_of
from synth.errors import InputError
from synth.gpu.device.program import INPUT, OUTPUT
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import SOLVE_AGAIN, RankBlocks
from synth.gpu.mscclpp.hosts import check_hosts
from synth.gpu.mscclpp.instructions import Translation, lent_transfers
from synth.gpu.mscclpp.limits import MIXED_SCRATCH
from synth.gpu.mscclpp.notes import Sizes, usage_notes
from synth.gpu.mscclpp.render import Renderer
from synth.gpu.mscclpp.schema import range_factor
from synth.gpu.mscclpp.switched import switched_blocks, switched_workload, uses_switches
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target, Variant
from synth.io.documents import brief
from synth.model.collective.collective import Collective
from synth.model.collective.groups import groups_in
from synth.model.collective.standard import standard
from synth.program.buffers import allocate_buffers, stage_sends
from synth.program.build import build_graph
from synth.program.fusion import fuse_receives, fuse_sums
from synth.program.graph import NO_PEER, GraphOp, OpGraph
from synth.program.threads import assign_threads, by_connection, find_stages, order_sends, synchronise
from synth.schedule.schedule import Schedule

_SHARINGS = (0, 1, 2, 3, 5, 7)  # peers to a thread, tried in turn. Each peer takes two of a block's 16 channels
_MOST_FLOWS = 8  # threads for the messages from one rank to another across the network, in one stage of a pipeline


def write_mscclpp(schedule: Schedule, target: Target, options: ExportOptions, variant: Variant) -> Exported:
    collective, shard, packets = schedule.collective, schedule.chunks_per_shard, _uses_packets(options)
    limit = target.most_blocks(options, schedule.fabric)
    _check_schedule(schedule, target, options, limit, packets)
    hosts, graph, unit, sharing = schedule.fabric.host_of[: collective.rank_count].tolist(), None, None, 0
    if uses_switches(schedule):
        dealt, shard = switched_blocks(schedule, options.in_place, packets)
    else:
        if packets:  # they ignore passes, and are for messages too brief to order
            variant = Variant(None)
        unit = _unit(schedule, options, variant.passes)
        graph = _lowered(schedule, hosts, options, variant)
        dealt, sharing = _fitted(graph, hosts, target, options, limit, pipelined=unit is not None)
    chunks = _chunks(schedule, shard, options)
    most_chunks = max(chunks.values())
    scratch = [_scratch_chunks(rank, options.instances, packets) for rank in dealt]
    if packets:  # a rank finds the second half of a peer's scratch by the size of its own
        scratch = [max(scratch)] * len(scratch)
    # Scratch follows the allocation that holds the input, which in place is the whole output.
    growth = (4 if packets else 1) * (most_chunks // chunks[INPUT] if options.in_place else 1)
    renderer = Renderer(dealt, hosts, chunks, shard, options.instances, unit)
    renderer.check_capacities()

    @cache
    def gpus() -> str:
        each = ({"id": rank, "scratch_chunks": slots, **renderer.gpu(rank)} for rank, slots in enumerate(scratch))
        return ",\n".join(json.dumps(gpu, separators=(",", ":")) for gpu in each)

    @cache
    def steps() -> Workload:
        if not graph:
            return switched_workload(schedule)
        # A pipeline's handshake is not repeated for each pass, and is brief beside them.
        return workload_of(
            graph,
            None,
            1 if unit else None,
            packets=packets,
            lent=None if packets or unit else lent_transfers(graph, hosts),
        )

    def workload(size: int, instances: int, _: str) -> tuple[Workload, int]:
        chunk = size * options.instances // (most_chunks * instances)
        return steps(), max(1, -(-chunk // unit)) if unit else 1

    notes: tuple[str, ...] = ()
    if any(rank.packets and rank.scratch for rank in dealt):
        notes += (f"Its {MIXED_SCRATCH}.",)
    if any(each.name == "pwsf" for rank in dealt for block in rank.blocks for each in block):
        notes += ("Port puts keep their order by pwsf, which does not wait in MSCCL++ 0.9.0: right there, but slower.",)
    if unit:
        notes += (f"It runs as a pipeline, on {unit:,} bytes of each chunk at a time.",)
    blocks = max(len(rank.blocks) for rank in dealt) * options.instances

    def for_range(ranged: ExportOptions) -> Exported:
        if unit:
            _check_passes(unit, most_chunks, ranged)
        slots = max(scratch)
        sizes = _sizes(collective.size, most_chunks, slots * (4 if packets else 1), slots * growth, ranged)
        return Exported(
            lambda: _text(collective, gpus(), packets, sizes.largest, ranged), ranged, blocks, sizes.scratch,
            lambda: (*usage_notes(schedule, ranged, packets, sizes, sharing), *notes), workload, sizes.granule,
            sizes.largest, for_range,
        )  # fmt: skip

    return for_range(options)


def _lowered(schedule: Schedule, hosts: list[int], options: ExportOptions, variant: Variant) -> OpGraph:
    packets = _uses_packets(options)
    operands = 2 if packets or variant.fuses else capacities.OPERANDS_PER_OP
    # In a pipeline, a sum of partial sums would tie the threads of an early stage to those of a later one.
    graph = build_graph(schedule, operands, of_sums=variant.passes == 1)
    find_stages(graph, schedule, variant.stages, _MOST_FLOWS if variant.passes > 1 else 1)
    read = (
        costs_for(schedule.fabric.profile, "mscclpp", "Simple").byte
        * float(schedule.collective.shard_bytes[0])
        / schedule.chunks_per_shard
    )

    def crosses(send: GraphOp) -> bool:
        return hosts[send.process] != hosts[send.peer]

    def may_absorb(reader: GraphOp, reduce: GraphOp) -> bool:
        """A send must not hold its link longer for reducing, nor a sum be put off that would have been over in time."""
        arrival, operand = graph.arrivals[reader.transfer], read * reduce.length
        if reader.receiver:
            return not crosses(reader) and operand * len(reduce.sources) <= arrival - graph.starts[reader.transfer]
        fits = len(reduce.sources) + len(reader.sources) <= capacities.OPERANDS_PER_OP
        return fits and arrival - graph.arrivals[reduce.transfer] <= operand

    if packets:
        fuse_receives(graph)
    else:
        if variant.fuses:
            fuse_sums(graph, may_absorb)
        stage_sends(graph, crosses)  # the proxy reads the input and the output from the start of their allocations
    allocate_buffers(graph, in_place=options.in_place, one_sided=not packets)
    if variant.window:
        order_sends(graph, schedule, variant.window, inside=variant.orders_inside)
    return graph


def _unit(schedule: Schedule, options: ExportOptions, passes: int) -> int | None:
    """The bytes of each chunk in a pipeline's pass. All blocks make the same passes, so signals balance at any size."""
    if passes == 1:
        return None
    chunks = max(_chunks(schedule, schedule.chunks_per_shard, options).values())
    unit = -(-schedule.collective.size // (chunks * passes * capacities.ALIGNMENT)) * capacities.ALIGNMENT
    _check_passes(unit, chunks, options)  # before the lowering, which is slow
    return unit


def _check_passes(unit: int, chunks: int, options: ExportOptions) -> None:
    if unit * capacities.PASSES < (options.max_bytes or capacities.BUFFER_BYTES) // chunks:
        raise LimitError("a pipeline would have too many passes at the largest size: lower --max-bytes")


def _fitted(
    graph: OpGraph, hosts: list[int], target: Target, options: ExportOptions, limit: int, *, pipelined: bool
) -> tuple[list[RankBlocks], int]:
    """Peers share threads only where there would otherwise be too many blocks, and never in a pipeline."""
    packets, needs = _uses_packets(options), {each: each.after for each in graph.operations}
    room = target.steps_per_block - 2 * pipelined  # for the operation itself and its last nop
    awaited = {earlier for after in needs.values() for earlier in after}
    busy = {
        (each.process, each.peer)
        for each in graph.operations
        if each.sender and (each in awaited or packets or pipelined)
    }
    peers = [sorted({each.peer for each in own} - {NO_PEER}) for own in graph.by_process()]
    counts = []
    for sharing in _SHARINGS[: 1 if pipelined else None]:

        def key(each: GraphOp, sharing: int = sharing) -> object:
            if sharing:
                return each.peer != NO_PEER and peers[each.process].index(each.peer) // sharing
            return by_connection(each) if (each.process, each.peer) in busy else (each.peer, True)

        assign_threads(graph, key)
        for thread in graph.threads:  # receives that nothing waits for need no thread: they follow the sends
            thread.operations.sort(key=lambda each: bool(each.sender) and (each.process, each.peer) not in busy)
        for each, after in needs.items():
            each.after = after
        settling = {each for each, after in needs.items() if any(earlier.thread is each.thread for earlier in after)}
        synchronise(graph)
        # In a pipeline every operand is one chunk, since a pass covers the same bytes from the start of each.
        shard = graph.chunks_per_shard if options.instances > 1 else None
        dealt = Translation(graph, hosts, packets, room, 1 if pipelined else len(graph.chunk), shard, settling).ranks()
        counts.append(max(len(rank.blocks) for rank in dealt) * options.instances)
        if counts[-1] <= limit:
            return dealt, sharing
        if max(sum(map(len, rank.blocks)) for rank in dealt) * options.instances > 2 * limit * room:
            break
    raise LimitError(
        f"a rank needs {min(counts):,} blocks of {room} operations, {min(counts) - limit:,} more than "
        f"the limit of {limit}: {_fewer_blocks(limit, options)}"
    )


def _chunks(schedule: Schedule, shard: int, options: ExportOptions) -> dict[str, int]:
    collective = schedule.collective
    return {
        buffer: int(collective.weight_by_rank(side).max() / collective.weights[0]) * shard * options.instances
        for buffer, side in ((INPUT, collective.sources), (OUTPUT, collective.sinks))
    }


def _scratch_chunks(rank: RankBlocks, instances: int, packets: bool) -> int:
    """With packets, the runtime doubles what a file asks for, and double scratch doubles it again."""
    if not packets:
        return rank.scratch * instances
    slots = rank.packets * instances + -(-rank.scratch * instances // 2)
    return -(-slots // 8) * 8  # so that the second half is aligned, whatever the size of the allocation


def _text(collective: Collective, gpus: str, packets: bool, largest: int, options: ExportOptions) -> str:
    """A plan for groups has a name of its own, so that no one takes it for the collective on all ranks."""
    groups = groups_in(collective)
    factor = range_factor(collective.name, [] if groups is None else groups.tolist())
    header = {
        "collective": collective.name,
        **({} if groups is None else {"groups": groups.tolist()}),
        "protocol": "LL" if packets else "Simple",
        "inplace": options.in_place,
        "reuse_resources": False,
        "use_double_scratch_buffer": packets,
        "buffer_alignment": capacities.ALIGNMENT,
        "num_threads_per_block": capacities.THREADS,
        "min_message_size": -(-options.min_bytes // factor),
        "max_message_size": largest // factor,
    }
    body = json.dumps(header)[1:-1] + ',\n"gpus": [\n' + gpus
    # The runtime caches connections by name, so different plans must not share one.
    name = json.dumps(f"{options.name}-{zlib.crc32(body.encode()):08x}")
    return f'{{"name": {name}, {body}]}}\n'


def _uses_packets(options: ExportOptions) -> bool:
    protocol = options.protocol.strip().lower()
    if protocol not in ("simple", "ll"):
        raise LimitError(f"MSCCL++ has no protocol {brief(options.protocol)}: pass --protocol Simple or LL")
    return protocol == "ll"


def _check_schedule(schedule: Schedule, target: Target, options: ExportOptions, limit: int, packets: bool) -> None:
    collective = schedule.collective
    name, ranks = collective.name, collective.rank_count
    check_hosts(schedule.fabric)
    if options.instances < 1:
        raise InputError("--instances must be at least 1")
    if groups_in(collective) is not None:
        if packets:
            raise LimitError("with LL nothing holds a group back from a relay's unread packets: pass --protocol Simple")
    elif name not in target.collectives or collective.shard_count != standard(name, ranks, 1).shard_count:
        raise LimitError(f"MSCCL++ has no collective {brief(name)}: it takes {', '.join(target.collectives)}")
    if collective.weights.min() != collective.weights.max():
        raise LimitError("MSCCL++ takes only shards of one length: pass --format plan")
    if (excess := options.instances - limit) > 0:
        raise LimitError(
            f"each instance takes a block, which makes {excess:,} too many: {_fewer_blocks(limit, options)}"
        )
    if packets and name == "broadcast":
        raise LimitError("with LL nothing holds a broadcast's root back from unread packets: pass --protocol Simple")
    # A transfer takes an operation at each end, at the very least.
    needed = 0 if uses_switches(schedule) else 2 * schedule.transfer_count * options.instances // ranks
    if needed > (room := limit * target.steps_per_block):
        raise LimitError(
            f"a rank needs at least {needed:,} operations, {needed - room:,} more than fit "
            f"{limit} blocks of {target.steps_per_block}: {_fewer_blocks(limit, options)}"
        )


def _fewer_blocks(limit: int, options: ExportOptions) -> str:
    fixes = ["pass fewer --instances"] * (options.instances > 1)
    fixes += ["raise --max-blocks"] * (limit == options.max_blocks)
    return ", or ".join([*fixes, SOLVE_AGAIN])


def _sizes(solved_for: int, chunks: int, addressed: int, scratch_chunks: int, options: ExportOptions) -> Sizes:
    """Of scratch, the plan uses `addressed` chunks, and the runtime allocates `scratch_chunks`."""
    granule = chunks * capacities.ALIGNMENT
    addressable = capacities.BUFFER_BYTES * chunks // max(chunks, addressed)
    largest = addressable if options.max_bytes is None else options.max_bytes
    if largest > addressable:
        raise LimitError(
            f"{largest:,} bytes is {largest - addressable:,} more than MSCCL++'s 32-bit offsets reach in this plan: "
            f"pass --max-bytes {addressable} or less"
        )
    if options.min_bytes > capacities.MIN_MESSAGE_BYTES:
        raise LimitError(
            f"MSCCL++ reads the least size in 32 bits: pass --min-bytes {capacities.MIN_MESSAGE_BYTES} or less"
        )
    if largest // granule * granule < max(1, options.min_bytes):
        raise LimitError(
            f"MSCCL++ would take only multiples of {granule:,} bytes, and none lies from {options.min_bytes:,} to "
            f"{largest:,}: widen --min-bytes and --max-bytes, or solve with fewer --chunks"
        )
    least = -(-max(1, options.min_bytes) // granule) * granule
    size = max(solved_for, least) if options.max_bytes is None else largest
    scratch = -(-size // chunks) * scratch_chunks
    if options.max_scratch is not None and scratch > options.max_scratch:
        raise LimitError(
            f"a rank needs {scratch:,} bytes of scratch at {size:,} bytes, {scratch - options.max_scratch:,} more than "
            f"--max-scratch: raise that, lower --max-bytes, or {SOLVE_AGAIN} and the same --max-scratch"
        )
    if options.max_scratch is not None and scratch_chunks:
        largest = min(largest, options.max_scratch // scratch_chunks * chunks)
    return Sizes(granule, largest, scratch)
