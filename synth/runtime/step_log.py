"""When each process of a run turned to each of its steps, kept in a file that they all map."""

from __future__ import annotations

import mmap
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from synth.arrays import Ints

END = -1  # in place of a step: the process has finished, or its part of the log is full


@dataclass(frozen=True)
class StepLog:
    descriptor: int  # inherited by the processes
    processes: int
    room: int  # entries for each process

    def _table(self) -> Ints:
        return np.frombuffer(mmap.mmap(self.descriptor, 0), np.int64).reshape(self.processes, self.room, 2)

    def writer(self, process: int) -> Callable[[int], None]:
        rows, count, last = self._table()[process], 0, END
        rows[...] = 0  # touch its pages before the clock starts

        def note(step: int) -> None:
            nonlocal count, last
            if step != last and count < self.room:
                rows[count] = END if count == self.room - 1 else step, time.monotonic_ns()
                count, last = count + 1, step

        return note

    def entries(self) -> list[Ints]:
        """By process, rows of a step and the nanosecond at which it was taken up. The last row's step is END."""
        return [rows[rows[:, 1] > 0] for rows in self._table()]


@contextmanager
def open_step_log(processes: int, most_steps: int) -> Iterator[StepLog]:
    room = most_steps // processes + 1
    with tempfile.TemporaryFile() as file:
        file.truncate(processes * room * 2 * np.dtype(np.int64).itemsize)
        yield StepLog(file.fileno(), processes, room)
