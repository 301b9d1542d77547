"""Write a schedule as an MSCCL++ execution plan."""

from __future__ import annotations

import json
import zlib
from contextlib import suppress
from typing import NamedTuple

from synth.errors import InputError
from synth.gpu.device.program import INPUT, OUTPUT
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import SOLVE_AGAIN, RankBlocks
from synth.gpu.mscclpp.fusion import fuse
from synth.gpu.mscclpp.lanes import Dealer, lenders
from synth.gpu.mscclpp.limits import MIXED_SCRATCH
from synth.gpu.mscclpp.notes import Sizes, usage_notes
from synth.gpu.mscclpp.ordering import take_turns
from synth.gpu.mscclpp.pipeline import Pipeline, choose_pipeline
from synth.gpu.mscclpp.render import Json, Renderer
from synth.gpu.mscclpp.switched import switched_blocks, uses_switches
from synth.gpu.mscclpp.tasks import RankTasks, make_tasks
from synth.gpu.targets import Exported, ExportOptions, LimitError, Target
from synth.io.documents import brief
from synth.model.collective.standard import standard
from synth.program.plan.lower import lower
from synth.program.plan.plan import Plan
from synth.schedule.schedule import Schedule

_SHARINGS = (0, 1, 2, 3, 5, 7)  # peers to a lane, tried in turn. Each peer takes two of a block's 16 channels


class _Layout(NamedTuple):
    """What a plan gains speed by, at a cost in operations, blocks and channels."""

    turns: bool
    pipeline: Pipeline | None


def write_mscclpp(schedule: Schedule, target: Target, options: ExportOptions) -> Exported:
    packets = _uses_packets(options)
    _check_schedule(schedule, target, options, packets)
    if uses_switches(schedule):
        return _write(schedule, None, _Layout(False, None), target, options)
    plan, layouts = lower(schedule), [_Layout(False, None)]
    if not packets:  # they ignore passes, and are for messages too brief to take turns
        chunks = max(_chunks(schedule, schedule.chunks_per_shard, options).values())
        pipeline = choose_pipeline(schedule, chunks, options.max_bytes or capacities.BUFFER_BYTES)
        turns = (options.link_window is not None, False)[: 1 if options.full_speed else 2]
        layouts = list(dict.fromkeys(_Layout(each, cut) for cut in (pipeline, None) for each in turns))
    for layout in layouts[:-1]:
        with suppress(LimitError):
            return _write(schedule, plan, layout, target, options)
    return _write(schedule, plan, layouts[-1], target, options)


def _write(schedule: Schedule, plan: Plan | None, layout: _Layout, target: Target, options: ExportOptions) -> Exported:
    """`plan` is None where a switch does all the work."""
    collective, shard, packets = schedule.collective, schedule.chunks_per_shard, _uses_packets(options)
    hosts = schedule.fabric.host_of[: collective.rank_count].tolist()
    ports = [[host != other for other in hosts] for host in hosts]
    passes, unit = layout.pipeline or (1, None)
    sharing = 0
    if plan is None:
        dealt, shard = switched_blocks(schedule, options.in_place, packets)
        placed = [RankTasks([], 0, 0)] * len(hosts)
    else:
        placed = make_tasks(plan, hosts, options.in_place, packets)
        placed = placed if packets else fuse(schedule, placed, ports)
    chunks = _chunks(schedule, shard, options)
    scratch = [_scratch_chunks(rank, options.instances, packets) for rank in placed]
    sizes = _sizes(collective.size, max(chunks.values()), max(scratch) * (4 if packets else 1), options)
    if layout.turns:
        take_turns(schedule, placed, passes)
    if plan is not None:
        dealt, sharing = _deal(placed, ports, shard, unit is not None, target, options)
    renderer = Renderer(placed, dealt, hosts, chunks, shard, options.instances, unit)
    gpus = [
        {"id": rank, "scratch_chunks": cells, **_checked(renderer.gpu(rank), rank)}
        for rank, cells in enumerate(scratch)
    ]
    text = _text(collective.name, gpus, packets, sizes.largest, options)
    blocks = max(len(rank.blocks) for rank in dealt) * options.instances
    notes = usage_notes(schedule, options, packets, sizes, sharing)
    if any(rank.packets and rank.scratch for rank in placed):
        notes += (f"Its {MIXED_SCRATCH}.",)
    if '{"name":"pwsf"' in text:
        notes += ("Port puts take turns by pwsf, which does not wait in MSCCL++ 0.9.0: right there, but slower.",)
    if unit:
        notes += (f"It runs as a pipeline, on {unit:,} bytes of each chunk at a time.",)
    return Exported(text, blocks, sizes.scratch, notes)


def _chunks(schedule: Schedule, shard: int, options: ExportOptions) -> dict[str, int]:
    collective = schedule.collective
    return {
        buffer: int(collective.weight_by_rank(side).max() / collective.weights[0]) * shard * options.instances
        for buffer, side in ((INPUT, collective.sources), (OUTPUT, collective.sinks))
    }


