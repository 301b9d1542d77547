import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import synth
from synth.verify import schedule as verifier
from tests.schedules import on_ring


def test_the_command_line_and_the_package_load_nothing_heavy():
    heavy = {"numpy", "pydantic", "numba", "ortools"}
    code = f"import sys, synth.cli; synth.cli.main([]); print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_no_subpackage_or_inner_function_hides_a_public_name():
    outside = {name for name in synth.__all__ if not getattr(synth, name).__module__.startswith("synth.api.")}
    assert {name for name in outside if not isinstance(getattr(synth, name), type)} == {"reproducible_sum"}


def test_a_notebook_shows_what_the_api_returns():
    code = "import synth; print(synth.load_hardware('dgx1')._repr_svg_())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.startswith(b"<svg")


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


def test_numpy_integers_serve_as_pythons_do(tmp_path):
    n, quick = np.int64, {"work_limit": np.float32(0.02), "time_limit": np.int32(300), "seed": np.uint8(1)}
    options = {"root": n(2), "chunks": n(2), "workers": n(1), "gap": n(5), **quick}
    schedule = synth.synthesize("ring:4", "broadcast", n(4096), target="msccl", max_blocks=n(8), **options).schedule
    synth.save(schedule, tmp_path / "s.json")
    sizes = {"min_bytes": n(0), "max_bytes": n(1 << 20), "max_scratch": n(1 << 20)}
    for format in ("msccl", "mscclpp"):
        synth.export(schedule, format, tmp_path / format, instances=n(2), max_blocks=n(16), **sizes)
        assert synth.run(synth.load(tmp_path / format, root=n(2)), size=n(4096), timeout=n(60)).ranks == 4
    assert synth.synthesize("ring:4", "reduce", 64, ranks=np.arange(1, 3), root=n(2), **quick).schedule.time > 0
    permute = {"collective": "permute", "pairs": np.array([[0, 1], [1, 0]]), "size": n(64), "version": n(1)}
    assert synth.synthesize("ring:4", permute, **quick).schedule.transfer_count == 2
    assert len(synth.compare("ring:3", "gather", 2 ** np.arange(10, 12), root=n(1), **quick).rows) == 2
    assert synth.what_if("line:2", "reduce", n(64), root=n(1), slow_to=n(25), output=tmp_path / "w", **quick).faults
    axis = {"name": "a", "size": n(4), "collectives": {"collective": "allreduce", "size": n(64), "count": n(2)}}
    assert synth.training_step("ring:4", {"axes": [axis]}, **quick).written.calls[0].count == 2
    assert synth.tune("ring:3", "allgather", tmp_path / "t", min_size=n(96), max_size=n(96), **quick)[0].max_bytes == 96
    assert synth.launch(lambda comm: comm.size, n(2), timeout=n(60)) == [2, 2]


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: synth.synthesize("ring:3", "allgather", 96, root=9), "--root has no effect: allgather has no root"),
        (lambda: synth.compare("ring:3", "allgather", 96, root=0, solve=False), "--root has no effect"),
        (lambda: synth.compare("ring:3", "allgather", 96, seed=1, solve=False), "--seed has no effect"),
        (lambda: synth.what_if("line:2", "allgather", 96, root=1), "--root has no effect"),
        (lambda: synth.synthesize("ring:3", "gather", 96, algorithm="ring", gap=2, seed=1), "--gap and --seed have no"),
        (lambda: synth.run(on_ring("allgather", 3), op="max"), "--op has no effect"),
    ],
)
def test_no_option_is_ignored_without_a_word(call, word, caplog):
    call()
    assert word in caplog.text
