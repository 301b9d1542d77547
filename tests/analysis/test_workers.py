import math
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import synth
from synth import resources
from synth.analysis import workers
from synth.analysis.workers import Workers
from synth.cli import main
from synth.solve.budget import Budget

QUICK = {"work_limit": 0.005, "time_limit": 600}


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(workers, "MOST_PROCESSES", 2)
    monkeypatch.setattr(resources, "cores", lambda: 2)


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def squares(executor, mark):
    """The job for 2 kills its process, unless it has left its mark."""

    def square(number):
        if number == 2 and not mark.exists():
            mark.touch()
            os._exit(9)
        return number * number

    return dict(Workers(executor).run(range(4), lambda number: lambda: square(number), Budget(math.inf), "squares"))


def test_a_lost_process_costs_only_its_job(two_processes, tmp_path, caplog):
    assert squares(None, tmp_path / "mark") == {0: 0, 1: 1, 2: 4, 3: 9}
    assert "a worker was lost" in caplog.text


def test_so_does_a_lost_dask_worker(scheduler, tmp_path):
    assert squares(scheduler, tmp_path / "mark") == {0: 0, 1: 1, 2: 4, 3: 9}
    assert (tmp_path / "mark").exists()


def test_a_broken_executor_ends_the_study_with_advice():
    broken = ThreadPoolExecutor(1, initializer=lambda: 1 / 0)
    with pytest.raises(synth.InputError, match="Run the study again"):
        synth.what_if("line:2", "allgather", "1MiB", executor=broken, **QUICK)


def test_studies_give_the_same_wherever_they_run(scheduler, tmp_path):
    def studies(name, executor):
        given = {"executor": executor, **QUICK}
        return (
            synth.what_if("line:2", "allgather", "1MiB", **given),
            synth.compare("line:3", "broadcast", ["1KiB", "8KiB"], **given).rows,
            synth.tune("line:2", "allreduce", tmp_path / name, min_size="1K", max_size="4K", **given),
        )

    assert studies("here", None) == studies("dask", scheduler)


def test_a_job_s_error_reaches_the_caller(two_processes):
    with pytest.raises(synth.InputError, match="nowhere"):
        list(Workers().run("ab", lambda _: lambda: synth.load_hardware("nowhere"), Budget(math.inf), "models"))


def test_what_is_no_executor_is_refused(capsys):
    with pytest.raises(synth.InputError, match="get_executor"):
        synth.compare("line:2", "allgather", "1KiB", executor=4)
    assert main(["compare", "line:2", "allgather", "--size", "1K", "--dask", "nonsense://"]) == 2
    assert "no Dask scheduler" in capsys.readouterr().err
