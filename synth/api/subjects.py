"""Loads, checks and saves schedules, plans and runtimes' files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from synth.errors import InputError
from synth.io.arguments import optional
from synth.io.documents import parse_json
from synth.io.text import check_writable, read_text
from synth.program.plan.plan import Plan
from synth.schedule.schedule import Schedule

if TYPE_CHECKING:
    from synth.gpu.loaded import RuntimeFile

    Subject = Schedule | Plan | RuntimeFile

_checked: WeakSet[Schedule | Plan] = WeakSet()  # both are immutable, so one check holds for good


def load(path: str | Path, *, target: str | None = None, root: int | None = None) -> Subject:
    """Read a schedule, a plan or a runtime's file, told apart by content. It is not checked until it is used.

    `target` and `root` say what a runtime's file leaves open.
    """
    from synth.gpu import files
    from synth.gpu.targets import target_named

    text = read_text(path)
    if files.recognises(text):
        return files.read(
            text, str(path), None if target is None else target_named(target), optional("the root", root, 0) or 0
        )
    if (target, root) != (None, None):
        raise InputError(f"--target and --root are for a runtime's file, which {path} is not: drop them")
    document = parse_json(text, path)
    keys = document if isinstance(document, Mapping) else {}
    if keys.get("format") == "synth-schedule":
        from synth.schedule.storage import schedule_from_document

        return schedule_from_document(document, str(path))
    if keys.get("format") == "synth-plan":
        from synth.program.plan.storage import plan_from_document

        return plan_from_document(document, str(path))
    if "transfers" in keys:
        raise InputError(f"{path} is a transfer list, which names no hardware: make it a schedule with `synth import`")
    raise InputError(f"{path} is neither a schedule nor a plan: `synth solve` writes the one, `synth export` the other")


def loaded(subject: Subject | str | Path) -> Subject:
    return load(subject) if isinstance(subject, str | Path) else subject


def check(subject: Subject | str | Path) -> None:
    """Raise `CheckError`, naming the chunk, rank and step, unless a schedule, plan or runtime's file is correct."""
    subject = loaded(subject)
    if not isinstance(subject, Schedule | Plan):
        from synth.gpu import files

        files.check(subject)
        return
    if subject in _checked:
        return
    if isinstance(subject, Schedule):
        from synth.verify.schedule import verify_schedule

        verify_schedule(subject)
    else:
        from synth.program.plan.check import check_plan

        check_plan(subject)
    _checked.add(subject)


def save(subject: Schedule | Plan, path: str | Path) -> None:
    """Write a schedule or a plan, if it is correct."""
    check_writable(path)
    check(subject)
    if isinstance(subject, Schedule):
        from synth.schedule.storage import save_schedule

        save_schedule(subject, path)
    else:
        from synth.program.plan.storage import save_plan

        save_plan(subject, path)


def is_checked(subject: Schedule | Plan) -> bool:
    return subject in _checked


def checked_schedule(schedule: Schedule | str | Path) -> Schedule:
    subject = loaded(schedule)
    if not isinstance(subject, Schedule):
        name = schedule if isinstance(schedule, str | Path) else "this"
        raise InputError(f"{name} is a plan: give the schedule it came from")
    check(subject)
    return subject


def plan_of(subject: Schedule | Plan) -> Plan:
    if isinstance(subject, Plan):
        return subject
    from synth.program.plan.lower import lower

    check(subject)
    return lower(subject)
