import os
import subprocess
import sys

import pytest

from synth import resources


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (
            "0::/job/step",
            {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "job/step/memory.max": "4096"},
            3,
            4096,
        ),
        ("0::/outside/the/container", {"cpu.max": "50000 100000", "memory.max": "8192"}, 1, 8192),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {
                "cpu/job/cpu.cfs_quota_us": "400000",
                "cpu/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "512",
            },
            4,
            512,
        ),
        (
            "2:cpu:/\n0::/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory.max": "64"},
            16,
            64,
        ),
    ],
)
def test_control_groups_limit_cores_and_memory(membership, files, cores, memory, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert (resources.cores(), resources.memory()) == (cores, memory)


@pytest.mark.parametrize("kilobytes", [3_000_000, 8_000_000])
def test_ranks_run_under_a_limit_on_address_space(kilobytes):
    command = f"ulimit -v {kilobytes}; exec {sys.executable} -m synth bench allreduce -n 4 --max-size 8"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
