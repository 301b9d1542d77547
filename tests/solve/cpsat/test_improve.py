from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.model.collective.standard import NAMES
from synth.solve.baselines import best_baseline
from synth.solve.budget import Budget
from synth.solve.construct.construction import Ordering
from synth.solve.cpsat import improve
from synth.solve.cpsat.improve import Neighbourhoods, is_exhaustive, solve_whole
from synth.solve.dispatch import Policy
from tests.fabrics import boxes, connected_fabrics, full_mesh
from tests.solving import constructed, prepare, solve, verify_candidate


@settings(max_examples=12)
@given(connected_fabrics(4), st.sampled_from(NAMES))
def test_a_window_gives_a_valid_schedule_that_is_no_slower(fabric, collective):
    setting = prepare(fabric, collective, 6, size=60_000)
    candidate = constructed(setting)
    found = Neighbourhoods(setting.limits, Budget(600, 600), np.random.default_rng(0)).improve(candidate)
    assert found
    for better in found:
        verify_candidate(better)
        assert better.time <= candidate.time * (1 + 1e-4)


def test_windows_mend_a_poor_schedule():
    setting = prepare(full_mesh(4), "allgather", 1, size=4 << 20)
    poor = candidate = best_baseline("ring", replace(setting, networks=setting.networks[-1:]), 1, Budget(600))
    neighbourhoods = Neighbourhoods(setting.limits, Budget(600, 600), np.random.default_rng(0))
    for _ in range(4):
        candidate = min(neighbourhoods.improve(candidate), key=lambda found: found.time)
    assert candidate.time < 0.7 * poor.time


def test_a_window_of_messages_with_very_many_chunks_is_not_built(monkeypatch):
    setting = prepare(full_mesh(3), "allgather", 512, size=3 << 12)
    merged = constructed(setting, ordering=Ordering(Policy(0.0, 1e6, 1e6), 0))
    assert len(merged.flow) > 200 * len(merged.messages)
    monkeypatch.setattr(improve, "Model", lambda window, *_: pytest.fail(f"built a model of {window.size} variables"))
    assert Neighbourhoods(setting.limits, Budget(600, 600), np.random.default_rng(0)).improve(merged) == []


@settings(max_examples=15)
@given(connected_fabrics(3), st.sampled_from(NAMES))
def test_no_schedule_beats_a_proof(fabric, collective):
    setting = prepare(fabric, collective, 1, size=60_000)
    poor = constructed(setting, depth_weight=1e-6, sweeps=1)
    solved = solve_whole(poor, setting.limits, 0.0, 0.0, 20, Budget(600, 600), 0)
    verify_candidate(solved.candidate)
    assert solved.proven
    assert solved.bound == pytest.approx(solved.candidate.time, rel=1e-4)
    if is_exhaustive(poor.problem, setting.limits):
        assert solved.bound <= solve(fabric, collective, 60_000, chunks=1, gap=0).time * (1 + 1e-9)


def test_no_proof_is_claimed_for_part_of_the_search_space():
    whole = prepare(full_mesh(3), "allgather", 1)
    assert is_exhaustive(whole.problem(-1, 1), whole.limits)
    assert not is_exhaustive(whole.problem(0, 1), whole.limits)
    both_ways = prepare(boxes([[25, 0], [25]]), "allreduce", 1)
    assert not is_exhaustive(both_ways.problem(-1, 1), both_ways.limits)
