"""Real jobs under mpiexec and torchrun."""

import re
import subprocess
import sys

import pytest
import torch

import synth
from synth.runtime.comm.tensors import sum_in_place
from tests.jobs import ROOT, run_job


@pytest.mark.parametrize("backend", ["mpi", "torch"])
def test_results_equal_the_engines_own_and_disagreements_are_errors(backend):
    done = run_job(backend, 3, ROOT / "tests/runtime/comm/against_engine.py", backend)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"agrees with {backend}") == 3


@pytest.mark.parametrize(
    ("fault", "timeout", "message"),
    [
        ("1 / 0", 600, "ZeroDivisionError"),
        ("sys.exit()", 600, "rank 0 calls barrier, but rank 1 calls exit"),
        ("MPI.Finalize()", 600, "rank 0 calls barrier, but rank 1 calls exit"),
        ("time.sleep(600)", 0.3, "rank 0 has waited 0.3 s for rank 1"),
    ],
)
def test_one_mpi_ranks_fault_ends_the_job(fault, timeout, message):
    start = f"import sys, time, synth; from mpi4py import MPI; comm = synth.connect('mpi', timeout={timeout})"
    done = run_job("mpi", 2, "-c", f"{start}; {fault} if comm.rank else comm.barrier()")
    assert done.returncode != 0
    assert message in done.stderr


def test_training_through_the_hook_matches_plain_ddp():
    done = run_job("torch", 2, ROOT / "examples/ddp_training.py")
    assert done.returncode == 0, done.stderr
    first, last, difference = map(float, re.search(r"loss (\S+) -> (\S+) .*most (\S+)", done.stdout, re.S).groups())
    assert last < first / 2
    assert difference < 1e-5


def test_host_tensors_on_shared_memory():
    def work(comm):
        sum_in_place(comm, tensor := torch.arange(3, dtype=torch.bfloat16) + comm.rank)
        with pytest.raises(synth.InputError, match="only the torch backend"):
            sum_in_place(comm, torch.empty(3, device="meta"))
        return tensor.tolist()

    assert synth.launch(work, 2) == [[1, 3, 5]] * 2


def test_the_extras_are_optional():
    program = """
import sys
sys.modules["torch"] = sys.modules["mpi4py"] = None
from synth import *
for backend in ("mpi", "torch"):
    try:
        connect(backend)
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert re.findall(r"install the `(\w+)` extra", done.stdout) == ["mpi", "torch"], done.stderr


def test_torch_without_its_launcher(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(synth.InputError, match="start the program with torchrun"):
        synth.connect("torch")
