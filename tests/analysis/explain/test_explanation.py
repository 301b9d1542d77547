import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.cli import main
from synth.model.collective.standard import NAMES
from synth.verify.links import timeline_of
from tests.fabrics import boxes, connected_fabrics, make, one_way_ring, star
from tests.schedules import on_ring, written
from tests.solving import solve


def in_us(parts, field):
    return {part.name: round(getattr(part, field) * 1e6, 6) for part in parts}


def test_a_chain_worked_out_by_hand():
    # A chunk holds a link for 0.5 + 0.6 us, and arrives 1 us later.
    rows = [("r0 r1", [0], "copy", 0), ("r0 r1", [1], "copy", 1.1), ("r1 r2", [0], "copy", 2.1)]
    found = synth.explain(written(one_way_ring(3), "broadcast", [*rows, ("r1 r2", [1], "copy", 4.2)], 2))
    assert found.links.busy * 1e6 == pytest.approx([2.2, 2.2, 0])
    assert found.links.bytes.tolist() == [12_000, 12_000, 0]
    assert found.links.share == pytest.approx([2.2 / 6.3, 2.2 / 6.3, 0])
    path = [(step.transfer, step.waited_for, step.link) for step in found.critical_path]
    assert path == [(0, "nothing", None), (1, "link", 0), (3, "data", None)]
    assert in_us(found.gap, "total") == {"latency": 2, "overheads": 1, "bytes": 1.2, "queueing": 1.1, "idle": 1}


def test_the_gap_of_a_pipeline_on_one_link_is_its_extra_overheads():
    fabric = one_way_ring(2)
    schedule = synth.synthesize(fabric, "broadcast", 1_000_000, work_limit=0.05).schedule
    rows = [("r0 r1", [chunk], "copy", 2 + 28.5 * chunk) for chunk in range(4)]
    found = synth.explain(written(fabric, "broadcast", rows, 4, 1_000_000, bound=schedule.bound))
    assert found.gap_place == "on the busiest link, r0 -> r1"
    assert in_us(found.gap, "seconds") == {"bytes": 0, "overheads": 1.5, "ramp": 2, "idle": 9, "tail": 0}


def test_a_planted_bottleneck_is_named():
    found = synth.explain(solve(boxes([[25, 0], [1, 0]]), "broadcast", 1 << 26))
    assert [group.description for group in found.bottlenecks] == ["net -> h1g0, 1 GB/s"]


def test_a_latency_bound_is_explained_along_the_path():
    assert synth.explain(solve(star(8), "broadcast", 8)).gap_link is None


@settings(max_examples=12)
@given(connected_fabrics(), st.sampled_from(NAMES), st.sampled_from([64, 1 << 16, 1 << 24]))
def test_the_parts_add_up_and_each_step_waits_for_the_one_before(fabric, name, size):
    schedule = solve(fabric, name, size, work_limit=0.02)
    found, timeline, transfers = synth.explain(schedule), timeline_of(schedule), schedule.transfers
    near = {"abs": 1e-7 * schedule.time}
    assert sum(part.total for part in found.gap) == pytest.approx(schedule.time, **near)
    assert sum(part.seconds for part in found.gap) == pytest.approx(schedule.time - schedule.bound.seconds, **near)
    assert all(part.seconds >= 0 for part in found.gap)
    assert sorted(link for group in found.groups for link in group.links) == list(range(fabric.link_count))
    assert found.critical_path[-1].arrival == pytest.approx(schedule.time, **near)
    for before, step in pairwise(found.critical_path):
        if step.waited_for == "data":
            assert transfers.dst[before.transfer] == transfers.src[step.transfer]
            assert set(transfers.chunks[before.transfer]) & set(transfers.chunks[step.transfer])
            ready = timeline.arrival[before.transfer]
        else:
            place = timeline.links[before.transfer].tolist().index(step.link)
            ready = timeline.released[timeline.links.offsets[before.transfer] + place]
        assert ready + step.slack == pytest.approx(step.start, **near)


def test_the_command(tmp_path, capsys):
    path = str(tmp_path / "s.json")
    synth.save(on_ring("allreduce", 8), path)
    assert main(["explain", path]) == 0
    assert "critical path: 14 transfers; 13 waited for data" in capsys.readouterr().out
    assert main(["explain", path, "--json"]) == 0
    assert [link["messages"] for link in json.loads(capsys.readouterr().out)["links"]] == [14] * 8
    synth.export(path, "plan", tmp_path / "p.json")
    assert main(["explain", str(tmp_path / "p.json")]) == 2
    synth.save(solve(make(["r0"], []), "allreduce"), path)
    assert main(["explain", path]) == main(["explain", path, "--json"]) == 0
