"""Runs one process's part of a script over any transport."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from synth.plan.plan import INPUT, OUTPUT
from synth.runtime.instructions import MIRROR, Compiler, Instruction, Kind, Placement
from synth.runtime.script import Script
from synth.runtime.tiles import Tile, Tiling
from synth.runtime.transport import Action, Array, Call, Fold, Transport

# Below this, copying the whole input and output costs less than finding each step's place in them.
_REPLAYED_BYTES = 96 << 10
_MIRRORED = Placement(("mirrored", "mirrored"))

Replay = tuple[Array, list[Action], Array]  # fill the first, take the actions, and read the last
Observer = Callable[[int], None]  # told each step before work on it


class Interpreter:
    """For calls with one length of each shard, one element type and one fold."""

    def __init__(
        self, script: Script, transport: Transport, lengths: Sequence[int], dtype: Any, fold: Fold, call: Call
    ) -> None:
        self._script, self._transport, self._dtype, self._fold, self._call = script, transport, dtype, fold, call
        self._room = transport.mirror_bytes // dtype.itemsize
        self._tiling = tiling = Tiling(script, lengths, self._room, max(1, transport.piece_bytes // dtype.itemsize))
        self.starts = [tiling.shard_starts(transport.rank, buffer) for buffer in (INPUT, OUTPUT)]
        largest = max(tiling.shard_starts(p, buffer)[-1] for p in range(transport.size) for buffer in (INPUT, OUTPUT))
        small = tiling.count == 1 and largest * dtype.itemsize <= _REPLAYED_BYTES
        self._compiled = lru_cache(8)(self._compile)
        self.replays = [self._replay(turn) for turn in (0, 1)] if small else None

    def run(self, source: Array, result: Array, shift: int | None = None, observer: Observer | None = None) -> None:
        """`shift` is for a call in place: where `source` begins in `result`. Their shards coincide or lie apart."""
        transport, own = self._transport, self._transport.rank
        if self.replays and not observer:
            first, actions, last = self.replays[transport.rounds % 2]
            first[...] = source
            self._take(actions)
            result[...] = last
            return
        shared = transport.share(self._call, (source if shift is None else None, result))
        # A peer may still be reading a part of the input when its place in the output is written.
        uses = tuple("staged" if everyones is None else "direct" for everyones in shared)
        placement = Placement((uses[INPUT], uses[OUTPUT]), shift)
        given = {(p, area): each for area, everyones in enumerate(shared) for p, each in enumerate(everyones or ())}
        given |= {(own, INPUT): source, (own, OUTPUT): result}
        areas = [_Areas(given, partial(self._mirror, turn)) for turn in (0, 1)]
        meet = transport.reads_peers and not self._script.synchronises
        frames = [transport.frame(self._call, turn, meet) for turn in (0, 1)]
        for tile in range(self._tiling.count):
            instructions, length = self._compiled(self._tiling.lengths_in(tile), placement)
            memory, (opening, closing) = areas[transport.rounds % 2], frames[transport.rounds % 2]
            memory[own, MIRROR] = transport.mirror(own, transport.rounds % 2, self._dtype, length)
            self._take([*opening, *self._bind(instructions, memory, tile, observer), *closing])
        if transport.reads_peers and "direct" in uses:
            opening, closing = transport.frame(self._call, transport.rounds % 2, True)
            self._take(opening + closing)

    def _take(self, actions: list[Action]) -> None:
        self._transport.rounds += 1
        for action in actions:
            action()

    def _replay(self, turn: int) -> Replay:
        transport, lengths = self._transport, self._tiling.lengths_in(0)
        instructions, length = self._compiled(lengths, _MIRRORED)
        mirror = transport.mirror(transport.rank, turn, self._dtype, length)
        areas = _Areas({(transport.rank, MIRROR): mirror}, partial(self._mirror, turn))
        opening, closing = transport.frame(self._call, turn, not (transport.reads_peers and self._script.synchronises))
        inputs, outputs = (starts[-1] for starts in self.starts)
        actions = [*opening, *self._bind(instructions, areas, 0, None), *closing]
        return mirror[:inputs], actions, mirror[inputs : inputs + outputs]

    def _compile(self, lengths: tuple[int, ...], placement: Placement) -> tuple[list[Instruction], int]:
        script, transport = self._script, self._transport
        compiler = Compiler(
            script, transport.rank, self._tiling, Tile(script, lengths), placement, transport.reads_peers
        )
        return compiler.compile(), compiler.mirror_length

    def _mirror(self, turn: int, process: int) -> Array:
        return self._transport.mirror(process, turn, self._dtype, self._room)

    def _bind(
        self, instructions: list[Instruction], areas: _Areas, tile: int, observer: Observer | None
    ) -> list[Action]:
        transport, actions = self._transport, list[Action]()
        for kind, step, peer, length, places in instructions:
            if observer:
                actions.append(partial(observer, step))
            views = [areas[p, area][(at := start + tile * stride) : at + length] for p, area, start, stride in places]
            if kind is Kind.COPY:
                actions.append(partial(views[0].__setitem__, ..., views[1]))
            elif kind is Kind.FOLD and length == 1 and _overlap(views):
                actions.append(partial(_fold_copies, self._fold, *views))
            elif kind is Kind.FOLD:
                actions.append(partial(self._fold, views[1], views[2], out=views[0]))
            elif kind is Kind.WAIT:
                actions.append(transport.waiter(peer))
            elif kind is Kind.SEND:
                actions.append(transport.sender(peer, views[0] if views else None))
            else:
                actions.append(transport.receiver(peer, views[0]))
        return actions


def _overlap(views: list[Array]) -> bool:
    return isinstance(views[0], np.ndarray) and any(np.may_share_memory(views[0], view) for view in views[1:])


def _fold_copies(fold: Fold, result: Array, first: Array, second: Array) -> None:
    """NumPy folds one element in place by another loop, which may round otherwise than a peer's."""
    fold(first.copy(), second.copy(), out=result)


class _Areas(dict[tuple[int, int], Array]):
    """By process and area. Peers' mirrors are found when first needed."""

    def __init__(self, known: dict[tuple[int, int], Array], mirror: Callable[[int], Array]) -> None:
        super().__init__(known)
        self._mirror = mirror

    def __missing__(self, key: tuple[int, int]) -> Array:
        found = self[key] = self._mirror(key[0])
        return found
