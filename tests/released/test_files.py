"""Files that a release stored open whole. Those in `v1/` were written or read by commit ec54754: never edit them."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import synth
from synth.cli import main

V1 = Path(__file__).parent / "v1"
QUICK = {"work_limit": 0.05, "time_limit": 300}


def fail(*_):
    raise AssertionError("stored work was done again")


@pytest.mark.parametrize(
    ("name", "ranks", "transfers", "microseconds", "bound"),
    [
        ("schedule", 4, 24, 48.69, 44.84),
        ("compact-schedule", 9, 144, 42.84, 42.54),
        ("sketched-schedule", 4, 12, 14.56, 13.39),
        ("uneven-schedule", 4, 7, 32.86, 32.86),
    ],
)
def test_schedules_verify_run_and_lose_nothing_when_saved_again(name, ranks, transfers, microseconds, bound, tmp_path):
    schedule = synth.load(V1 / f"{name}.json")
    assert schedule.transfer_count == transfers
    assert (schedule.time * 1e6, schedule.bound.seconds * 1e6) == pytest.approx((microseconds, bound), abs=0.005)
    assert synth.run(schedule, size=4096).ranks == ranks
    synth.save(schedule, tmp_path / "again.json")
    stored, again = (json.loads(path.read_text()) for path in (V1 / f"{name}.json", tmp_path / "again.json"))
    assert {key: again[key] for key in stored if key != "version"} == {
        k: v for k, v in stored.items() if k != "version"
    }


@pytest.mark.parametrize("name", ["plan.json", "msccl.xml", "mscclpp.json", "tuned-msccl/plans/allgather-0-16384.xml"])
def test_plans_run(name):
    assert synth.run(V1 / name, size=4096).elements > 0


def test_a_transfer_list_keeps_its_time():
    fabric = synth.load_hardware(V1 / "model.yaml", faults="drop node1.nic1")
    schedule = synth.import_transfers(V1 / "transfers.json", fabric, "allreduce", "1MiB")
    assert schedule.time == pytest.approx(json.loads((V1 / "transfers.json").read_text())["time"])


@pytest.mark.parametrize("name", ["model.yaml", "flat-model.json"])
def test_models_keep_their_links(name, capsys):
    assert main(["hardware", "show", str(V1 / name), "--json"]) == 0
    shown, stored = json.loads(capsys.readouterr().out), json.loads((V1 / "flat-model.json").read_text())
    assert all(shown[key] == stored[key] for key in ("ranks", "hosts", "switches", "links"))


def test_a_sketch_is_still_obeyed():
    schedule = synth.synthesize(V1 / "model.yaml", "allgather", sketch=V1 / "sketch.yaml", **QUICK).schedule
    src, dst = schedule.transfers.src, schedule.transfers.dst
    assert schedule.chunks_per_shard == 2
    assert set(np.abs(src - dst)[src // 2 != dst // 2]) == {2}


def test_traffic_and_step_files_mean_the_same():
    uneven = synth.synthesize(V1 / "model.yaml", V1 / "traffic.yaml", "1MiB", **QUICK).schedule
    assert uneven.collective.weights.tolist() == [3, 1, 2, 5, 1, 1]
    step = synth.training_step(V1 / "model.yaml", V1 / "step.yaml", **QUICK)
    assert [(call.axis, call.count) for call in step.written.calls] == [("data", 1), ("tensor", 3)]


def test_a_tuned_folder_serves_the_communicator(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path))
    sums = synth.launch(lambda comm: comm.allreduce(np.full(999, comm.rank + 1)).sum(), 2, plans=V1 / "tuned")
    assert sums == [2997, 2997]
    assert list(tmp_path.glob("*.json")) == []  # no plan had to be solved


@pytest.mark.parametrize(
    ("name", "machine", "faults", "collective", "target"),
    [("tuned", "full-mesh:2", (), "allreduce", None), ("tuned-msccl", "dgx-a100", "keep 0-1", "allgather", "msccl")],
)
def test_tuning_resumes(name, machine, faults, collective, target, tmp_path):
    folder, fabric = shutil.copytree(V1 / name, tmp_path / name), synth.load_hardware(machine, faults=faults)
    plans = synth.tune(fabric, collective, folder, target=target, min_size="4KiB", max_size="16KiB", on_size=fail)
    assert plans[-1].max_bytes == 16384


def test_a_what_if_study_resumes(tmp_path):
    path = shutil.copy(V1 / "what-if.csv", tmp_path)
    stored = {
        row["change"]: float(row["fresh"]) for row in csv.DictReader((V1 / "what-if.csv").read_text().splitlines())
    }
    study = synth.what_if("ring:4", "allgather", "1MiB", output=path, on_status=fail)
    assert {row.change: row.fresh for row in (study.start, *study.faults, *study.upgrades)} == stored
