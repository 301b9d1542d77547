"""Runs a study's independent jobs on local processes, or on any `concurrent.futures` executor."""

from __future__ import annotations

import logging
import math
import signal
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

from synth import resources
from synth.errors import InputError
from synth.io.documents import brief
from synth.solve.budget import Budget

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_PROCESSES = 64
_MOST_LOSSES = 3  # of one job: after so many, it is the job that kills its workers
_RESUME = "Run the study again: it keeps what its output holds"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workers:
    executor: Executor | str | None = None  # a string is the address of a Dask scheduler, and None is this machine
    cores: int | None = None  # the most to use on this machine

    def __post_init__(self) -> None:
        if not isinstance(self.executor, Executor | str | None):
            raise InputError(
                f"the executor is {brief(self.executor)}: pass a concurrent.futures executor, such as a Dask "
                "client's get_executor(), or the address of a Dask scheduler"
            )

    @property
    def width(self) -> float:
        """How many jobs may run at once. An executor is handed them all."""
        return min(resources.cores(), self.cores or math.inf, MOST_PROCESSES) if self.executor is None else math.inf

    def run(
        self, items: Sequence[Item], job_for: Callable[[Item], Callable[[], Result]], budget: Budget, noun: str
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its job's result, as they finish. A job whose worker is lost is run again.

        `job_for` is called in this process, as the item's turn comes. The job may be a closure, and may run
        elsewhere. `budget` only announces an overrun, for which `noun` names the items.
        """
        processes = int(min(self.width, len(items)))
        if not items or (self.executor is None and processes == 1):
            for item in budget.paced(items, noun):
                yield item, job_for(item)()
            return

        import cloudpickle

        waiting, running, jobs, losses = deque(range(len(items))), dict[Future[Any], int](), {}, Counter[int]()
        with ExitStack() as stack:
            executor = self._open(processes, stack)
            stack.callback(lambda: [future.cancel() for future in running])
            while waiting or running:
                while waiting and len(running) < processes:
                    if (index := waiting.popleft()) not in jobs:
                        jobs[index] = cloudpickle.dumps(job_for(items[index]))
                    running[_submit(executor, jobs[index])] = index
                done = wait(running, return_when=FIRST_COMPLETED).done
                if self.executor is None and any(map(_is_lost, done)):
                    done = wait(running).done  # a pool that loses one process fails all its jobs
                    processes = max(processes // 2, 1)  # the usual cause is a lack of memory
                    _log.warning("a worker was lost, so its work starts again, on %d at a time", processes)
                    executor = self._open(processes, stack)
                finished = sorted(
                    ((running.pop(future), future) for future in done), key=lambda each: _is_lost(each[1])
                )
                for index, future in finished:
                    if _is_lost(future):
                        losses[index] += 1
                        if losses[index] == _MOST_LOSSES:
                            raise InputError(f"one of the {noun} lost its worker {_MOST_LOSSES} times. {_RESUME}")
                        waiting.appendleft(index)
                        continue
                    result, warnings = future.result()
                    for warning in warnings:
                        _log.warning(warning)
                    del jobs[index]
                    yield items[index], result

    def _open(self, processes: int, stack: ExitStack) -> Executor:
        if isinstance(self.executor, Executor):
            return self.executor
        if self.executor is not None:
            return _dask(self.executor, stack)
        # Unlike multiprocessing, loky does not import the caller's script again, which may have no guard for that.
        from loky import ProcessPoolExecutor

        threads = max(min(resources.cores(), self.cores or resources.cores()) // processes, 1)
        share = threads, resources.memory() // processes
        pool: Executor = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=share)
        stack.callback(pool.shutdown, kill_workers=True)  # type: ignore[call-arg]
        return pool


def _dask(address: str, stack: ExitStack) -> Executor:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a Dask scheduler needs Dask: pip install 'synth[dask]'") from None
    try:
        client = stack.enter_context(Client(address, set_as_default=False, timeout=10))
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {brief(address)} ({error}): give the address that `dask scheduler` prints"
        ) from None
    if not client.nthreads():
        _log.warning("the Dask scheduler has no worker yet, so the study waits for one")
    executor: Executor = client.get_executor(pure=False)
    return executor


def _submit(executor: Executor, job: bytes) -> Future[Any]:
    try:
        return executor.submit(_run_job, job)
    except BrokenExecutor as error:
        failed = Future[Any]()
        failed.set_exception(error)
        return failed


def _is_lost(future: Future[Any]) -> bool:
    """Dask runs a lost job again by itself, and raises KilledWorker when it gives up."""
    return (
        future.cancelled()
        or isinstance(error := future.exception(), BrokenExecutor)
        or (type(error).__name__ == "KilledWorker")
    )


def _start_worker(cores: int, memory: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the study, which then ends its workers
    resources.use_at_most(cores, memory)
    resources.end_with_parent()
    resources.collect_rarely()


def _run_job(job: bytes) -> tuple[Any, list[str]]:
    """The result, and the warnings that nobody would hear in this process."""
    import cloudpickle

    heard, log = BufferingHandler(1000), logging.getLogger("synth")
    if not log.hasHandlers():
        log.addHandler(heard)
    try:
        return cloudpickle.loads(job)(), [record.getMessage() for record in heard.buffer]
    finally:
        log.removeHandler(heard)
