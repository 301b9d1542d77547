"""What a GPU runtime does with a file, in terms that every format shares: threads, counters and moves of chunks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from synth.cost.workload import Work, Workload
from synth.model.collective.collective import Collective

INPUT, OUTPUT, SCRATCH = "i", "o", "s"


class Span(NamedTuple):
    """Neighbouring chunks of one buffer."""

    rank: int
    buffer: str  # INPUT, OUTPUT, SCRATCH, or one of the runtime's own, such as a connection's slots
    first: int
    length: int


class Move(NamedTuple):
    """Reads all the sources, folds them in order, and writes the result to each target. All have one length."""

    sources: tuple[Span, ...]
    targets: tuple[Span, ...]
    where: str  # the place in the file, for messages: "rank 2 block 5 step 7 (rrc)"
    tile: int | None = None  # the part of each chunk that it moves, or None for the whole
    by_switch: bool = False  # a switch folds the sources, or multicasts to the targets


class Signal(NamedTuple):
    """Adds one to a counter, and never blocks. What the thread did before is then visible to whoever takes it."""

    counter: int
    where: str


class Wait(NamedTuple):
    """Blocks until a counter is above zero, and takes one from it."""

    counter: int
    where: str


Step = Move | Signal | Wait


class Thread(NamedTuple):
    """Steps that run in order: a thread block, or a proxy that works for one."""

    rank: int
    steps: tuple[Step, ...]
    detached: bool = False  # a proxy: its rank's call may return before it has finished


@dataclass(frozen=True, eq=False)
class DeviceProgram:
    """Calls of a collective, one after another. No barrier lies between them, so a fast rank may be a call ahead.

    A rank begins a call, with fresh input, once its threads of the call before have ended, the detached ones aside;
    its output must be right at that moment. Thread `t` of a call continues thread `t` of the call before. Counters
    and buffers last from call to call.

    A runtime may cut every chunk into equal tiles and repeat steps for each. Those repeats are written out.
    """

    collective: Collective  # a rank's input and output are laid out as it says
    chunks_per_shard: int
    # In place, INPUT and OUTPUT overlap as in NCCL: the smaller is the rank's own shard of the larger.
    in_place: bool
    buffers: Mapping[tuple[int, str], int]  # the chunks in each buffer but INPUT and OUTPUT, by rank and name
    counters: tuple[int, ...]  # their first values
    calls: tuple[tuple[Thread, ...], ...]
    tiles: int = 1
    # Buffers with one tile of room for each chunk, which every tile therefore reuses, such as a connection's slots.
    tile_sized: frozenset[str] = frozenset()

    def workload(self) -> Workload:
        """Of the first call."""
        workload = Workload(first_values=dict(enumerate(self.counters)))
        for rank, steps, _ in self.calls[0]:
            workload.begin_thread(rank)
            for step in steps:
                if isinstance(step, Move):
                    sources, targets = (tuple([span.rank for span in side]) for side in (step.sources, step.targets))
                    chunks = step.sources[0].length / (1 if step.tile is None else self.tiles)
                    workload.move(Work(rank, sources, targets, chunks, step.by_switch))
                else:
                    (workload.signal if isinstance(step, Signal) else workload.wait)(step.counter)
        return workload
