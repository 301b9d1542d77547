"""An engine on torch.distributed's sends and receives, for NumPy arrays and for flat tensors on any device.

Host memory goes over gloo, and a device's over the default group's backend. That half has never run on a GPU.
"""

import atexit
import ctypes
import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import product
from queue import Empty, Queue, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
import torch.distributed as dist

from synth.errors import CheckError, InputError
from synth.runtime.transport import Action, Array
from synth.runtime.transports.engine import CHANNELS, FIRST_DATA_TAG, timed_out

_ABORT_TAG = (1 << 31) - 1  # on which nothing is ever sent
_JOIN_SECONDS, _MOST_SECONDS = 600.0, 1e8
_MOST_DATA_SOCKETS = 256  # of a rank, unless it has more than half as many peers
_FOREVER = timedelta(seconds=_MOST_SECONDS)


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


class _Begun(NamedTuple):
    work: Any
    peer: int
    on_host: bool
    data: object  # which must live on


class TorchEngine:
    """gloo's work can only be waited for, so each queue that is watched has a thread."""

    most_tag = _ABORT_TAG - 1

    def __init__(self, timeout: float) -> None:
        self.rank, self.timeout = world_rank(), timeout
        self.size = dist.get_world_size()
        self.failure: str | None = None
        new_group = partial(dist.new_group, backend="gloo", timeout=_duration(max(timeout, _JOIN_SECONDS)))
        self._channels = min(max(_MOST_DATA_SOCKETS // 2 // self.size, 1), CHANNELS)
        self._control, *self._host = (new_group() for _ in range(1 + 2 * self._channels))
        self._devices = None if dist.get_backend() == "gloo" else dist.new_group(timeout=_duration(timeout))
        self._queues: dict[Hashable, SimpleQueue[tuple[Sequence[_Begun], Action] | None]] = {}
        self._threads: list[Thread] = []
        self._completed = Queue[Action]()  # a SimpleQueue can block for ever on a timeout of microseconds

    def send(self, peer: int, data: Array, tag: int) -> _Begun:
        return self._begin("send", peer, data, tag)

    def receive(self, peer: int, data: Array, tag: int) -> _Begun:
        return self._begin("recv", peer, data, tag)

    def wait(self, request: _Begun) -> None:
        """On a device only the current stream waits, and the group's watchdog keeps the time."""
        try:
            request.work.wait(*[_duration(self.timeout)] * request.on_host)
        except RuntimeError as error:
            self._fail(request.peer, error)

    def watch(self, requests: Sequence[_Begun], queue: Hashable, action: Action) -> None:
        if queue not in self._queues:
            self._queues[queue] = SimpleQueue()
            self._threads.append(Thread(target=self._serve, args=[self._queues[queue]], name="synth", daemon=True))
            self._threads[-1].start()
        self._queues[queue].put((requests, action))

    def completed(self, seconds: float) -> list[Action]:
        try:
            first = self._completed.get(timeout=min(seconds, _MOST_SECONDS))
        except Empty:
            return []
        return [first, *(self._completed.get() for _ in range(self._completed.qsize()))]

    def needs_order(self, dtype: Any) -> bool:
        return isinstance(dtype, TensorType) and dtype.device.type != "cpu"

    def empty(self, length: int, dtype: Any) -> Any:
        if isinstance(dtype, TensorType):
            return torch.empty(length, dtype=dtype.dtype, device=dtype.device)
        return np.empty(length, dtype)

    def abort(self) -> None:
        """A wait that times out closes a gloo group's connections, which wakes our threads and tells the peers."""
        for group, peer in product((self._control, *self._host), range(self.size)):
            with suppress(RuntimeError):
                if peer != self.rank:
                    group.recv([torch.empty(1)], peer, _ABORT_TAG).wait(_duration(0))
        self._end_threads()

    def close(self) -> None:
        self._end_threads()
        for group in filter(None, (self._control, *self._host, self._devices)):
            dist.destroy_process_group(group)

    def _begin(self, verb: str, peer: int, data: Any, tag: int) -> _Begun:
        wire = _bytes_of(data)
        # gloo sends once the receiver has said that it is ready. With a socket each way, that never waits behind data.
        host = self._host[2 * (tag % self._channels) + ((verb == "send") == (self.rank < peer))]
        group = self._control if tag < FIRST_DATA_TAG else host if wire.is_cpu else self._devices
        if group is None:
            raise InputError(f"gloo cannot send tensors on {wire.device}: make the default process group with nccl")
        try:
            return _Begun(getattr(group, verb)([wire], peer, tag), peer, wire.is_cpu, data)
        except RuntimeError as error:
            self._fail(peer, error)

    def _serve(self, queue: SimpleQueue[tuple[Sequence[_Begun], Action] | None]) -> None:
        while self._serve_one(queue.get()):
            pass

    def _serve_one(self, watched: tuple[Sequence[_Begun], Action] | None) -> bool:
        """The caller of `completed` keeps the time: a receive may be posted long before its message is due."""
        if watched is None:
            return False
        requests, action = watched
        for request in requests:
            try:
                request.work.wait(_FOREVER)
            except RuntimeError as error:
                action = partial(self._fail, request.peer, error)
                break
        self._completed.put(action)
        return True

    def _end_threads(self) -> None:
        """One that came back from gloo while Python exits would abort the process."""
        while self._queues:
            self._queues.popitem()[1].put(None)
        while self._threads:
            self._threads.pop().join(1.0)

    def _fail(self, peer: int, error: RuntimeError) -> NoReturn:
        if "timed out" in str(error).lower():
            raise timed_out(self, peer) from None
        self.failure = f"rank {self.rank} has lost rank {peer}: {error}"
        raise CheckError(self.failure) from None


def _bytes_of(data: Array | torch.Tensor) -> torch.Tensor:
    if isinstance(data, torch.Tensor):
        return data.view(torch.uint8)
    # By address, since torch warns of read-only arrays, which are only ever sent.
    return torch.frombuffer((ctypes.c_char * data.nbytes).from_address(data.ctypes.data), dtype=torch.uint8)


def _duration(seconds: float) -> timedelta:
    """To torch, less than a millisecond means no timeout."""
    return timedelta(seconds=min(max(seconds, 0.001), _MOST_SECONDS))
