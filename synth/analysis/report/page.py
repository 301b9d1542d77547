"""Puts the page together."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from synth.analysis.explain.explanation import explanation_of
from synth.analysis.explain.tables import tables
from synth.analysis.pictures.fabric import LOAD_COLOURS, caption, draw
from synth.analysis.pictures.placement import Placement, place
from synth.analysis.prediction.verdict import judge_export
from synth.analysis.report.journeys import journeys
from synth.analysis.report.markup import card, embedded_json, paragraph, table
from synth.analysis.report.sizes import across_sizes
from synth.analysis.report.timeline import timeline
from synth.io.units import format_rate, format_time
from synth.io.wording import counted
from synth.model.collective.standard import bus_factor
from synth.schedule.gap import bound_scope, format_gap, gap_percent
from synth.schedule.schedule import Schedule

VERSION = 1
_EXPORT_SECONDS = 3.0


def report_page(schedule: Schedule) -> str:
    explanation, script = explanation_of(schedule), _asset("page.js")
    placed = place(schedule.fabric)
    bound = f"The lower bound is {format_time(schedule.bound.seconds)}: {schedule.bound.reason}."
    return Template(_asset("page.html")).substitute(
        version=VERSION,
        title=escape(caption(schedule)),
        facts=escape(_facts(schedule)),
        cards=_cards(schedule),
        topology=draw(schedule.fabric, placed, loads=explanation.links.share),
        why=paragraph(bound if schedule.time else "Nothing has to move.") + "".join(map(table, tables(explanation))),
        sizes=across_sizes(schedule),
        data=embedded_json(_replay(schedule, placed)),
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("synth.analysis.report").joinpath(name).read_text(encoding="utf-8")


def _facts(schedule: Schedule) -> str:
    counts = {"rank": schedule.fabric.rank_count, "chunk": schedule.chunk_count, "transfer": schedule.transfer_count}
    sizes = ", ".join(counted(count, noun) for noun, count in counts.items())
    times = "No time here is measured. Unless marked as expected, they are link times, from the model's links alone."
    return f"{sizes}. Found by {schedule.stage}, and verified. {times}"


def _cards(schedule: Schedule) -> str:
    time, bound = schedule.time, schedule.bound
    cards = [*_verdict_cards(schedule), card("Link time", format_time(time), "not measured")]
    if time:
        rate = schedule.collective.size / time
        bus = format_rate(rate * bus_factor(schedule.collective))
        cards.append(card("Algorithm bandwidth", format_rate(rate), f"bus bandwidth {bus}"))
    cards.append(card("Lower bound", format_time(bound.seconds), f"for {bound_scope(schedule)}"))
    if (gap := gap_percent(time, bound.seconds)) == 0:
        cards.append(card("Gap", "none", "it meets the bound"))
    elif gap:
        cards.append(card("Gap", format_gap(gap), f"{format_time(time - bound.seconds)} above the bound"))
    return "".join(cards)


def _verdict_cards(schedule: Schedule) -> list[str]:
    if not (verdict := judge_export(schedule, _EXPORT_SECONDS)):
        return []
    outside = f". Not validated: {'; '.join(verdict.outside)}" * bool(verdict.speedup and verdict.outside)
    own = verdict.expected_time and format_time(verdict.expected_time)
    return [
        card("Expected time", own or "unknown", verdict.times),
        card("Verdict", verdict.advice, verdict.reason + outside),
    ]


def _replay(schedule: Schedule, placed: Placement) -> dict[str, object]:
    """What page.js reads."""
    rows = timeline(schedule)
    chunks, sample = journeys(schedule, placed, rows.row_of)
    return {
        "time": schedule.time,
        "colours": LOAD_COLOURS,
        "nodes": schedule.fabric.nodes,
        "markOf": placed.mark_of.tolist(),
        "rows": [
            {"name": name, "section": section, "percent": np.rint(100 * busy).astype(int).tolist()}
            for name, section, busy in zip(rows.names, rows.sections, rows.busy, strict=True)
        ],
        "rowNote": rows.note,
        "chunks": chunks,
        "chunkNote": sample,
    }
