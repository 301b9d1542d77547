"""How to load an export, and when the runtime would not use it."""

from typing import NamedTuple

from synth.gpu.mscclpp.switched import uses_switches
from synth.gpu.targets import ExportOptions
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
        notes.append(
            "For the NCCL shim, wrap it in mscclpp.Algorithm and add that to mscclpp.ext.AlgorithmCollectionBuilder "
            f"before the communicator exists. The shim selects it only for {collective.rank_count} ranks, {placement} "
            "and in that range, and does not check the multiple."
        )
    if name in ("allreduce", "reducescatter"):
        notes.append("It always sums: the shim would select it for max or min too.")
    if name == "reducescatter" and options.in_place:
        notes.append("The shim sees a reduce-scatter as in place only on rank 0: set a selector of your own.")
    if name == "broadcast":
        notes.append(f"Its root is rank {collective.root}: the shim would select it for any root.")
    if not packets:
        notes.append("Buffers must lie at the same offset in their allocations on every rank, and below 4 GiB in them.")
    if sizes.scratch:
        notes.append(
            "The runtime sizes scratch by the input's whole allocation, up to --max-bytes, so it may take more."
        )
    if uses_switches(schedule):
        notes.append(
            "Switch channels need NVLS, buffers that can be bound to it, and sm_90: older kernels skip them silently."
        )
        notes += ["Its gstore operation is newer than MSCCL++ 0.9.0."] * (name != "allreduce")
    if len(set(schedule.fabric.host_of[: collective.rank_count].tolist())) > 1:
        notes.append("Port channels use the InfiniBand device numbered as the rank is in its host, whatever the route.")
    if sharing:
        notes.append(
            f"To fit the blocks, sends and receives of up to {sharing} peer(s) share one, which can be slower."
        )
    return tuple(notes)
