import subprocess
import sys
from dataclasses import replace

import pytest

import synth
from synth.verify import schedule as verifier
from tests.schedules import on_ring


def test_the_command_line_and_the_package_load_nothing_heavy():
    code = "import sys, synth, synth.cli; print(*{'numpy', 'pydantic', 'numba', 'ortools'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_no_subpackage_hides_a_public_name():
    assert all(callable(getattr(synth, name)) for name in synth.__all__)


def test_a_schedule_is_verified_once_and_a_changed_one_again(tmp_path, monkeypatch):
    calls, verify = [], verifier.verify_schedule
    monkeypatch.setattr(verifier, "verify_schedule", lambda schedule: (calls.append(schedule), verify(schedule)))
    schedule = on_ring("allgather", 3)
    synth.save(schedule, tmp_path / "s.json")
    synth.export(schedule, "transfers", tmp_path / "t.json")
    assert calls == [schedule]
    with pytest.raises(synth.CheckError):
        synth.save(replace(schedule, time=1.0), tmp_path / "s.json")
    assert synth.load(tmp_path / "s.json").time == schedule.time


def test_a_file_of_the_wrong_kind_points_to_the_right_command(tmp_path):
    for format in ("transfers", "plan"):
        synth.export(on_ring("allgather", 3), format, tmp_path / format)
    with pytest.raises(synth.InputError, match="synth import"):
        synth.check(tmp_path / "transfers")
    with pytest.raises(synth.InputError, match="is a plan"):
        synth.export(tmp_path / "plan", "transfers", tmp_path / "out")
