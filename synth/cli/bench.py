"""`synth bench`."""

from argparse import ArgumentParser, Namespace

import numpy as np

from synth import resources
from synth.api.communicator import connect, launch
from synth.cli.output import Report
from synth.errors import CheckError, InputError
from synth.io.arguments import unused
from synth.io.units import parse_size, size_ladder
from synth.model.collective.standard import standard
from synth.runtime.comm.bench import bench
from synth.runtime.run_options import check_memory, checked_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("collective", metavar="COLLECTIVE", nargs="?", default="allreduce", help="one of the eight (default allreduce)")
    add("-n", "--ranks", type=int, metavar="N", help="processes to start for shm (default: one per core)")
    add("--backend", default="shm", choices=("shm", "mpi", "torch"), help="mpi under mpiexec, torch under torchrun")
    add("--min-size", default="8", metavar="BYTES", help="the first size (default 8); each is 8 times the last")
    add("--max-size", default="16MiB", metavar="BYTES", help="the last size (default 16MiB)")
    add("--dtype", default="float32", metavar="TYPE", help="the element type (default float32)")
    add("--op", default="sum", metavar="OP", help="the reduction, as for `synth run` (default sum)")
    add("--shared", action="store_true", help="use arrays that the communicator allocates")
    add("--hardware", metavar="HARDWARE", help="the model to synthesize plans for")
    add("--plans", metavar="FOLDER", help="a folder from `synth tune`")


def execute(arguments: Namespace) -> Report:
    name, largest = standard(arguments.collective, 1, 1).name, parse_size(arguments.max_size)
    sizes = size_ladder(parse_size(arguments.min_size), largest, 8)
    _, dtype, op = checked_options(1, None, arguments.dtype, arguments.op, 1.0)
    unused({"--op": op != "sum" and "reduce" not in name}, f"{name} reduces nothing")
    question = name, sizes, np.dtype(dtype), op, arguments.shared
    source = {"hardware": arguments.hardware, "plans": arguments.plans}
    if arguments.backend == "shm":
        ranks = max(2, resources.cores()) if arguments.ranks is None else arguments.ranks
        check_memory(3 * largest * ranks)
        rows = launch(bench, ranks, *question, **source)[0]
    elif arguments.ranks is not None:
        raise InputError(f"the {arguments.backend} backend's own launcher starts the ranks: drop --ranks")
    else:
        comm = connect(arguments.backend, **source)
        arguments.silent = comm.rank > 0
        ranks, rows = comm.size, bench(comm, *question)
    lines = [
        f"{name} of {dtype} on {ranks} ranks over {arguments.backend}, measured",
        f"{'size (B)':>12} {'time (us)':>12} {'algbw (GB/s)':>13} {'busbw (GB/s)':>13} {'wrong':>8}",
        *(
            f"{n:>12} {t * 1e6:>12.2f} {alg / 1e9:>13.3f} {bus / 1e9:>13.3f} {wrong:>8}"
            for n, t, alg, bus, wrong in rows
        ),
    ]
    if any(row.wrong for row in rows):
        raise CheckError("\n".join(["some elements are wrong", *lines]))
    data = {"collective": name, "ranks": ranks, "backend": arguments.backend, "dtype": dtype, "op": op}
    return Report(data | {"measured": [row._asdict() for row in rows]}, "\n".join(lines))
