"""A block's steps as the loaders decode them: nops become waits, and runs of `re` become one fold."""

from __future__ import annotations

from dataclasses import dataclass

from synth.gpu.msccl.algo import Block, Step
from synth.gpu.msccl.runtimes import MAX_FUSED_FOLDS


@dataclass
class Instruction:
    steps: list[Step]  # several only for fused `re` steps, of which the last gives the length
    waits: list[tuple[int, int]]  # a block, and the number that it must have published
    number: int  # what it publishes: the kernel's own count, which ignores `s`


def decode(block: Block) -> list[Instruction]:
    instructions: list[Instruction] = []
    waits: list[tuple[int, int]] = []
    number, folds = -1, 0
    open_fold: tuple[str, int, str] | None = None
    for step in block.steps:
        if step.awaited_block >= 0:
            waits.append((step.awaited_block, step.awaited_step))
        if step.kind == "nop":
            continue
        fold = (step.dst_buffer, step.dst, step.src_buffer) if step.kind == "re" else None
        if fold and fold == open_fold and step.awaited_block == -1:
            number += 1
            instructions[-1].steps.append(step)
            instructions[-1].number = number
        else:
            number += max(1, len(waits))
            instructions.append(Instruction([step], waits, number))
            waits = []
        folds += fold is not None
        open_fold = None if step.publishes or folds == MAX_FUSED_FOLDS else fold
    return instructions


def publisher(instructions: list[Instruction], number: int) -> int | None:
    """The first instruction that releases a wait for `number`."""
    releasing = (at for at, each in enumerate(instructions) if each.steps[-1].publishes and each.number >= number)
    return next(releasing, None)
