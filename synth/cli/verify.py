"""`synth verify`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from synth.api.files import check, load
from synth.api.hardware import load_hardware
from synth.cli import options
from synth.cli.output import Report, counted, table
from synth.errors import InputError

if TYPE_CHECKING:
    from synth.gpu.loaded import RuntimeFile


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.FILE_HELP)
    options.add_target(parser)
    options.add_root(parser)
    parser.add_argument("--hardware", help="also time a runtime's file on this model, at --size")
    parser.add_argument("--size", metavar="BYTES", help=options.SIZE_HELP)


def execute(arguments: Namespace) -> Report:
    from synth.cli.figures import schedule_report
    from synth.program.plan.plan import Plan
    from synth.schedule.schedule import Schedule

    subject = load(arguments.file, target=arguments.target, root=arguments.root)
    if not isinstance(subject, Schedule | Plan):
        return _runtime_file(subject, arguments)
    if arguments.hardware or arguments.size:
        raise InputError("--hardware and --size time a runtime's file: drop them")
    check(subject)
    if isinstance(subject, Schedule):
        return schedule_report(subject, {"kind": "schedule", "verified": True}, {})
    name, ranks, steps = subject.collective.name, subject.collective.rank_count, subject.step_count
    data = {"kind": "plan", "verified": True, "collective": name, "ranks": ranks, "steps": steps}
    rows = {
        "plan": f"{counted(subject.chunks_per_shard, 'chunk')} per shard, {counted(steps, 'step')}",
        "verified": "the right result, and no deadlock, race or unwritten read in any interleaving",
    }
    return Report(data, table(f"{name} on {counted(ranks, 'rank')}", rows))


def _runtime_file(file: RuntimeFile, arguments: Namespace) -> Report:
    from synth.cli.figures import lowered_times
    from synth.gpu import files
    from synth.io.units import format_size, parse_size

    if bool(arguments.hardware) != bool(arguments.size):
        raise InputError("give --hardware and --size together")
    remarks, sizes = files.check(file), file.telling_sizes()
    data = {"kind": "runtime file", "verified": True, "ranks": file.rank_count, "sizes": sizes, "remarks": remarks}
    rows = {
        "verified": f"within its runtime's limits; the right result, and no deadlock or race, over {files.CALLS} calls",
        "at sizes": ", ".join(map(format_size, sizes)),
    }
    if arguments.hardware:
        times = files.times(file, load_hardware(arguments.hardware), parse_size(arguments.size))
        more_data, more_rows = lowered_times(times)
        data, rows = data | more_data, rows | more_rows
    return Report(data, "\n".join([table(f"{file.origin}: {counted(file.rank_count, 'rank')}", rows), *remarks]))
