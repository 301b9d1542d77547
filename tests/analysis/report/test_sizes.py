import re

import pytest

from synth.analysis.compare.comparison import SizeRow
from synth.analysis.report import sizes
from tests.schedules import on_ring


def our_points(monkeypatch, **limits):
    monkeypatch.setattr(sizes, "_sizes", lambda own: [own, 8 * own])
    for name, value in limits.items():
        monkeypatch.setattr(sizes, name, value)
    section = sizes.across_sizes(on_ring("allgather", 3))
    return re.findall(r"<title>synth, (.*?), ", section), section


def test_the_schedule_is_retimed_at_other_sizes(monkeypatch):
    points, _ = our_points(monkeypatch, SECONDS=600)
    assert points == ["12 kB: 11.9 us", "96 kB: 9.4 us"]  # retimed, its two hops of 4.7 us no longer wait for a round


@pytest.mark.parametrize(
    ("limits", "excuse"), [({"SECONDS": 0}, "time for 1 of 2 sizes"), ({"_MOST_RETIMED": 5}, "too large to retime")]
)
def test_what_is_left_out_is_said(monkeypatch, limits, excuse):
    points, section = our_points(monkeypatch, **limits)
    assert points == ["12 kB: 11.9 us"]
    assert excuse in section


def test_a_baseline_is_not_drawn_slower_than_it_is_known_to_be():
    small = SizeRow(1, 0.1, None, None, {"ring": 1.0, "chain": 1.0})
    large = SizeRow(8, 0.8, None, None, {"ring": 9.0, "chain": 7.0}, cut_short=("ring", "chain"))
    assert sizes._without_understated(large, [small, large]).baselines == {"chain": 7.0}
