import json
from collections import defaultdict
from itertools import pairwise

import pytest

import synth
from synth.analysis import trace
from synth.cli import main
from tests.schedules import on_ring


def read(path):
    """The metadata, the groups' names, and each track's slices by its name. No slices of a track may overlap."""
    document, tracks = json.loads(path.read_text()), defaultdict(list)
    events = document["traceEvents"]
    names = {(each["pid"], each["tid"]): each["args"]["name"] for each in events if each["name"] == "thread_name"}
    for event in events:
        if event["ph"] == "X":
            tracks[names[event["pid"], event["tid"]]].append(event)
    for slices in tracks.values():
        assert all(0 <= round(1e3 * a["dur"]) <= round(1e3 * (b["ts"] - a["ts"])) for a, b in pairwise(slices))
    return document["metadata"], [each["args"]["name"] for each in events if each["name"] == "process_name"], tracks


def test_a_predicted_trace_has_a_track_for_each_link(tmp_path):
    synth.export(on_ring("allgather", 3), "trace", tmp_path / "t.json")
    about, groups, tracks = read(tmp_path / "t.json")
    assert (about["version"], about["times"], about["complete"]) == (1, "predicted", True)
    assert groups == ["r0 (link time)", "r1 (link time)", "r2 (link time)"]
    assert [(s["name"], s["ts"], s["dur"]) for s in tracks["r1 -> r2"]] == [("copy 1", 0, 0.9), ("copy 0", 10, 0.9)]


@pytest.mark.parametrize(("most", "lengths"), [(7, [3, 3]), (2, [2])])
def test_a_long_trace_keeps_whole_links_and_says_so(tmp_path, monkeypatch, most, lengths):
    monkeypatch.setattr(trace, "MOST_SLICES", most)
    synth.export(on_ring("allgather", 4), "trace", tmp_path / "t.json")
    about, groups, tracks = read(tmp_path / "t.json")
    assert [len(slices) for slices in tracks.values()] == lengths
    assert not about["complete"]
    assert f"busiest {len(lengths)} of 4 links" in groups[0]


def test_a_measured_trace_has_each_ranks_steps(tmp_path, capsys):
    synth.export(on_ring("allreduce", 3), "plan", tmp_path / "p.json")
    assert (
        main(["run", str(tmp_path / "p.json"), "--size", "12KiB", "--trace", str(tmp_path / "t.json"), "--json"]) == 0
    )
    microseconds, plan = 1e6 * json.loads(capsys.readouterr().out)["measured_time"], synth.load(tmp_path / "p.json")
    about, groups, tracks = read(tmp_path / "t.json")
    assert (about["version"], about["times"], about["complete"]) == (1, "measured", True)
    assert "measured" in groups[0]
    for rank, program in enumerate(plan.programs):
        slices, messages = tracks[f"rank {rank}"], (program.peer >= 0).nonzero()[0].tolist()
        assert {each["args"]["step"] for each in slices} >= {plan.describe(rank, step) for step in messages}
        assert 0 < slices[-1]["ts"] + slices[-1]["dur"] <= microseconds


def test_a_long_run_keeps_each_ranks_first_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "MOST_SLICES", 9)
    synth.run(on_ring("allreduce", 3), trace=tmp_path / "t.json")
    about, _, tracks = read(tmp_path / "t.json")
    assert not about["complete"]
    assert [len(slices) for slices in tracks.values()] == [3, 3, 3]


def test_a_trace_that_cannot_be_made_is_refused_before_the_run(tmp_path):
    schedule = on_ring("allgather", 3)
    with pytest.raises(synth.InputError, match="only over shared memory"):
        synth.run(schedule, backend="mpi", trace=tmp_path / "t.json")
    with pytest.raises(synth.InputError, match="does not exist"):
        synth.run(schedule, trace=tmp_path / "missing" / "t.json")
    synth.save(schedule, tmp_path / "s.json")
    assert main(["run", str(tmp_path / "s.json"), "--trace", str(tmp_path / "s.json")]) == 2
