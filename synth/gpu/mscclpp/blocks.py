"""A block's instructions, with the nops that its threads need, and the blocks that continue a full one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from synth.gpu.targets import LimitError
from synth.program.graph import NO_PEER, GraphOp

T = TypeVar("T")
EVERY_RANK = -2  # through a switch channel
SOLVE_AGAIN = "solve with `synth solve --target mscclpp`"


class Run(NamedTuple):
    """Neighbouring slots."""

    slot: int
    length: int
    rank: int = NO_PEER  # a peer or EVERY_RANK, if it is remote
    packets: bool = False  # it lies in the part of scratch that holds packets


class End(NamedTuple):
    """A use of a channel. Its other end is in whichever block has the same `event` on the peer."""

    peer: int
    sends_data: bool
    event: GraphOp | str  # the receive, or a word of the handshake


class Instruction(NamedTuple):
    name: str
    src: tuple[Run, ...] = ()
    dst: tuple[Run, ...] = ()
    ends: tuple[End, ...] = ()
    semaphores: tuple[int, ...] = ()


class RankBlocks(NamedTuple):
    blocks: list[list[Instruction]]
    semaphores: int
    scratch: int = 0  # slots
    packets: int = 0


NOP = Instruction("nop")
_HANDOVER = 2  # a nop and a release, with which a full block passes on to the next


def batches(items: Sequence[T], most: int) -> Iterator[tuple[T, ...]]:
    return (tuple(items[start : start + most]) for start in range(0, len(items), most))


class BlockWriter:
    """Adds the nops that the threads of a block need, and continues in a new block when one is full."""

    def __init__(self, room: int, semaphores: dict[object, int]) -> None:
        self.blocks: list[list[Instruction]] = [[]]
        self._room, self._semaphores = room, semaphores
        self._moving = False  # since the last nop
        self._waiting = 0  # threads, since the last nop

    def reserve(self, count: int) -> None:
        """Keep the next `count` operations in one block."""
        if len(self.blocks[-1]) + count + _HANDOVER <= self._room:
            return
        if 1 + count + _HANDOVER > self._room:
            raise LimitError(
                f"one scattered message needs {count + 3} operations in a block, {count + 3 - self._room} more than "
                f"MSCCL++'s {self._room}: {SOLVE_AGAIN}, or with fewer --chunks"
            )
        handover = (self._semaphores.setdefault(object(), len(self._semaphores)),)
        self.append(Instruction("sem_release", semaphores=handover))
        self.blocks.append([Instruction("sem_acquire", semaphores=handover)])
        self._moving, self._waiting = False, 1

    def add(self, instruction: Instruction) -> None:
        self.reserve(2)
        self.append(instruction)

    def settle(self) -> None:
        """What follows uses data that this thread has moved."""
        if self._moving:
            self.add(NOP)

    def append(self, instruction: Instruction) -> None:
        entries = len(instruction.ends or instruction.semaphores)
        if instruction is NOP:
            self._moving, self._waiting = False, 0
        elif instruction.name in ("wait", "sem_acquire"):
            self._waiting = max(self._waiting, entries)
        elif not entries:
            if self._waiting:
                self.append(NOP)
            self._moving = True
        elif self._moving or (self._waiting and max(self._waiting, entries) > 1):
            self.append(NOP)
        if instruction.name == "pwsf":
            self._waiting = max(self._waiting, entries)
        self.blocks[-1].append(instruction)
