"""Export, third part: one rank's blocks with numbered steps, nops for extra dependencies, and every instance."""

from __future__ import annotations

from itertools import accumulate, pairwise

from synth.gpu.msccl.algo import NONE, Block, Step
from synth.gpu.msccl.lanes import Operation
from synth.gpu.msccl.packing import Draft, Row
from synth.program.plan.plan import BUFFER_LETTERS, BUFFERS, NO_CELL, SCRATCH


def number_steps(drafts: list[Draft]) -> tuple[list[Block], int]:
    """The blocks of one instance, and the chunks of scratch that they use."""
    home = {
        each: (block, at)
        for block, draft in enumerate(drafts)
        for at, row in enumerate(draft.rows)
        for each in row.operations
    }
    waits = [_waits(block, draft, home) for block, draft in enumerate(drafts)]
    numbers = [_numbers(own) for own in waits]
    awaited = {wait for own in waits for row in own for wait in row}
    actions = [[_action(row) for row in draft.rows] for draft in drafts]
    scratch = _close_up_scratch(actions)
    blocks = []
    for block, draft in enumerate(drafts):
        steps: list[Step] = []
        # The loaders fuse neighbouring folds into one cell, which may change their lengths and order. This stops it.
        apart = {at for at, (a, b) in enumerate(pairwise(actions[block])) if a[0] == b[0] == "re" and a[2] == b[2]}
        for at, (kind, src, dst, length) in enumerate(actions[block]):
            *extra, last = [(other, numbers[other][row]) for other, row in waits[block][at]] or [(NONE, NONE)]
            for wait in extra:
                steps.append(Step(len(steps), "nop", "i", NONE, "o", NONE, 0, *wait, 0))
            publishes = int(at in apart or (block, at) in awaited)
            steps.append(
                Step(len(steps), kind, *_address(src, scratch), *_address(dst, scratch), length, *last, publishes)
            )
        blocks.append(Block(block, draft.send, draft.recv, draft.channel, tuple(steps)))
    return blocks, len(scratch)


def _waits(block: int, draft: Draft, home: dict[Operation, tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """For each row, the blocks and rows to wait for that no earlier wait implies."""
    reached = {block: len(draft.rows)}
    waits: list[list[tuple[int, int]]] = []
    for row in draft.rows:
        waits.append([])
        for other, at in sorted((home[each] for each in row.after), reverse=True):
            if at > reached.get(other, -1):
                reached[other] = at
                waits[-1].append((other, at))
    return waits


def _numbers(waits: list[list[tuple[int, int]]]) -> list[int]:
    return [total - 1 for total in accumulate(len(row) or 1 for row in waits)]


def _action(row: Row) -> tuple[str, int, int, int]:
    """The step's type, its first cells to read and to write, and its length. An unused cell repeats the other."""
    first = row.operations[0]
    kind, src, dst = first.kind, first.src, first.dst
    if len(row.operations) > 1:
        kind = "rcs" if kind == "r" else "rrcs"
        if kind == "rrcs" and dst % BUFFERS == SCRATCH and len(first.readers) == 1:
            kind, dst = "rrs", NO_CELL
    return kind, dst if src == NO_CELL else src, src if dst == NO_CELL else dst, first.length


def _close_up_scratch(actions: list[list[tuple[str, int, int, int]]]) -> dict[int, int]:
    """New indices for the scratch cells that are still used after fusing."""
    used = {
        cell // BUFFERS + offset
        for own in actions
        for _, *cells, length in own
        for cell in cells
        if cell % BUFFERS == SCRATCH
        for offset in range(length)
    }
    return {index: new for new, index in enumerate(sorted(used))}


def _address(cell: int, scratch: dict[int, int]) -> tuple[str, int]:
    index, buffer = divmod(cell, BUFFERS)
    return BUFFER_LETTERS[buffer], scratch[index] if buffer == SCRATCH else index


def replicate(blocks: list[Block], instances: int, chunks_per_shard: int, scratch: int, channels: int) -> list[Block]:
    """Each instance has its own part of every shard, and its own scratch, blocks and channels."""

    def offset(buffer: str, index: int, instance: int) -> int:
        if buffer == "s":
            return instance * scratch + index
        shard, chunk = divmod(index, chunks_per_shard)
        return (shard * instances + instance) * chunks_per_shard + chunk

    def moved(step: Step, instance: int) -> Step:
        if step.awaited_block != NONE:
            step = step._replace(awaited_block=step.awaited_block + instance * len(blocks))
        if step.kind == "nop":
            return step
        return step._replace(
            src=offset(step.src_buffer, step.src, instance), dst=offset(step.dst_buffer, step.dst, instance)
        )

    if instances == 1:
        return blocks
    return [
        block._replace(
            number=block.number + instance * len(blocks),
            channel=block.channel + instance * channels,
            steps=tuple(moved(step, instance) for step in block.steps),
        )
        for instance in range(instances)
        for block in blocks
    ]
