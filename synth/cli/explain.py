"""`synth explain`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from synth.analysis.explain.explanation import Explanation
from synth.api.analysing import explain
from synth.cli.figures import schedule_report
from synth.cli.output import Report, columns, counted
from synth.io.units import format_time
from synth.model.hardware.naming import link_name

_MOST_GROUPS, _ENDS_OF_PATH = 12, 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("schedule", metavar="SCHEDULE", help="a schedule, as `synth solve` or `synth import` writes")


def execute(arguments: Namespace) -> Report:
    found = explain(arguments.schedule)
    head = schedule_report(found.schedule, _data(found) if arguments.json else {}, {})
    sections = [_links(found), _gap(found), _path(found)] if found.critical_path else []
    return Report(head.data, "\n\n".join([head.text, *sections]))


def _data(found: Explanation) -> dict[str, Any]:
    fabric, transfers, use = found.schedule.fabric, found.schedule.transfers, found.links
    nodes = fabric.nodes
    links = zip(fabric.link_src, fabric.link_dst, use.busy, use.bytes, use.messages.tolist(), use.share, strict=True)
    return {
        "links": [
            {"src": nodes[src], "dst": nodes[dst], "busy": busy, "bytes": size, "messages": messages, "share": share}
            for src, dst, busy, size, messages, share in links
        ],
        "groups": [asdict(group) | {"links": group.links.tolist()} for group in found.groups],
        "gap_link": found.gap_link,
        "gap": list(map(asdict, found.gap)),
        "critical_path": [
            asdict(step) | {"src": nodes[transfers.src[step.transfer]], "dst": nodes[transfers.dst[step.transfer]]}
            for step in found.critical_path
        ],
    }


def _links(found: Explanation) -> str:
    rows = [("busy", "", "links")]
    rows += [(f"{each.share:.1%}", "bottleneck" * each.bottleneck, each.description) for each in found.groups]
    more = len(found.groups) - _MOST_GROUPS
    rest = f"\n  and {counted(more, 'less busy group')}: --json lists every link" * (more > 0)
    return columns("use of links, as a share of the time", rows[: _MOST_GROUPS + 1], "><<") + rest


def _gap(found: Explanation) -> str:
    rows = [("part", "in all", "beyond the bound", "")]
    rows += [(part.name, format_time(part.total), format_time(part.seconds), part.meaning) for part in found.gap]
    rows.append(("sum", format_time(found.schedule.time), format_time(sum(part.seconds for part in found.gap)), ""))
    return columns(f"the time {found.gap_place}", rows, "<>><")


def _path(found: Explanation) -> str:
    fabric, transfers, path = found.schedule.fabric, found.schedule.transfers, found.critical_path
    rows = [
        (
            str(step.transfer), format_time(step.start), format_time(step.arrival),
            f"{fabric.nodes[transfers.src[step.transfer]]} -> {fabric.nodes[transfers.dst[step.transfer]]}",
            (step.waited_for if step.link is None else f"the link {link_name(fabric, step.link)}")
            + f", then {format_time(step.slack)} more" * (step.slack > 0),
        )
        for step in path
    ]  # fmt: skip
    if (hidden := len(rows) - 2 * _ENDS_OF_PATH) > 1:
        rows[_ENDS_OF_PATH:-_ENDS_OF_PATH] = [("...", "", "", f"{hidden:,} more", "")]
    data, link = (sum(step.waited_for == cause for step in path) for cause in ("data", "link"))
    title = f"critical path: {counted(len(path), 'transfer')}; {data:,} waited for data and {link:,} for a link"
    return columns(title, [("step", "start", "arrival", "transfer", "waited for"), *rows], ">>><<")
