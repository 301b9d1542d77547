"""Counters in shared memory, for processes forked after they are made."""

from __future__ import annotations

import fcntl
import os
import tempfile
from contextlib import suppress

import numpy as np

from synth.gpu.device.program import Signal, Wait
from synth.gpu.device.strands import Strand, users
from synth.runtime.inherited import shared_array


class SharedCounters:
    """A counter that several ranks use is changed under a lock on one byte of a file.

    The lock orders memory on any CPU, and dies with its holder.
    """

    def __init__(self, strands: list[Strand], values: list[int], rank_count: int) -> None:
        shared = shared_array(len(values), np.dtype(np.int64))
        shared[:] = values
        self._values = shared.data
        self._waiters, signallers = (
            {counter: {strands[strand].rank for strand in found} for counter, found in users(strands, kind).items()}
            for kind in (Wait, Signal)
        )
        self.remote = {c for c, ranks in self._waiters.items() if len(ranks | signallers.get(c, set())) > 1}
        with tempfile.TemporaryFile() as locks:
            self._locks = os.dup(locks.fileno())
        self.pipes = [os.pipe() for _ in range(rank_count)]
        for _, writing in self.pipes:
            os.set_blocking(writing, False)

    def signal(self, counter: int, rank: int) -> None:
        """Add one, and wake the other ranks that may wait for it."""
        self._add(counter, 1)
        for waiter in self._waiters.get(counter, ()):
            if waiter != rank:
                with suppress(BlockingIOError):  # a full pipe wakes its reader as well
                    os.write(self.pipes[waiter][1], b"!")

    def is_raised(self, counter: int) -> bool:
        """A hint: another rank may take it first."""
        return self._values[counter] > 0

    def take(self, counter: int) -> bool:
        return self.is_raised(counter) and self._add(counter, -1)

    def _add(self, counter: int, change: int) -> bool:
        if locked := counter in self.remote:
            fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, counter)
        if allowed := change > 0 or self._values[counter] > 0:
            self._values[counter] += change
        if locked:
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, counter)
        return allowed
