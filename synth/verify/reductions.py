"""Every rank that needs a chunk ends with each contribution once, reduced in the same tree."""

import numpy as np

from synth.errors import CheckError
from synth.schedule.schedule import Schedule
from synth.verify.history import NONE, History
from synth.verify.wording import listed, node_name, step_error, step_name


def check_reductions(schedule: Schedule, history: History) -> list[int]:
    """Returns, for each write that is no mere copy, the ranks whose contributions it holds, as bits."""
    origin, _ = history.lineage
    reductions = history.reductions
    if not len(reductions) and schedule.collective.source_counts[history.chunk // schedule.chunks_per_shard].max() == 1:
        return []
    bits = [1 << rank for rank in range(schedule.fabric.rank_count)]
    holds = [bits[rank] for rank in history.node[history.step == NONE].tolist()]
    holds += [0] * (len(origin) - len(holds))
    bases, carried = origin[history.base[reductions]].tolist(), origin[history.carried[reductions]].tolist()
    for write, base, operand in zip(reductions.tolist(), bases, carried, strict=True):
        if twice := holds[base] & holds[operand]:
            problem = f"reduces into chunk {history.chunk[write]} what it already holds from {_ranks(twice)}"
            raise step_error(schedule, history.step[write], problem)
        holds[write] = holds[base] | holds[operand]
    _check_complete(schedule, history, holds)
    if not schedule.any_order:
        _check_same_tree(schedule, history)
    return holds


def _ranks(bits: int) -> str:
    return listed("rank", [rank for rank in range(bits.bit_length()) if bits >> rank & 1])


def _check_complete(schedule: Schedule, history: History, holds: list[int]) -> None:
    results, need = np.unique(history.lineage[0][history.final], return_index=True)
    shards = history.chunk[results] // schedule.chunks_per_shard
    counts = np.array([holds[write].bit_count() for write in results.tolist()])
    for row in np.flatnonzero(counts < schedule.collective.source_counts[shards])[:1]:
        write = history.final[need[row]]
        lost = sum(1 << rank for rank in schedule.collective.sources_of(shards[row]).tolist()) & ~holds[results[row]]
        raise CheckError(f"{_ending(schedule, history, write)} without the contribution of {_ranks(lost)}")


def _check_same_tree(schedule: Schedule, history: History) -> None:
    origin, _ = history.lineage
    chunk, result = history.chunk[history.final], origin[history.final]
    apart = np.flatnonzero((chunk[1:] == chunk[:-1]) & (result[1:] != result[:-1]))
    if not len(apart):
        return  # all copies of one result
    tree = np.array(_number_trees(history))
    for need in apart[tree[result[apart]] != tree[result[apart + 1]]][:1]:
        one, other = (_ending(schedule, history, write) for write in history.final[need : need + 2])
        raise CheckError(f"{one} and {other} reduced in another order: their floating-point results can differ")


def _number_trees(history: History) -> list[int]:
    """Give equal numbers to equal trees. The operands of one step of a tree have no order."""
    origin, _ = history.lineage
    reductions = history.reductions
    continued = np.zeros(len(origin), bool)
    continued[history.base[history.same_step]] = True
    tree = list(range(len(origin)))
    unfinished: dict[int, list[int]] = {}
    known: dict[frozenset[int], int] = {}
    columns = (
        reductions,
        origin[history.base[reductions]],
        origin[history.carried[reductions]],
        history.same_step[reductions],
    )
    for write, base, operand, same_step in zip(*(column.tolist() for column in columns), strict=True):
        operands = unfinished.pop(base) if same_step else [tree[base]]
        operands.append(tree[operand])
        if continued[write]:
            unfinished[write] = operands
        else:
            tree[write] = known.setdefault(frozenset(operands), write)
    return tree


def _ending(schedule: Schedule, history: History, write: int) -> str:
    step = history.step[write]
    after = "which no step writes" if step == NONE else f"last written by {step_name(schedule, step)}"
    return f"{node_name(schedule, history.node[write])} ends with chunk {history.chunk[write]}, {after},"
