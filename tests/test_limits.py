"""Time limits, held to a clock that only counted work moves, so that no test depends on this machine's speed."""

import json
import logging
import os
import signal
import threading

import pytest

import synth
from synth import clock, resources
from synth.cli import main, solve
from synth.solve.budget import Budget

STEP = {
    "axes": [{"name": axis, "size": 3, "collectives": {"collective": "allreduce", "size": "8MiB"}} for axis in "ab"]
}
SICK = ["torus:3x3", "allreduce", "--size", "16MiB", "--fault", "drop 0 1"]


class Machine:
    def __init__(self):
        self.seconds, self.slowness, self.overruns = 0.0, 4.0, []

    def hear(self, record):
        if "needs longer" in record.getMessage():
            self.overruns.append(self.seconds)
        return True


@pytest.fixture
def machine(monkeypatch):
    machine, spend = Machine(), Budget.spend

    def work(budget, units):
        machine.seconds += units * machine.slowness
        spend(budget, units)

    monkeypatch.setattr(clock, "source", lambda: machine.seconds)
    monkeypatch.setattr(Budget, "spend", work)
    monkeypatch.setattr(resources, "cores", lambda: 1)
    monkeypatch.setattr(logging.getLogger("synth.solve.budget"), "filters", [machine.hear])
    return machine


def sick():
    return synth.load_hardware("torus:3x3", faults="drop 0 1")


@pytest.mark.parametrize(
    ("solves", "call"),
    [
        (1, lambda _, **limit: synth.synthesize(sick(), "allreduce", "16MiB", gap=0, **limit)),
        (1, lambda _, **limit: synth.synthesize(sick(), "allreduce", "16MiB", gap=0, target="mscclpp", **limit)),
        (2, lambda _, **limit: synth.compare(sick(), "allreduce", ["1MiB", "16MiB"], target="msccl", **limit)),
        (2, lambda folder, **limit: synth.tune(sick(), "allreduce", folder, min_size="4M", max_size="16M", **limit)),
        (7, lambda _, **limit: synth.what_if("ring:5", "allreduce", "16MiB", work_limit=99, **limit)),
        (2, lambda _, **limit: synth.training_step(sick(), STEP, work_limit=99, **limit)),
    ],
    ids=["solve", "target", "compare", "tune", "whatif", "step"],
)
def test_commands_use_their_time_limit_and_keep_it(solves, call, machine, tmp_path):
    call(tmp_path, time_limit=4)
    assert solves < machine.seconds <= 1.1 * 4 * solves + 2
    assert machine.overruns == []


def test_a_study_that_needs_longer_says_so_after_its_first_solve(machine):
    machine.slowness = 1000
    synth.what_if("ring:5", "allreduce", "16MiB", time_limit=0.5)
    assert machine.seconds > 20
    assert machine.overruns[0] < machine.seconds / 4


def test_a_named_algorithm_gives_one_answer_whatever_the_load(machine):
    quick = synth.synthesize("ring:4", "broadcast", "64MiB", algorithm="ring", time_limit=100).schedule
    machine.slowness = 1e5
    slow = synth.synthesize("ring:4", "broadcast", "64MiB", algorithm="ring", time_limit=0.5).schedule
    assert (slow.time, slow.bound) == (quick.time, quick.bound)
    assert slow.chunks_per_shard > 8
    assert machine.overruns


@pytest.mark.parametrize(("seconds", "stopped_by"), [(1, "time limit"), (1000, "work limit")])
def test_it_says_which_limit_ended_the_search(seconds, stopped_by, machine, tmp_path, capsys):
    limits = ["--work-limit", "0.3", "--time-limit", str(seconds), "--gap", "0"]
    assert main(["solve", *SICK, *limits, "--json", "-o", str(tmp_path / "s.json")]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["stopped_by"] == stopped_by
    assert stopped_by == "work limit" or "cp-sat" in json.loads(printed.out)["skipped"]
    assert ("not the work limit" in printed.err) == (stopped_by == "time limit")


@pytest.mark.parametrize("target", ["msccl", "mscclpp"])
def test_a_symmetry_under_a_tight_budget_ends(target, machine):
    try:
        synth.synthesize("ndv2:2", "allreduce", "1MiB", sketch="ndv2-relay", target=target, max_blocks=1, time_limit=2)
    except synth.InputError as error:
        assert "--max-blocks" in str(error)
    assert machine.seconds < 20


def test_work_limited_comparisons_repeat_on_any_number_of_cores(monkeypatch):
    def rows(cores):
        monkeypatch.setattr(resources, "cores", lambda: cores)
        return synth.compare("dgx1", "allgather", "800KB", chunks=1, work_limit=1.5, time_limit=300).rows

    assert rows(1) == rows(8)


@pytest.mark.parametrize(("workers", "threads"), [(None, 3), (2, 2), (9, 3)])
def test_workers_cap_the_threads(workers, threads, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 3)
    meeting = threading.Barrier(threads, timeout=60)
    used = Budget(60, workers=workers).in_parallel([lambda _: (meeting.wait(), threading.get_ident())[1]] * 6)
    assert len(set(used)) == threads


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_best_schedule(number, tmp_path, monkeypatch, capsys):
    signals = [number] * (2 if number == signal.SIGTERM else 1)
    monkeypatch.setattr(solve.ProgressPrinter, "__call__", lambda *_: signals and os.kill(os.getpid(), signals.pop()))
    assert main(["solve", *SICK, "--gap", "0", "--time-limit", "300", "--json", "-o", str(tmp_path / "s.json")]) == 0
    assert json.loads(capsys.readouterr().out)["stopped_by"] == "interrupt"
    synth.check(tmp_path / "s.json")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
