import json

import numpy as np
import pytest

import synth
from synth.cli import main
from synth.model.collective.standard import NAMES
from synth.runtime.comm import plans
from synth.runtime.comm.plans import PlanSource
from tests.fabrics import star

QUICK = {"min_size": 4096, "max_size": 4096, "time_limit": 0.2}


def schedules_run(folder, ranks, call, sizes, monkeypatch):
    """For each size, the files that a new job loads."""
    load, loaded = plans.load_schedule, []
    monkeypatch.setattr(plans, "load_schedule", lambda path: loaded.append(path) or load(path))
    monkeypatch.setattr(PlanSource, "_solve", None)

    def work(comm, size):
        call(comm, size)
        return [str(path.relative_to(folder)) for path in loaded]

    return [synth.launch(work, ranks, size, plans=folder)[0] for size in sizes]


def test_the_communicator_runs_each_range_on_its_own_schedule(tmp_path, monkeypatch):
    plans = synth.tune(star(4), "allreduce", tmp_path, min_size="1KiB", max_size="1MiB", time_limit=0.5)
    assert len({plan.file for plan in plans}) > 1 and (plans[0].min_bytes, plans[-1].max_bytes) == (0, 1 << 20)
    expected = {max(size, 1): [plan.file] for plan in plans for size in (plan.min_bytes, plan.max_bytes)}
    expected[3 << 20] = [plans[-1].file]

    def call(comm, size):
        assert (comm.allreduce(np.full(size, comm.rank, np.uint8)) == 6).all()

    assert schedules_run(tmp_path, 4, call, expected, monkeypatch) == list(expected.values())


@pytest.mark.parametrize("collective", NAMES)
def test_sizes_mean_the_same_to_both_and_switches_do_not_reduce(tmp_path, monkeypatch, collective):
    """The table is cut by hand, so that a size that is off by a factor of the ranks picks the wrong file."""
    fabric = star(3, computing=True)
    synth.tune(fabric, collective, tmp_path, min_size=3000, max_size=12000, time_limit=0.1)
    table = json.loads((tmp_path / "table.json").read_text())
    table["plans"] = [{"max_bytes": size, "solved_for": size} for size in (3000, 12000)]
    (tmp_path / "table.json").write_text(json.dumps(table))
    assert not synth.load(tmp_path / "schedules" / "3000.json").fabric.can_reduce[3]

    def call(comm, size):
        options = {"counts": [size // 3] * 3} if collective == "scatter" else {}
        getattr(comm, collective)(np.ones(size // 3 if "gather" in collective else size, np.uint8), **options)

    assert schedules_run(tmp_path, 3, call, [3000, 3003], monkeypatch) == [
        ["schedules/3000.json"],
        ["schedules/12000.json"],
    ]


def test_the_command_needs_no_target(tmp_path, capsys):
    arguments = ["--min-size", "4KiB", "--max-size", "4KiB", "--time-limit", "0.2", "-o", str(tmp_path), "--json"]
    assert main(["tune", "ring:3", "allgather", *arguments]) == 0
    assert [plan["file"] for plan in json.loads(capsys.readouterr().out)["plans"]] == ["schedules/4096.json"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["schedules", "table.json"]
    with pytest.raises(synth.InputError, match="tuned for another"):
        synth.tune("ring:3", "allgather", tmp_path, target="msccl", **QUICK)


def test_a_runtime_budget_is_refused_before_any_work(tmp_path):
    with pytest.raises(synth.InputError, match="pass --target too"):
        synth.tune("ring:3", "allgather", tmp_path / "tuned", in_place=True, **QUICK)
    assert not (tmp_path / "tuned").exists()
