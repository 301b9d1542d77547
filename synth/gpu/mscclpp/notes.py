"""How to load an export, and when the runtime would not use it."""

from typing import NamedTuple

from synth.cost.calibration.job import machines
from synth.gpu.mscclpp.hosts import device_notes
from synth.gpu.mscclpp.switched import uses_switches
from synth.gpu.nics import route_notes
from synth.gpu.targets import ExportOptions
from synth.model.hardware.schema import GPUS_PER_TRAY
from synth.schedule.schedule import Schedule


class Sizes(NamedTuple):
    granule: int
    largest: int
    scratch: int  # bytes


def usage_notes(
    schedule: Schedule, options: ExportOptions, packets: bool, sizes: Sizes, sharing: int
) -> tuple[str, ...]:
    collective = schedule.collective
    name, placement = collective.name, "in place" if options.in_place else "out of place"
    notes = [
        "Load it with mscclpp.ExecutionPlan(FILE, rank), run it with mscclpp.Executor(comm).execute(...), and keep the "
        "file on disk. It has not run on a GPU.",
        f"A call throws unless its {'output' if name == 'allgather' else 'input'} is a multiple of {sizes.granule:,} "
        f"bytes, from {options.min_bytes:,} to {sizes.largest:,}.",
    ]
    if name == "alltoall":
        notes.append("The NCCL shim does not route alltoall: call the executor directly.")
    else:
        per_node = len(machines(schedule.fabric, GPUS_PER_TRAY)[0])
        notes.append(
            "For the NCCL shim, add mscclpp.Algorithm(NAME, plan, constraint=mscclpp.Algorithm.Constraint("
            f"{collective.rank_count}, {per_node})) to mscclpp.ext.AlgorithmCollectionBuilder before the communicator "
            f"exists. The shim selects it only {placement} and in that range, and does not check the multiple. Give "
            "it plans of one placement only, since it remembers that of the first."
        )
    if name in ("allreduce", "reducescatter"):
        notes.append("It always sums: the shim would select it for max or min too.")
    if name == "reducescatter" and options.in_place:
        notes.append("The shim sees a reduce-scatter as in place only on rank 0: set a selector of your own.")
    if name == "broadcast":
        notes.append(f"Its root is rank {collective.root}: the shim would select it for any root.")
    notes += [
        "It takes floating-point types and 32-bit integers. The shim returns an error for any other.",
        "All ranks must move to new allocations in the same call. Each pair of allocations takes new connections, of "
        "which there are only so many, so reuse a few buffers.",
        "Allocations must be equally large on all ranks. Do not capture the call in a CUDA graph, whose replays "
        "would read stale packets."
        if packets
        else "Buffers must lie at the same offset in their allocations on every rank, and below 4 GiB in them.",
    ]
    if sizes.scratch:
        notes.append(
            "The runtime sizes scratch by the input's whole allocation, up to --max-bytes, so it may take more."
        )
    if uses_switches(schedule):
        notes.append(
            "Switch channels need NVLS, buffers that can be bound to it, and sm_90: older kernels skip them silently."
        )
        notes += ["Its gstore operation is newer than MSCCL++ 0.9.0."] * (name != "allreduce")
    notes += [*device_notes(schedule.fabric), *route_notes(schedule)]
    if sharing:
        notes.append(
            f"To fit the blocks, sends and receives of up to {sharing} peer(s) share one, which can be slower."
        )
    return tuple(notes)
