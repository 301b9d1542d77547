"""Measures this machine's shared memory, or the links of an MPI job, and gives a model of it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from synth.arrays import Ragged
from synth.cost.calibration.calibrate import Calibration
from synth.cost.calibration.curve import Curve
from synth.cost.calibration.fit import Fit, fit_line
from synth.errors import InputError
from synth.model.collective.standard import standard
from synth.model.hardware.load import fabric_of
from synth.program.plan.lower import lower
from synth.runtime.run import run_plan
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule, Transfers
from synth.schedule.symmetry import Symmetry

_SIZES = (8, 512, 1 << 15, 1 << 20, 1 << 22, 1 << 24)
_SMALL_MESSAGES = 200

# The seconds for each of so many messages of so many bytes: sent one after another, or (if true) to and fro.
Timer = Callable[[int, int, bool], float]


def probe_shared_memory(ranks: int) -> Calibration:
    """Times two processes of the executor, and takes every pair of ranks to be alike."""
    fit = _measure("shared memory", "inside the host", _time_executor)
    node = {"gpus": ranks, "switches": {"name": "memory", "gpus": _half_route(fit)}}
    return Calibration(fabric_of({"name": "this-machine", "nodes": node}, "the probe"), (fit,))


def probe_mpi() -> Calibration | None:
    """Times one pair in each host, and each host against the next. None on every rank but the first."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise InputError("probing an MPI job needs mpi4py and an MPI library: install the `mpi` extra") from None
    world = MPI.COMM_WORLD
    if world.size < 2:
        raise InputError("there is one MPI rank: start the probe with mpiexec -n 2 or more")
    names = world.allgather(MPI.Get_processor_name())
    hosts = {name: [rank for rank, own in enumerate(names) if own == name] for name in names}
    if [rank for ranks in hosts.values() for rank in ranks] != list(range(world.size)):
        raise InputError("the ranks of a host are not consecutive: launch them host by host")
    firsts, fits, nodes = [ranks[0] for ranks in hosts.values()], [], []
    for place, (name, ranks) in enumerate(hosts.items()):
        node: dict[str, Any] = {"names": [name], "gpus": len(ranks)}
        if len(ranks) > 1:
            fits.append(_measure(name, "inside the host", _mpi_timer(world, ranks[0], ranks[1])))
            node["switches"] = {"name": "memory", "gpus": _half_route(fits[-1])}
        if len(hosts) > 1:
            fits.append(
                _measure(name, "to the next host", _mpi_timer(world, ranks[0], firsts[(place + 1) % len(hosts)]))
            )
            node["nics"] = {"count": 1, **_half_route(fits[-1])}
        nodes.append(node)
    return None if world.rank else Calibration(fabric_of({"name": "mpi-job", "nodes": nodes}, "the probe"), tuple(fits))


def _half_route(fit: Fit) -> dict[str, float]:
    return {"bandwidth": fit.bandwidth, "overhead": min(fit.overhead, 0.04), "latency": min(fit.latency / 2, 0.04)}


def _measure(origin: str, links: str, timer: Timer) -> Fit:
    sizes = np.array(_SIZES, float)
    seconds = np.array([timer(size, _SMALL_MESSAGES + 1 if size < 1 << 20 else 11, True) for size in _SIZES])
    line = fit_line(Curve(origin, "one message", sizes, seconds), anchor=_SIZES[0])
    overhead = min(timer(_SIZES[0], 10 * _SMALL_MESSAGES, False), line.fixed)
    return Fit(origin, links, line.rate, overhead, line.fixed - overhead, line.at(sizes) / seconds - 1)


def _time_executor(size: int, messages: int, to_and_fro: bool) -> float:
    """A broadcast between two ranks: of one chunk that goes back and forth, or of many in a row."""
    pair = fabric_of({"ranks": ["a", "b"], "links": [{"src": "a", "dst": "b", "bandwidth": 1e15}]}, "the probe")
    step = np.arange(messages)
    src, chunks = (step % 2, 1) if to_and_fro else (0 * step, messages)
    transfers = Transfers(
        src, 1 - src, Ragged.from_rows([()] * messages), Ragged(np.arange(messages + 1), step % chunks),
        np.zeros(messages, bool), step.astype(float),
    )  # fmt: skip
    collective = standard("broadcast", 2, size * chunks)
    schedule = Schedule(pair, collective, chunks, transfers, Symmetry.none(2), 0.0, Bound(0.0, ""), "probe")
    plan = lower(schedule)
    return min(run_plan(plan, size=size * chunks).seconds for _ in range(2)) / messages  # the less disturbed


def _mpi_timer(world: Any, first: int, second: int) -> Timer:
    def timer(size: int, messages: int, to_and_fro: bool) -> float:
        buffer, best = np.zeros(size, np.uint8), np.inf
        messages = messages // 10 | 1  # of many short bursts, some are not interrupted even on a busy machine
        for _ in range(30):
            world.Barrier()
            began = time.perf_counter()
            for step in range(messages + 1 if world.rank in (first, second) else 0):
                # The last message comes back, so that the first rank sees them all arrive.
                sender, receiver = (second, first) if step == messages or (to_and_fro and step % 2) else (first, second)
                if world.rank == sender:
                    world.Send(buffer, receiver)
                else:
                    world.Recv(buffer, sender)
            best = min(best, (time.perf_counter() - began) / (messages + 1))
        return float(world.bcast(best, first))

    return timer
