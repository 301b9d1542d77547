"""Runs one process's part of a plan over shared memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from synth.program.plan.plan import Op
from synth.program.slots import BUFFERS, INPUT, OUTPUT
from synth.runtime.instructions import BufferUse, Compiler, Kind, TileOp
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.tiles import STAGING, CallTiling, Tile, local_action
from synth.runtime.transport import Action, Array, Call, Reducer
from synth.runtime.transports.peer_memory import PeerArray, copier
from synth.runtime.transports.shared_memory import SharedMemoryTransport

# Below this, copying the whole input and output costs less than finding each step's place in them.
_REPLAYED_BYTES = 96 << 10
_LENT_BYTES = 64 << 10  # of a chunk, from which a call to the kernel costs less than a second copy
_BOUNDLESS = 1 << 62
_COPIED, _DIRECT = BufferUse(("copied", "copied")), BufferUse(("direct", "direct"))

Replay = tuple[Array, list[Action], Array]  # fill the first, take the actions, and read the last
Observer = Callable[[int], None]  # told each step before work on it
Everyones = Sequence[Array] | None  # a buffer of each process, if they are shared
Areas = dict[tuple[int, int], Array]  # by process and area


class _Round(NamedTuple):
    """A tile's actions. Those on the caller's buffers are left open, to be bound for each tile."""

    actions: list[Action]
    open_places: list[tuple[int, TileOp]]
    staging: Areas


class Interpreter:
    """For calls with one length of each shard, one element type and one reduction."""

    def __init__(
        self,
        ordered: OrderedPlan,
        transport: SharedMemoryTransport,
        lengths: Sequence[int],
        dtype: Any,
        reducer: Reducer,
        call: Call,
    ) -> None:
        self._ordered, self._transport, self._dtype, self._reducer, self._call = (
            ordered,
            transport,
            dtype,
            reducer,
            call,
        )
        self._room = transport.staging_bytes // dtype.itemsize
        piece = max(1, transport.piece_bytes // dtype.itemsize) * ordered.plan.chunks_per_shard
        self._tiling = tiling = CallTiling(ordered, lengths, self._room, max(1, -(-max(lengths) // piece)))
        # Peers that only copy between shared arrays need no staging buffer, and long copies are the quickest.
        only_copies = not any(ordered.scratch) and not ordered.reduces
        self._direct_tiling = CallTiling(ordered, lengths, _BOUNDLESS, 1) if only_copies else tiling
        self.starts = [tiling.shard_starts(transport.rank, buffer) for buffer in (INPUT, OUTPUT)]
        largest = max(tiling.shard_starts(p, buffer)[-1] for p in range(transport.size) for buffer in (INPUT, OUTPUT))
        small = tiling.count == 1 and largest * dtype.itemsize <= _REPLAYED_BYTES
        # With no relays, each rank can read what it needs from its peers' inputs, once all have begun the call.
        sent = (row.operands[0] for steps in ordered.steps for step in steps if step.op == Op.SEND for row in step.rows)
        long = min(lengths) * dtype.itemsize >= _LENT_BYTES * ordered.plan.chunks_per_shard
        self._lends = only_copies and long and all(value.slot % BUFFERS == INPUT for value in sent)
        self._reads = lru_cache(8)(self._prepare_reads)
        self._compiled = lru_cache(8)(self._compile)
        self._prepared = lru_cache(8)(self._prepare)
        self._last: list[tuple[Everyones, Everyones, list[Action]] | None] = [None, None]  # by parity
        self.replays = [self._replay(parity) for parity in (0, 1)] if small else None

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
        given = source if shift is None else None
        if self._lends:
            transport.lend(self._call, given)
        inputs, outputs = transport.share(self._call, (given, result))
        parity = transport.rounds % 2
        if self._lends and not inputs and not observer and (lent := transport.lent(source.itemsize)):
            self._take(self._reads(tuple(lent), result.__array_interface__["data"][0], parity))
            return
        if (kept := self._last[parity]) and kept[0] is inputs and kept[1] is outputs and not observer:
            self._take(kept[2])
        elif inputs and outputs:
            # These are the transport's own views, so keeping them keeps none of the caller's arrays alive.
            actions = self._run_tiles(self._direct_tiling, inputs, outputs, {}, None, observer)
            self._last[parity] = (inputs, outputs, actions) if self._direct_tiling.count == 1 and not observer else None
        else:
            self._run_tiles(
                self._tiling, inputs, outputs, {(own, INPUT): source, (own, OUTPUT): result}, shift, observer
            )
        if inputs or outputs:
            opening, closing = transport.frame(self._call, transport.rounds % 2, True)
            self._take(opening + closing)

    def _run_tiles(
        self, tiling: CallTiling, inputs: Everyones, outputs: Everyones, own: Areas, shift: int | None,
        observer: Observer | None,
    ) -> list[Action]:  # fmt: skip
        """Returns the last tile's actions."""
        uses = "staged" if inputs is None else "direct", "staged" if outputs is None else "direct"
        shared = ((INPUT, inputs), (OUTPUT, outputs))
        given = {(process, area): each for area, arrays in shared for process, each in enumerate(arrays or ())} | own
        for tile in range(tiling.count):
            parity = self._transport.rounds % 2
            prepared = self._prepared(tiling, tiling.lengths_in(tile), BufferUse(uses, shift), parity, observer)
            actions, areas = prepared.actions.copy(), prepared.staging | given
            for place, instruction in prepared.open_places:
                actions[place] = self._bind(instruction, areas, tile)
            self._take(actions)
        return actions

    def _prepare_reads(self, lent: tuple[PeerArray, ...], address: int, parity: int) -> list[Action]:
        """They hold addresses, and so keep no array alive. The round ends once all have read."""
        tiling, copies = self._direct_tiling, []
        for kind, _, _, length, places in self._compiled(tiling, tiling.lengths_in(0), _DIRECT):
            if kind is Kind.COPY:
                result, source = places
                own = lent[self._transport.rank]._replace(address=address)
                origin = own if source.area == OUTPUT else lent[source.process]
                copies.append(copier(own.at(result.start), origin, source.start, length))
        opening, closing = self._transport.frame(self._call, parity, True)
        return copies + opening + closing

    def _take(self, actions: list[Action]) -> None:
        self._transport.rounds += 1
        for action in actions:
            action()

    def _replay(self, parity: int) -> Replay:
        actions, _, staging = self._prepare(self._tiling, self._tiling.lengths_in(0), _COPIED, parity, None)
        own, (inputs, outputs) = staging[self._transport.rank, STAGING], (starts[-1] for starts in self.starts)
        return own[:inputs], actions, own[inputs : inputs + outputs]

    def _compile(self, tiling: CallTiling, lengths: tuple[int, ...], placement: BufferUse) -> list[TileOp]:
        return Compiler(self._ordered, self._transport.rank, tiling, Tile(self._ordered, lengths), placement).compile()

    def _prepare(
        self, tiling: CallTiling, lengths: tuple[int, ...], placement: BufferUse, parity: int, observer: Observer | None
    ) -> _Round:
        transport, instructions = self._transport, self._compiled(tiling, lengths, placement)
        users = {place.process for each in instructions for place in each.places} | {transport.rank}
        staging = {(each, STAGING): transport.staging_buffer(each, parity, self._dtype, self._room) for each in users}
        opening, closing = transport.frame(self._call, parity, not self._ordered.synchronises)
        actions, open_places = list(opening), []
        for instruction in instructions:
            if observer:
                actions.append(partial(observer, instruction.step))
            if all(place.area == STAGING for place in instruction.places):
                actions.append(self._bind(instruction, staging, 0))
            else:
                open_places.append((len(actions), instruction))
                actions.append(_unbound)
        return _Round(actions + closing, open_places, staging)

    def _bind(self, instruction: TileOp, areas: Areas, tile: int) -> Action:
        kind, _, peer, length, places = instruction
        views = [areas[p, area][(at := start + tile * stride) : at + length] for p, area, start, stride in places]
        if kind is Kind.WAIT:
            return self._transport.waiter(peer)
        return self._transport.sender(peer) if kind is Kind.SEND else local_action(self._reducer, views)


def _unbound() -> None:
    raise AssertionError("a step on the caller's buffers was not bound")
