"""Compiling, on a copy of the module in a package of two small kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import synth

KERNEL = """
from synth.compiled import kernel
from synth.helper import scaled

@kernel
def run(x: int) -> int:
    return scaled(x)
"""
HELPER = (
    "from synth.compiled import inner\nFACTOR = {}\n\n@inner\ndef scaled(x: int) -> int:\n    return x * FACTOR + {}\n"
)
CALL = """
import time
from synth import clock, {0}
began, on_the_wall = clock.now(), time.monotonic()
print({0}.run(5), (clock.now() - began) < (time.monotonic() - on_the_wall) - 1e-3)
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "synth").mkdir()
    for name in ("compiled.py", "clock.py", "arrays.py"):
        shutil.copy(Path(synth.__file__).with_name(name), tmp_path / "synth")
    for name, text in {"__init__": "", "one": KERNEL, "two": KERNEL, "helper": HELPER.format(2, 0)}.items():
        (tmp_path / "synth" / f"{name}.py").write_text(text)
    return tmp_path


def call(package, *modules, **environment):
    """For each of some processes that run at once: its result, whether its clock paused, and whether it said so."""
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | environment
    options = {"cwd": package, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-B", "-c", CALL.format(name)], **options) for name in modules]
    return [(*out.split(), "compiling" in error) for out, error in (process.communicate() for process in processes)]


def test_all_kernels_compile_once_and_again_after_an_edit_to_a_helper(package):
    first = call(package, "one", "one")
    assert {result for result, *_ in first} == {"10"}
    assert ("10", "True", True) in first
    assert call(package, "two") == [("10", "False", False)]
    for edit, result in (((3, 0), "15"), ((3, 1), "16")):
        (package / "synth/helper.py").write_text(HELPER.format(*edit))
        assert call(package, "one") == [(result, "True", True)]


def test_it_compiles_once_with_a_read_only_install_and_no_home(package):
    (package / "synth/__pycache__").touch()  # as good as read-only, even for root
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "TMPDIR": str(package)}
    assert [call(package, "one", **nowhere)[0][2] for _ in range(2)] == [True, False]
