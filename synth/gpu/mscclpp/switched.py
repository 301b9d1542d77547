"""Export a schedule in which one host's switch does all the work (NVLS).

The runtime's switch operations act on the same chunks of every rank at once, so they are written from the collective.
"""

import numpy as np

from synth.cost.workload import Work, Workload
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import EVERY_RANK, NOP, SOLVE_AGAIN, End, Instruction, RankBlocks, Run, batches
from synth.gpu.targets import LimitError
from synth.program.slots import INPUT, OUTPUT, slot_at
from synth.schedule.schedule import Schedule


def uses_switches(schedule: Schedule) -> bool:
    return bool((np.maximum(schedule.transfers.src, schedule.transfers.dst) >= schedule.fabric.rank_count).any())


def switched_blocks(schedule: Schedule, in_place: bool, packets: bool) -> tuple[list[RankBlocks], int]:
    """Each rank's one block, and the chunks of a shard."""
    _check(schedule, packets)
    collective = schedule.collective
    name, ranks = collective.name, collective.rank_count
    dealt = []
    for rank in range(ranks):
        target = Run(slot_at(OUTPUT, 0 if name == "broadcast" else rank), 1, EVERY_RANK)
        if name == "allreduce":
            work = [
                Instruction("glres", (target._replace(slot=slot_at(OUTPUT if in_place else INPUT, rank)),), (target,))
            ]
        else:
            source = Run(target.slot if in_place else slot_at(INPUT, 0), 1)
            work = [Instruction("gstore", (source,), (target,))] * (collective.root in (None, rank))
        peers = batches(
            [End(peer, rank < peer, "meet") for peer in range(ranks) if peer != rank], capacities.CHANNELS_PER_OP
        )
        meet = [Instruction(word, ends=ends) for ends in peers for word in ("signal", "wait")]
        meet.sort(key=lambda instruction: instruction.name == "wait")
        dealt.append(RankBlocks([[*meet, NOP, *work, NOP, *meet]], 0))
    return dealt, ranks if name == "allreduce" else 1


def switched_workload(schedule: Schedule) -> Workload:
    collective, workload = schedule.collective, Workload()
    everyone, reduces = tuple(range(collective.rank_count)), collective.name == "allreduce"

    def meet(rank: int) -> None:
        for peer in everyone:
            workload.signal((rank, peer))
        for peer in everyone:
            workload.wait((peer, rank))

    for rank in everyone:
        workload.begin_thread(rank)
        meet(rank)
        if collective.root in (None, rank):
            chunks = schedule.chunks_per_shard / (len(everyone) if reduces else 1)
            workload.move(Work(rank, everyone if reduces else (rank,), everyone, chunks, by_switch=True))
        meet(rank)
    return workload


def _check(schedule: Schedule, packets: bool) -> None:
    orbit, ranks = schedule.transfers if schedule.loop else schedule.orbit, schedule.fabric.rank_count
    one_host = len(set(schedule.fabric.host_of.tolist()[:ranks])) == 1
    ends = np.concatenate([orbit.src, orbit.dst])
    inside = (schedule.fabric.host_of[ends] == schedule.fabric.host_of[0]).all()
    only_switched = ((orbit.src < ranks) != (orbit.dst < ranks)).all()
    # A rank that sends more than its own data is relaying, which these operations would leave out.
    name, sent = schedule.collective.name, schedule.transfers
    uploads = int(sent.chunks.lengths[sent.src < ranks].sum())
    direct = uploads == schedule.chunk_count * (ranks if name == "allreduce" else 1)
    if name not in ("allreduce", "allgather", "broadcast") or not (one_host and inside and only_switched and direct):
        raise LimitError(
            "the schedule reduces or multicasts in a switch, which synth exports to MSCCL++ only for an allreduce, "
            f"allgather or broadcast done wholly by one host's switch: {SOLVE_AGAIN}"
        )
    if packets:
        raise LimitError("synth writes switch operations only for the Simple protocol: pass --protocol Simple")
    if (excess := ranks - 1 - capacities.CHANNELS_PER_BLOCK) > 0:
        raise LimitError(
            f"meeting {ranks - 1} peers around a switch operation takes {excess} more channels than a block's "
            f"{capacities.CHANNELS_PER_BLOCK}: {SOLVE_AGAIN}"
        )
