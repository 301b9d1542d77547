"""An engine on torch.distributed's sends and receives, for NumPy arrays and for flat tensors on any device.

Host memory goes over gloo, and a device's over the default group's backend. That half has never run on a GPU.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import os
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from queue import Empty, Queue, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from synth.errors import CheckError, InputError
from synth.runtime.transport import Action, Array, NoticeBoard
from synth.runtime.transports.engine import CHANNELS, DEFAULT_TIMEOUT, FIRST_DATA_TAG, timed_out
from synth.runtime.transports.gloo import ABORT_TAG, FOREVER, MOST_SECONDS, GlooBoard, disconnect, duration, open_gloo

_MOST_DATA_SOCKETS = 256  # of a rank, unless it has more than half as many peers
_JOIN_SECONDS, _THREAD_SECONDS = 600.0, 2.0
_opened = itertools.count()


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


def open_world(timeout: float | None) -> TorchEngine:
    rank, size, group = world_rank(), dist.get_world_size(), cast(Any, dist.group.WORLD)
    if timeout is None:
        options = (getattr(group._get_backend(device), "options", None) for device in group._device_types)
        timeout = max((each._timeout.total_seconds() for each in options if each), default=DEFAULT_TIMEOUT)
    store = PrefixStore(f"synth {next(_opened)}", dist.distributed_c10d._get_default_store())
    devices = dist.new_group(timeout=duration(timeout)) if "nccl" in dist.get_backend() else None
    board = GlooBoard(open_gloo(store, ["notices"], rank, size, max(timeout, _JOIN_SECONDS))[0], range(size))
    engine = TorchEngine(store, range(size), board, timeout, devices)
    process = os.getpid()

    @atexit.register
    def part() -> None:
        if os.getpid() == process:
            board.on_exit()
            board.close()
            engine.close()

    return engine


class _Begun(NamedTuple):
    work: Any
    peer: int
    on_host: bool
    data: object  # which must live on


class TorchEngine:
    """gloo's work can only be waited for, so each queue that is watched has a thread."""

    most_tag, allows_threads, sends_tensors = ABORT_TAG - 1, True, True

    def __init__(
        self, store: Store, job_ranks: Sequence[int], board: NoticeBoard, timeout: float, devices: Any = None,
        channels: int = CHANNELS, is_ending: Callable[[], bool] | None = None,
    ) -> None:  # fmt: skip
        """`devices` is a group of the whole job, for tensors that are not on the host."""
        self._store, self.job_ranks, self.timeout, self._devices = store, job_ranks, timeout, devices
        self.board = board
        self.rank, self.size = job_ranks.index(board.rank), len(job_ranks)
        self._channels = min(max(_MOST_DATA_SOCKETS // 2 // self.size, 1), channels)
        names = list(map(str, range(1 + 2 * self._channels))) if self.size > 1 else []
        self._connections = open_gloo(store, names, self.rank, self.size, _JOIN_SECONDS, is_ending)
        self._groups: list[TorchEngine] = []
        self._queues: dict[Hashable, SimpleQueue[tuple[Sequence[_Begun], Action] | None]] = {}
        self._threads: list[Thread] = []
        self._completed = Queue[Action]()  # a SimpleQueue can block for ever on a timeout of microseconds
        board.on_failure.append(self._abort)

    def group(self, members: Sequence[int]) -> TorchEngine:
        store = PrefixStore(f"group {len(self._groups)} of {members[0]}", self._store)
        ranks = [self.job_ranks[member] for member in members]
        self._groups.append(TorchEngine(store, ranks, self.board, self.timeout, self._devices))
        return self._groups[-1]

    def send(self, peer: int, data: Array, tag: int) -> _Begun:
        return self._begin("send", peer, data, tag)

    def receive(self, peer: int, data: Array, tag: int) -> _Begun:
        return self._begin("recv", peer, data, tag)

    def wait(self, request: _Begun) -> None:
        """On a device only the current stream waits, and the group's watchdog keeps the time."""
        began = time.monotonic()
        try:
            request.work.wait(*[duration(self.timeout)] * request.on_host)
        except RuntimeError:
            if time.monotonic() - began > self.timeout - 0.002:  # gloo counts whole milliseconds
                raise timed_out(self, request.peer) from None
            self._fail(request.peer)

    def watch(self, requests: Sequence[_Begun], queue: Hashable, action: Action) -> None:
        if queue not in self._queues:
            self._queues[queue] = SimpleQueue()
            self._threads.append(Thread(target=self._serve, args=[self._queues[queue]], name="synth", daemon=True))
            self._threads[-1].start()
        self._queues[queue].put((requests, action))

    def completed(self, seconds: float) -> list[Action]:
        try:
            first = self._completed.get(timeout=min(seconds, MOST_SECONDS))
        except Empty:
            return []
        return [first, *(self._completed.get() for _ in range(self._completed.qsize()))]

    def needs_order(self, dtype: Any) -> bool:
        return isinstance(dtype, TensorType) and dtype.device.type != "cpu"

    def empty(self, length: int, dtype: Any) -> Any:
        if isinstance(dtype, TensorType):
            return torch.empty(length, dtype=dtype.dtype, device=dtype.device)
        return np.empty(length, dtype)

    def close(self) -> None:
        for group in self._groups:
            group.close()
        self._end_threads()

    def _abort(self) -> None:
        for group in self._connections:
            disconnect(group)
        # gloo never wakes a thread that waits for a message of which a part has travelled.
        self._completed.put(self._give_up)

    def _begin(self, verb: str, peer: int, data: Any, tag: int) -> _Begun:
        wire = _bytes_of(data)
        # gloo sends once the receiver has said that it is ready. With a socket each way, that never waits behind data.
        number = 1 + 2 * (tag % self._channels) + ((verb == "send") == (self.rank < peer))
        group = self._connections[number * (tag >= FIRST_DATA_TAG)] if wire.is_cpu else self._devices
        if group is None:
            raise InputError(f"gloo cannot send tensors on {wire.device}: make the default process group with nccl")
        try:
            work = getattr(group, verb)([wire], peer if wire.is_cpu else self.job_ranks[peer], tag)
        except RuntimeError:
            self._fail(peer)
        return _Begun(work, peer, wire.is_cpu, data)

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
                request.work.wait(FOREVER)
            except RuntimeError:
                action = partial(self._fail, request.peer)
                break
        self._completed.put(action)
        return True

    def _end_threads(self) -> None:
        """One that came back from gloo while Python exits would abort the process."""
        while self._queues:
            self._queues.popitem()[1].put(None)
        deadline = time.monotonic() + _THREAD_SECONDS
        while self._threads:
            self._threads.pop().join(max(deadline - time.monotonic(), 0))

    def _fail(self, peer: int) -> NoReturn:
        self.board.fail(self.board.cause(self.job_ranks[peer]))
        self._give_up()

    def _give_up(self) -> NoReturn:
        raise CheckError(self.board.failure) from None


def _bytes_of(data: Array | torch.Tensor) -> torch.Tensor:
    if isinstance(data, torch.Tensor):
        return data.view(torch.uint8)
    # By address, since torch warns of read-only arrays, which are only ever sent.
    return torch.frombuffer((ctypes.c_char * data.nbytes).from_address(data.ctypes.data), dtype=torch.uint8)
