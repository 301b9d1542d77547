"""Copies from a peer's private memory through the kernel, which saves the copy into a staging buffer."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from synth.runtime.transport import Action
from synth.runtime.transports.diagnosis import PeerError

_Stretch = ctypes.c_size_t * 2  # an iovec
_MOST_BYTES = 1 << 30  # of one read. The kernel stops short of 2 GiB


class PeerArray(NamedTuple):
    """An array in some process, known only by its address."""

    pid: int
    address: int
    itemsize: int

    def at(self, start: int) -> int:
        return self.address + start * self.itemsize


def copier(address: int, source: PeerArray, start: int, length: int) -> Action:
    """To an address in this process."""
    size = length * source.itemsize
    if source.pid == os.getpid():
        return partial(ctypes.memmove, address, source.at(start), size)
    parts = [(done, min(size - done, _MOST_BYTES)) for done in range(0, size, _MOST_BYTES)]
    reads = [(_Stretch(address + done, part), _Stretch(source.at(start) + done, part), part) for done, part in parts]

    def copy() -> None:
        for local, remote, part in reads:
            if _reader()(source.pid, local, 1, remote, 1, 0) != part:
                raise PeerError(f"cannot read the array of a rank that has left: {os.strerror(ctypes.get_errno())}")

    return copy


def can_read(pid: int, address: int) -> bool:
    """Where a process keeps its own pid. Many systems forbid such reads."""
    found = ctypes.c_int64()
    _reader()(pid, _Stretch(ctypes.addressof(found), 8), 1, _Stretch(address, 8), 1, 0)
    return found.value == pid


@cache
def _reader() -> Callable[..., int]:
    """Only Linux has it."""
    read, pointer, count = ctypes.CDLL(None, use_errno=True).process_vm_readv, ctypes.c_void_p, ctypes.c_ulong
    read.restype, read.argtypes = ctypes.c_ssize_t, (ctypes.c_int, pointer, count, pointer, count, count)
    return read
