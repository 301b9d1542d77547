"""What the runtimes' kernel does with a file, written out as a device program."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from synth.errors import CheckError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, Move, Signal, Span, Step, Thread, Wait
from synth.gpu.msccl.algo import RECEIVING, SENDING, USING_DST, USING_SRC, Algo, Block, place
from synth.gpu.msccl.instructions import Instruction, decode, publisher
from synth.gpu.msccl.runtimes import FIFO_DEPTH, message_lengths, shards_per_loop
from synth.model.collective.collective import Collective


class Connection(NamedTuple):
    sender: int
    receiver: int
    channel: int

    @property
    def slots(self) -> str:
        """The name of its buffer, which lies at the receiver."""
        return f"slots from rank {self.sender} on channel {self.channel}"


def slot_widths(algo: Algo, most: int) -> dict[Connection, int]:
    """The longest message of each connection, once its two ends are seen to agree on every message."""
    ends: dict[Connection, tuple[list[tuple[int, str]], ...]] = defaultdict(lambda: ([], []))
    for gpu in algo.gpus:
        for block in gpu.blocks:
            for step in block.steps:
                messages = [(n, place(gpu.rank, block.number, step)) for n in message_lengths(step.length, most)]
                if step.kind in SENDING:
                    ends[Connection(gpu.rank, block.send, block.channel)][0].extend(messages)
                if step.kind in RECEIVING:
                    ends[Connection(block.recv, gpu.rank, block.channel)][1].extend(messages)
    for (sender, receiver, channel), (sends, receives) in ends.items():
        for sent, received in zip_longest(sends, receives):
            if sent is None:
                raise CheckError(f"{received[1]} waits for ever: rank {sender} sends no more on channel {channel}")
            if received is None:
                raise CheckError(f"{sent[1]} sends a message that rank {receiver} never receives on channel {channel}")
            if sent[0] != received[0]:
                raise CheckError(
                    f"{sent[1]} sends a message of {sent[0]} chunks, but {received[1]} takes {received[0]}"
                )
    return {connection: max((n for n, _ in sends), default=1) for connection, (sends, _) in ends.items()}


class Interpreter:
    """For one placement, and one way of cutting the call: `tiles` rounds, and messages of at most `most` chunks."""

    def __init__(self, algo: Algo, collective: Collective, in_place: bool, tiles: int, most: int) -> None:
        self._algo, self._collective, self._in_place, self._tiles, self._most = algo, collective, in_place, tiles, most
        self._depth = FIFO_DEPTH[algo.protocol]
        self._widths = slot_widths(algo, most)
        self._counters: dict[Hashable, int] = {}
        self._first_values: list[int] = []
        self._messages: Counter[tuple[Connection, int]] = Counter()  # so far, by connection and end
        self._decoded = [[decode(block) for block in gpu.blocks] for gpu in algo.gpus]
        self._waits: dict[tuple[int, int, int], list[int]] = defaultdict(list)  # by rank, block and instruction
        self._signals: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        self._names = [self._buffer_names(rank) for rank in range(algo.rank_count)]
        for rank in range(algo.rank_count):
            self._link_dependencies(rank)

    def program(self, calls: int) -> DeviceProgram:
        algo = self._algo
        threads = tuple(
            tuple(self._thread(gpu.rank, block) for gpu in algo.gpus for block in gpu.blocks) for _ in range(calls)
        )
        slots = {(each.receiver, each.slots): width * self._depth for each, width in self._widths.items()}
        return DeviceProgram(
            self._collective,
            algo.chunks_per_loop // shards_per_loop(algo.collective, algo.rank_count),
            self._in_place,
            {(gpu.rank, SCRATCH): gpu.chunks[SCRATCH] for gpu in algo.gpus} | slots,
            tuple(self._first_values),
            threads,
            self._tiles,
            frozenset(name for _, name in slots),
        )

    def _buffer_names(self, rank: int) -> dict[str, str]:
        """In place, a rank that only gives or only takes may call its one buffer by either name."""
        names = {name: name for name in (INPUT, OUTPUT, SCRATCH)}
        if self._in_place and rank != self._collective.root:
            names |= {"broadcast": {INPUT: OUTPUT}, "reduce": {OUTPUT: INPUT}}.get(self._collective.name, {})
        return names

    def _counter(self, key: Hashable, first_value: int = 0) -> int:
        if key not in self._counters:
            self._counters[key] = len(self._first_values)
            self._first_values.append(first_value)
        return self._counters[key]

    def _link_dependencies(self, rank: int) -> None:
        """One counter for each pair of blocks. A wait that an earlier one implies takes nothing from it."""
        blocks = self._decoded[rank]
        for waiter, instructions in enumerate(blocks):
            reached: dict[int, int] = {}
            for at, instruction in enumerate(instructions):
                for block, number in instruction.waits:
                    source = publisher(blocks[block], number)
                    assert source is not None
                    if source > reached.get(block, -1):
                        reached[block], counter = source, self._counter((rank, block, waiter))
                        self._signals[rank, block, source].append(counter)
                        self._waits[rank, waiter, at].append(counter)

    def _thread(self, rank: int, block: Block) -> Thread:
        steps: list[Step] = []
        for tile in range(self._tiles) if self._tiles > 1 else (None,):
            for at, instruction in enumerate(self._decoded[rank][block.number]):
                key, where = (rank, block.number, at), place(rank, block.number, instruction.steps[0])
                steps.extend(Wait(counter, where) for counter in self._waits.get(key, ()))
                for piece, length in enumerate(message_lengths(instruction.steps[-1].length, self._most)):
                    steps.extend(self._piece(rank, block, instruction, piece * self._most, length, where, tile))
                steps.extend(Signal(counter, where) for counter in self._signals.get(key, ()))
        return Thread(rank, tuple(steps))

    def _piece(
        self, rank: int, block: Block, instruction: Instruction, first: int, length: int, where: str, tile: int | None
    ) -> Iterator[Step]:
        step, names = instruction.steps[-1], self._names[rank]
        targets = [Span(rank, names[step.dst_buffer], step.dst + first, length)] if step.kind in USING_DST else []
        sources = targets.copy() if step.kind == "re" else []
        if step.kind in USING_SRC:
            sources += [Span(rank, names[each.src_buffer], each.src + first, length) for each in instruction.steps]
        signals = []
        for kinds, connection, spans, takes, gives in (
            (RECEIVING, Connection(block.recv, rank, block.channel), sources, "full", "empty"),
            (SENDING, Connection(rank, block.send, block.channel), targets, "empty", "full"),
        ):
            if step.kind in kinds:
                counters = {"full": self._counter((connection, "full"))}
                counters["empty"] = self._counter((connection, "empty"), self._depth)
                spans.append(self._next_slot(connection, rank, length))
                yield Wait(counters[takes], where)
                signals.append(Signal(counters[gives], where))
        yield Move(tuple(sources), tuple(targets), where, tile)
        yield from signals

    def _next_slot(self, connection: Connection, end: int, length: int) -> Span:
        slot = self._messages[connection, end] % self._depth
        self._messages[connection, end] += 1
        return Span(connection.receiver, connection.slots, slot * self._widths[connection], length)
