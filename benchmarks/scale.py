"""CPU time and memory from 64 to 16,384 ranks: `python -m benchmarks.scale [RANKS ...]`."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import synth

HOSTS = (8, 32, 64, 129, 256, 512, 2048)
COLLECTIVES = ("allgather", "reducescatter", "alltoall", "allreduce")
FAULTS = (
    "drop node{}.nic3", "slow node{}.nic5 to 50%", "drop node{}.gpu2", "drop node{}.nic0", "slow node{}.nic6 to 25%"
)  # fmt: skip
DEAD_LINKS = ["drop 0 1", "drop 1000 1016", "drop 2500 2756"]


def row(hardware: str, ranks: int, faults: list[str], collectives: tuple[str, ...]) -> str:
    """The size is 4 MiB for each rank. A solve stops within 5% of its bound, or 10% for allreduce."""
    cells, work = dict.fromkeys(COLLECTIVES, ""), 2 if ranks < 256 else 30 if ranks < 4096 else 60
    for name in collectives:
        began, gap = time.process_time(), 10 if name == "allreduce" else 5
        fabric = synth.load_hardware(hardware, faults=faults)
        schedule = synth.synthesize(fabric, name, ranks << 22, gap=gap, work_limit=work, time_limit=600).schedule
        with tempfile.TemporaryDirectory() as folder:
            synth.save(schedule, Path(folder, "schedule.json"))
        cells[name] = f"{schedule.time / schedule.bound.seconds:.3f} in {time.process_time() - began:.1f} s"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| `{hardware}` | {ranks:,} | {len(faults)} | {' | '.join(cells.values())} | {peak:,.0f} |"


def main(wanted: list[int]) -> None:
    rows = [
        (f"dgx-h100:{hosts}", 8 * hosts, faults[:count], COLLECTIVES)
        for hosts in HOSTS
        for faults in [[line.format(hosts * (2 * place + 1) // 10) for place, line in enumerate(FAULTS)]]
        for count in (1, 5)
    ]
    rows.append(("torus:16x16x16", 4096, DEAD_LINKS, ("allgather", "reducescatter", "allreduce")))
    synth.synthesize("dgx1", "allgather", "1GiB", work_limit=0.01)  # so that compiling is not timed
    print(f"| Machine | Ranks | Faults | {' | '.join(COLLECTIVES)} | Peak MiB |\n|{'---|' * 8}")
    for each in (each for each in rows if each[1] in wanted or not wanted):
        with ProcessPoolExecutor(1) as process:  # with a peak of its own
            print(process.submit(row, *each).result(), flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])))
