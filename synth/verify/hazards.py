"""Races, unwritten reads and deadlocks, as the checks of plans and of runtimes' files find and report them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import groupby
from typing import Generic, TypeVar

from synth.errors import CheckError

Event = TypeVar("Event", bound=Hashable)  # a step, however a check names it
Symbol = TypeVar("Symbol")
_CYCLE_SHOWN = 12


class SymbolicMemory(Generic[Event, Symbol]):
    """Buffer slots that hold symbols in place of numbers. Steps use them in one order in which they could run.

    `precedes` says whether a step is over before the current one begins, in every interleaving.
    """

    def __init__(
        self, precedes: Callable[[Event, Event], bool], describe: Callable[[Event], str], name: Callable[[int], str]
    ) -> None:
        self._precedes, self._describe, self._name = precedes, describe, name
        self.written: dict[int, tuple[Event, Symbol | None]] = {}  # by slot: the last step to write it, and what
        self._readers: dict[int, list[Event]] = defaultdict(list)  # since then

    def read(self, slot: int, step: Event) -> Symbol:
        writer, symbol = self.written.get(slot, (None, None))
        if writer is not None and not self._precedes(writer, step):
            raise self._race(slot, writer, "writes", step, "reads")
        if symbol is None:
            raise CheckError(f"{self._describe(step)} may read {self._name(slot)} before it is written")
        self._readers[slot].append(step)
        return symbol

    def write(self, slot: int, step: Event, symbol: Symbol | None) -> None:
        """After a write of None, the slot holds nothing that may be read."""
        if readers := self._readers.pop(slot, None):  # each of them follows the last writer
            for reader in readers:
                if not self._precedes(reader, step):
                    raise self._race(slot, reader, "reads", step, "writes")
        elif (last := self.written.get(slot)) and not self._precedes(last[0], step):
            raise self._race(slot, last[0], "writes", step, "writes")
        self.written[slot] = step, symbol

    def _race(self, slot: int, earlier: Event, did: str, step: Event, does: str) -> CheckError:
        return CheckError(
            f"race on {self._name(slot)}: {self._describe(earlier)} {did} it, "
            f"{self._describe(step)} {does} it, and nothing orders them"
        )


def deadlock(step: Event, awaited: Callable[[Event], Event], describe: Callable[[Event], str]) -> CheckError:
    """Names the cycle that a stuck step leads into. `awaited` gives the stuck step that another waits for."""
    path: dict[Event, int] = {}
    while step not in path:
        path[step] = len(path)
        step = awaited(step)
    cycle = [place for place, _ in groupby(map(describe, list(path)[path[step] :]))]
    shown = ", which waits for ".join([*cycle, cycle[0]][:_CYCLE_SHOWN])
    return CheckError(f"deadlock: {shown}" + f", and so on round {len(cycle)} steps" * (len(cycle) >= _CYCLE_SHOWN))
