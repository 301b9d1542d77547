"""The best drafts so far, and the bound they are measured against."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from synth.schedule.bound import Bound
from synth.solve.budget import Budget
from synth.solve.draft import Draft
from synth.solve.options import Progress

ROUNDING = 1e-9
OUT_OF_TIME = "too little time or work was left"
_NOTICEABLE = 5e-4  # a smaller gain does not count as progress
_NEAR = 0.01  # of drafts this close in time, the one with fewer transfers is better
_CHECK_SECONDS = 0.25, 4e-6  # to verify and save a schedule: once, and for each chunk-hop


class Found(NamedTuple):
    draft: Draft
    stage: str


def time_to_check(hops: int) -> float:
    return _CHECK_SECONDS[0] + _CHECK_SECONDS[1] * hops


class Incumbent:
    def __init__(
        self,
        bound: Bound,
        gap: float,
        budget: Budget,
        report: Callable[[Progress], None] | None,
        chunks: int | None = None,
    ) -> None:
        """`gap` is a fraction. `chunks` is the user's count, into which a draft's chunks will be cut."""
        self._chunks = chunks
        self.bound, self.gap, self._budget, self._report = bound, gap, budget, report
        self._front: list[Found] = []  # ever slower, with ever fewer transfers
        self.textbook_time = self._noticed = float("inf")
        self._by_stage: dict[str, Found] = {}
        self.best_trees: Draft | None = None
        self.admits: Callable[[Draft, bool], bool] = lambda *_: True  # also told if any gain will do
        self.gained_at = 0.0
        self.skipped: dict[str, str] = {}  # by stage, why it did not run in full
        self.exhausted = False  # CP-SAT has searched all that it can

    @property
    def time(self) -> float:
        return self._front[0].draft.time if self._front else float("inf")

    @property
    def good_enough(self) -> float:
        return self.bound.seconds * (1 + self.gap + ROUNDING)

    @property
    def near_tie(self) -> float:
        """The slowest time that could still be chosen."""
        return self.time * (1 + min(self.gap, _NEAR))

    @property
    def is_close(self) -> bool:
        return self.time <= self.good_enough

    @property
    def settled(self) -> bool:
        return bool(self._front) and (self.is_close or self.exhausted or not self._budget.left)

    def offer(self, draft: Draft, stage: str, *, textbook: bool = False) -> bool:
        """False if it would have been kept, but is not admitted."""
        outdone = any(
            f.draft.time <= draft.time and f.draft.transfer_count <= draft.transfer_count for f in self._front
        )
        kept = draft.time <= self.time * (1 + _NEAR) and (textbook or not outdone)
        if kept and not self.admits(draft, textbook):
            return False
        faster = draft.time < self.time * (1 - ROUNDING)
        if stage not in self._by_stage or draft.time < self._by_stage[stage].draft.time:
            self._by_stage[stage] = Found(draft, stage)
        if textbook and kept:
            self.textbook_time = min(self.textbook_time, draft.time)
        if draft.flow.replaces is None and (self.best_trees is None or draft.time < self.best_trees.time):
            self.best_trees = draft
        front: list[Found] = []
        for found in sorted([*self._front, *[Found(draft, stage)] * kept], key=_merit):
            if not front or (
                found.draft.transfer_count < front[-1].draft.transfer_count
                and found.draft.time <= front[0].draft.time * (1 + _NEAR)
            ):
                front.append(found)
        self._front = front
        hops = max(self._final_hops(found.draft) for found in front)
        self._budget.reserved = time_to_check(hops)
        if draft.time < self._noticed * (1 - _NOTICEABLE):
            self._noticed, self.gained_at = draft.time, self._budget.used
        if faster:
            self.announce(self._front[0].stage)
        return True

    def _final_hops(self, draft: Draft) -> int:
        bundle = self._chunks // draft.problem.chunks_per_shard if self._chunks else 1
        return len(draft.flow) * draft.problem.network.symmetry.order * bundle

    def prove(self, bound: Bound) -> None:
        if bound.seconds > self.bound.seconds * (1 + ROUNDING):
            self.bound = bound
            self.announce(self._front[0].stage)

    def choice(self) -> Found:
        """The fewest transfers, giving up no more time than the user's gap, and none to a textbook algorithm."""
        slowest = min(self.near_tie, self.textbook_time)
        if self.is_close:
            slowest = min(slowest, self.good_enough)
        return [found for found in self._front if found.draft.time <= slowest * (1 + ROUNDING)][-1]

    def runners_up(self) -> list[Found]:
        """The best that each stage offered, fastest first. They may not be admitted."""
        return sorted(self._by_stage.values(), key=_merit)

    def announce(self, stage: str) -> None:
        if self._report:
            self._report(Progress(self._budget.elapsed, stage, self.time, self.bound.seconds))


def _merit(found: Found) -> tuple[float, int]:
    return float(f"{found.draft.time:.10e}"), found.draft.transfer_count
