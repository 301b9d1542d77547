"""The memory that the processes of one machine share: a file with no name, which ends with its last user."""

import bisect
import mmap
import os
import sys
import weakref
from collections import deque
from typing import Any

import numpy as np

from synth import resources
from synth.errors import CheckError, InputError
from synth.io.units import format_size
from synth.runtime.transport import Array

MOST_PROCESSES = 256
_LEAST_HEAP = 64 << 20
_HUGE_PAGE = 2 << 20


def create_segment(processes: int) -> int:
    """A descriptor. Each process gets an equal heap, of which only the pages in use take memory."""
    if sys.platform != "linux":
        raise InputError("running over shared memory needs Linux: use the mpi or torch backend")
    descriptor = os.memfd_create("synth")
    os.fchmod(descriptor, 0o600)
    # Under `ulimit -v`, most of what is left must remain for the ranks' own libraries, threads and arrays.
    heap = max(min(resources.memory(), int(min(1 << 44, resources.address_space() / 3)) // processes), _LEAST_HEAP)
    while True:
        try:
            size = processes * (heap // _HUGE_PAGE * _HUGE_PAGE)
            os.ftruncate(descriptor, size)
            mmap.mmap(descriptor, size).close()
            return descriptor
        except OSError as error:
            if (heap := heap // 4) < _LEAST_HEAP:
                os.close(descriptor)
                raise CheckError(
                    f"rank 0 cannot get shared memory before step 0: {error.strerror}. "
                    f"The run needs to map {format_size(processes * _LEAST_HEAP)}: raise `ulimit -v` and `ulimit -f`"
                ) from None


class Segment:
    """One process's view. Offsets mean the same in all."""

    def __init__(self, descriptor: int, processes: int) -> None:
        self.descriptor, self._map = descriptor, mmap.mmap(descriptor, 0)
        self.bytes = np.frombuffer(self._map, np.uint8)
        self.address: int = self.bytes.ctypes.data
        self.processes, self.heap_bytes = processes, len(self._map) // processes

    def array(self, offset: int, length: int, dtype: Any) -> Array:
        return np.ndarray((length,), dtype, self._map, offset)

    def offset_of(self, array: Array) -> int:
        """Or -1, for an array that lies elsewhere."""
        if isinstance(array.base, np.ndarray) and array.base.base is None:  # quicker than asking for its address
            return -1
        offset: int = array.__array_interface__["data"][0] - self.address
        return offset if 0 <= offset < len(self._map) else -1

    def release(self, offset: int, length: int) -> None:
        self._map.madvise(mmap.MADV_REMOVE, offset, length)


class Heap:
    """A process's own part of the segment, in whole pages."""

    def __init__(self, segment: Segment, start: int, end: int) -> None:
        self._segment, self._free, self._owner = segment, [(start, end)], os.getpid()
        self._dropped = deque[tuple[int, int]]()  # the collector may drop an array at any moment

    def take(self, length: int) -> tuple[int, int]:
        while self._dropped:
            self._merge(*self._dropped.pop())
        length = max(1, -(-length // mmap.PAGESIZE)) * mmap.PAGESIZE
        for place, (start, end) in enumerate(self._free):
            if end - start >= length:
                self._free[place : place + 1] = [(start + length, end)] * (start + length < end)
                return start, start + length
        raise MemoryError(f"this rank's shared memory has no room for {format_size(length)} more")

    def empty(self, length: int, dtype: Any) -> Array:
        """Its pages go back to the system with its last view."""
        start, end = self.take(length * dtype.itemsize)
        # Through a memoryview, so that NumPy makes views refer to this array and not to the whole segment.
        block = np.frombuffer(self._segment.bytes[start:end].data, np.uint8)
        weakref.finalize(block, self._drop, start, end).atexit = False
        array: Array = block[: length * dtype.itemsize].view(dtype)
        return array

    def _drop(self, start: int, end: int) -> None:
        if os.getpid() == self._owner:  # a forked child must not empty its parent's arrays
            self._segment.release(start, end - start)
            self._dropped.append((start, end))

    def _merge(self, start: int, end: int) -> None:
        place = bisect.bisect(self._free, (start, end))
        if place < len(self._free) and self._free[place][0] == end:
            end = self._free.pop(place)[1]
        if place and self._free[place - 1][1] == start:
            place -= 1
            start = self._free.pop(place)[0]
        self._free.insert(place, (start, end))
