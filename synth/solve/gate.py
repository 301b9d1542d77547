"""Lets through only the drafts that the user's runtime can take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from synth.errors import InputError
from synth.schedule.schedule import Schedule
from synth.solve.budget import Budget
from synth.solve.draft import Draft
from synth.solve.options import Runtime

_SECONDS_A_HOP = 6e-5  # to lower a schedule, unless measured to be more
_HOPS_TO_MEASURE = 1000
# Twice the hops must take at most this share of the time: each costs a runtime steps and signals.
_WORTH_DOUBLING = 0.985
_MESSAGES_TO_SPARE = 8  # a connection. With more, a draft of fewer chunks would fit with ease
_REFUSALS = 4  # after so many at a chunk count with none let through, that count is given up

Overrun = Callable[[float, str], None]


class Gate:
    def __init__(
        self, runtime: Runtime, schedule_of: Callable[[Draft], Schedule], budget: Budget, any_chunks: bool,
        overrun: Overrun | None,
    ) -> None:  # fmt: skip
        """With an `overrun` to tell, a first draft is tried even if there is no time for it."""
        self._overrun = overrun
        self._any_chunks = any_chunks
        self._runtime, self._schedule_of, self._budget = runtime, schedule_of, budget
        self._refusals = Counter[int]()
        self._rate = _SECONDS_A_HOP
        self._fastest = float("inf"), 0  # the time and hops of the fastest draft let through
        self._most_chunks = 0  # of any draft let through
        self.objection = ""  # to the draft with the fewest transfers
        self._fewest = float("inf")

    def admits(self, draft: Draft, at_any_gain: bool) -> bool:
        problem = draft.problem
        chunks, hops = problem.chunks_per_shard, len(draft.flow) * problem.network.symmetry.order
        work, (fastest, its_hops) = self._rate * hops, self._fastest
        if (
            not at_any_gain
            and hops > its_hops > 0
            and draft.time > fastest * _WORTH_DOUBLING ** math.log2(hops / its_hops)
        ):
            return False
        hopeless = chunks > self._most_chunks and self._refusals[chunks] >= _REFUSALS
        too_long = draft.transfer_count > self._runtime.most_transfers
        needed = self._overrun and not self._most_chunks
        if not needed and (hopeless or too_long or not self._budget.affords(2 * work)):
            return False
        if too_long:
            self.objection = self.objection or f"it takes at most {self._runtime.most_transfers:,} transfers here"
            return False
        divisible = self._any_chunks and len(draft.messages) > _MESSAGES_TO_SPARE * len(np.unique(draft.lane))
        self._budget.spend(work)
        if self._overrun:
            self._overrun(work, f"to check that a schedule of {hops:,} chunk-hops fits {self._runtime.name}")
        began = self._budget.elapsed
        try:
            self._runtime.lower(self._schedule_of(draft), divisible and chunks > 1)
        except InputError as error:
            self._refusals[chunks] += 1
            if draft.transfer_count < self._fewest:
                self._fewest, self.objection = draft.transfer_count, str(error)
            return False
        finally:
            if not self._budget.counts_work and hops > _HOPS_TO_MEASURE:
                self._rate = max(self._rate, (self._budget.elapsed - began) / hops)
        self._fastest = min(self._fastest, (draft.time, hops))
        self._most_chunks = max(self._most_chunks, chunks)
        return True
