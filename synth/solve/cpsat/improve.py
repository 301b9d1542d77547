"""Runs CP-SAT on a candidate: whole where it is small enough, otherwise a few windows at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
from ortools.sat.python import cp_model

from synth.solve.budget import Budget
from synth.solve.candidate import Candidate
from synth.solve.cpsat.model import Model
from synth.solve.cpsat.steps import StepModel
from synth.solve.cpsat.window import Window, Windows
from synth.solve.options import SEARCH
from synth.solve.problem.limits import UNLIMITED, Limits
from synth.solve.problem.problem import Problem
from synth.solve.timing import remaining_times

_WINDOW_SECONDS, _STEPS_SECONDS = 0.4, 2.0
_SECONDS_PER_UNIT = 4.0  # of CP-SAT's deterministic time, on these models
_BUILD_SECONDS = 1e-4  # for each Boolean variable of a model
_KINDS = ("time", "link", "chunks")


@dataclass(frozen=True)
class SatResult:
    candidate: Candidate | None
    bound: float  # on what the window could give
    proven: bool


def is_exhaustive(problem: Problem, limits: Limits) -> bool:
    """Does some best schedule with this chunk count lie in the whole model, so that its bounds hold for all?

    Dropping all but a node's first copy of a chunk, or all but its last partial sum, leaves a tree and delays nothing.
    """
    collective, fabric = problem.collective, problem.fabric
    return bool(
        problem.network.symmetry.order == 1
        and problem.network.routes.only_choice
        and ((collective.source_counts == 1) | (collective.sink_counts == 1)).all()
        and np.array_equal(fabric.can_multicast, fabric.can_reduce)
        and limits.max_hops == UNLIMITED
        and not problem.rules.pinned
    )


def solve_whole(
    candidate: Candidate, limits: Limits, bound: float, gap: float, seconds: float, budget: Budget, seed: int
) -> SatResult:
    model = Model(Windows(candidate, limits).whole(), bound, limits.max_hops)
    solver = _solver(seconds, budget, seed)
    solver.parameters.num_workers = int(budget.workers)
    # A few threads take turns at all of CP-SAT's strategies. In fixed batches, the result is the same on any number.
    solver.parameters.interleave_search = budget.counts_work or budget.workers < 4
    solver.parameters.interleave_batch_size = 4
    solver.parameters.relative_gap_limit = gap / (1 + gap)
    return _run([model], [solver], budget)[0]


def solve_in_steps(windows: Sequence[tuple[Window, int]], to_beat: float, budget: Budget, seed: int) -> list[Candidate]:
    """Each whole window in its number of steps, side by side."""
    models = [StepModel(window, steps, to_beat) for window, steps in windows]
    solvers = [_solver(_STEPS_SECONDS, budget, seed) for _ in models]
    for solver in solvers:
        _make_quick(solver)
    budget.spend(2e-5 * sum(len(window.route) * steps for window, steps in windows))
    return [result.candidate for result in _run(models, solvers, budget) if result.candidate]


class Neighbourhoods:
    """Chooses windows, and learns for each kind how many hops CP-SAT can finish in its time."""

    def __init__(self, limits: Limits, budget: Budget, rng: np.random.Generator) -> None:
        self._limits, self._budget, self._rng = limits, budget, rng
        self._hops = dict.fromkeys(_KINDS, 24.0)
        self._windows: Windows | None = None
        self._source: Candidate | None = None

    def improve(self, candidate: Candidate) -> list[Candidate]:
        """One window on each core."""
        if self._windows is None or self._source is not candidate:
            self._source, self._windows = candidate, Windows(candidate, self._limits)
        kinds, models = [], []
        for kind in self._rng.choice(_KINDS, self._budget.width).tolist():
            # A window takes whole messages, so a few with many chunks can make a model that takes minutes to build.
            window = self._choose(self._windows, kind)
            if window.size > SEARCH.window_variables:
                self._resize(kind, finished=False)
            elif self._budget.has_time(_BUILD_SECONDS * window.size):
                kinds.append(kind)
                models.append(Model(window, 0.0, self._limits.max_hops))
        solvers = [_solver(_WINDOW_SECONDS, self._budget, int(self._rng.integers(1 << 30))) for _ in models]
        for solver in solvers:
            _make_quick(solver)
            solver.parameters.symmetry_level = 0
        self._budget.spend(0.05 + 2e-6 * len(candidate.flow))
        results = _run(models, solvers, self._budget)
        for kind, result in zip(kinds, results, strict=True):
            self._resize(kind, finished=result.proven)
        return [result.candidate for result in results if result.candidate is not None]

    def _resize(self, kind: str, *, finished: bool) -> None:
        self._hops[kind] = float(np.clip(self._hops[kind] * (1.25 if finished else 0.8), 6, 400))

    def _choose(self, windows: Windows, kind: str) -> Window:
        candidate, rng = windows.candidate, self._rng
        flow, offsets, count = candidate.flow, candidate.messages.offsets, len(candidate.messages)
        critical = np.flatnonzero(candidate.start + remaining_times(candidate, 0)[0] >= candidate.time * (1 - 1e-9))
        # Most of the loss is in filling and draining the pipeline.
        centre = int(rng.choice([critical[-1], critical[0], rng.choice(critical)], p=[0.4, 0.2, 0.4]))
        hops = min(int(self._hops[kind] * (1 if kind == "time" else 3)), len(flow))
        begin = int(np.clip(offsets[centre] - hops // 2, 0, len(flow) - hops))
        first = int(np.searchsorted(offsets, begin, "right")) - 1
        last = int(np.clip(np.searchsorted(offsets, begin + hops), first + 1, count))
        inside, anchor = candidate.messages.span(first, last), candidate.messages[centre][0]
        distance = rng.random(len(inside))
        if kind == "link":
            resources = candidate.problem.network.connections.resources
            own = resources[flow.connection[anchor]]
            distance += ~np.isin(resources[flow.connection[inside]], own[own >= 0]).any(axis=1)
        elif kind == "chunks":
            distance = rng.random(len(candidate.problem.size))[flow.chunk[inside]] * (
                flow.chunk[inside] != flow.chunk[anchor]
            )
        loose = np.zeros(len(flow), bool)
        loose[inside[np.argsort(distance, kind="stable")[: int(self._hops[kind])]]] = True
        return windows.stretch(first, last, loose, int(rng.integers(1, 5)), rng)


def _solver(seconds: float, budget: Budget, seed: int) -> cp_model.CpSolver:
    solver = cp_model.CpSolver()
    solver.parameters.random_seed, solver.parameters.catch_sigint_signal = seed % (1 << 31), False
    solver.parameters.max_time_in_seconds = budget.seconds_left if budget.counts_work else min(seconds, budget.left)
    if budget.counts_work:
        solver.parameters.max_deterministic_time = min(seconds, budget.left) / _SECONDS_PER_UNIT
    return solver


def _make_quick(solver: cp_model.CpSolver) -> None:
    """For a small model on one thread, where presolve and the linear relaxation cost more than they save."""
    solver.parameters.num_workers = solver.parameters.max_presolve_iterations = 1
    solver.parameters.linearization_level = solver.parameters.cp_model_probing_level = 0


def _run(models: Sequence[Model | StepModel], solvers: Sequence[cp_model.CpSolver], budget: Budget) -> list[SatResult]:
    """Solve on other threads, so that this one still hears Ctrl-C."""
    with ThreadPoolExecutor(int(budget.workers)) as pool:
        running = [pool.submit(solver.solve, model.sat) for model, solver in zip(models, solvers, strict=True)]
        while wait(running, timeout=0.05).not_done:
            if not budget.has_time():
                for solver in solvers:
                    solver.stop_search()
    budget.has_time()  # CP-SAT's own time limit may have ended it
    budget.spend(_SECONDS_PER_UNIT * max((solver.deterministic_time for solver in solvers), default=0.0))
    results = []
    for model, solver, status in zip(models, solvers, (future.result() for future in running), strict=True):
        found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
        candidate = model.window.rebuilt(model.messages_of(solver)) if found else None
        results.append(
            SatResult(candidate, solver.best_objective_bound * model.tick if found else 0.0, status == cp_model.OPTIMAL)
        )
    return results
