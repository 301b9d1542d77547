"""Run a device program on one process a rank, and compare each call's outputs with NumPy's."""

from __future__ import annotations

import numpy as np

from synth.gpu.device.cells import Cells
from synth.gpu.device.job import DeviceJob
from synth.gpu.device.program import DeviceProgram
from synth.gpu.device.strands import unroll
from synth.runtime.launch import DEFAULT_TIMEOUT, REFERENCE_BYTES, RunResult, check_memory, checked_options, launch


def run_program(
    program: DeviceProgram,
    *,
    size: int | None = None,
    dtype: str = "float32",
    op: str = "sum",
    timeout: float = DEFAULT_TIMEOUT,
) -> RunResult:
    """Raise CheckError on a wrong element, a dead process, or `timeout` seconds in which no process moves.

    `size` is in bytes, as for the collective. It is rounded down to equal tiles, but never to empty ones.
    The result's seconds and elements cover all the calls. A run sees one interleaving, so it may miss a race.
    """
    ranks = program.collective.rank_count
    elements, dtype, op = checked_options(ranks, size, dtype, op, timeout)
    strands, counters = unroll(program)
    cells = Cells(program)
    lengths = [len(cells.whole(*key)) for key in cells.shards]
    cell_length, item_bytes = max(1, elements // max(lengths)), np.dtype(dtype).itemsize
    shard = program.chunks_per_shard * program.tiles
    each_call = sum(lengths) * item_bytes + program.collective.shard_count * shard * 8
    check_memory(cell_length * (cells.count * item_bytes + len(program.calls) * each_call + shard * REFERENCE_BYTES))
    seconds, compared = launch(DeviceJob(cells, strands, counters, cell_length, dtype, op), timeout)
    return RunResult(seconds, ranks, ranks, max(lengths) * cell_length * item_bytes, compared, dtype, op)
