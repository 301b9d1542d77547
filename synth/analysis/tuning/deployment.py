"""What a tuned folder needs on the cluster: the loader, the check, and a table and charts against the stock library."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from synth.analysis.pictures.chart import BLUE, INK, Series, draw_chart
from synth.analysis.tuning.subjects import Subject
from synth.analysis.tuning.sweep import TunedPlan
from synth.cost.calibration.job import machines
from synth.gpu.nics import nic_names
from synth.gpu.targets import Target
from synth.io.documents import read_json
from synth.io.shipped import shipped_folder
from synth.io.text import read_text, write_atomically
from synth.io.units import format_size, format_time
from synth.model.collective.standard import ROOTED, bus_factor_of
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.faults import nics_of
from synth.model.hardware.flat import flat_text
from synth.model.hardware.schema import GPUS_PER_TRAY

VERSION = 1


def write_subject(folder: Path, subject: Subject, plans: Sequence[TunedPlan]) -> None:
    """The model that `predict --against` needs, and the chart."""
    write_atomically(folder / "model.json", flat_text(subject.fabric))
    if sizes := [size for plan in plans for size in plan.expected_times]:
        ours, stock = (
            [getattr(plan, name).get(size) for plan in plans for size in plan.expected_times]
            for name in ("expected_times", "stock_times")
        )
        series = [Series("synth's plans", ours, BLUE, 2.8), Series("stock library", stock, INK, 1.2, "6 4")]
        ranks = subject.fabric.rank_count
        title, factor = f"{subject.collective} on {ranks:,} ranks", bus_factor_of(subject.collective, ranks)
        write_atomically(
            folder / "chart.svg", draw_chart(title, "expected bus bandwidth", sizes, factor, series) + "\n"
        )


def write_deployment(top: Path, fabric: Fabric, target: Target) -> None:
    """For every table in the folder, those of earlier runs too."""
    paths = [path for path in (top / "table.json", *sorted(top.glob("*/table.json"))) if path.exists()]
    tables = {path.parent.relative_to(top).as_posix(): read_json(path) for path in paths}
    tables = {folder: table for folder, table in tables.items() if table["plans"] and "label" in table}
    index = {"format": "synth-deployment", "version": VERSION, "target": target.name, "tables": list(tables)}
    nics, has_axes = _nics(fabric), any(table["axis"] for table in tables.values())
    unnamed = [nic for nic in nics if nic and not nic["device"] and (has_axes or nic["number"] != nic["place"])]
    index |= {"needs_devices": bool(unnamed) and target.format == "mscclpp", "nics": nics}
    write_atomically(top / "deployment.json", json.dumps(index, indent=2) + "\n")
    for name in ("loader.py", "check.py"):
        write_atomically(top / name, read_text(shipped_folder("deployment") / name))
    sections = [line for folder, table in tables.items() for line in _section(folder, table)]
    guide = read_text(shipped_folder("deployment") / "guide.md")
    guide = guide.replace("RANKS_PER_NODE", str(len(machines(fabric, GPUS_PER_TRAY)[0])))
    first = [f"- {caution[0].upper()}{caution[1:]}." for caution in cautions(top)]
    lines = [f"# Plans for {target.runtime}", "", *["## Before you begin", "", *first, ""] * bool(first), guide]
    write_atomically(top / "README.md", "\n".join([*lines, *sections]))


def cautions(top: Path) -> Iterator[str]:
    """What would keep the folder's plans from being used."""
    index = read_json(top / "deployment.json")
    tables, is_xml = [read_json(top / name / "table.json") for name in index["tables"]], index["target"] != "mscclpp"
    asked = {(table["question"]["collective"], table["question"]["in_place"]) for table in tables}
    if is_xml and ("allreduce", False) in asked:
        yield "PyTorch's allreduce is in place, so it would never use these allreduce plans: for that, pass --in-place"
    if is_xml and any(name in ROOTED for name, _ in asked):
        yield "no plan with a root is advised, since the runtime would run it for any root, and give wrong data"
    if any("NVLS" in note for table in tables for plan in table["plans"] if plan["advised"] for note in plan["notes"]):
        yield "some plans need NVLS and an MSCCL++ newer than 0.9.0. The loader leaves them out on GPUs with no NVLS"
    if index["needs_devices"]:
        yield (
            "the ranks do not simply take their nodes' NICs in order, and the model does not name the devices: pass "
            "them as --devices to check.py, and as a list to loader.configure"
        )


def _nics(fabric: Fabric) -> list[dict[str, Any] | None]:
    """By rank: its place in its machine, and its NIC's number there and device, where the model names that."""
    nics, names, found = nics_of(fabric), nic_names(fabric), dict[int, dict[str, Any]]()
    for ranks in machines(fabric, GPUS_PER_TRAY):
        for place, rank in enumerate(ranks.tolist()):
            if name := names[rank]:
                number = int(digits[0]) if (digits := re.search(r"\d+$", name)) else place
                found[rank] = {"place": place, "number": number, "device": nics[name].device or None}
    return [found.get(rank) for rank in range(fabric.rank_count)]


def _section(folder: str, table: Mapping[str, Any]) -> Iterator[str]:
    question, library = table["question"], table.get("library")
    axis = f" of the axis `{_literal(table['axis'])}`" if table["axis"] else ""
    placement = "in place" if question["in_place"] else "out of place"
    yield from (f"## {question['collective']} on the {table['ranks']} ranks{axis}, {placement}", "")
    if library:
        outside = f" Not validated: {'; '.join(table['outside'])}." * bool(table["outside"])
        yield f"The times are expected, not measured. A plan is loaded where it gains over {table['margin']:.0%}."
        yield from (outside.strip(), "", f"![Expected bus bandwidth]({folder}/chart.svg)", "")
    else:
        yield from ("The model has no device profile, so these plans were not held against the stock library.", "")
    kind = "Expected" if library else "Link"
    yield f"| Size | {kind} time | Stock {library or 'library'} | Use | Protocol | Blocks |"
    yield "|---|---|---|---|---|---|"
    for plan in table["plans"]:
        use = f"`{plan['file']}`" if plan["advised"] else f"keep {library or 'the stock library'}"
        for size, time in (plan["expected_times"] or plan["predicted_times"]).items():
            stock = format_time(plan["stock_times"][size]) if size in plan["stock_times"] else "-"
            cells = format_size(int(size)), format_time(time), stock, use, plan["protocol"], str(plan["blocks"])
            yield f"| {' | '.join(cells)} |"
    advised = [plan for plan in table["plans"] if plan["advised"]]
    yield from ["", "If you load these plans without the loader, mind the following.", ""] * bool(advised)
    for note in dict.fromkeys(note for plan in advised for note in plan["notes"]):
        files = [f"`{plan['file']}`" for plan in advised if note in plan["notes"]]
        yield f"- {', '.join(files) if len(files) < len(advised) else 'All'}: {escape(note, quote=False)}"
    yield ""


def _literal(text: str) -> str:
    """For a span of code in Markdown."""
    return "".join(letter if letter.isprintable() and letter != "`" else " " for letter in text)
