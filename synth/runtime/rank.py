"""The life of one forked process, and the board on which it shows how far it has come."""

from __future__ import annotations

import mmap
import os
import time
from typing import Any, NoReturn

import numpy as np

from synth.plan.plan import SCRATCH
from synth.runtime.interpreter import Array, Interpreter
from synth.runtime.job import Job
from synth.runtime.reference import FOLDS, poison
from synth.runtime.shared_memory import Connections, SharedMemoryTransport

STARTING, READY, RUNNING, DONE = range(4)
LIFELINE = 0  # standard input, which the launcher holds open for as long as it wants the run
_ERROR_BYTES = 200
STATUS = np.dtype(
    [
        *((name, np.int64) for name in ("stage", "step", "moves")),
        *((name, np.float64) for name in ("seen", "finished")),  # on the monotonic clock
        ("error", f"S{_ERROR_BYTES}"),
    ]
)


def shared_array(length: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that stay shared with processes forked later."""
    return np.frombuffer(mmap.mmap(-1, max(1, length * dtype.itemsize)), dtype, length)


def run_forked(
    job: Job, process: int, connections: Connections, source: Array, output: Array, status: Array, start: int
) -> NoReturn:
    """Run a program once the pipe `start` closes. `status` is this process's row of the board."""
    step, moves, seen = status["step"], status["moves"], status["seen"]
    interpreter = None
    try:
        transport = SharedMemoryTransport(connections, process, output.dtype, LIFELINE)
        running = interpreter = Interpreter(job.layout, process, transport, FOLDS[job.op])
        buffers = source, poison(output), poison(np.empty(job.layout.buffer_length(process, SCRATCH), output.dtype))

        def watch() -> None:
            step[0], moves[0], seen[0] = running.step, running.moves, time.monotonic()

        status["stage"] = READY
        os.read(start, 1)
        status["stage"] = RUNNING
        with np.errstate(all="ignore"):  # a broken plan may fold anything
            running.run(buffers, watch)
        status["finished"] = time.monotonic()
        status["stage"] = DONE
    except Exception as error:
        step[0] = interpreter.step if interpreter else 0
        status["error"] = (str(error) or type(error).__name__).encode()[:_ERROR_BYTES]
    finally:
        os._exit(int(status["stage"][0] != DONE))
