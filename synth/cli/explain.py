"""`synth explain`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from synth.analysis.explain.explanation import Explanation
from synth.analysis.explain.sketch_effect import effect_rows
from synth.analysis.explain.tables import tables
from synth.api.analysing import explain
from synth.cli import options
from synth.cli.figures import schedule_report
from synth.cli.output import Report
from synth.io.wording import columns, table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("schedule", metavar="SCHEDULE", help="a schedule, as `synth solve` or `synth import` writes")
    options.add_limits(parser, "solving a sketched schedule's problem again without its sketch", 10)


def execute(arguments: Namespace) -> Report:
    found = explain(arguments.schedule, **options.keywords(explain, arguments))
    head = schedule_report(found.schedule, _data(found) if arguments.json else {}, {})
    sections = [
        columns(title, [[cell if isinstance(cell, str) else f"{cell:.1%}" for cell in row] for row in rows], alignment)
        for title, rows, alignment in tables(found)
    ]
    if found.sketch:
        sections.insert(0, table("What the sketch does", effect_rows(found.sketch, found.schedule)))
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
        "sketch": found.sketch and asdict(found.sketch),
        "gap_link": found.gap_link,
        "gap": list(map(asdict, found.gap)),
        "critical_path": [
            asdict(step) | {"src": nodes[transfers.src[step.transfer]], "dst": nodes[transfers.dst[step.transfer]]}
            for step in found.critical_path
        ],
    }
