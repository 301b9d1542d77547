import time

import pytest

import synth
from synth.runtime.comm.plans import PlanSource, Request
from synth.runtime.launcher import run_ranks


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    PlanSource(2).plan(Request("broadcast", root=1))  # also loads the solver before any fork
    return tmp_path / "cache"


def from_rank_one(comm):
    return int(comm.broadcast(comm.rank + 7, root=1))


def test_concurrent_jobs_solve_a_plan_once(cache, tmp_path, monkeypatch):
    solve = PlanSource._solve

    def logged(*given):
        with (tmp_path / "log").open("a") as log:
            log.write("solved\n")
        time.sleep(0.2)
        return solve(*given)

    monkeypatch.setattr(PlanSource, "_solve", logged)
    assert run_ranks(lambda *_: synth.launch(lambda comm: int(comm.allreduce(2)), 2), 3) == [[4, 4]] * 3
    assert (tmp_path / "log").read_text() == "solved\n"


@pytest.mark.parametrize("damage", ["empty", "cut", "binary", "wrong step", "another root"])
def test_a_damaged_plan_is_replaced(cache, damage):
    (path,) = cache.glob("*.json")
    good = path.read_bytes()
    texts = {"empty": b"", "cut": good[:90], "binary": b"\xff\x00\xfe", "wrong step": good.replace(b'"o0"', b'"i0"')}
    if damage in texts:
        path.write_bytes(texts[damage])
    else:
        synth.save(PlanSource(2).plan(Request("broadcast", root=0)), path)
    assert path.read_bytes() != good
    assert synth.launch(from_rank_one, 2) == [8, 8]
    assert path.read_bytes() == good


def test_a_cache_that_cannot_be_written_only_costs_time(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("SYNTH_CACHE", str(cache / "file" / "below"))
    assert synth.launch(from_rank_one, 2) == [8, 8]


def test_a_cached_permute_is_not_solved_again(cache, monkeypatch):
    request = Request("permute", pairs=((0, 0), (0, 1)))
    steps = PlanSource(2).plan(request).step_count
    monkeypatch.delattr(PlanSource, "_solve")
    assert PlanSource(2).plan(request).step_count == steps


def test_a_tuned_folder_needs_no_solver(tmp_path, monkeypatch):
    options = {"target": "msccl", "min_size": "64KiB", "max_size": "64KiB", "time_limit": 1}
    synth.tune("line:2", "allreduce", tmp_path / "tuned", **options)
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    assert synth.launch(lambda comm: int(comm.allreduce(2)), 2, plans=tmp_path / "tuned") == [4, 4]
    assert not (tmp_path / "cache").exists()
    with pytest.raises(synth.CheckError, match="needs 2 processes and the job has 3"):
        synth.launch(lambda comm: comm.allreduce(2), 3, plans=tmp_path / "tuned")


def test_a_model_with_other_ranks_is_refused():
    with pytest.raises(synth.InputError, match="8 ranks and the job 2"):
        synth.launch(from_rank_one, 2, hardware="dgx1")
