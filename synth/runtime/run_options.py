"""The options that every run takes, and its result."""

import math
from dataclasses import dataclass

from synth import resources
from synth.errors import InputError
from synth.io.units import format_size
from synth.runtime.operations import REDUCERS, element_type, operation_named
from synth.runtime.transports.segment import MOST_PROCESSES

DEFAULT_SIZE = 1 << 20
DEFAULT_TIMEOUT = 10.0
REFERENCE_BYTES = 40  # for each element of the longest shard: NumPy's temporary arrays


@dataclass(frozen=True)
class RunResult:
    seconds: float  # measured on this machine's CPUs, from a common start to the last process's end
    ranks: int
    processes: int  # the ranks, and the switches that reduce or multicast
    bytes: int  # in the largest input or output of any rank
    elements: int  # compared with NumPy's, over all ranks
    dtype: str
    op: str


def checked_options(processes: int, size: int | None, dtype: str, op: str, timeout: float) -> tuple[int, str, str]:
    """The size in elements, and the proper names of the element type and the operation."""
    element = element_type(dtype)
    dtype, op = element.name, operation_named(op, element, REDUCERS)
    size, item_bytes = DEFAULT_SIZE if size is None else size, element.itemsize
    check_processes(processes)
    if size < item_bytes:
        raise InputError(f"a size of {size} bytes holds no element: use at least {item_bytes}")
    if not 0 < timeout < math.inf:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")
    check_memory(size)
    return size // item_bytes, dtype, op


def check_processes(needed: int) -> None:
    if needed > MOST_PROCESSES:
        raise InputError(
            f"this plan needs at least {needed:,} processes, and a run starts at most {MOST_PROCESSES}: "
            "`synth verify` checks it without running it"
        )


def check_memory(needed: float) -> None:
    installed = resources.memory()
    if needed > installed:
        raise InputError(
            f"this run needs at least {format_size(needed)} of memory, and may use only {format_size(installed)}: "
            "use a smaller size"
        )
