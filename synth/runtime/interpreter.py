"""Runs one process's part of a script over any transport."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from synth.program.slots import INPUT, OUTPUT
from synth.runtime.instructions import MIRROR, Compiler, Instruction, Kind, Placement
from synth.runtime.script import Script
from synth.runtime.tiles import Tile, Tiling
from synth.runtime.transport import Action, Array, Call, Fold, Transport

# Below this, copying the whole input and output costs less than finding each step's place in them.
_REPLAYED_BYTES = 96 << 10
_BOUNDLESS = 1 << 62
_MIRRORED = Placement(("mirrored", "mirrored"))

Replay = tuple[Array, list[Action], Array]  # fill the first, take the actions, and read the last
Observer = Callable[[int], None]  # told each step before work on it
Everyones = Sequence[Array] | None  # a buffer of each process, if they are shared
Areas = dict[tuple[int, int], Array]  # by process and area


class _Round(NamedTuple):
    """A tile's actions. Those on the caller's buffers are left open, to be bound for each tile."""

    actions: list[Action]
    open_places: list[tuple[int, Instruction]]
    mirrors: Areas


class Interpreter:
    """For calls with one length of each shard, one element type and one fold."""

    def __init__(
        self, script: Script, transport: Transport, lengths: Sequence[int], dtype: Any, fold: Fold, call: Call
    ) -> None:
        self._script, self._transport, self._dtype, self._fold, self._call = script, transport, dtype, fold, call
        self._room = transport.mirror_bytes // dtype.itemsize
        self._tiling = tiling = Tiling(script, lengths, self._room, max(1, transport.piece_bytes // dtype.itemsize))
        # Peers that only copy between shared arrays need no mirror, and long copies are the quickest.
        only_copies = transport.reads_peers and not any(script.scratch) and not script.folds
        self._direct_tiling = Tiling(script, lengths, _BOUNDLESS, _BOUNDLESS) if only_copies else tiling
        self.starts = [tiling.shard_starts(transport.rank, buffer) for buffer in (INPUT, OUTPUT)]
        largest = max(tiling.shard_starts(p, buffer)[-1] for p in range(transport.size) for buffer in (INPUT, OUTPUT))
        small = tiling.count == 1 and largest * dtype.itemsize <= _REPLAYED_BYTES
        self._compiled = lru_cache(8)(self._compile)
        self._prepared = lru_cache(8)(self._prepare)
        self._last: list[tuple[Everyones, Everyones, list[Action]] | None] = [None, None]  # by turn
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
        # In place, a peer might still be reading a part of the input when its place in the output is written.
        inputs, outputs = transport.share(self._call, (source if shift is None else None, result))
        turn = transport.rounds % 2
        if (kept := self._last[turn]) and kept[0] is inputs and kept[1] is outputs and not observer:
            self._take(kept[2])
        elif inputs and outputs and transport.reads_peers:
            # These are the transport's own views, so keeping them keeps none of the caller's arrays alive.
            actions = self._run_tiles(self._direct_tiling, inputs, outputs, {}, None, observer)
            self._last[turn] = (inputs, outputs, actions) if self._direct_tiling.count == 1 and not observer else None
        else:
            self._run_tiles(
                self._tiling, inputs, outputs, {(own, INPUT): source, (own, OUTPUT): result}, shift, observer
            )
        if transport.reads_peers and (inputs or outputs):
            opening, closing = transport.frame(self._call, transport.rounds % 2, True)
            self._take(opening + closing)

    def _run_tiles(
        self, tiling: Tiling, inputs: Everyones, outputs: Everyones, own: Areas, shift: int | None,
        observer: Observer | None,
    ) -> list[Action]:  # fmt: skip
        """Returns the last tile's actions."""
        uses = "staged" if inputs is None else "direct", "staged" if outputs is None else "direct"
        shared = ((INPUT, inputs), (OUTPUT, outputs))
        given = {(process, area): each for area, arrays in shared for process, each in enumerate(arrays or ())} | own
        for tile in range(tiling.count):
            turn = self._transport.rounds % 2
            prepared = self._prepared(tiling, tiling.lengths_in(tile), Placement(uses, shift), turn, observer)
            actions, areas = prepared.actions.copy(), prepared.mirrors | given
            for place, instruction in prepared.open_places:
                actions[place] = self._bind(instruction, areas, tile)
            self._take(actions)
        return actions

    def _take(self, actions: list[Action]) -> None:
        self._transport.rounds += 1
        for action in actions:
            action()

    def _replay(self, turn: int) -> Replay:
        actions, _, mirrors = self._prepare(self._tiling, self._tiling.lengths_in(0), _MIRRORED, turn, None)
        mirror, (inputs, outputs) = mirrors[self._transport.rank, MIRROR], (starts[-1] for starts in self.starts)
        return mirror[:inputs], actions, mirror[inputs : inputs + outputs]

    def _compile(self, tiling: Tiling, lengths: tuple[int, ...], placement: Placement) -> tuple[list[Instruction], int]:
        script, transport = self._script, self._transport
        compiler = Compiler(script, transport.rank, tiling, Tile(script, lengths), placement, transport.reads_peers)
        return compiler.compile(), compiler.mirror_length

    def _prepare(
        self, tiling: Tiling, lengths: tuple[int, ...], placement: Placement, turn: int, observer: Observer | None
    ) -> _Round:
        transport, (instructions, length) = self._transport, self._compiled(tiling, lengths, placement)
        peers = {place.process for each in instructions for place in each.places} - {transport.rank}
        mirrors = {(peer, MIRROR): transport.mirror(peer, turn, self._dtype, self._room) for peer in peers}
        mirrors[transport.rank, MIRROR] = transport.mirror(
            transport.rank, turn, self._dtype, self._room if transport.reads_peers else length
        )
        # An engine's rounds need a meeting only to compare calls, which `share` has done unless the call is replayed.
        meet = not self._script.synchronises if transport.reads_peers else placement is _MIRRORED
        opening, closing = transport.frame(self._call, turn, meet)
        actions, open_places = list(opening), []
        for instruction in instructions:
            if observer:
                actions.append(partial(observer, instruction.step))
            if all(place.area == MIRROR for place in instruction.places):
                actions.append(self._bind(instruction, mirrors, 0))
            else:
                open_places.append((len(actions), instruction))
                actions.append(_unbound)
        return _Round(actions + closing, open_places, mirrors)

    def _bind(self, instruction: Instruction, areas: Areas, tile: int) -> Action:
        kind, _, peer, length, places = instruction
        views = [areas[p, area][(at := start + tile * stride) : at + length] for p, area, start, stride in places]
        if kind is Kind.COPY:
            return partial(views[0].__setitem__, ..., views[1])
        if kind is Kind.FOLD and length == 1 and _overlap(views):
            return partial(_fold_copies, self._fold, *views)
        if kind is Kind.FOLD:
            return partial(self._fold, views[1], views[2], out=views[0])
        if kind is Kind.WAIT:
            return self._transport.waiter(peer)
        if kind is Kind.SEND:
            return self._transport.sender(peer, views[0] if views else None)
        return self._transport.receiver(peer, views[0])


def _unbound() -> None:
    raise AssertionError("a step on the caller's buffers was not bound")


def _overlap(views: list[Array]) -> bool:
    return isinstance(views[0], np.ndarray) and any(np.may_share_memory(views[0], view) for view in views[1:])


def _fold_copies(fold: Fold, result: Array, first: Array, second: Array) -> None:
    """NumPy folds one element in place by another loop, which may round otherwise than a peer's."""
    fold(first.copy(), second.copy(), out=result)
