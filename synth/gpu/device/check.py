"""The static check: a device program finishes, and gives the collective's result, in every interleaving.

Where a counter has one signalling and one waiting thread, its n-th signal always meets the same wait. Then the order
between steps is the same in all interleavings, and if it covers every two steps that conflict on a slot, they all
compute the same thing. So one pass, with vector clocks and with symbols in place of numbers, speaks for them all.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from synth.errors import CheckError
from synth.gpu.device.buffers import BufferMap, require_within
from synth.gpu.device.interleaving import CallerStep, Interleaving
from synth.gpu.device.matching import Event
from synth.gpu.device.program import INPUT, OUTPUT, DeviceProgram, DeviceThread, Move, Signal
from synth.verify.hazards import SymbolicMemory

MOST_ACCESSES = 50_000_000  # reads and writes of a slot, over all calls
# The call, the tile of the collective (chunk id times tiles, plus tile), and a bit for each rank reduced into it.
_Symbol = tuple[int, int, int]


def check_program(program: DeviceProgram) -> bool:
    """Raise CheckError, quoting the steps at fault, unless it is correct. Returns whether that is a proof.

    It is none where timing may decide which signal a wait takes. The check then tries three orders of the threads,
    and covers the interleavings that match signals to waits as one of those does.
    """
    buffers, uses = BufferMap(program), _Uses(program.calls)
    require_within(uses.accesses, MOST_ACCESSES, "reads and writes of chunks")
    order = Interleaving(program, uses.shared)
    _SymbolicRun(program, buffers, order).run()
    if uses.drift:
        raise CheckError(uses.drift)
    proven = all(matching.is_forced for matching in order.matchings.values())
    for backwards in () if proven else (False, True):
        _SymbolicRun(program, buffers, Interleaving(program)).run(newest_first=True, backwards=backwards)
    return proven


class _Uses:
    """How much the threads use the buffers, and how they use the counters."""

    def __init__(self, calls: Sequence[Sequence[DeviceThread]]) -> None:
        self.accesses, self.drift = 0, ""
        self.shared: set[Hashable] = set()  # counters that several threads signal, or that several wait on
        self._users: tuple[dict[Hashable, int], ...] = {}, {}  # by counter: a thread that waits, and one that signals
        for call, threads in enumerate(calls):
            if not call or threads is not calls[call - 1]:
                accesses = self._add(call, threads)
            self.accesses += accesses

    def _add(self, call: int, threads: Sequence[DeviceThread]) -> int:
        accesses, surplus = 0, defaultdict[Hashable, int](int)
        for number, thread in enumerate(threads):
            for step in thread.steps:
                if isinstance(step, Move):
                    accesses += (len(step.sources) + len(step.targets)) * step.length
                    continue
                signals = type(step) is Signal
                surplus[step.counter] += 1 if signals else -1
                if self._users[signals].setdefault(step.counter, number) != number:
                    self.shared.add(step.counter)
        if any(surplus.values()) and not self.drift:  # it fails in some later call, perhaps past those checked
            step = next(s for each in threads for s in each.steps if not isinstance(s, Move) and surplus[s.counter])
            self.drift = (
                f"the counter of {step.where} drifts from call to call: in call {call + 1}, it has "
                f"{abs(surplus[step.counter])} {'more' if surplus[step.counter] > 0 else 'fewer'} signals than waits"
            )
        return accesses


class _SymbolicRun:
    def __init__(self, program: DeviceProgram, buffers: BufferMap, order: Interleaving) -> None:
        self._program, self._buffers, self._order = program, buffers, order
        self._memory = SymbolicMemory[Event, _Symbol](order.precedes, order.describe, buffers.name)
        groups = [sum(1 << rank for rank in group) for group in program.collective.groups.tolist()]
        self._contributors = [groups[group] for group in program.collective.sources.tolist()]  # by shard

    def run(self, *, newest_first: bool = False, backwards: bool = False) -> None:
        calls = self._order.calls
        for event, step in self._order.steps(newest_first, backwards):
            if type(step) is Move:
                self._move(step, event, calls[event[0]][event[1]])
            elif type(step) is CallerStep:
                (self._fill if step.fills else self._check_output)(event, calls[event[0]][event[1]])

    def _move(self, move: Move, event: Event, call: int) -> None:
        sources, targets, length, where, _ = move
        symbols = self._read(self._buffers.slots(sources[0], length, where), event, call)
        for source in sources[1:]:
            operands = self._read(self._buffers.slots(source, length, where), event, call)
            symbols = [self._reduce(left, right, event) for left, right in zip(symbols, operands, strict=True)]
        for target in targets:
            slots = self._buffers.slots(target, length, where)
            if target.buffer == INPUT and not self._program.in_place:
                name = self._buffers.name(slots[0])
                raise CheckError(f"{where} writes {name}, but out of place the input is read-only")
            for at, symbol in enumerate(symbols, slots.start):
                self._memory.write(at, event, symbol)

    def _fill(self, event: Event, call: int) -> None:
        rank = event[0]
        for slot in self._buffers.of_caller(rank, OUTPUT):
            self._memory.write(slot, event, None)
        for slot, tile in self._tiles(rank, INPUT):
            self._memory.write(slot, event, (call, tile, 1 << rank))

    def _check_output(self, event: Event, call: int) -> None:
        symbols = self._read(self._buffers.of_caller(event[0], OUTPUT), event, call)
        for (slot, tile), (_, held, ranks) in zip(self._tiles(event[0], OUTPUT), symbols, strict=True):
            if held != tile:
                fault = f"in place of {self._tile_name(tile)}"
            elif lost := self._contributors[tile // self._buffers.per_shard] & ~ranks:
                fault = f"without rank {lost.bit_length() - 1}'s contribution"
            else:
                continue
            raise CheckError(
                f"wrong result: when call {call + 1} returns, {self._buffers.name(slot)} holds "
                f"{self._tile_name(held)} {fault}; {self._writer(slot)}"
            )
        if call + 1 == len(self._program.calls):  # the caller may reuse both buffers at once, as after the others
            self._fill(event, call + 1)

    def _tiles(self, rank: int, buffer: str) -> Iterable[tuple[int, int]]:
        """Each slot of a rank's INPUT or OUTPUT, and the tile that belongs there."""
        count = self._buffers.per_shard
        tiles = [shard * count + part for shard in self._buffers.shards[buffer][rank] for part in range(count)]
        return zip(self._buffers.of_caller(rank, buffer), tiles, strict=True)

    def _read(self, slots: range, event: Event, call: int) -> list[_Symbol]:
        symbols = []
        for slot in slots:
            symbols.append(symbol := self._memory.read(slot, event))
            if symbol[0] != call:
                age = "left over from an earlier" if symbol[0] < call else "already of a later"
                raise CheckError(
                    f"{self._order.describe(event)} may read {self._buffers.name(slot)} while it is {age} call: "
                    + self._writer(slot)
                )
        return symbols

    def _reduce(self, left: _Symbol, right: _Symbol, event: Event) -> _Symbol:
        if left[1] != right[1]:
            fault = f"reduces {self._tile_name(left[1])} with {self._tile_name(right[1])}"
        elif twice := left[2] & right[2]:
            fault = f"counts rank {twice.bit_length() - 1}'s contribution to {self._tile_name(left[1])} twice"
        else:
            return left[0], left[1], left[2] | right[2]
        raise CheckError(f"wrong result: {self._order.describe(event)} {fault}")

    def _writer(self, slot: int) -> str:
        return f"it was written by {self._order.describe(self._memory.written[slot][0])}"

    def _tile_name(self, tile: int) -> str:
        chunk, part = divmod(tile, self._program.tiles)
        return f"tile {part} of " * (self._program.tiles > 1) + f"chunk {chunk}"
