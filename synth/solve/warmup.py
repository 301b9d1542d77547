"""Compiles the kernels in other processes, once for an installation, so that a first solve keeps its time limit."""

from __future__ import annotations

import hashlib
import platform
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from synth import compiled
from synth.collective.standard import standard
from synth.hardware.flat import from_flat
from synth.problem.setting import Setting
from synth.sketch.rules import Rules
from synth.solve.baselines import best_baseline
from synth.solve.budget import Budget
from synth.solve.construct.recipes import Recipe, cook
from synth.solve.timing import remaining_times

_Method = Literal["flood", "prices", "ring", "bruck"]
# One process each, about equal in compile time. Both need the kernels of dispatch; the quicker gets there first.
_PARTS: tuple[tuple[tuple[str, _Method], ...], ...] = (
    (("allgather", "flood"), ("alltoall", "prices")),
    (("allreduce", "prices"), ("alltoall", "ring"), ("allgather", "bruck")),
)
_running: dict[int, subprocess.Popen[bytes]] = {}


def start() -> bool:
    """Begin compiling whatever is not cached. True if there is something to wait for."""
    for part in range(len(_PARTS)):
        marker = _marker(part)
        if part not in _running and marker and not marker.exists():
            # If the solve ends first they finish alone, within seconds, so that the next one need not wait.
            _running[part] = subprocess.Popen(
                [sys.executable, "-m", __name__, str(part)], cwd=Path(__file__).parents[2], start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
    return _compiling()


def wait(budget: Budget | None) -> bool:
    """True once the compiling is over; False if the budget ran out first."""
    while _compiling():
        if budget and not budget.seconds_left:
            return False
        time.sleep(0.02)
    return True


def _compiling() -> bool:
    return any(process.poll() is None for process in _running.values())


def _marker(part: int) -> Path | None:
    """Lies beside numba's cache, and is named for all that would make that stale."""
    import numba
    from llvmlite.binding import get_host_cpu_name

    folder = compiled.cache_folder()
    package = Path(__file__).parents[1]
    kernels = sorted(path for name in ("problem", "solve") for path in (package / name).rglob("*.py"))
    stamps = [path.stat().st_mtime_ns for path in kernels if b"@kernel\n" in path.read_bytes()]
    key = repr((stamps, numba.__version__, sys.version, platform.machine(), get_host_cpu_name()))
    return Path(folder, f"compiled-{part}-{hashlib.sha256(key.encode()).hexdigest()[:16]}") if folder else None


def _compile(part: int) -> None:
    """Solve a toy problem, so that each kernel is compiled for the very types that real ones pass."""
    links = [{"src": a, "dst": b, "bandwidth": 1e9} for a, b in ("ab", "bc", "de", "ef", "ad", "be", "cf")]
    fabric = from_flat({"name": "toy", "ranks": list("abcdef"), "links": links}, "toy")
    for name, method in _PARTS[part]:
        with compiled.interpreted(part > 0):
            setting = Setting.prepare(fabric, standard(name, 6, 1 << 20), Rules(), 6)
        if method == "flood" or method == "prices":
            recipe, rng = Recipe(method, -1, 6), np.random.default_rng(0)
            cooked = cook(recipe, setting.problem(-1, 6), setting.limits, 1e-3, np.inf, Budget(np.inf), rng)
            assert cooked is not None
            remaining_times(cooked[0], 0)
        else:
            question = setting.networks, setting.collective, setting.rules, setting.limits
            best_baseline(method, *question, chunks=None, budget=Budget(np.inf))
    if marker := _marker(part):
        with suppress(OSError):
            marker.touch()


if __name__ == "__main__":
    _compile(int(sys.argv[1]))
