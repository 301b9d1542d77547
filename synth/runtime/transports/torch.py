"""An engine on torch.distributed's sends and receives, for NumPy arrays and for flat tensors on any device.

Host memory goes over gloo, and a device's over the default group's backend. That half has never run on a GPU.
"""

import atexit
import ctypes
import os
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

from synth.errors import CheckError, InputError
from synth.runtime.transport import Action, Array

_DATA, _TRADE = 0, 1  # tags. NCCL ignores them, and carries only data
_JOIN_SECONDS, _MOST_SECONDS = 600.0, 1e8


class TensorType(NamedTuple):
    """What the interpreter takes as the element type of tensors."""

    dtype: torch.dtype
    device: torch.device

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize


def world_rank() -> int:
    """Makes the default group if the program has not."""
    if not dist.is_initialized():
        if missing := [name for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT") if name not in os.environ]:
            raise InputError(
                f"no ranks to join, as {missing[0]} is not set: start the program with torchrun, "
                "or call torch.distributed.init_process_group first"
            )
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return dist.get_rank()


class TorchEngine:
    def __init__(self, timeout: float) -> None:
        self.rank, self.timeout = world_rank(), timeout
        self.size = dist.get_world_size()
        self.failure: str | None = None
        self._host = dist.new_group(backend="gloo", timeout=_duration(max(timeout, _JOIN_SECONDS)))
        self._devices = None if dist.get_backend() == "gloo" else dist.new_group(timeout=_duration(timeout))

    def send(self, peer: int, data: Array) -> Action:
        return self._begin(dist.isend, peer, data, _DATA)

    def receive(self, peer: int, data: Array) -> Action:
        return self._begin(dist.irecv, peer, data, _DATA)

    def empty(self, length: int, dtype: Any) -> Any:
        if isinstance(dtype, TensorType):
            return torch.empty(length, dtype=dtype.dtype, device=dtype.device)
        return np.empty(length, dtype)

    def trade(self, data: bytes, to: int, source: int, length: int) -> bytes:
        heard = np.empty(length, np.uint8)
        received = self._begin(dist.irecv, source, heard, _TRADE)
        sent = self._begin(dist.isend, to, np.frombuffer(data, np.uint8), _TRADE)
        received()
        sent()
        return heard.tobytes()

    def close(self) -> None:
        for group in filter(None, (self._host, self._devices)):
            dist.destroy_process_group(group)

    def _begin(self, start: Callable[..., Any], peer: int, data: Any, tag: int) -> Action:
        wire = _bytes_of(data)
        group = self._host if wire.is_cpu else self._devices
        if group is None:
            raise InputError(f"gloo cannot send tensors on {wire.device}: make the default process group with nccl")
        return partial(self._wait, self._guarded(peer, start, wire, peer, group, tag), peer, wire.is_cpu, data)

    def _wait(self, work: Any, peer: int, on_host: bool, data: object) -> None:
        """On a device only the current stream waits, and the group's watchdog keeps the time. `data` must live on."""
        self._guarded(peer, work.wait, *[_duration(self.timeout)] * on_host)

    def _guarded(self, peer: int, function: Callable[..., Any], *given: object) -> Any:
        try:
            return function(*given)
        except RuntimeError as error:
            late = "timed out" in str(error).lower()
            what = f"has waited {self.timeout:g} s for rank {peer}" if late else f"has lost rank {peer}: {error}"
            self.failure = f"rank {self.rank} {what}"
            raise CheckError(self.failure) from None


def _bytes_of(data: Array | torch.Tensor) -> torch.Tensor:
    if isinstance(data, torch.Tensor):
        return data.view(torch.uint8)
    # By address, since torch warns of read-only arrays, which are only ever sent.
    return torch.frombuffer((ctypes.c_char * data.nbytes).from_address(data.ctypes.data), dtype=torch.uint8)


def _duration(seconds: float) -> timedelta:
    """To torch, less than a millisecond means no timeout."""
    return timedelta(seconds=min(max(seconds, 0.001), _MOST_SECONDS))
