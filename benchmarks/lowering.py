"""Prints the simulated times of exports beside their schedules' link times: `python -m benchmarks.lowering`."""

import tempfile
from pathlib import Path

import synth
from benchmarks.machines import boxes
from synth.model.hardware.flat import from_flat

SIZE, SECONDS = "1GiB", 10


def main() -> None:
    dead = from_flat(boxes(3, dead_nics=1), "boxes")
    machines = {"DGX-1": "dgx1", "2 DGX A100": "dgx-a100:2", "3 nodes, a dead NIC": dead}
    print("| Machine | Collective | Target | Schedule | Self-timed | With local costs | Under jitter | Blocks |")
    print("|---" * 8 + "|")
    for label, machine in machines.items():
        for collective in ("allgather", "allreduce", "alltoall"):
            best = synth.synthesize(machine, collective, SIZE, time_limit=SECONDS).schedule.time
            for target in ("msccl", "mscclpp"):
                schedule = synth.synthesize(machine, collective, SIZE, time_limit=SECONDS, target=target).schedule
                with tempfile.TemporaryDirectory() as folder:
                    written = synth.export(schedule, target, Path(folder, "plan"))
                times = (schedule.time, *vars(written.times).values())
                ratios = " | ".join(f"{time / best:.2f}" for time in times)
                print(f"| {label} | {collective} | {target} | {ratios} | {written.blocks} |", flush=True)


if __name__ == "__main__":
    main()
