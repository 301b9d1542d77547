"""The cores and the memory that this process may really use: its affinity, its control groups and its limits."""

import atexit
import gc
import math
import os
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_share: dict[str, int] = {}


def use_at_most(cores: int, memory: int) -> None:
    """For one of several processes that share the machine."""
    _share.update(cores=cores, memory=memory)


def end_with_parent() -> None:
    """A worker must not outlive a parent that was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for quota, period in (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
        counts.append(math.ceil(quota / period))
    return min(*counts, _share.get("cores", counts[0]))


def memory() -> int:
    """Bytes."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    sizes += [size for (size,) in (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))]
    return min(*sizes, _share.get("memory", sizes[0]))


def address_space() -> float:
    """The bytes that `ulimit -v` still leaves."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    with suppress(OSError):
        if limit != resource.RLIM_INFINITY:
            return limit - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return math.inf


def collect_rarely() -> None:
    """For a process of synth's own. Searching the imported modules for garbage takes a third of a short command."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextmanager
def without_collecting() -> Iterator[None]:
    """These steps make millions of small objects and little garbage, so the collector would double their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group from the process's own up to the root. Version 2 has no controller."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                for folder in (CGROUPS / controller / each for each in (own, *own.parents)):
                    with suppress(OSError, ValueError):  # "max" is no limit, and neither is -1
                        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
                        if numbers and min(numbers) > 0:
                            yield numbers
