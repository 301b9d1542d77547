"""The process between a launcher and the ranks: it forks them, watches them and compares their outputs.

It is a fresh interpreter, so the ranks inherit none of the caller's threads or modules, and NumPy is imported once.
"""

from __future__ import annotations

import json
import os
import pickle
import resource
import select
import signal
import sys
import time

import numpy as np

from synth.errors import CheckError
from synth.runtime.children import fork
from synth.runtime.inherited import shared_array
from synth.runtime.job import Job, SharedState
from synth.runtime.rank import DONE, LIFELINE, READY, RUNNING, STATUS, run_forked

_PATROL_SECONDS = 0.01
_SILENT_SECONDS = 0.3  # a process that only waits is seen more often than this
_MOST_SHOWN = 4


class Supervisor:
    def __init__(self, job: Job, timeout: float) -> None:
        self.job, self.timeout = job, timeout
        self.board = shared_array(job.process_count, STATUS)
        self.children: dict[int, int] = {}  # by process id

    def run(self) -> dict[str, float]:
        _allow_descriptors(2 * len(self.board) + 32)
        shared = self.job.shared_state()
        try:
            start = self._fork(shared)
            self._await(READY)
            began = time.monotonic()
            os.close(start)
            self._await(DONE)
        finally:
            self._end_children()
        return {"seconds": float(self.board["finished"].max() - began), "elements": shared.compare()}

    def _fork(self, shared: SharedState) -> int:
        """Return the descriptor whose closing starts them all."""
        waiting, start = os.pipe()
        for process in range(len(self.board)):
            try:
                child = fork()
            except OSError as error:
                raise CheckError(f"{self.job.describe(process)} cannot be started: {error.strerror}") from None
            if child == 0:
                os.close(start)
                os.close(sys.stdout.fileno())  # the launcher reads it until this supervisor ends
                run_forked(shared, process, self.board[process : process + 1], waiting)
            self.children[child] = process
        return start

    def _await(self, stage: int) -> None:
        progress, moved = -1, time.monotonic()
        while (self.board["stage"] < stage).any():
            if select.select([LIFELINE], [], [], _PATROL_SECONDS)[0]:
                raise CheckError("the launcher has gone")
            self._reap()
            if (latest := int(self.board["moves"].sum() + self.board["stage"].sum())) != progress:
                progress, moved = latest, time.monotonic()
            elif time.monotonic() - moved > self.timeout:
                raise CheckError(f"the run hangs: nothing moved for {self.timeout:g} s. {self._stuck(stage)}")

    def _reap(self) -> None:
        while self.children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            process, code = self.children.pop(ended[0]), os.waitstatus_to_exitcode(ended[1])
            if self.board["stage"][process] == DONE:
                continue
            if code < 0:
                raise CheckError(f"{self._where(process)} was killed by signal {-code} ({signal.strsignal(-code)})")
            raise CheckError(f"{self._where(process)} failed: {self.board['error'][process].decode(errors='replace')}")

    def _stuck(self, stage: int) -> str:
        """Name the processes that have stopped answering, ahead of those that wait."""
        behind = np.flatnonzero(self.board["stage"] < stage).tolist()
        silent = (time.monotonic() - self.board["seen"] > _SILENT_SECONDS).tolist()
        behind.sort(key=lambda process: not silent[process])
        notes = [f"{self._where(process)} {'does not answer' if silent[process] else 'waits'}" for process in behind]
        more = f"; and {len(notes) - _MOST_SHOWN} more" if len(notes) > _MOST_SHOWN else ""
        return "; ".join(notes[:_MOST_SHOWN]) + more

    def _where(self, process: int) -> str:
        if self.board["stage"][process] < RUNNING:
            return f"{self.job.describe(process)}, before step 0,"
        return self.job.describe(process, int(self.board["step"][process]))

    def _end_children(self) -> None:
        for child in self.children:
            os.kill(child, signal.SIGKILL)
        for child in self.children:
            os.waitpid(child, 0)


def _allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def main() -> None:
    """Take a job from the launcher's private pipe, and answer in JSON."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the caller ignores it, no exit status would be kept
    try:
        job, timeout = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return  # the launcher has gone
    try:
        answer = json.dumps(Supervisor(job, timeout).run())
    except CheckError as error:
        answer = json.dumps({"error": str(error)})
    except (MemoryError, OSError) as error:
        answer = json.dumps({"error": f"the run could not be set up: {error}"})
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if nobody listens
    print(answer, flush=True)


if __name__ == "__main__":
    main()
