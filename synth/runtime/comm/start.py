"""How a program gets its communicator."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from synth.errors import InputError
from synth.io.arguments import whole_number
from synth.io.documents import brief
from synth.model.hardware.fabric import Fabric
from synth.runtime.comm.communicator import Communicator
from synth.runtime.comm.launcher import run_ranks
from synth.runtime.comm.plans import PlanSource
from synth.runtime.transport import Transport
from synth.runtime.transports.engines import check_backend, check_timeout, open_engine
from synth.runtime.transports.messages import MessageTransport
from synth.runtime.transports.segment import MOST_PROCESSES, Segment
from synth.runtime.transports.shared_memory import join_world

T = TypeVar("T")
_PLACE = "SYNTH_PLACE"  # in a launched command's environment: its rank, the number of ranks, and the segment
_TIMEOUT = 600.0


def launch(
    function: Callable[..., T], ranks: int, *args: Any, hardware: str | Path | Fabric | None = None,
    plans: str | Path | None = None, timeout: float = _TIMEOUT,
) -> list[T]:  # fmt: skip
    """Call `function(communicator, *args)` in one forked process a rank, and return the results by rank."""
    if not callable(function):
        raise InputError(f"launch takes a function and then the number of ranks, and {brief(function)} is no function")
    check_timeout(timeout)
    ranks = whole_number("the number of ranks", ranks, 1, MOST_PROCESSES)
    source = PlanSource.of(ranks, hardware, plans)

    def work(rank: int, segment: Segment) -> T:
        return function(Communicator(join_world(segment, rank, timeout), source), *args)

    return run_ranks(work, ranks)


def launch_command(command: Sequence[str], ranks: int) -> None:
    """Run a program once a rank. Each gets its communicator from `connect`."""
    whole_number("the number of ranks", ranks, 1, MOST_PROCESSES)

    def work(rank: int, segment: Segment) -> NoReturn:
        os.set_inheritable(segment.descriptor, True)
        os.execvpe(command[0], list(command), os.environ | {_PLACE: f"{rank} {ranks} {segment.descriptor}"})

    run_ranks(work, ranks)


def connect(
    backend: str = "shm", *, hardware: str | Path | Fabric | None = None, plans: str | Path | None = None,
    timeout: float = _TIMEOUT,
) -> Communicator:  # fmt: skip
    """The communicator of all ranks that `synth launch`, `mpiexec` or `torchrun` started."""
    transport = open_transport(backend, timeout)
    return Communicator(transport, PlanSource.of(transport.size, hardware, plans))


def open_transport(backend: str, timeout: float) -> Transport:
    check_backend(backend)
    if backend != "shm":
        return MessageTransport(open_engine(backend, timeout))
    check_timeout(timeout)
    # Taken from the environment, so that neither a second call nor a child process joins as the same rank.
    if (place := os.environ.pop(_PLACE, None)) is None:
        raise InputError("no ranks to join: start the program with `synth launch -n RANKS`, and connect once")
    rank, ranks, segment = map(int, place.split())
    os.set_inheritable(segment, False)
    return join_world(Segment(segment, ranks), rank, timeout)
