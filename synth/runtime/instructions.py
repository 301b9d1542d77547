"""One process's steps for one shape of tile, as copies, reductions and signals on shared memory."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from synth.program.graph import NO_PEER
from synth.program.plan.plan import RECEIVES, Op
from synth.program.slots import BUFFERS, INPUT, OUTPUT, SCRATCH
from synth.runtime.ordered_plan import OrderedPlan, OrderedStep, Value
from synth.runtime.tiles import STAGING, Address, CallTiling, Tile, continues


class Kind(Enum):
    COPY = auto()  # result, source
    REDUCE = auto()  # result, first, second
    SEND = auto()  # says only that the peer can read the data
    WAIT = auto()


class TileOp(NamedTuple):
    kind: Kind
    step: int
    peer: int
    length: int
    places: tuple[Address, ...]


class BufferUse(NamedTuple):
    """How the caller's buffers may be used."""

    # By INPUT and OUTPUT. "direct": peers get it as it lies. "staged": what they get is copied to the staging buffer.
    # "copied": the caller moves all of it to or from the staging buffer.
    uses: tuple[str, str]
    shift: int | None = None  # in place: how many elements after the output's start the input begins


class Compiler:
    def __init__(
        self, ordered: OrderedPlan, process: int, tiling: CallTiling, tile: Tile, placement: BufferUse
    ) -> None:
        self._process, self._tiling, self._tile = process, tiling, tile
        self._uses, self._shift = placement
        self._steps, self._joins_reductions = ordered.steps[process], not ordered.repeats_reductions
        self._last_send = {r.operands[0]: s.number for s in self._steps if s.op == Op.SEND for r in s.rows}
        self._reads = Counter(value for step in self._steps for row in step.rows for value in row.operands)
        self._staged: dict[Value, int] = {}  # inputs to copy to the staging buffer first, and their lengths
        self._overwritten: set[int] = set()  # starts in the caller's output
        self._elsewhere: dict[Value, Address] = {}  # values that lie in a peer's memory, or over a spent operand
        self._made: list[TileOp] = []

    def compile(self) -> list[TileOp]:
        for step in _sends_first(self._steps):
            self._send(step) if step.op == Op.SEND else self._finish(step)
        body, self._made = self._made, []
        staged = sorted(self._staged.items())
        self._local(0, ((length, [self._in_staging(value), self._given(value)]) for value, length in staged))
        return self._made + body

    def _send(self, step: OrderedStep) -> None:
        rows = [(self._tile.length_of(chunk), value) for chunk, _, (value,) in step.rows]
        for length, value in rows:
            if value.slot % BUFFERS == INPUT and self._uses[INPUT] == "staged":
                self._staged[value] = length
        self._made.append(TileOp(Kind.SEND, step.number, step.peer, 0, ()))
        if self._uses[OUTPUT] == "staged":
            results = [(n, v) for n, v in rows if v.slot % BUFFERS == OUTPUT and self._last_send[v] == step.number]
            self._local(step.number, ((n, [self._given(value), self._in_staging(value)]) for n, value in results))

    def _finish(self, step: OrderedStep) -> None:
        if step.op in RECEIVES:
            self._made.append(TileOp(Kind.WAIT, step.number, step.peer, 0, ()))
        self._local(step.number, self._work(step))

    def _work(self, step: OrderedStep) -> Iterable[tuple[int, list[Address]]]:
        for chunk, result, operands in step.rows:
            assert result is not None
            length = self._tile.length_of(chunk)
            sources = [
                self._source(value, length) if value.process == self._process else self._for_peers(value)
                for value in operands
            ]
            if step.op == Op.RECV and self._is_private(result):
                self._elsewhere[result] = sources[0]
                continue
            # A running sum stays in one place, and so in the cache.
            for value, source in zip(operands, sources, strict=True):
                spent = self._is_private(value) and self._reads[value] == 1 and source[:2] == (self._process, STAGING)
                if spent and len(operands) == 2 and self._is_private(result):
                    self._elsewhere[result] = source
            yield length, [self._elsewhere.get(result) or self._target(result), *sources]

    def _is_private(self, value: Value) -> bool:
        return value.process == self._process and value.slot % BUFFERS == SCRATCH and value not in self._last_send

    def _local(self, step: int, rows: Iterable[tuple[int, list[Address]]]) -> None:
        """Copies or reductions, one for each stretch over which all places go on without a gap."""
        for length, places in rows:
            if not length or (len(places) == 2 and self._address(places[0]) == self._address(places[1])):
                continue
            self._note_write(length, places[0])
            last = self._made[-1] if self._made and (len(places) == 2 or self._joins_reductions) else None
            if last and last.peer == NO_PEER and last.step == step and continues(last.places, last.length, places):
                self._made[-1] = last._replace(length=last.length + length)
            else:
                kind = Kind.COPY if len(places) == 2 else Kind.REDUCE
                self._made.append(TileOp(kind, step, NO_PEER, length, tuple(places)))

    def _source(self, value: Value, length: int) -> Address:
        if value.slot % BUFFERS != INPUT:
            return self._elsewhere.get(value) or self._target(value)
        if self._uses[INPUT] == "copied":
            return self._in_staging(value)
        place = self._given(value)
        if self._shift is not None and place.start + self._shift in self._overwritten:
            self._staged[value] = length
            return self._in_staging(value)
        return place

    def _target(self, value: Value | None) -> Address:
        assert value is not None
        if value.slot % BUFFERS == OUTPUT and self._uses[OUTPUT] == "staged" and value not in self._last_send:
            return self._given(value)
        return self._for_peers(value)

    def _for_peers(self, value: Value) -> Address:
        buffer = value.slot % BUFFERS
        return self._given(value) if buffer != SCRATCH and self._uses[buffer] == "direct" else self._in_staging(value)

    def _in_staging(self, value: Value) -> Address:
        return Address(value.process, STAGING, self._tile.in_staging(value), 0)

    def _given(self, value: Value) -> Address:
        return self._tiling.address(self._tile, value)

    def _note_write(self, length: int, place: Address) -> None:
        if length and place.area == OUTPUT:
            self._overwritten.add(place.start)

    def _address(self, place: Address) -> Address:
        if self._shift is None or (place.process, place.area) != (self._process, INPUT):
            return place
        return place._replace(area=OUTPUT, start=place.start + self._shift)


def _sends_first(steps: list[OrderedStep]) -> list[OrderedStep]:
    """Sends keep their order. A receive or local work comes only once a send needs it or none is left."""
    maker = {row.result: place for place, step in enumerate(steps) for row in step.rows}
    unread: dict[int, deque[int]] = defaultdict(deque)
    order, done = list[OrderedStep](), set[int]()

    def finish(needed: list[int]) -> None:
        found = set[int]()
        while needed:
            if (place := needed.pop()) not in done and place not in found:
                found.add(place)
                needed += [maker[value] for row in steps[place].rows for value in row.operands if value in maker]
                earlier = unread[steps[place].peer]
                while steps[place].op in RECEIVES and earlier and earlier[0] <= place:
                    needed.append(earlier.popleft())
        done.update(found)
        order.extend(steps[place] for place in sorted(found))

    for place, step in enumerate(steps):
        if step.peer == NO_PEER:
            continue
        if step.op == Op.SEND:
            finish([maker[row.operands[0]] for row in step.rows if row.operands[0] in maker])
            done.add(place)
            order.append(step)
        else:
            unread[step.peer].append(place)
    finish(list(range(len(steps))))
    return order
