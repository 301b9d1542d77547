"""What is known of one kind of call, and when that is enough to choose between its plan and the stock library."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from synth.runtime.adaptive.kinds import CallKind, Route

_KEPT = 64  # samples
_TIMED_INTERVAL, _MOST_UNTIMED = 0.25, 64  # about the seconds, and the most calls, from one timed call to the next
_DECISIVE = 1.3  # a plan that is so many times as fast as every earlier call needs no trial beside them
_GAIN, _SHORT_GAIN, SHORT_CALL = 1.04, 1.15, 0.02  # what a plan must gain, and what in calls of under so many seconds
_PAIRS, _SHORT_PAIRS = 4, 12
_DRIFT, _DRIFT_SECONDS, _DRIFT_CALLS = 1.3, 6.0, 5
_RELIEF = 1.6  # a fall in time must be larger, since the solver slowed the calls that set what is usual


class Sample(NamedTuple):
    """Its times are scaled to the kind's own size."""

    plan: int | None
    slowest: float  # rank's seconds
    fastest: float  # rank's, which waited least for the others to begin


class Choice(NamedTuple):
    plan: int | None
    stock_time: float
    plan_time: float | None  # None if no plan was tried

    @property
    def gain(self) -> float:
        return self.stock_time / (self.plan_time or math.inf)


@dataclass
class Trial:
    kind: CallKind
    route: Route
    count: int = 0  # of the calls that every rank has made
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_KEPT))
    candidate: int | None = None  # the plan on trial
    choice: Choice | None = None
    usual: float | None = None  # the fastest rank's seconds, when the choice was made
    is_stale: bool = False  # the choice was made for another model
    _parts: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    _warmed: set[int] = field(default_factory=set)
    _side: int = 0  # 1 while calls are far slower than usual, and -1 while they are far faster
    _first_off: float = 0.0
    _last_off: float = 0.0

    def add(self, number: int, plan: int | None, seconds: float, ranks: int, now: float) -> None:
        """Takes one rank's time of a call."""
        (parts := self._parts[number]).append(seconds)
        if len(self._parts) > 4 * _KEPT:
            del self._parts[next(iter(self._parts))]
        if len(parts) < ranks:
            return
        self._parts.pop(number, None)
        if plan is None or plan in self._warmed:
            self.samples.append(Sample(plan, max(parts), min(parts)))
            self._watch(now)
        else:  # a plan's first call prepares it, and finds its connections cold
            self._warmed.add(plan)

    def times(self, plan: int | None) -> list[float]:
        return [each.slowest for each in self.samples if each.plan == plan]

    @property
    def seconds(self) -> float:
        """Of one call, lately."""
        return median(each.slowest for each in list(self.samples)[-5:]) if self.samples else 0.0

    def begin(self, plan: int) -> None:
        # The solver can slow a short call several times over, so earlier ones say nothing about a plan's gain.
        alternates = self.is_stale or self.seconds < SHORT_CALL
        self.candidate, self.choice, self.route = plan, None, Route(1, plan, alternates)
        if alternates:
            self.samples.clear()
        self.is_stale, self._side = False, 0

    def settle(self, choice: Choice) -> None:
        own = [each.fastest for each in self.samples if each.plan == choice.plan]
        self.candidate, self.choice, self.is_stale, self.usual = None, choice, False, median(own) if own else None
        self.route = Route(self._every(choice.stock_time), choice.plan, is_settled=True)
        self._side = 0

    def judge(self) -> None:
        """Takes the trial on, as far as the samples allow."""
        stock, own = self.times(None), self.times(self.candidate)
        if self.candidate is None:
            if not self.choice and not self.kind.is_fixed:
                every = self._every(self.seconds)
                is_near = every / 2 <= self.route.timed_every <= 2 * every
                self.route = self.route if is_near else Route(every)
        elif own and stock and not self.route.alternates:
            if median(own) * _DECISIVE < min(stock) and (len(own) >= 5 or max(own) > SHORT_CALL):
                self.settle(Choice(self.candidate, median(stock), median(own)))
            elif len(own) >= 5 or max(own) > SHORT_CALL:
                # Earlier calls shared the processors with the probe and the solver, so both sides now take turns.
                self.route = Route(1, self.candidate, alternates=True)
                self.samples.clear()
        elif (pairs := min(len(own), len(stock))) >= 2:
            gain, most = (_SHORT_GAIN, _SHORT_PAIRS) if median(stock) < SHORT_CALL else (_GAIN, _PAIRS)
            wins, is_apart = median(own) * gain < median(stock), max(own) * gain < min(stock) or min(own) > max(stock)
            if pairs >= most or (is_apart and 2 * pairs >= most):
                self.settle(Choice(self.candidate if wins else None, median(stock), median(own)))

    def has_drifted(self) -> bool:
        """Says whether calls have been far from what was usual for long, on the same side."""
        return bool(self._side) and not self.is_stale and self._last_off - self._first_off >= _DRIFT_SECONDS

    def _watch(self, now: float) -> None:
        """Notes since when the median of the latest calls has been off. Other work on a host passes sooner."""
        own = [each.fastest for each in self.samples if self.choice and each.plan == self.choice.plan]
        if len(own) < _DRIFT_CALLS or self.kind.is_fixed:
            return
        self.usual = self.usual or median(own)
        ratio = median(own[-_DRIFT_CALLS:]) / self.usual
        if (side := (ratio > _DRIFT) - (ratio < 1 / _RELIEF)) != self._side:
            self._side, self._first_off = side, now
        self._last_off = now

    @staticmethod
    def _every(seconds: float) -> int:
        return min(math.ceil(_TIMED_INTERVAL / seconds), _MOST_UNTIMED) if seconds else 1
