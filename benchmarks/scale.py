"""Time and memory from 64 to 16,384 ranks: `python -m benchmarks.scale [RANKS ...]`, on a quiet machine."""

import sys

from benchmarks.solve import Case, measure

HOSTS = (8, 32, 64, 129, 256, 512, 2048)
COLLECTIVES = ("allgather", "reducescatter", "alltoall", "allreduce")
FAULTS = (
    "drop node{}.nic3",
    "slow node{}.nic5 to 50%",
    "drop node{}.gpu2",
    "drop node{}.nic0",
    "slow node{}.nic6 to 25%",
)
DEAD_LINKS = ("drop 0 1", "drop 1000 1016", "drop 2500 2756")


def row(label: str, hardware: str, ranks: int, faults: list[str], collectives: tuple[str, ...]) -> None:
    """The size is 4 MiB for each rank. A solve stops within 5% of its bound, or 10% for allreduce."""
    cells, peak = dict.fromkeys(COLLECTIVES, ""), 0.0
    for name in collectives:
        limits = (
            "--time-limit",
            "10" if ranks < 256 else "30" if ranks < 4096 else "60",
            "--gap",
            "10" if name == "allreduce" else "5",
        )
        options = (*limits, *(word for line in faults for word in ("--fault", line)))
        report, seconds, memory = measure(Case(label, hardware, name, f"{4 * ranks}MiB", options))
        cells[name], peak = (
            f"{report['predicted_time'] / report['lower_bound']:.3f} in {seconds:.1f} s",
            max(peak, memory),
        )
    print(f"| {label} | {ranks:,} | {len(faults)} | {' | '.join(cells.values())} | {peak:,.0f} |", flush=True)


def main(wanted: list[int]) -> None:
    measure(Case("so that compiling is not timed", "dgx1", "allgather", options=("--work-limit", "0.1")))
    print(f"| Machine | Ranks | Faults | {' | '.join(COLLECTIVES)} | Peak MiB |\n|{'---|' * 8}")
    for hosts in (hosts for hosts in HOSTS if 8 * hosts in wanted or not wanted):
        for count in (1, 5):
            faults = [line.format(hosts * (2 * place + 1) // 10) for place, line in enumerate(FAULTS[:count])]
            row("`dgx-h100`", f"dgx-h100:{hosts}", 8 * hosts, faults, COLLECTIVES)
    if 4096 in wanted or not wanted:
        row("16x16x16 torus", "torus:16x16x16", 4096, list(DEAD_LINKS), ("allgather", "reducescatter", "allreduce"))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])))
