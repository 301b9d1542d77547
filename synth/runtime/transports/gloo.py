"""gloo's connections, opened from a store, and the notices that a job's ranks pass round a ring of them."""

from __future__ import annotations

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from synth.errors import CheckError
from synth.runtime.transport import Action, Notice, NoticeBoard

ABORT_TAG = (1 << 31) - 1  # on which nothing is ever sent
MOST_SECONDS = 1e8
FOREVER = timedelta(seconds=MOST_SECONDS)
_NOTICE_BYTES = 1 << 16
_CHECK_SECONDS, _CAUSE_SECONDS, _ARRIVAL_SECONDS = 0.5, 2.0, 0.02


def duration(seconds: float) -> timedelta:
    """To torch, less than a millisecond means no timeout."""
    return timedelta(seconds=min(max(seconds, 0.001), MOST_SECONDS))


def open_gloo(
    store: Store, names: Sequence[str], rank: int, size: int, timeout: float,
    is_ending: Callable[[], bool] | None = None,
) -> list[Any]:  # fmt: skip
    """Opens a connection between every two ranks for each name. Each takes many round trips, so all go at once.

    A caller that runs beside the program passes `is_ending`, since a rank may then end instead of connecting.
    """
    groups = {name: futures.Future[Any]() for name in names}

    def open_one(name: str) -> None:
        try:
            if is_ending and is_ending():  # the store may have ended too
                raise CheckError("a rank has ended")
            own = PrefixStore(name, cast(Any, store).clone())  # a client serves one request at a time
            if is_ending:
                _wait_for_all(own, size, is_ending)
            groups[name].set_result(dist.ProcessGroupGloo(own, rank, size, duration(timeout)))
        except Exception as error:
            groups[name].set_exception(error)

    # An executor takes no work once the main thread has ended, and holds up the exit until its work is done.
    threads = [threading.Thread(target=open_one, args=[name], name="synth", daemon=True) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [group.result() for group in groups.values()]


def _wait_for_all(store: Store, size: int, is_ending: Callable[[], bool]) -> None:
    """gloo waits out its timeout for a rank that never connects. So either all ranks go on from here, or none."""
    if store.add("arrived", 1) == size:
        store.compare_set("verdict", "", "connect")
    while not store.check(["verdict"]):
        if is_ending():
            store.compare_set("verdict", "", "give up")
        time.sleep(_ARRIVAL_SECONDS)
    if store.get("verdict") != b"connect":
        raise CheckError("a rank has ended")


def disconnect(group: Any) -> None:
    """A wait that times out closes all of a group's connections, which wakes our threads and tells the peers."""
    for peer in range(group.size()):
        with suppress(RuntimeError):
            if peer != group.rank():
                group.recv([torch.empty(1)], peer, ABORT_TAG).wait(duration(0))


class GlooBoard(NoticeBoard):
    """Each rank hears from the one before it. A lost rank's successor notices, and tells all the others."""

    def __init__(self, ring: Any, job_ranks: Sequence[int]) -> None:
        """`ring` is a group of gloo's that nothing else uses."""
        super().__init__(job_ranks[ring.rank()])
        self._ring, self._size, self._job_ranks = ring, ring.size(), job_ranks
        self.on_loss: list[Action] = []  # each is called once, soon after a rank is lost or has ended
        self._notices: dict[int, Notice] = {}
        self._sends = deque[Any](maxlen=4 * self._size + 64)  # they must live until they have left
        self._news, self._closed = threading.Condition(), threading.Event()
        self._threads = [
            threading.Thread(target=target, name="synth", daemon=True) for target in (self._listen, self._watch)
        ]
        for thread in self._threads:
            thread.start()

    def post(self, notice: Notice) -> None:
        self._pass_on(self.rank, notice)

    def notices(self) -> dict[int, Notice]:
        with self._news:
            return dict(self._notices)

    def has_lost_a_rank(self) -> bool:
        return any(notice.get("gone") for notice in self.notices().values())

    def cause(self, peer: int) -> str:
        return self.known_cause(peer) or f"rank {peer} is lost"

    def known_cause(self, peer: int | None = None) -> str | None:
        """Waits briefly to hear why a connection broke. Most often its peer only gave up because of another."""

        def known() -> str | None:
            notices = self._notices
            told = (notice["failure"] for notice in notices.values() if "failure" in notice)
            gone = sorted((rank for rank in notices if notices[rank].get("gone")), key=lambda rank: rank != peer)
            lost = (f"rank {rank} {notices[rank]['gone']}" for rank in gone)
            return self.failure or next(told, None) or next(lost, None)

        with self._news:
            return self._news.wait_for(known, _CAUSE_SECONDS)

    def close(self) -> None:
        """A thread that came back from gloo while Python exits would abort the process."""
        if self._closed.is_set():
            return
        self.post(self.notices().get(self.rank, {}) | {"gone": "has ended"})
        with suppress(RuntimeError, IndexError):
            self._sends.pop().wait(duration(1.0))
        self._closed.set()
        disconnect(self._ring)
        for thread in self._threads:
            thread.join(1.0)

    def _pass_on(self, origin: int, notice: Notice) -> None:
        with self._news, suppress(RuntimeError):  # the next rank may be gone
            self._notices[origin] = notice
            self._news.notify_all()
            data = bytearray(json.dumps([origin, notice]).encode())
            if (
                self._job_ranks[following := (self._ring.rank() + 1) % self._size] != origin
                and len(data) < _NOTICE_BYTES
            ):
                self._sends.append(self._ring.send([torch.frombuffer(data, dtype=torch.uint8)], following, 0))

    def _listen(self) -> None:
        before = (self._ring.rank() - 1) % self._size
        try:
            while self._size > 1:
                data = bytearray(_NOTICE_BYTES)
                self._ring.recv([torch.frombuffer(data, dtype=torch.uint8)], before, 0).wait(FOREVER)
                self._pass_on(*json.loads(data.rstrip(b"\0")))
        except RuntimeError:
            if not self._closed.is_set():
                lost = self._job_ranks[before]
                self._pass_on(lost, {"gone": "is lost"} | self.notices().get(lost, {}))

    def _watch(self) -> None:
        """gloo's own waits cannot be interrupted, except by closing their connections."""
        while not self._closed.wait(_CHECK_SECONDS):
            while self.on_loss and self.has_lost_a_rank():
                self.on_loss.pop()()
            try:
                self.on_long_wait()
            except CheckError as error:
                self.fail(str(error))
