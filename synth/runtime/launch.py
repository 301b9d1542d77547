"""Start a job under a supervisor and await its answer; and the options that every run takes."""

from __future__ import annotations

import json
import math
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from synth import resources
from synth.errors import CheckError, InputError
from synth.io.units import format_size
from synth.runtime.job import Job
from synth.runtime.operations import REDUCERS, element_type, operation_named
from synth.runtime.transports.segment import MOST_PROCESSES

DEFAULT_SIZE = 1 << 20
DEFAULT_TIMEOUT = 10.0
_GRACE_SECONDS = 0.5
REFERENCE_BYTES = 40  # for each element of the longest shard: NumPy's temporary arrays


@dataclass(frozen=True)
class RunResult:
    seconds: float  # measured on this machine's CPUs, from a common start to the last process's end
    ranks: int
    processes: int  # the ranks, and the switches that reduce or multicast
    bytes: int  # in the largest input or output of any rank
    elements: int  # compared with NumPy's, over all ranks
    dtype: str
    op: str


def checked_options(processes: int, size: int | None, dtype: str, op: str, timeout: float) -> tuple[int, str, str]:
    """The size in elements, and the proper names of the element type and the operation."""
    element = element_type(dtype)
    dtype, op = element.name, operation_named(op, element, REDUCERS)
    size, item_bytes = DEFAULT_SIZE if size is None else size, element.itemsize
    if processes > MOST_PROCESSES:
        raise InputError(
            f"this plan needs {processes:,} processes, and a run starts at most {MOST_PROCESSES}: "
            "`synth verify` checks it without running it"
        )
    if size < item_bytes:
        raise InputError(f"a size of {size} bytes holds no element: use at least {item_bytes}")
    if not 0 < timeout < math.inf:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")
    check_memory(size)
    return size // item_bytes, dtype, op


def check_memory(needed: float) -> None:
    installed = resources.memory()
    if needed > installed:
        raise InputError(
            f"this run needs at least {format_size(needed)} of memory, and may use only {format_size(installed)}: "
            "use a smaller size"
        )


def launch(job: Job, timeout: float, descriptors: tuple[int, ...] = ()) -> tuple[float, int]:
    """Return the seconds taken and the elements compared. The job inherits `descriptors`.

    The supervisor has a session of its own: Ctrl-C reaches only the caller, and one signal can end the run.
    """
    path = os.pathsep.join([*filter(None, sys.path), str(Path(__file__).parents[2])])
    supervisor = subprocess.Popen(
        [sys.executable, "-P", "-m", "synth.runtime.supervisor"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
    )
    assert supervisor.stdin and supervisor.stdout
    answer = b""
    try:
        with suppress(BrokenPipeError):
            supervisor.stdin.write(pickle.dumps((job, timeout)))
            supervisor.stdin.flush()
        answer = supervisor.stdout.read()
    finally:
        with suppress(BrokenPipeError):
            supervisor.stdin.close()  # the lifeline: the supervisor now ends the ranks and collects them
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(_GRACE_SECONDS)
        if not answer:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(supervisor.pid, signal.SIGKILL)
        supervisor.wait()
        supervisor.stdout.close()
    if not answer:
        raise CheckError(f"the process that supervises the ranks ended early, with status {supervisor.returncode}")
    found = json.loads(answer.splitlines()[-1])
    if "error" in found:
        raise CheckError(found["error"])
    return found["seconds"], found["elements"]
