"""Holds synth's DGX-1 allgather against the algorithms that SCCL published: `python -m benchmarks.frontier`.

SCCL gives an algorithm the time steps * alpha + rounds / chunks * bytes of a shard * beta (Cai et al., PPoPP 2021).
"""

import sys
from dataclasses import replace

import numpy as np

import synth
from synth.io.units import format_size, format_time

FRONTIER = ((1, 2, 2), (2, 2, 3), (3, 3, 4), (4, 3, 5), (5, 3, 6), (6, 3, 7))  # chunks, steps and rounds
ALPHA, BETA, WORK = 2e-6, 1 / 25e9, 20
SIZES = [480 * 4**power for power in range(1, 8)]  # every chunk count divides them


def main() -> None:
    dgx1, behind = synth.load_hardware("dgx1"), False
    costs, none = np.full(dgx1.link_count, ALPHA), np.zeros(dgx1.link_count)
    models = replace(dgx1, overhead=costs, latency=none), replace(dgx1, overhead=none, latency=costs)
    print(
        "| Size | SCCL's best | Its time | synth, a step as overhead | Found by | synth, a step as latency | Found by |"
    )
    print("|---" * 7 + "|")
    for size in SIZES:
        time, best = min((each[1] * ALPHA + each[2] / each[0] * size / 8 * BETA, each) for each in FRONTIER)
        found = [
            synth.synthesize(model, "allgather", size, gap=0, work_limit=WORK, time_limit=900).schedule
            for model in models
        ]
        cells = " | ".join(f"{each.time / time:.3f} | {each.stage}" for each in found)
        print(f"| {format_size(size)} | {best} | {format_time(time)} | {cells} |", flush=True)
        behind |= any(each.time > time * (1 + 1e-9) for each in found)
    sys.exit(behind)


if __name__ == "__main__":
    main()
