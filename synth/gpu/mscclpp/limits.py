"""What the executor would reject or misread, beyond the faults found while looking numbers up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from synth.errors import CheckError, InputError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.operations import SIGNALS, Blocks, Channel, Operation, at_most, flattened
from synth.gpu.mscclpp.schema import Document
from synth.gpu.mscclpp.threads import barrier_members
from synth.gpu.targets import TARGETS

MIXED_SCRATCH = (
    "scratch holds both packets and data, so keep to one size on a given buffer: "
    "at another, old data could pass for a packet's flag"
)


def check_header(document: Document, origin: str) -> None:
    first = document.gpus[0]
    for rank, gpu in enumerate(document.gpus):
        if gpu.id != rank:
            raise CheckError(f"{origin}: entry {rank} of gpus has the id {gpu.id}, which the loader rejects")
        for key in ("input_chunks", "output_chunks"):
            if not getattr(gpu, key):
                raise CheckError(f"{origin}: rank {rank} has 0 `{key}`, and the loader divides by that")
            if getattr(gpu, key) != getattr(first, key):
                raise InputError(f"{origin}: ranks 0 and {rank} have different `{key}`, which synth cannot check")
    if not 1 <= document.num_threads_per_block <= capacities.THREADS:
        raise CheckError(f"{origin}: num_threads_per_block must be from 1 to {capacities.THREADS}")
    if document.min_message_size > capacities.MIN_MESSAGE_BYTES:
        raise CheckError(f"{origin}: the loader reads min_message_size as a 32-bit integer, so it must be below 2 GiB")


def check_operations(document: Document, blocks: Blocks, largest_chunk: int, origin: str) -> None:
    members = barrier_members(blocks)
    for rank, row in enumerate(blocks):
        for op in (op for block in row for op in flattened(block)):
            where = f"{origin}: {op.where}"
            _check_bounds(document, op, where)
            _check_passes(op, largest_chunk, where)
            if op.name in ("re", "res", "rre", "rres", "glres") and document.buffer_alignment % capacities.ALIGNMENT:
                raise CheckError(f"{where} addresses 16-byte words, so buffer_alignment must be a multiple of 16")
            if op.name == "barrier" and (count := len(members[rank, op.raw.barrier_id])) != op.raw.num_threadblocks:
                problem = f"{where} has `num_threadblocks` {op.raw.num_threadblocks}, but {count} use that barrier"
                if count < op.raw.num_threadblocks:
                    raise CheckError(f"{problem}: a deadlock")
                raise InputError(f"{problem}, which synth cannot check: give each set of blocks its own barrier_id")
    _check_modelled(blocks, origin)


def _check_bounds(document: Document, op: Operation, where: str) -> None:
    for place in op.places():
        for rank in place.ranks:
            gpu, doubled = document.gpus[rank], document.protocol == "LL"
            scratch = gpu.scratch_chunks * (1 + doubled) // (1 + place.packets)
            room = {INPUT: gpu.input_chunks, OUTPUT: gpu.output_chunks, SCRATCH: scratch}[place.buffer]
            if place.first + place.length > room:
                last = f"{place.buffer}{place.first + place.length - 1}"
                raise CheckError(
                    f"{where} reaches chunk {last} of rank {rank}, whose buffer holds {room}: "
                    "mend its `index` or `size`, or that rank's chunk counts"
                )


def _check_passes(pipeline: Operation, largest_chunk: int, where: str) -> None:
    context = pipeline.raw.iter_context
    if pipeline.name != "pipeline" or context is None:
        return
    if context.unit_size % capacities.ALIGNMENT:
        raise CheckError(f"{where} has a unit_size of {context.unit_size}, which is not a multiple of 16")
    passes = -(-context.num_chunks * largest_chunk // context.unit_size)
    at_most(passes, capacities.PASSES, "passes at its largest size, by `num_chunks` and `unit_size`", where)
    for op in pipeline.body:
        parts = op.raw.tbg_info.tbg_size if op.raw.tbg_info else 1
        shortest = min((place.length for place in op.places()), default=context.num_chunks * parts)
        if not op.uses_packets and (passes - 1) * context.unit_size * parts > shortest * largest_chunk:
            raise CheckError(
                f"{where}: at large sizes {op.where} overruns an operand shorter than num_chunks: "
                "lower that or `max_message_size`, or change `unit_size` or `tbg_size`"
            )


def _check_modelled(blocks: Blocks, origin: str) -> None:
    """Refuse the uses of scratch and of port channels that the translation would get wrong."""
    scratch: dict[int, set[tuple[int, int, bool]]] = defaultdict(set)
    users: dict[Channel, set[int]] = defaultdict(set)
    unsignalled: dict[Channel, str] = {}
    for number, op in ((n, op) for row in blocks for n, block in enumerate(row) for op in flattened(block)):
        for place in op.places():
            for rank in place.ranks if place.buffer == SCRATCH else ():
                scale = 1 + place.packets
                scratch[rank].add((place.first * scale, (place.first + place.length) * scale, place.packets))
        for channel in op.channels if op.by_proxy or op.name in SIGNALS else ():
            users[channel].add(number)
            if op.name == "put":
                unsignalled[channel] = op.where
    for channel, where in unsignalled.items():
        if len(users[channel]) > 1:
            raise InputError(f"{origin}: {where} shares its port channel with another block, which synth cannot check")
    for rank, ranges in scratch.items():
        ends = {False: 0, True: 0}
        for start, stop, packets in sorted(ranges):
            if start < ends[not packets]:
                raise InputError(f"{origin}: rank {rank} has packets and data in one place, which synth cannot check")
            ends[packets] = max(ends[packets], stop)


def remarks(document: Document, blocks: Blocks) -> Iterator[str]:
    operations = [op for row in blocks for block in row for op in flattened(block)]
    names = {op.name for op in operations}
    if (most := max(map(len, blocks))) > TARGETS["mscclpp"].blocks:
        yield f"a rank has {most} blocks: it can hang on a GPU with fewer SMs"
    if any(op.name == "flush" and not op.raw.dst_buff for op in operations):
        yield "its flush operations do nothing, because the kernel counts their channels by dst_buff"
    if "pwsf" in names:
        yield "pwsf does not wait for completion in MSCCL++ 0.9.0; it was checked as later versions run it"
    if names & {"gstore", "gstorepkt"}:
        yield "gstore and gstorepkt are newer than MSCCL++ 0.9.0"
    if names & {"glres", "gstore", "gstorepkt"}:
        yield "switch operations are silently skipped in kernels built for less than sm_90"
    if len({place.packets for op in operations for place in op.places() if place.buffer == SCRATCH}) > 1:
        yield f"its {MIXED_SCRATCH}"
    if "get" in names:
        yield "get swaps its two offsets, and was checked so; it needs buffers that start their allocations"
    if any(op.by_proxy and flow.sources[0].buffer != SCRATCH for op in operations for flow in op.flows):
        yield "it puts from input or output on a port channel, so those buffers must start their allocations"
    if any(place.reach != "L" and place.buffer != SCRATCH for op in operations for place in op.places()):
        yield "it reaches peers' buffers, which must lie at the same offset in their allocations on all ranks"
        if document.reuse_resources:
            yield "with reuse_resources, every call must pass the buffers of the first"
    if any(_relaxes_after_writing(block) for row in blocks for block in row):
        yield "an rlxsignal follows writes: it was checked as if it ordered memory, which it does not promise"


def _relaxes_after_writing(block: tuple[Operation, ...]) -> bool:
    written = False
    for op in flattened(block):
        if written and op.name == "rlxsignal" and op.raw.channel_type == "memory":
            return True
        written = bool(op.flows) or (written and op.name != "signal")
    return False
