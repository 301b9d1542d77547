"""`synth verify`."""

from __future__ import annotations

from argparse import Namespace

from synth.cli import options
from synth.cli.output import Report, counted, table


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "verify", "check a schedule or a plan without running it", execute)
    parser.add_argument("file", metavar="FILE", help="a schedule or a plan")


def execute(arguments: Namespace) -> Report:
    from synth import api
    from synth.cli.figures import schedule_report
    from synth.schedule.schedule import Schedule

    subject = api.load(arguments.file)
    api.check(subject)
    if isinstance(subject, Schedule):
        return schedule_report(subject, {"kind": "schedule", "verified": True}, {})
    name, ranks, steps = subject.collective.name, subject.collective.rank_count, subject.step_count
    data = {"kind": "plan", "verified": True, "collective": name, "ranks": ranks, "steps": steps}
    rows = {
        "plan": f"{counted(subject.chunks_per_shard, 'chunk')} a shard, {counted(steps, 'step')}",
        "verified": "the right result, and no deadlock, race or unwritten read in any interleaving",
    }
    return Report(data, table(f"{name} on {counted(ranks, 'rank')}", rows))
