"""An explanation in words and tables, for the terminal and for the report."""

from typing import NamedTuple

from synth.analysis.explain.critical_path import PathStep
from synth.analysis.explain.explanation import Explanation
from synth.io.units import format_time
from synth.io.wording import counted
from synth.model.hardware.naming import link_name

_MOST_GROUPS, _STEPS_AT_EACH_END = 12, 5
Cell = str | float  # text, or a share from 0 to 1


class TitledTable(NamedTuple):
    title: str
    rows: list[list[Cell]]  # the first has the headings
    alignment: str  # a `<` or a `>` for each column


def tables(found: Explanation) -> list[TitledTable]:
    return [_links(found), _gap(found), _path(found)] if found.critical_path else []


def _links(found: Explanation) -> TitledTable:
    rows: list[list[Cell]] = [[each.share, "bottleneck" * each.bottleneck, each.description] for each in found.groups]
    if (more := len(rows) - _MOST_GROUPS) > 0:
        rows[_MOST_GROUPS:] = [["", "", f"and {counted(more, 'less busy group')}: `synth explain --json` lists them"]]
    return TitledTable("How much of the time the links are busy", [["busy", "", "links"], *rows], "><<")


def _gap(found: Explanation) -> TitledTable:
    time = found.schedule.time
    rows: list[list[Cell]] = [["part", "time", "share", "above the lower bound", ""]]
    rows += [[p.name, format_time(p.total), p.total / time, format_time(p.seconds), p.meaning] for p in found.gap]
    rows.append(["sum", format_time(time), "", format_time(sum(part.seconds for part in found.gap)), ""])
    return TitledTable(f"Where the time goes {found.gap_place}", rows, "<>>><")


def _path(found: Explanation) -> TitledTable:
    fabric, transfers, path = found.schedule.fabric, found.schedule.transfers, found.critical_path

    def row(step: PathStep) -> list[Cell]:
        at = step.transfer
        route = " -> ".join(fabric.nodes[node] for node in (transfers.src[at], *transfers.via[at], transfers.dst[at]))
        cause = step.waited_for if step.link is None else f"the link {link_name(fabric, step.link)}"
        cause += f", then {format_time(step.slack)} more" * (step.slack > 0)
        operation = "reduce" if transfers.reduce[at] else "copy"
        return [str(at), format_time(step.start), format_time(step.arrival), operation, route, cause]

    rows = list(map(row, path))
    if (hidden := len(rows) - 2 * _STEPS_AT_EACH_END) > 1:
        rows[_STEPS_AT_EACH_END:-_STEPS_AT_EACH_END] = [["...", "", "", "", f"{hidden:,} more", ""]]
    data, link = (sum(step.waited_for == cause for step in path) for cause in ("data", "link"))
    title = f"The critical path: {counted(len(path), 'transfer')}; {data:,} waited for data and {link:,} for a link"
    return TitledTable(title, [["step", "start", "arrival", "op", "route", "waited for"], *rows], ">>><<<")
