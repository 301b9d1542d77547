"""When each process of a run turned to each of its steps."""

import time
from collections.abc import Callable

import numpy as np

from synth.arrays import Ints
from synth.runtime.launcher import shared_array

END = -1  # in place of a step: the process has finished, or its part of the log is full


class StepLog:
    def __init__(self, processes: int, most_steps: int) -> None:
        self.room = most_steps // processes + 1  # entries for each process
        self._table = shared_array(processes * self.room * 2, np.dtype(np.int64)).reshape(processes, self.room, 2)

    def writer(self, process: int) -> Callable[[int], None]:
        rows, count, last = self._table[process], 0, END
        rows[...] = 0  # touch its pages before the clock starts

        def note(step: int) -> None:
            nonlocal count, last
            if step != last and count < self.room:
                rows[count] = END if count == self.room - 1 else step, time.monotonic_ns()
                count, last = count + 1, step

        return note

    def entries(self) -> list[Ints]:
        """By process, rows of a step and the nanosecond at which it was taken up. The last row's step is END."""
        return [rows[rows[:, 1] > 0] for rows in self._table]
