"""What all the communicators of one process share: the calls that each has made, and how the process ends."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent import futures
from itertools import product
from queue import SimpleQueue
from typing import Any, Generic, NoReturn, TypeVar

from synth.errors import CheckError
from synth.runtime.transport import Notice, NoticeBoard

T = TypeVar("T")


class Handle(Generic[T]):
    """A call that was made with `async_op=True`."""

    def __init__(self, calls: CallQueue, name: str) -> None:
        self._calls, self._call, self.future = calls, (calls.made, name), futures.Future[T]()

    def wait(self) -> T:
        """Returns what the blocking call returns, or raises what it raises."""
        calls = self._calls
        calls.awaited = self._call
        try:
            return self.future.result()
        finally:
            calls.awaited = None
            if self.future.done():
                calls.unheard.pop(self.future, None)

    def error(self) -> Any:
        """Returns the error of a call that has ended, which the caller must then pass on."""
        self._calls.unheard.pop(self.future, None)
        return self.future.exception()

    def is_completed(self) -> bool:
        return self.future.done()


class CallQueue:
    """The calls of one communicator. Each has a thread of its own, since ranks may begin theirs in any order."""

    def __init__(self, job: Job, name: str, among: str, allows_threads: bool) -> None:
        """`name` is the same on all its ranks, and on no other communicator's."""
        self.job, self.name, self.among, self._allows_threads = job, name, among, allows_threads
        self.made = 0
        self.awaited: tuple[int, str] | None = None  # the number and name of the call at which the program stands
        self.unfinished = deque[futures.Future[Any]]()
        self.unheard: dict[futures.Future[Any], BaseException] = {}  # errors that have not reached the program
        self._queued = SimpleQueue[tuple[futures.Future[Any], Callable[[], object]] | None]()
        self._thread = threading.Thread(target=self._serve, name="synth", daemon=True)
        job.queues.append(self)

    def start(self, name: str, call: Callable[[], T]) -> Handle[T]:
        handle = Handle[T](self, name)
        self.unfinished.append(handle.future)
        if not self._allows_threads:
            self.awaited = self.made, name
            self._run(handle.future, call)
            self.awaited = None
            return handle
        self._queued.put((handle.future, call))
        if not self._thread.ident:
            self._thread.start()
        return handle

    def finish(self, seconds: float | None = None) -> None:
        futures.wait(self.unfinished.copy(), seconds)

    def close(self, seconds: float) -> None:
        """Its thread ends after the calls that were made."""
        self._queued.put(None)
        if self._thread.ident:
            self._thread.join(seconds)

    def _serve(self) -> None:
        while queued := self._queued.get():
            self._run(*queued)
            del queued  # which holds the caller's buffers

    def _run(self, future: futures.Future[Any], call: Callable[[], object]) -> None:
        try:
            result = call()
        except BaseException as error:
            self.unheard[future] = error
            self.unfinished.popleft()
            future.set_exception(error)
        else:
            self.unfinished.popleft()
            future.set_result(result)


class Job:
    """Finds ranks that wait for each other in different communicators, or for a rank that has ended.

    A rank that waits for long posts where its program stands, and how many calls it has made on each communicator. No
    call ends before all its ranks have made it, so a circle of such notices is a deadlock however old they are.
    """

    def __init__(self, board: NoticeBoard) -> None:
        self.queues: list[CallQueue] = []
        self.on_failure: list[Callable[[BaseException], None]] = []
        self._board, self._process = board, os.getpid()
        self._posted: Notice | None = None
        self._lock, self._has_ended = threading.Lock(), False
        board.on_long_wait = self._check

    def finish(self) -> None:
        """Waits for the calls that nobody waited for, and raises the first error that nobody heard."""
        self._has_ended = True
        if len(self.queues) > 1:
            with self._lock:
                self._board.post(self._notice(None))
        for queue in self.queues:
            queue.finish()
        for queue in self.queues:
            for error in queue.unheard.values():
                raise CheckError(f"a call that was never waited for has failed: {error}") from error

    def end_with_process(self) -> None:
        """Python tells its exit handlers nothing of the exit status, so `sys.exit` is made to."""
        leave = sys.exit

        def noting_status(status: Any = None) -> NoReturn:
            self._board.exits_with_error = bool(status)
            leave(status)

        sys.exit, self._board.on_exit = noting_status, self._at_exit

    def _at_exit(self) -> None:
        if os.getpid() != self._process or self._has_ended:
            return
        if (self._board.exits_with_error or hasattr(sys, "last_value")) and any(
            queue.unfinished for queue in self.queues
        ):
            self._board.fail(f"rank {self._board.rank} has ended with an error, in the midst of a call")
            for queue in self.queues:
                queue.finish(0.5)
            return
        try:
            self.finish()
        except CheckError as error:
            print(f"synth: check failed: {error}", file=sys.stderr, flush=True)
            # C's exit handlers run after Python has closed the program's files, and this one sets the status.
            system = ctypes.CDLL(None)
            system["__cxa_atexit"](system["_exit"], ctypes.c_void_p(1), None)

    def _check(self) -> None:
        with self._lock:
            waits = next(((queue, call) for queue in self.queues if (call := queue.awaited)), None)
            if waits and len(self.queues) > 1 and self._posted != (notice := self._notice(waits)):
                self._board.post(notice)
                self._posted = notice
            notices = self._board.notices()
        for notice in notices.values():
            if "failure" in notice:
                raise CheckError(notice["failure"])
        for queue, (rank, notice) in product(self.queues, notices.items()):
            if notice.get("ended") and notice["made"].get(queue.name, queue.made) < queue.made:
                raise CheckError(f"rank {rank} has ended, and rank {self._board.rank} waits for it among {queue.among}")
        if waits and (circle := _circle(self._board.rank, notices)):
            accounts = (f"rank {rank} calls {notices[rank]['calls']}" for rank in sorted(circle))
            raise CheckError(f"ranks wait for each other: {'; '.join(accounts)}")

    def _notice(self, waits: tuple[CallQueue, tuple[int, str]] | None) -> Notice:
        # Another thread of the program could make the call that a peer waits for, even while the calls are counted.
        is_alone = not any(map(_may_call, threading.enumerate()))
        notice: Notice = {"made": {queue.name: queue.made for queue in self.queues}, "ended": self._has_ended}
        if waits and is_alone:
            queue, (number, name) = waits
            notice |= {"waits": [queue.name, number], "calls": f"{name} among {queue.among}"}
        return notice


def _circle(first: int, notices: dict[int, Notice]) -> list[int]:
    """Returns ranks of which each waits for a call that the next has not made, if there are any through the first."""
    waiting = {rank: notice for rank, notice in notices.items() if "waits" in notice}
    paths = {first: [first]} if first in waiting else {}
    reached = list(paths)
    for rank in reached:
        name, number = waiting[rank]["waits"]
        for other in (other for other, notice in waiting.items() if notice["made"].get(name, number) < number):
            if other == first:
                return paths[rank]
            if other not in paths:
                paths[other] = [*paths[rank], other]
                reached.append(other)
    return []


def _may_call(thread: threading.Thread) -> bool:
    """Libraries' own threads, which only watch or feed a queue, are daemons with a name or a class of their own."""
    is_unnamed = type(thread) is threading.Thread and thread.name.startswith("Thread-")
    return thread is not threading.main_thread() and (is_unnamed or not thread.daemon)
