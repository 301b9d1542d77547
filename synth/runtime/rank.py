"""The life of one forked process, and the board on which it shows how far it has come."""

from __future__ import annotations

import os
import time
from typing import NoReturn

import numpy as np

from synth.runtime.job import SharedState
from synth.runtime.transport import Array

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


def run_forked(shared: SharedState, process: int, status: Array, start: int) -> NoReturn:
    """Do a process's work once the pipe `start` closes. `status` is this process's row of the board."""
    step, moves, seen = status["step"], status["moves"], status["seen"]
    worker = None
    try:
        running = worker = shared.worker(process, LIFELINE)

        def watch() -> None:
            step[0], moves[0], seen[0] = running.step, running.moves, time.monotonic()

        status["stage"] = READY
        os.read(start, 1)
        status["stage"] = RUNNING
        with np.errstate(all="ignore"):  # a broken plan may reduce anything
            running.run(watch)
        status["finished"] = time.monotonic()
        status["stage"] = DONE
    except Exception as error:
        step[0] = worker.step if worker else 0
        status["error"] = (str(error) or type(error).__name__).encode()[:_ERROR_BYTES]
    finally:
        os._exit(int(status["stage"][0] != DONE))
