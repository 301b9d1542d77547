"""The static check: a device program finishes, and gives the collective's result, in every interleaving.

Where a counter has one signalling and one waiting thread, its n-th signal always meets the same wait. Then the order
between steps is the same in all interleavings, and if it covers every two steps that conflict on a cell, they all
compute the same thing. So one pass, with vector clocks and with symbols in place of numbers, speaks for them all.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque

import numpy as np

from synth.errors import CheckError
from synth.gpu.device.cells import Cells
from synth.gpu.device.contents import Contents, quote
from synth.gpu.device.matching import Moment, Rounds
from synth.gpu.device.program import DeviceProgram, Move, Signal, Wait
from synth.gpu.device.strands import Collect, Enter, Refill, Strand, unroll, users

_MOST_SHOWN = 12  # of the waits in a cycle


def check_program(program: DeviceProgram) -> None:
    """Raise CheckError, quoting the steps at fault, unless the program is correct. See also `is_exhaustive`."""
    strands, counters = unroll(program)
    cells = Cells(program)
    forced = _Simulation(strands, counters, cells, _shared_counters(strands)).run()
    _check_balance(program)
    if not forced:
        for backwards in (False, True):
            _Simulation(strands, counters, cells, set()).run(newest_first=True, backwards=backwards)


def is_exhaustive(program: DeviceProgram) -> bool:
    """For a program that passes the check: whether that is a proof for all interleavings.

    It is not where timing may decide which signal a wait takes. The check then tries three orders of the threads,
    and covers the interleavings that match signals to waits as one of those does.
    """
    strands, counters = unroll(program)
    if not (shared := _shared_counters(strands)):
        return True
    try:
        return _Simulation(strands, counters, Cells(program), shared).run()
    except CheckError:
        return False


def _shared_counters(strands: list[Strand]) -> set[int]:
    signallers = users(strands, Signal)
    return {c for c, waiters in users(strands, Wait).items() if len(waiters) > 1 or len(signallers.get(c, ())) > 1}


class _Simulation:
    """A strand's epoch grows with each signal. Clocks are never changed once made, so signals can share them."""

    def __init__(self, strands: list[Strand], counters: list[int], cells: Cells, watched: set[int]) -> None:
        self._strands, self._contents = strands, Contents(cells)
        self._free = counters[:]  # what is left of the first values, which order nothing
        self._signals: dict[int, deque[Moment]] = defaultdict(deque)
        self._rounds = {counter: Rounds() for counter in watched}
        self._blocked: dict[int, list[int]] = {}  # by counter
        self._ready: deque[int] = deque()
        count, longest = len(strands), max(len(strand.actions) for strand in strands)
        self._clocks = [np.zeros(count, np.min_scalar_type(longest + 1))] * count
        self._next, self._call, self._epoch = [0] * count, [0] * count, [1] * count

    def run(self, *, newest_first: bool = False, backwards: bool = False) -> bool:
        """Return whether the watched counters match signals to waits alike in every interleaving."""
        self._ready.extend(range(len(self._strands))[:: -1 if backwards else 1])
        while self._ready:
            self._advance(self._ready.pop() if newest_first else self._ready.popleft())
        if self._blocked:
            raise CheckError(f"deadlock: {self._deadlock()}")
        for counter, rounds in self._rounds.items():
            for signal in self._signals.get(counter, ()):
                rounds.leave(signal)
        return all(rounds.forced for rounds in self._rounds.values())

    def _advance(self, strand: int) -> None:
        rank, actions = self._strands[strand]
        for position in range(self._next[strand], len(actions)):
            action = actions[position]
            if isinstance(action, Wait):
                if not self._take(strand, position, action.counter):
                    self._blocked.setdefault(action.counter, []).append(strand)
                    self._next[strand] = position
                    return
            elif isinstance(action, Signal):
                self._signals[action.counter].append(self._now(strand))
                self._epoch[strand] += 1
                self._ready.extend(self._blocked.pop(action.counter, ()))
            else:
                if isinstance(action, Enter | Refill):
                    self._call[strand] = action.call
                access = strand, self._epoch[strand], action.where, self._call[strand]
                if isinstance(action, Move):
                    self._contents.move(action, access, self._clocks[strand].data)
                elif isinstance(action, Refill):
                    self._contents.refill(rank, access, self._clocks[strand].data)
                elif isinstance(action, Collect):
                    self._contents.collect(rank, access, self._clocks[strand].data)
        self._next[strand] = len(actions)

    def _now(self, strand: int) -> Moment:
        return Moment(self._clocks[strand], strand, self._epoch[strand])

    def _take(self, strand: int, position: int, counter: int) -> bool:
        signal = None
        if self._free[counter] > 0:
            self._free[counter] -= 1
        elif signals := self._signals.get(counter):
            signal = signals.popleft()
            if not signals:
                del self._signals[counter]
        else:
            return False
        if counter in self._rounds:
            self._rounds[counter].take(self._now(strand), position, signal)
        if signal and signal.strand != strand and self._clocks[strand][signal.strand] < signal.epoch:
            self._clocks[strand] = merged = np.maximum(self._clocks[strand], signal.clock)
            merged[signal.strand] = signal.epoch
        return True

    def _deadlock(self) -> str:
        """A wait that no step is left to answer, or else a cycle."""
        owed: dict[int, tuple[int, str]] = {}  # by counter: a strand that has yet to signal it, and where
        for strand, (_, actions) in enumerate(self._strands):
            for action in actions[self._next[strand] :]:
                if isinstance(action, Signal):
                    owed.setdefault(action.counter, (strand, action.where))
        awaited = {strand: counter for counter, strands in self._blocked.items() for strand in strands}
        stuck = sorted(awaited, key=lambda strand: (self._call[strand], strand))
        for strand in stuck:
            if awaited[strand] not in owed:
                return f"{self._place(strand)} waits for a signal that never comes"
        path: dict[int, int] = {}
        strand = stuck[0]
        while strand not in path:
            path[strand] = len(path)
            strand = owed[awaited[strand]][0]
        cycle = list(path)[path[strand] :]
        links = [f"{self._place(member)} waits for {owed[awaited[member]][1]}" for member in cycle[:_MOST_SHOWN]]
        more = f"; and so on, through {len(cycle)} threads" * (len(cycle) > _MOST_SHOWN)
        return "these waits form a cycle: " + "; before that, ".join(links) + more

    def _place(self, strand: int) -> str:
        return quote(self._strands[strand].actions[self._next[strand]].where, self._call[strand])


def _check_balance(program: DeviceProgram) -> None:
    """A counter that a call leaves changed fails in some later call, perhaps past those that were simulated."""
    for call, threads in enumerate(program.calls):
        steps = [step for thread in threads for step in thread.steps if not isinstance(step, Move)]
        signals = Counter(step.counter for step in steps if isinstance(step, Signal))
        waits = Counter(step.counter for step in steps if isinstance(step, Wait))
        for step in steps:
            if signals[step.counter] != waits[step.counter]:
                raise CheckError(
                    f"the counter of {step.where} drifts from call to call: in call {call + 1}, "
                    f"its signals number {signals[step.counter]} and its waits {waits[step.counter]}"
                )
