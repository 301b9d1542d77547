"""A process group's calls on tensors in host memory: by gloo at first, and by plans where those are faster."""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from synth.errors import CheckError
from synth.runtime.adaptive.kinds import CallKind
from synth.runtime.adaptive.selector import Selector, Turn
from synth.runtime.adaptive.stated import Stated
from synth.runtime.backend.calls import TensorCall, on_flat_tensors
from synth.runtime.backend.work import QueuedWork
from synth.runtime.job import CallQueue, Job
from synth.runtime.operations import quiet_reducer
from synth.runtime.transport import Array, NoticeBoard, Reducer
from synth.runtime.transports.engine import Engine
from synth.runtime.transports.gloo import GlooBoard, disconnect, duration, open_gloo
from synth.runtime.transports.torch import TorchEngine

_PARTING_SECONDS = 5.0
_SHORT_FLOATS = torch.float16, torch.bfloat16


def group_of(gloo: Any, store: Store) -> Any:
    """Returns a plain process group over one of gloo's."""
    group = dist.ProcessGroup(store, gloo.rank(), gloo.size())
    group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, gloo)
    return group


class HostCalls:
    """gloo matches calls by their order. So those that wait their turn here have connections of their own."""

    name = "gloo"

    def __init__(self, store: Store, rank: int, job_ranks: Sequence[int], timeout: float, stated: Stated) -> None:
        self.rank, self.job_ranks, self._store, self._timeout = rank, job_ranks, store, timeout
        self.gloo, self._timed_gloo, ring = open_gloo(
            store, ["stock", "timed", "notices"], rank, len(job_ranks), timeout
        )
        self._timed, self._board = group_of(self._timed_gloo, store), GlooBoard(ring, job_ranks)
        self._board.on_failure += [partial(disconnect, each) for each in (self.gloo, self._timed_gloo)]
        self._queue, self._running = CallQueue(Job(self._board), "", "the group", True), threading.Lock()
        self._selector, self._process = Selector(self, stated), os.getpid()
        self._engines: list[TorchEngine] = []
        self._is_closed = False
        atexit.register(self.close)

    def serve(self, call: TensorCall, method: str, arguments: tuple[Any, ...]) -> QueuedWork | None:
        """Returns None for a call that should go straight to gloo."""
        # A plan adds in another order than gloo, and which of the two serves a call depends on timing.
        if not self._selector.is_active or (call.order_matters and torch.are_deterministic_algorithms_enabled()):
            return None
        if not (
            turn := self._selector.turn(CallKind.of(call.collective, call.size, call.root, call.reduction), call.size)
        ):
            return None
        work = partial(self._run, turn, call, method, arguments)
        if arguments[-1].asyncOp or self._queue.unfinished:
            return QueuedWork(list(call.outputs), self._queue.start(method, work))
        work()
        return QueuedWork(list(call.outputs))

    def after_earlier_calls(self, call: Callable[[], Any], results: list[torch.Tensor]) -> Any:
        """Makes a call to gloo whose work ends only once the calls that wait here have."""
        work = call()
        if not self._queue.unfinished:
            return work
        return QueuedWork(results, self._queue.start("barrier", lambda: work.wait() and None))

    def through_copy(self, call: Callable[[torch.Tensor], Any], tensor: torch.Tensor, is_async: bool) -> QueuedWork:
        """Makes an in-place call on a strided tensor. gloo ignores strides, and would differ from a plan."""
        work = call(dense := tensor.detach().contiguous())

        def copy_back() -> None:
            work.wait()
            with torch.inference_mode():
                tensor.copy_(dense)

        if is_async:
            return QueuedWork([tensor], self._queue.start("copy", copy_back))
        copy_back()
        return QueuedWork([tensor])

    def explain(self, error: BaseException) -> BaseException:
        """Returns an error that names the lost rank, if there is one. The other ranks then hear of it too."""
        if self._is_closed or not (cause := self._board.known_cause()):
            return error
        self._board.fail(cause)
        return dist.DistBackendError(f"synth: {cause}" + ("" if isinstance(error, CheckError) else f" ({error})"))

    def greatest(self, value: float) -> float:
        self._timed.allreduce(
            values := torch.tensor([value], dtype=torch.float64, device="cpu"), dist.ReduceOp.MAX
        ).wait()
        return float(values)

    def open_control(self) -> Engine:
        engine = self._open("control", NoticeBoard(self.job_ranks[self.rank]), math.inf, 1)
        self._board.on_loss.append(partial(engine.board.fail, "a rank has ended"))  # or a probe could hold calls up
        return engine

    def open_data(self, channels: int) -> Engine:
        self._engines.append(self._open(f"data {channels}", self._board, self._timeout, channels))
        return self._engines[-1]

    def fail(self, reason: str) -> None:
        self._board.fail(reason)

    def close(self) -> None:
        if self._is_closed or os.getpid() != self._process:
            return
        atexit.unregister(self.close)
        if hasattr(sys, "last_value") and self._queue.unfinished:
            self.fail(f"rank {self._board.rank} has ended with an error, in the midst of a call")
        self._queue.close(self._timeout)
        if self._selector.has_run_plans and not self._board.failure:
            # A connection that is closed with messages unread also drops what it has yet to deliver.
            with suppress(RuntimeError):
                self._timed.barrier(duration(_PARTING_SECONDS)).wait()
        self._is_closed = True
        self._selector.close()
        self._board.close()
        # The store may hold a port that the next group needs.
        self._board.on_failure.clear()
        self._board.on_loss.clear()
        self._engines.clear()
        del self._store, self._timed, self._timed_gloo

    def _open(self, name: str, board: NoticeBoard, timeout: float, channels: int) -> TorchEngine:
        return TorchEngine(
            PrefixStore(name, self._store), self.job_ranks, board, timeout, channels=channels,
            is_ending=lambda: self._is_closed or self._board.has_lost_a_rank(),
        )  # fmt: skip

    def _run(self, turn: Turn, call: TensorCall, method: str, arguments: tuple[Any, ...]) -> None:
        def by_gloo() -> None:
            with torch.inference_mode(call.outputs[0].is_inference()), torch.no_grad():
                getattr(self._timed, method)(*arguments).wait()

        with self._running:
            self._follow_timeout()
            try:
                by_plan = partial(on_flat_tensors, call, partial(self._by_plan, turn, call))
                self._selector.run(turn, by_gloo if turn.plan is None else by_plan)
            except (RuntimeError, CheckError) as error:
                raise self.explain(error) from None

    def _follow_timeout(self) -> None:
        """A program may have changed the group's."""
        if (timeout := self.gloo.options._timeout.total_seconds()) != self._timeout:
            self._timeout = timeout
            self._timed_gloo.set_timeout(duration(timeout))
            for engine in self._engines:
                engine.timeout = timeout

    def _by_plan(self, turn: Turn, call: TensorCall, result: torch.Tensor, source: torch.Tensor) -> None:
        from synth.runtime.adaptive.flat import run_plan

        # Floats of 16 bits travel as integers, since NumPy adds them slowly or not at all.
        seen = torch.uint8 if not call.op else torch.int16 if result.dtype in _SHORT_FLOATS else result.dtype
        taken, given = (each.detach().view(seen).numpy() for each in (result, source))
        run_plan(self._selector, turn, taken, given, _reducer(call.op, result.dtype), len(self.job_ranks))
        if call.op == "mean":
            result /= len(self.job_ranks)


@cache
def _reducer(op: str, dtype: torch.dtype) -> Reducer:
    if dtype not in _SHORT_FLOATS:
        return quiet_reducer(op or "sum")
    function = torch.mul if op == "prod" else torch.add

    def reducer(first: Array, second: Array, out: Array) -> None:
        one, other, result = (torch.from_numpy(each).view(dtype) for each in (first, second, out))
        function(one, other, out=result)

    return reducer
