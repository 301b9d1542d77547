"""A plan as one sequence of steps for each process, on slots that are written once.

With nothing overwritten, a peer may read a value where it lies, and a receive can wait until its value is needed.
"""

from functools import reduce
from operator import attrgetter, or_
from typing import NamedTuple

from synth.program.buffers import allocate_buffers
from synth.program.graph import GraphOp
from synth.program.plan.lower import graph_of, op_of
from synth.program.plan.plan import Op, Plan
from synth.program.slots import BUFFERS, INPUT, OUTPUT, SCRATCH


class Value(NamedTuple):
    process: int
    slot: int
    first_rank: int  # the lowest that contributed to it


class ChunkOp(NamedTuple):
    """What a step does with one chunk."""

    chunk: int
    result: Value | None  # None in a send
    operands: tuple[Value, ...]  # by first rank, so that all ranks get the same zero's sign and NaN's bits


class OrderedStep(NamedTuple):
    number: int  # in the plan's program
    op: Op
    peer: int
    rows: list[ChunkOp]
    message: int  # that it sends or receives, counted over all processes; or -1


class OrderedPlan:
    """Each step waits only for those that come earlier in one order across all processes, so none can deadlock."""

    def __init__(self, plan: Plan) -> None:
        graph, count = graph_of(plan), len(plan.programs)
        allocate_buffers(graph, reuse=False)
        self.plan, self.steps = plan, [list[OrderedStep]() for _ in range(count)]
        self.scratch = [[0] * slots for slots in graph.scratch]  # the chunk in each slot
        self.shards = [[plan.shards_in(each, buffer).tolist() for buffer in (INPUT, OUTPUT)] for each in range(count)]
        self.message_count = 0
        made: dict[int, Value] = {}
        # By operation and by process, a bit for each process that is known to have begun when it ends.
        heard, everyone = dict[GraphOp, int](), [1 << process for process in range(count)]
        for operation in graph.operations:
            process, sender = operation.process, operation.sender
            heard[operation] = reduce(
                or_, map(heard.__getitem__, filter(None, [*operation.after, sender])), 1 << process
            )
            everyone[process] |= heard[operation]
            columns = [
                [made.get(value) or Value(each.process, graph.slot[value], each.process) for value in values]
                for each in filter(None, (operation, sender))
                for values in each.sources
            ]
            rows = []
            for place, chunk in enumerate(graph.chunks(operation.results or operation.sources[0])):
                operands, result = sorted((values[place] for values in columns), key=attrgetter("first_rank")), None
                if operation.results:
                    slot = graph.slot[operation.results[place]]
                    result = made[operation.results[place]] = Value(process, slot, operands[0].first_rank)
                    if slot % BUFFERS == SCRATCH:
                        self.scratch[process][slot // BUFFERS] = chunk
                rows.append(ChunkOp(chunk, result, tuple(operands)))
            message = self.message_count if sender or operation.receiver else -1
            self.message_count += bool(sender)
            self.steps[process].append(OrderedStep(operation.transfer, op_of(operation), operation.peer, rows, message))
        self.reduces = bool(plan.collective.source_counts.max(initial=0) > 1)
        self.synchronises = all(known == (1 << count) - 1 for known in everyone)
        reductions = sum(len(row.operands) == 2 for steps in self.steps for step in steps for row in step.rows)
        # Ranks that make the same reduction must cut it alike: which of two NaNs NumPy keeps depends on the place.
        self.repeats_reductions = reductions > int((plan.collective.source_counts - 1).sum()) * plan.chunks_per_shard
