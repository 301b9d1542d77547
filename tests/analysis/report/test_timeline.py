import numpy as np
import pytest

from synth.analysis.pictures.placement import place
from synth.analysis.report import journeys
from synth.analysis.report.timeline import BINS, timeline
from tests.schedules import on_ring


def test_bins_hold_each_links_busy_time_where_it_falls():
    schedule = on_ring("allgather", 4)  # each link is busy for 0.8 us from 0, 10 and 20 us
    edges = np.linspace(0, 21.8, BINS + 1)
    overlap = sum(np.diff(np.clip(edges, start, start + 0.8)) for start in (0, 10, 20)) / edges[1]
    assert timeline(schedule).busy == pytest.approx(np.tile(overlap, (4, 1)), abs=1e-9)


def test_a_sample_of_chunks_says_that_it_is_one(monkeypatch):
    monkeypatch.setattr(journeys, "_MOST_HOPS", 35)
    schedule = on_ring("allgather", 12)
    chunks, note = journeys.journeys(schedule, place(schedule.fabric), timeline(schedule).row_of)
    assert [len(chunk["hops"]) for chunk in chunks] == [11, 11, 11]
    assert chunks[0]["hops"][-1][1] == 1
    assert "3 of the 12 chunks" in note
