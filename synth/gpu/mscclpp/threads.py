"""What the executor's kernel and proxy do, as threads, counters and moves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from synth.gpu.device.program import SCRATCH, Move, Signal, Span, Step, Thread, Wait
from synth.gpu.mscclpp.operations import SIGNALS, WAITS, Blocks, Channel, Flow, Operation, Place, flattened
from synth.gpu.mscclpp.schema import Document
from synth.gpu.mscclpp.tiling import Piece, Tiling

Cell = tuple[int, int, int]  # of packets: rank, chunk and tile


def scratch_name(packets: bool, second_half: bool) -> str:
    return ("packets" if packets else SCRATCH) + "'" * second_half


def barrier_members(blocks: Blocks) -> dict[tuple[int, int], list[int]]:
    """By rank and barrier, the blocks that meet there."""
    members: dict[tuple[int, int], list[int]] = defaultdict(list)
    for rank, row in enumerate(blocks):
        for number, block in enumerate(row):
            for barrier in {op.raw.barrier_id for op in flattened(block) if op.name == "barrier"}:
                members[rank, barrier].append(number)
    return members


class Translator:
    """Makes the threads of one call after another. `aliases` renames a rank's buffer."""

    def __init__(self, document: Document, blocks: Blocks, tiling: Tiling, aliases: Mapping[str, str]) -> None:
        self._document, self._blocks, self._tiling, self._aliases = document, blocks, tiling, aliases
        self.counters: list[int] = []
        self._numbers: dict[Hashable, int] = {}
        self._members = barrier_members(blocks)
        self._call = self._rank = self._block = 0
        self._steps: list[Step] = []
        self._proxies: dict[Channel, list[Step]] = {}
        self._awaited: set[Cell] = set()
        self._readers: dict[Cell, dict[int, None]] = defaultdict(dict)  # the blocks that await each cell
        for row in blocks:
            for number, block in enumerate(row):
                for op in flattened(block):
                    for flow, piece in self._moves(op, None) if op.uses_packets else ():
                        for cell in self._needed(op, flow, piece):
                            self._readers[cell][number] = None

    def call(self, call: int) -> tuple[Thread, ...]:
        threads = []
        for rank, row in enumerate(self._blocks):
            for number, block in enumerate(row):
                self._call, self._rank, self._block = call, rank, number
                self._steps, self._proxies, self._awaited = [], {}, set()
                for operation in block:
                    self._perform(operation, None)
                threads.append(Thread(rank, tuple(self._steps)))
                threads += [Thread(rank, tuple(steps), detached=True) for steps in self._proxies.values()]
        return tuple(threads)

    def _counter(self, *key: Hashable, first: int = 0) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.counters)
            self.counters.append(first)
        return self._numbers[key]

    def _perform(self, op: Operation, window: range | None) -> None:
        if op.name == "pipeline":
            for tiles in self._tiling.passes(op):
                for inner in op.body:
                    self._perform(inner, tiles)
        elif op.name in SIGNALS:
            for channel in op.channels:
                steps = self._queue(channel, op) if channel.type == "port" else self._steps
                steps.append(Signal(self._counter(channel), op.where))
        elif op.name in WAITS:
            incoming = (channel._replace(sender=channel.receiver, receiver=channel.sender) for channel in op.channels)
            self._steps += [Wait(self._counter(channel), op.where) for channel in incoming]
        elif op.name in ("sem_release", "sem_acquire"):
            for number in op.raw.semaphore_ids:
                first = self._document.gpus[self._rank].semaphores[number].init_value
                counter = self._counter("semaphore", self._rank, number, first=first)
                self._steps.append((Signal if op.name == "sem_release" else Wait)(counter, op.where))
        elif op.name == "barrier":
            self._meet(op)
        elif op.name == "flush":  # the kernel counts its channels by `dst_buff`
            for channel in op.channels[: len(op.raw.dst_buff)]:
                self._queue(channel, op)
                self._flush(channel, op)
        elif op.by_proxy:
            self._hand_over(op, window)
        else:
            for flow, piece in self._moves(op, window):
                self._await(op, flow, piece)
                self._steps += self._move(op, flow, piece)

    def _meet(self, op: Operation) -> None:
        """The first block hears from each of the others, then answers them."""
        key = self._rank, op.raw.barrier_id
        first, *others = self._members[key]
        if self._block == first:
            self._steps += [Wait(self._counter("arrived", key, block), op.where) for block in others]
            self._steps += [Signal(self._counter("released", key, block), op.where) for block in others]
        else:
            self._steps.append(Signal(self._counter("arrived", key, self._block), op.where))
            self._steps.append(Wait(self._counter("released", key, self._block), op.where))

    def _queue(self, channel: Channel, op: Operation) -> list[Step]:
        """Only requests on one channel keep their order, so each has a proxy of its own."""
        counter, proxy = self._counter("queued", channel, self._block), self._proxies.setdefault(channel, [])
        self._steps.append(Signal(counter, op.where))
        proxy.append(Wait(counter, op.where))
        return proxy

    def _flush(self, channel: Channel, op: Operation) -> None:
        counter = self._counter("flushed", channel, self._block)
        self._proxies[channel].append(Signal(counter, op.where))
        self._steps.append(Wait(counter, op.where))

    def _hand_over(self, op: Operation, window: range | None) -> None:
        for flow, piece in self._moves(op, window):
            self._await(op, flow, piece)
        for flow, channel in zip(op.flows, op.channels, strict=False):
            proxy = self._queue(channel, op)
            for piece in self._tiling.pieces(op, flow.sources[0].length, window):
                proxy += self._move(op, flow, piece)
            if op.name in ("pws", "pwsf"):
                proxy.append(Signal(self._counter(channel), op.where))
        for channel in op.channels[: len(op.flows)] if op.name == "pwsf" else ():
            self._flush(channel, op)

    def _moves(self, op: Operation, window: range | None) -> Iterator[tuple[Flow, Piece]]:
        return ((flow, piece) for flow in op.flows for piece in self._tiling.pieces(op, flow.sources[0].length, window))

    def _cells(self, places: tuple[Place, ...], piece: Piece) -> list[Cell]:
        return [
            (rank, place.first + piece.offset + chunk, tile)
            for place in places
            if place.packets
            for rank in place.ranks
            for chunk in range(piece.length)
            for tile in (range(self._tiling.tiles) if piece.tile is None else (piece.tile,))
        ]

    def _needed(self, op: Operation, flow: Flow, piece: Piece) -> list[Cell]:
        return [] if op.name == "ppkt" else self._cells(flow.sources, piece)

    def _await(self, op: Operation, flow: Flow, piece: Piece) -> None:
        """A packet's flag is that of its call, and stays once it has arrived."""
        for cell in self._needed(op, flow, piece):
            if cell not in self._awaited:
                self._awaited.add(cell)
                self._steps.append(Wait(self._counter("flag", self._call, cell, self._block), op.where))

    def _move(self, op: Operation, flow: Flow, piece: Piece) -> list[Step]:
        sources, targets = (tuple(span for place in side for span in self._spans(op, place, piece)) for side in flow)
        steps: list[Step] = [Move(sources, targets, op.where, piece.tile, flow.targets[0].reach == "W")]
        for cell in self._cells(flow.targets, piece):
            readers = self._readers.get(cell, ())
            steps += [Signal(self._counter("flag", self._call, cell, block), op.where) for block in readers]
        return steps

    def _spans(self, op: Operation, place: Place, piece: Piece) -> list[Span]:
        buffer = self._aliases.get(place.buffer, place.buffer)
        if buffer == SCRATCH:
            # Plain operations reach only the first half of a peer's scratch, and the proxy that of its own.
            shifts = place.packets or (place.reach == "L" and not op.by_proxy)
            buffer = scratch_name(
                place.packets, shifts and self._document.use_double_scratch_buffer and self._call % 2 > 0
            )
        return [Span(rank, buffer, place.first + piece.offset, piece.length) for rank in place.ranks]
