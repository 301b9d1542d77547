"""The result of a comparison. Every time is predicted, in seconds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from synth.collective.collective import Collective
from synth.hardware.fabric import Fabric

TIE = 1e-6  # times that differ by less than this fraction are equal
OURS = "ours"
RINGS = ("multi-ring", "ring")


@dataclass(frozen=True)
class FileTime:
    time: float
    self_timed: bool  # a runtime's file, which has no clock to follow
    # Ours, or with no solving the best baseline, timed as the file is. None where the file's runtime takes none.
    reference: float | None

    @property
    def speedup(self) -> float | None:
        """Of the reference over the file."""
        return self.time / self.reference if self.reference else None


@dataclass(frozen=True)
class Row:
    size: int
    bound: float
    ours: float | None  # None with no solving
    found_by: str | None
    baselines: Mapping[str, float]  # those that are defined here and were timed
    files: Mapping[str, FileTime] = field(default_factory=dict)  # those whose range has this size
    cut_short: tuple[str, ...] = ()  # baselines whose time ran out before all their variants were tried
    untimed: tuple[str, ...] = ()  # baselines for which no time was left
    search_time: float | None = None  # what the search gave, if a baseline beat it and so stands as ours

    @property
    def best_time(self) -> float | None:
        return min(self.baselines.values(), default=None)

    @property
    def best_baselines(self) -> tuple[str, ...]:
        """The fastest, and those that tie with it."""
        limit = (self.best_time or 0.0) * (1 + TIE)
        return tuple(name for name, time in self.baselines.items() if time <= limit)

    @property
    def speedup_over_best(self) -> float | None:
        return self.best_time / self.ours if self.best_time and self.ours else None

    @property
    def ring_time(self) -> float | None:
        """Of one ring or several, whichever is faster: NCCL lays several, so one alone would be a straw man."""
        return min((self.baselines[name] for name in RINGS if name in self.baselines), default=None)

    @property
    def speedup_over_ring(self) -> float | None:
        """Of ours or, with no solving, of the best baseline."""
        ring, time = self.ring_time, self.ours or self.best_time
        return ring / time if ring and time else None


@dataclass(frozen=True)
class Crossover:
    """`before` leads at the size `low` and `after` at `high`. Nothing was timed in between."""

    low: int
    high: int
    before: str
    after: str


@dataclass(frozen=True, eq=False)
class Comparison:
    fabric: Fabric
    collective: Collective  # at the smallest size
    rows: tuple[Row, ...]  # by size, rising
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def choices(self) -> tuple[str | None, ...]:
        """By row, a fastest baseline. Of several, the one that stays fastest longest, so ties make no crossover."""
        leaders = [row.best_baselines for row in self.rows]
        chosen: list[str | None] = []
        for place, names in enumerate(leaders):
            runs = {name: [*(name in later for later in leaders[place:]), False].index(False) for name in names}
            stays = chosen and chosen[-1] in names
            chosen.append(chosen[-1] if stays else max(runs, key=runs.__getitem__, default=None))
        return tuple(chosen)

    @property
    def crossovers(self) -> tuple[Crossover, ...]:
        """Where the best baseline changes; then where a file overtakes its reference, or falls behind it."""
        races = [[(row.size, name) for row, name in zip(self.rows, self.choices, strict=True) if name]]
        races += [list(self._leaders_against(file)) for file in self.files]
        return tuple(
            Crossover(low, high, before, after)
            for race in races
            for (low, before), (high, after) in pairwise(race)
            if before != after
        )

    def _leaders_against(self, name: str) -> Iterator[tuple[int, str]]:
        for row in self.rows:
            file = row.files.get(name)
            if file and file.speedup and abs(file.speedup - 1) > TIE:
                yield row.size, name if file.speedup < 1 else OURS if row.ours else "the best baseline"
