"""Soak the communicator on shared memory: mixed calls with delays, random kills, and many ranks."""

import argparse
import ctypes
import gc
import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import synth

ROWS = (0, 1, 7, 300, 5000, 40_000)  # for each rank
MOST_GROWTH = 2 << 20  # room for the allocator's scatter
HANG_SECONDS = 10


def one_call(comm, kind, rows, dtype, shared, in_place, salt):
    """Returns the number of wrong elements."""
    size, rank = comm.size, comm.rank
    data = ((np.arange(size * rows) * 7 + np.arange(size)[:, None] * 131 + salt) % 1021).astype(dtype)
    x = comm.empty(size * rows, dtype) if shared else np.empty(size * rows, dtype)
    x[:], own, counts = data[rank], slice(rank * rows, (rank + 1) * rows), [rows // (p + 1) for p in range(size)]
    whole, part = (x, x[own]) if in_place else (None, None)
    ring = [(peer, (peer + 1) % size) for peer in range(size)]
    found, expected = (
        lambda: (comm.allreduce(x, out=whole), data.sum(0)),
        lambda: (comm.reduce(x, "max", out=whole), None if rank else data.max(0)),
        lambda: (comm.broadcast(x, out=whole), data[0]),
        lambda: (comm.allgather(x[own], out=whole), data.reshape(size, size, rows)[range(size), range(size)].ravel()),
        lambda: (comm.reducescatter(x, out=part), data.sum(0)[own]),
        lambda: (comm.scatter(x, out=part), data[0, own]),
        lambda: (comm.alltoall(x, out=whole), data[:, own].ravel()),
        lambda: (comm.permute(x, ring, out=whole), data[rank - 1]),
        lambda: (
            comm.gather(x[: counts[rank]], counts=counts),
            None if rank else np.concatenate([data[peer, :count] for peer, count in enumerate(counts)]),
        ),
        lambda: (comm.barrier(), None),
    )[kind]()
    return int(np.sum(found != expected))


def resident_bytes():
    """Without the free memory that glibc keeps, which swings by megabytes."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def mixed_calls(comm, calls, rows):
    """The second half makes the first's calls again on new data, so it has nothing to prepare and must not grow."""
    groups, wrong = (comm, comm.split(comm.rank % 2)), 0
    for call in range(calls):
        if call in (0, calls // 2):
            common, own = np.random.default_rng(0), np.random.default_rng([1, comm.rank])
            before = resident_bytes(), sys.getallocatedblocks()
        if own.random() < 0.1:
            time.sleep(0.15 if own.random() < 0.005 else own.exponential(0.001))
        group, dtype = groups[common.integers(2)], ("int32", "float64")[common.integers(2)]
        shared = own.random() < common.choice([0, 0.5, 1])
        wrong += one_call(group, common.integers(10), int(common.choice(rows)), dtype, shared, own.random() < 0.3, call)
    return wrong, resident_bytes() - before[0], sys.getallocatedblocks() - before[1]


def soak(calls, ranks=4, rows=ROWS):
    wrong, growth, objects = zip(*synth.launch(mixed_calls, ranks, calls, rows), strict=True)
    return {
        "calls": calls,
        "wrong_elements": sum(wrong),
        "most_growth_bytes": max(growth),
        "most_new_objects": max(objects),
    }


def until_killed(comm, pipe):
    x = comm.empty(100_000)
    x[:] = 0
    processes = comm.allgather(os.getpid())
    comm.allreduce(x, out=x)
    if comm.rank == 0:
        os.write(pipe, processes.tobytes())
    while True:
        comm.allreduce(x, out=x)
        comm.allgather(comm.rank)


def one_kill(random, ranks):
    """Kill a rank or the launcher. Returns the seconds until all have ended, or None if they do not."""
    reader, writer = os.pipe()
    if (launcher := os.fork()) == 0:
        try:
            synth.launch(until_killed, ranks, writer)
        finally:
            os._exit(1)
    os.close(writer)
    processes = [launcher, *np.frombuffer(os.read(reader, 8 * ranks), np.int64).tolist()]
    assert len(processes) == ranks + 1, "the job did not start"
    time.sleep(random.uniform(0, 0.03))
    os.kill(int(random.choice(processes)), signal.SIGKILL)
    began = time.monotonic()
    ended = select.select([reader], [], [], HANG_SECONDS)[0]  # each of them holds the pipe open
    seconds = time.monotonic() - began
    for process in [] if ended else processes:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    os.waitpid(launcher, 0)
    os.close(reader)
    return seconds if ended else None


def kills(count, ranks=4):
    """The segment has no name, so it can leak only through a process that lives on, or a descriptor."""
    random, before = np.random.default_rng(2), len(list(Path("/proc/self/fd").iterdir()))
    times = [one_kill(random, ranks) for _ in range(count)]
    leaked = len(list(Path("/proc/self/fd").iterdir())) - before
    slowest = max(filter(None, times), default=None)
    return {"kills": count, "hangs": times.count(None), "leaked_descriptors": leaked, "slowest_end_seconds": slowest}


def wide_allreduce(comm):
    wrong, seconds = 0, {}
    for length in (1, 1 << 17):
        x, expected = np.arange(length) + comm.rank, comm.size * np.arange(length) + sum(range(comm.size))
        for _ in range(2):  # the first finds the plan
            comm.barrier()
            began = time.monotonic()
            wrong += int((comm.allreduce(x) != expected).sum())
            seconds[x.nbytes] = time.monotonic() - began
    return wrong, seconds


def wide(ranks):
    wrong, seconds = zip(*synth.launch(wide_allreduce, ranks), strict=True)
    slowest = {size: max(each[size] for each in seconds) for size in seconds[0]}
    return {"ranks": ranks, "wrong_elements": sum(wrong), "seconds_by_bytes": slowest}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("calls", 10_000), ("kills", 100), ("ranks", 64)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}; 0 leaves this part out")
    arguments, failed = parser.parse_args(), False
    for part, count in ((soak, arguments.calls), (kills, arguments.kills), (wide, arguments.ranks)):
        if count:
            print(json.dumps(found := part(count)), flush=True)
            failed |= any(map(found.get, ("wrong_elements", "hangs", "leaked_descriptors")))
            failed |= found.get("most_growth_bytes", 0) > MOST_GROWTH
    sys.exit(failed)


if __name__ == "__main__":
    main()
