"""Pieces of HTML. Every string that goes in is text, and is escaped here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from html import escape

from synth.analysis.pictures.fabric import load_colour

Cell = str | float  # text, or a share from 0 to 1, which is drawn as a bar


def paragraph(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def card(label: str, figure: str, remark: str) -> str:
    return f'<div class="card"><span>{escape(label)}</span><b>{escape(figure)}</b><span>{escape(remark)}</span></div>'


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{_cell(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="scrolls"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape(cell)
    bar = f'<i style="width:{cell:.1%};background:{load_colour(cell)}"></i>'
    return f'<span class="share"><span class="bar">{bar}</span>{cell:.1%}</span>'


def embedded_json(data: object) -> str:
    """With no `<`, nothing in it can end the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
