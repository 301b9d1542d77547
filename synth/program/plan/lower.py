"""The plan as a back end of the program graph, and the graph of a plan that was read from a file."""

from itertools import chain

import numpy as np

from synth.arrays import Ragged
from synth.errors import CheckError
from synth.program.buffers import allocate_buffers
from synth.program.build import build_graph
from synth.program.fusion import fuse_receives
from synth.program.graph import GraphOp, OpGraph, Thread, connect
from synth.program.plan.order import StepGraph
from synth.program.plan.plan import RECEIVES, Op, Plan, Program
from synth.program.slots import BUFFERS, INPUT, NO_SLOT, OUTPUT, slot_name
from synth.program.threads import assign_threads, synchronise
from synth.resources import without_collecting
from synth.schedule.schedule import Schedule


@without_collecting()
def lower(schedule: Schedule) -> Plan:
    """One send and one receive for each transfer of a valid schedule."""
    graph = build_graph(schedule)
    fuse_receives(graph)
    allocate_buffers(graph)
    assign_threads(graph)
    synchronise(graph)
    programs = (_program(graph, process, own) for process, own in enumerate(graph.by_process()))
    return Plan(schedule.collective, schedule.chunks_per_shard, tuple(programs), schedule.any_order)


def op_of(operation: GraphOp) -> Op:
    if operation.sender:
        return Op.RECV_REDUCE if operation.sources else Op.RECV
    return Op.SEND if operation.receiver else Op.REDUCE if len(operation.sources) > 1 else Op.COPY


def _program(graph: OpGraph, process: int, operations: list[GraphOp]) -> Program:
    steps, lanes = {each: step for step, each in enumerate(operations)}, dict[Thread | None, int]()
    rows = [(op_of(each), lanes.setdefault(each.thread, len(lanes)), each.peer) for each in operations]
    op, lane, peer = np.array(rows, np.int64).reshape(-1, 3).T
    after = Ragged.from_rows(sorted(map(steps.__getitem__, each.after)) for each in operations)
    chunks = Ragged.from_rows(graph.chunks(each.results or each.sources[0]) for each in operations)
    columns = [[*[*each.sources, [], []][:2], each.results] for each in operations]
    src, other, dst = (
        np.fromiter(
            chain.from_iterable(
                graph.slots(own[n]) or [NO_SLOT] * each.length for own, each in zip(columns, operations, strict=True)
            ),
            np.int64,
        )
        for n in range(3)
    )
    return Program(graph.names[process], graph.scratch[process], op, lane, peer, after, chunks, src, other, dst)


def graph_of(plan: Plan) -> OpGraph:
    """With a value for each write to a slot. Only the inputs and the last values of the outputs keep their slots."""
    graph, order = (
        OpGraph(plan.collective, plan.chunks_per_shard, [each.name for each in plan.programs]),
        StepGraph(plan),
    )
    held: list[dict[int, int]] = [{} for _ in plan.programs]  # by slot
    offsets = [each.chunks.offsets.tolist() for each in plan.programs]
    columns = [[c.tolist() for c in (each.chunks.values, each.src, each.other, each.dst)] for each in plan.programs]

    def read(step: int, chunk: int, slot: int) -> int:
        own = held[order.process[step]]
        if slot not in own and slot % BUFFERS != INPUT:
            raise CheckError(f"{order.describe(step)} reads {slot_name(slot)}, never written")
        if slot not in own:
            (own[slot],) = graph.new_values([chunk])
            graph.slot[-1] = slot
        return own[slot]

    for step in order.sequence:
        process = order.process[step]
        row = step - order.first[process]
        chunks, *sources, dst = (
            column[offsets[process][row] : offsets[process][row + 1]] for column in columns[process]
        )
        values = [
            [read(step, *each) for each in zip(chunks, slots, strict=True)] for slots in sources if slots[0] != NO_SLOT
        ]
        graph.operations.append(GraphOp(process, row, values, [] if dst[0] == NO_SLOT else graph.new_values(chunks)))
        held[process].update(zip(dst, graph.operations[-1].results, strict=False))
        if order.op[step] in RECEIVES:
            connect(*graph.operations[-2:])
    for own in held:
        for slot, value in own.items():
            graph.slot[value] = slot if slot % BUFFERS == OUTPUT else graph.slot[value]
    graph.link_values()
    return graph
