"""Export: let the only reader of a sum make it, which saves a pass over memory.

A send on a memory channel then folds as it stores (`res`), and a fold takes several sources (`re`). Operands are still
added in the same order, so all ranks round alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from synth.gpu.device.program import SCRATCH
from synth.gpu.device.timing import LocalCosts
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.tasks import Cell, RankTasks, Task, sends_by_transfer
from synth.program.plan.plan import Op
from synth.schedule.arrivals import arrival_times
from synth.schedule.schedule import Schedule

_FOLDS = (Op.RECV_REDUCE, Op.REDUCE)


def fuse(schedule: Schedule, placed: list[RankTasks], ports: Sequence[Sequence[bool]]) -> list[RankTasks]:
    times: dict[Task, float] = {}  # how long a send lasts, and when any other task has its operands
    columns = schedule.transfers.start.tolist(), arrival_times(schedule).tolist()
    for send, start, arrival in zip(sends_by_transfer(schedule, placed), *columns, strict=True):
        times[send] = arrival - start
        if send.receiver:
            times[send.receiver] = arrival
    read = LocalCosts().byte * float(schedule.collective.shard_bytes[0]) / schedule.chunks_per_shard
    return [_fuse_rank(rank, row, times, read) for rank, row in zip(placed, ports, strict=True)]


def _fuse_rank(rank: RankTasks, ports: Sequence[bool], times: dict[Task, float], read: float) -> RankTasks:
    """`read` is the time in which a block reads one chunk."""
    followers = Counter(earlier for task in rank.tasks for earlier in task.after)
    absorbed = set()
    for task in rank.tasks:
        times.setdefault(task, max((times[each] for each in task.after if each.op != Op.SEND), default=0.0))
        for fold in task.after:
            if followers[fold] == 1 and _can_absorb(task, fold, ports) and _pays(task, fold, times, read):
                _absorb(task, fold)
                absorbed.add(fold)
                break
    tasks = [task for task in rank.tasks if task.op == Op.RECV or task not in absorbed]
    return RankTasks(tasks, _close_gaps(tasks), rank.packets) if absorbed else rank


def _can_absorb(task: Task, fold: Task, ports: Sequence[bool]) -> bool:
    if fold.op not in _FOLDS or set(task.src) != set(fold.dst):
        return False
    if task.op == Op.SEND:
        return not ports[task.peer]
    passing = all(buffer == SCRATCH for buffer, _ in fold.dst) and not set(task.other) & set(fold.dst)
    return task.op in _FOLDS and passing and len(fold.addends) + 3 <= capacities.OPERANDS_PER_OP


def _pays(task: Task, fold: Task, times: dict[Task, float], read: float) -> bool:
    """A send must not hold its link longer for folding, nor a fold be put off that would have been over in time."""
    operand = read * len(fold.dst)
    if task.op == Op.SEND:
        return operand * (len(fold.addends) + 2) <= times[task]
    return times[task] - times[fold] <= operand


def _absorb(task: Task, fold: Task) -> None:
    place = {cell: number for number, cell in enumerate(fold.dst)}
    order = [place[cell] for cell in task.src]
    if task.op == Op.SEND:
        task.dst = task.src
    task.src, *task.addends = ([column[n] for n in order] for column in (fold.src, *fold.addends, fold.other))
    kept = [earlier for earlier in task.after if earlier is not fold or fold.op == Op.RECV_REDUCE]
    task.after = list(dict.fromkeys(kept + fold.after))
    if fold.op == Op.RECV_REDUCE:  # its message now just lands
        fold.op, fold.dst = Op.RECV, fold.other
        fold.src, fold.addends, fold.other, fold.after = [], [], [], []


def _close_gaps(tasks: list[Task]) -> int:
    """Number scratch without the sums that are no longer stored. Returns its cells."""
    used = sorted({cell for task in tasks for column in task.columns() for cell in column if cell[0] == SCRATCH})
    moved: dict[Cell, Cell] = {cell: (SCRATCH, number) for number, cell in enumerate(used)}
    for task in tasks:
        renamed = ([moved.get(cell, cell) for cell in column] for column in task.columns())
        task.src, task.other, task.dst, task.staged, *task.addends = renamed
    return len(used)
