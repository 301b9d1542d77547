"""The page's account of a schedule's time: bottlenecks, the parts of the gap, and the critical path."""

from __future__ import annotations

from collections.abc import Sequence

from synth.analysis.explain.critical_path import PathStep
from synth.analysis.explain.explanation import Explanation
from synth.analysis.report.markup import Cell, paragraph, table
from synth.io.units import format_time
from synth.model.hardware.naming import link_name
from synth.schedule.schedule import Schedule

_MOST_GROUPS, _STEPS_AT_EACH_END = 10, 5


def why(explanation: Explanation) -> str:
    if not explanation.critical_path:
        return paragraph("Nothing has to move.")
    return "\n".join(
        [
            "<h3>Bottlenecks</h3>",
            _links(explanation),
            "<h3>The gap to the bound</h3>",
            _gap(explanation),
            "<h3>Critical path</h3>",
            _path(explanation.schedule, explanation.critical_path),
        ]
    )


def _links(explanation: Explanation) -> str:
    groups = explanation.groups
    rows: list[list[Cell]] = [[group.description, "bottleneck" * group.bottleneck, group.share] for group in groups]
    more = paragraph(f"And {len(groups) - _MOST_GROUPS:,} less busy kinds of link.") * (len(groups) > _MOST_GROUPS)
    return table(("Links", "", "Busy"), rows[:_MOST_GROUPS]) + more


def _gap(explanation: Explanation) -> str:
    schedule = explanation.schedule
    rows: list[list[Cell]] = [
        [part.name, part.meaning, format_time(part.total), format_time(part.seconds), part.total / schedule.time]
        for part in explanation.gap
    ]
    bound = f"The bound is {format_time(schedule.bound.seconds)}: {schedule.bound.reason}."
    headings = ("Part", "What it is", "Time", "Beyond the bound", "Share of the time")
    return paragraph(f"{bound} The time is split {explanation.gap_place}.") + table(headings, rows)


def _path(schedule: Schedule, path: Sequence[PathStep]) -> str:
    fabric, transfers = schedule.fabric, schedule.transfers

    def row(step: PathStep) -> list[Cell]:
        at = step.transfer
        route = " -> ".join(fabric.nodes[node] for node in (transfers.src[at], *transfers.via[at], transfers.dst[at]))
        cause = step.waited_for if step.link is None else f"the link {link_name(fabric, step.link)}"
        operation = "reduce" if transfers.reduce[at] else "copy"
        return [format_time(step.start), format_time(step.arrival), route, operation, cause]

    if (skipped := len(path) - 2 * _STEPS_AT_EACH_END) > 1:
        between: list[Cell] = ["", "", f"\u2026 {skipped:,} more \u2026", "", ""]
        rows = [*map(row, path[:_STEPS_AT_EACH_END]), between, *map(row, path[-_STEPS_AT_EACH_END:])]
    else:
        rows = [row(step) for step in path]
    data, links = (sum(step.waited_for == cause for step in path) for cause in ("data", "link"))
    summary = f"The chain of transfers that ends with the last arrival: {data:,} waited for data, {links:,} for a link."
    return paragraph(summary) + table(("Start", "Arrival", "Route", "Operation", "Waited for"), rows)
