"""Verdicts against the stock library, for people and for programs."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from synth.io.units import format_time
from synth.io.wording import columns

if TYPE_CHECKING:
    from synth.analysis.prediction.verdict import Verdict

_WIDTH = 110


def verdict_data(verdict: Verdict | None) -> dict[str, Any] | None:
    if verdict is None:
        return None
    return asdict(verdict) | {name: getattr(verdict, name) for name in ("speedup", "wins", "advice")}


def verdict_rows(verdict: Verdict | None) -> dict[str, str]:
    if verdict is None:
        return {}
    rows = {"expected time": f"{verdict.times}; not measured", "verdict": f"{verdict.advice}: {verdict.reason}"}
    return rows | ({"not validated": "; ".join(verdict.outside)} if verdict.speedup and verdict.outside else {})


def verdict_table(subject: str, heading: str, rows: Sequence[tuple[str, Verdict | None]]) -> str:
    """Empty if no row has a verdict."""
    if not (known := [(label, verdict) for label, verdict in rows if verdict]):
        return ""
    lines = [(heading, "synth's plan", f"stock {known[0][1].library}", "verdict")]
    lines += [(label, shown(each.expected_time), shown(each.stock_time), each.advice) for label, each in known]
    return "\n".join([columns(f"{subject}: expected times", lines, "<>><"), *_remarks(each for _, each in known)])


def shown(seconds: float | None) -> str:
    return "-" if seconds is None else format_time(seconds)


def _remarks(verdicts: Iterable[Verdict]) -> list[str]:
    listed = list(verdicts)
    sentences = [f"Where there is no verdict, {why}." for why in dict.fromkeys(each.missing for each in listed) if why]
    if timed := [each for each in listed if each.speedup]:
        outside = "; ".join(dict.fromkeys(case for each in timed for case in each.outside))
        sentences.insert(
            0,
            f"These times are not measured. A plan is advised only where it gains more than the predictions' usual "
            f"error of {max(each.margin for each in timed):.0%}." + f" Not validated: {outside}." * bool(outside),
        )
    return [textwrap.fill(sentence, _WIDTH) for sentence in sentences]
