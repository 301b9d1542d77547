"""Times a collective at a ladder of sizes and counts wrong elements, as nccl-tests does."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from synth.model.collective.standard import ROOTED, bus_factor, standard
from synth.runtime.comm.communicator import Communicator
from synth.runtime.reference import Sample, poison
from synth.runtime.transport import Array

_BATCH_SECONDS, _MOST_CALLS = 0.03, 5000


class Measurement(NamedTuple):
    size: int  # bytes, rounded down to equal shards
    seconds: float
    algorithm_bandwidth: float
    bus_bandwidth: float
    wrong: int  # elements, over all ranks


def bench(
    comm: Communicator, name: str, sizes: Sequence[int], dtype: np.dtype[Any], op: str, shared: bool
) -> list[Measurement]:
    """With `shared`, on arrays from `Communicator.empty`."""
    shards = round(standard(name, comm.size, 1).largest_weight)
    lengths = dict.fromkeys(max(1, size // dtype.itemsize // shards) for size in sizes)
    return [_measure(comm, name, length, length * shards * dtype.itemsize, dtype, op, shared) for length in lengths]


def seconds_per_call(call: Callable[[], object], slowest: Callable[[float], float], batches: int = 5) -> float:
    """The median of several batches. `slowest` gives the greatest of a number over all ranks, and so joins them."""

    def batch(calls: int) -> float:
        slowest(0.0)
        began = time.perf_counter()
        for _ in range(calls):
            call()
        return slowest(time.perf_counter() - began) / calls

    batch(2)
    calls = int(min(max(_BATCH_SECONDS / batch(3), 2), _MOST_CALLS))
    return float(np.median([batch(calls) for _ in range(batches)]))


def _measure(
    comm: Communicator, name: str, length: int, size: int, dtype: np.dtype[Any], op: str, shared: bool
) -> Measurement:
    collective, empty = standard(name, comm.size, size), comm.empty if shared else np.empty
    gives, needs = (collective.shards_by_rank(side) for side in (collective.sources, collective.sinks))
    # Each shard repeats a short pattern, so that a rank need not hold every other's input to know the result.
    period = min(length, 4099)
    sample = Sample(collective, np.full(collective.shard_count, period), (gives.lengths * period).tolist(), dtype, op)
    x: Array = empty(length * int(gives.lengths.max()), dtype)
    out: Array = poison(empty(length * len(needs[comm.rank]), dtype))
    for place, pattern in enumerate(sample.inputs[comm.rank].reshape(-1, period)):
        x[place * length : (place + 1) * length] = np.resize(pattern, length)
    options: dict[str, Any] = {"op": op} if collective.source_counts.max() > 1 else {}
    options |= {"counts": [length] * comm.size} if name == "scatter" else {}
    call = partial(getattr(comm, name), x, **options, out=out if len(out) or name not in ROOTED else None)
    seconds = seconds_per_call(call, lambda own: float(comm.allreduce(np.float64(own), "max")))
    poison(out)
    call()
    wrong = 0
    for shard, found in zip(needs[comm.rank].tolist(), out.reshape(-1, length), strict=True):
        whole = length // period * period
        parts = found[:whole].reshape(-1, period), np.append(found[whole:], found[length - whole : period])
        wrong += int(
            (~sample.matches(parts[0], shard)).sum() + (~sample.matches(parts[1], shard))[: length - whole].sum()
        )
    rate = size / seconds
    return Measurement(size, seconds, rate, rate * bus_factor(collective), int(comm.allreduce(np.int64(wrong))))