def _scratch_chunks(rank: RankTasks, instances: int, packets: bool) -> int:
    """With packets, the runtime doubles what a file asks for, and double scratch doubles it again."""
    if not packets:
        return rank.scratch * instances
    cells = rank.packets * instances + -(-rank.scratch * instances // 2)
    return -(-cells // 8) * 8  # so that the second half is aligned, whatever the size of the allocation


def _text(collective: str, gpus: list[Json], packets: bool, largest: int, options: ExportOptions) -> str:
    header = {
        "collective": collective,
        "protocol": "LL" if packets else "Simple",
        "inplace": options.in_place,
        "reuse_resources": False,
        "use_double_scratch_buffer": packets,
        "buffer_alignment": capacities.ALIGNMENT,
        "num_threads_per_block": capacities.THREADS,
        "min_message_size": options.min_bytes,
        "max_message_size": largest,
    }
    body = json.dumps(header)[1:-1] + ',\n"gpus": [\n' + ",\n".join(json.dumps(g, separators=(",", ":")) for g in gpus)
    # The runtime caches connections by name, so different plans must not share one.
    name = json.dumps(f"{options.name}-{zlib.crc32(body.encode()):08x}")
    return f'{{"name": {name}, {body}]}}\n'


def _uses_packets(options: ExportOptions) -> bool:
    protocol = options.protocol.strip().lower()
    if protocol not in ("simple", "ll"):
        raise LimitError(f"MSCCL++ has no protocol {brief(options.protocol)}: pass --protocol Simple or LL")
    return protocol == "ll"


def _block_limit(target: Target, options: ExportOptions) -> int:
    return target.blocks if options.max_blocks is None else min(target.blocks, options.max_blocks)


def _check_schedule(schedule: Schedule, target: Target, options: ExportOptions, packets: bool) -> None:
    collective = schedule.collective
    name, ranks = collective.name, collective.rank_count
    if options.instances < 1:
        raise InputError("--instances must be at least 1")
    if name not in target.collectives or collective.shard_count != standard(name, ranks, 1).shard_count:
        raise LimitError(f"MSCCL++ has no collective {brief(name)}: it takes {', '.join(target.collectives)}")
    if collective.weights.min() != collective.weights.max():
        raise LimitError("MSCCL++ takes only shards of one length: pass --format plan")
    if (excess := options.instances - _block_limit(target, options)) > 0:
        raise LimitError(
            f"each instance takes a block, which makes {excess:,} too many: {_fewer_blocks(target, options)}"
        )
    if packets and name == "broadcast":
        raise LimitError("with LL nothing holds a broadcast's root back from unread packets: pass --protocol Simple")
    # A transfer takes an operation at each end, at the very least, and with its signals and turns about eight.
    each = 8 if options.full_speed else 2
    needed = 0 if uses_switches(schedule) else each * schedule.transfer_count * options.instances // ranks
    if needed > (room := _block_limit(target, options) * target.steps_per_block):
        raise LimitError(
            f"a rank needs at least {needed:,} operations, {needed - room:,} more than fit "
            f"{_block_limit(target, options)} blocks of {target.steps_per_block}: {_fewer_blocks(target, options)}"
        )


def _fewer_blocks(target: Target, options: ExportOptions) -> str:
    fixes = ["pass fewer --instances"] * (options.instances > 1)
    fixes += ["raise --max-blocks"] * (_block_limit(target, options) < target.blocks)
    return ", or ".join([*fixes, SOLVE_AGAIN])


def _sizes(solved_for: int, chunks: int, scratch_chunks: int, options: ExportOptions) -> Sizes:
    granule = chunks * capacities.ALIGNMENT
    addressable = capacities.BUFFER_BYTES * chunks // max(chunks, scratch_chunks)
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


def _deal(
    placed: list[RankTasks],
    ports: list[list[bool]],
    shard: int,
    pipelined: bool,
    target: Target,
    options: ExportOptions,
) -> tuple[list[RankBlocks], int]:
    """Peers share lanes only on a rank that would otherwise have too many blocks, and never in a pipeline."""
    lent = [lenders(rank.tasks, row) for rank, row in zip(placed, ports, strict=True)]
    limit, room, split = _block_limit(target, options), target.steps_per_block, shard if options.instances > 1 else None
    room -= 2 * pipelined  # for the operation itself and its last nop
    dealt, most = [], 0
    for rank, tasks in enumerate(placed):
        acknowledged, counts = {peer for peer, peers in enumerate(lent) if rank in peers}, []
        for sharing in _SHARINGS[: 1 if pipelined or options.full_speed else None]:
            blocks = Dealer(ports[rank], _uses_packets(options), split, room, sharing, pipelined).deal(
                tasks.tasks, acknowledged
            )
            counts.append(len(blocks.blocks) * options.instances)
            hopeless = sum(map(len, blocks.blocks)) * options.instances > 2 * limit * room
            if counts[-1] <= limit or hopeless:
                break
        if counts[-1] > limit:
            raise LimitError(
                f"rank {rank} needs {min(counts):,} blocks of {room} operations, {min(counts) - limit:,} more than "
                f"the limit of {limit}: {_fewer_blocks(target, options)}"
            )
        dealt.append(blocks if blocks.blocks else RankBlocks([[]], 0))  # a launch needs a block
        most = max(most, sharing)
    return dealt, most


def _checked(gpu: Json, rank: int) -> Json:
    ports = sum(len(entry["connected_to"]) for entry in gpu["channels"] if entry["channel_type"] == "port")
    buffers = sum(entry["access_channel_types"] == ["port"] for entry in gpu["remote_buffers"])
    counts = [(ports, capacities.PORT_CHANNELS, "port channels"), (buffers, capacities.PORT_BUFFERS, "port buffers")]
    for block in gpu["threadblocks"]:
        lists = [e["channel_ids"] for e in block["channels"]] + [
            e["remote_buffer_ids"] for e in block["remote_buffer_refs"]
        ]
        counts += [(len(ids), capacities.CHANNELS_PER_BLOCK, "channels or buffers in one block") for ids in lists]
    for count, limit, what in counts:
        if count > limit:
            raise LimitError(
                f"rank {rank} needs {count} {what}, {count - limit} more than MSCCL++'s {limit}: {SOLVE_AGAIN}"
            )
    return gpu
