import json

import pytest

import synth
from synth.program.plan.lower import lower
from tests.jobs import run_job
from tests.program.plan import schedules as hand

# Each rank runs the command several times, and notes its statuses. Rank 1's reductions go wrong in the last two.
STATUSES = """
import sys, numpy as np
from pathlib import Path
from mpi4py import MPI
from synth.cli import main
from synth.runtime import joined_run

rank, folder = MPI.COMM_WORLD.rank, Path(sys.argv[1])
def run(name, *more):
    return main(["run", str(folder / name), "--backend", "mpi", "--size", "4KiB", *more])
statuses = [run("three.json"), run("two.xml"), run("absent" if rank else "two.json")]
statuses += [run("two.json", "--op", ["min", "max"][rank]), run("two.json", "--dtype", "bfloat16")]
for reduce in (np.subtract, lambda a, b, out: np.nextafter(a + b, np.inf, out=out)):
    joined_run.REDUCERS = {"sum": reduce if rank else np.add}
    statuses.append(run("two.json"))
(folder / f"{rank}.txt").write_text(str(statuses))
"""


@pytest.mark.parametrize("backend", ["mpi", "torch"])
def test_only_the_first_rank_reports(tmp_path, backend):
    synth.save(lower(hand.in_network(2)), path := tmp_path / "plan.json")
    done = run_job(backend, 3, "-m", "synth", "run", path, "--backend", backend, "--size", "12000004", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert [report[key] for key in ("backend", "ranks", "processes", "elements_compared")] == [backend, 2, 3, 6000002]


def test_all_ranks_reach_one_verdict(tmp_path):
    synth.save(lower(hand.all_pairs(2)), tmp_path / "two.json")
    synth.save(lower(hand.all_pairs(3)), tmp_path / "three.json")
    schedule = synth.synthesize("dgx1", "allgather", "1MiB", algorithm="ring", chunks=1, work_limit=0.1).schedule
    synth.export(schedule, "msccl", tmp_path / "two.xml")
    done = run_job("mpi", 2, "-c", STATUSES, tmp_path)
    assert done.returncode == 0, done.stderr
    assert [(tmp_path / f"{rank}.txt").read_text() for rank in (0, 1)] == ["[2, 2, 2, 1, 0, 1, 1]"] * 2
    assert done.stdout.count("ran on 2 ranks") == 1
    for text in (
        "needs 3 processes, and the job has 2",
        "only on the shm backend",
        "on rank 1: ",
        "by min, but rank 1 calls",
        "rank 1 has a wrong result",
        "in different orders",
    ):
        assert done.stderr.count(text) == 1, done.stderr
