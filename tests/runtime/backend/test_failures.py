import math
import os
import subprocess
import sys
import threading
import time

import pytest
import torch
import torch.distributed as dist

from synth.runtime.backend.hosts import HostCalls
from synth.runtime.network import flows
from tests.jobs import on_gloo, run_job
from tests.runtime.adaptive.forced import force_plans


@pytest.mark.parametrize("by_plans", [False, True])
def test_every_survivor_names_the_lost_rank_and_can_make_a_new_group(by_plans, tmp_path):
    def work(rank):
        if by_plans:
            force_plans()
        dist.all_reduce(x := torch.ones(300_000))
        dist.barrier()
        if rank == 2:
            os._exit(0)
        time.sleep(0.2 * rank)
        with pytest.raises(dist.DistBackendError, match="rank 2 is lost"):
            dist.all_reduce(x)
        dist.destroy_process_group()
        dist.init_process_group("synth", f"file://{tmp_path}/again", rank=min(rank, 2), world_size=3)
        dist.all_reduce(x := torch.ones(2))
        dist.destroy_process_group()
        return x.tolist()

    assert on_gloo(work, 4, "synth") == [[3, 3], [3, 3], None, [3, 3]]


def test_a_job_that_never_imports_synth_runs_under_torchrun(tmp_path):
    (program := tmp_path / "job.py").write_text(
        "import torch, torch.distributed as dist\n"
        "dist.init_process_group('synth')\n"
        "dist.all_reduce(x := torch.ones(5 << 20))\n"  # long enough to start the probe, which the exit then ends
        "print(f'{dist.get_backend()} {int(x[0])}')\n"
    )
    done = run_job("torchrun", 2, program)
    assert (done.returncode, done.stdout.count("synth 2")) == (0, 2), done.stderr


@pytest.mark.parametrize("absent", [0, 1])
def test_a_group_ends_though_one_rank_has_not_opened_the_tuners_connections(absent):
    def work(rank):
        if rank == absent:
            HostCalls.open_control = lambda _: sys.exit()
            threading.excepthook = lambda _: None
        dist.all_reduce(torch.ones(5 << 20))
        time.sleep(0.2)
        dist.destroy_process_group()
        return [thread.name for thread in threading.enumerate()]

    assert on_gloo(work, 3, "synth") == [["MainThread"]] * 3


def test_a_probe_that_gloo_never_wakes_holds_up_no_call_once_a_rank_is_lost(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path))

    def work(rank):
        probing = threading.Event()

        def stuck(engine, _):
            probing.set()
            os._exit(0) if rank else engine.completed(math.inf)[0]()

        flows.take_part = stuck
        with pytest.raises(dist.DistBackendError, match="rank 1 is lost"):
            while True:
                dist.all_reduce(torch.zeros(5 << 20))
        return probing.is_set()

    assert on_gloo(work, 2, "synth") == [True, None]


def test_importing_torch_loads_next_to_nothing_of_synth():
    program = "import sys, torch; print(*sorted(name for name in sys.modules if name.startswith('synth')))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["synth", "synth.errors", "synth.torch_backend"]


@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo", None])
def test_other_backends_are_as_without_synth(backend, monkeypatch):
    for name in set(dist.Backend._plugins) - {"SYNTH"}:  # other tests import parts of PyTorch that register their own
        monkeypatch.delitem(dist.Backend._plugins, name)

    def work(_):
        dist.all_reduce(x := torch.ones(1))
        dist.barrier()
        return x.item(), type(dist.group.WORLD), dist.group.WORLD.name()

    assert on_gloo(work, 2, backend) == [(2, dist.ProcessGroup, "gloo")] * 2
