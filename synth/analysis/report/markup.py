"""Pieces of HTML. Every string that goes in is text, and is escaped here."""

import json
from html import escape

from synth.analysis.explain.tables import Cell, TitledTable
from synth.analysis.pictures.fabric import load_colour


def paragraph(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def card(label: str, figure: str, remark: str) -> str:
    return f'<div class="card"><span>{escape(label)}</span><b>{escape(figure)}</b><span>{escape(remark)}</span></div>'


def table(titled: TitledTable) -> str:
    title, (headings, *rows), _ = titled
    head = "".join(f"<th>{_cell(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{_cell(cell)}</td>' for cell in row)}</tr>" for row in rows)
    whole = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<h3>{escape(title)}</h3><div class="scrolls">{whole}</div>'


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape(cell)
    bar = f'<i style="width:{cell:.1%};background:{load_colour(cell)}"></i>'
    return f'<span class="share"><span class="bar">{bar}</span>{cell:.1%}</span>'


def embedded_json(data: object) -> str:
    """With no `<`, nothing in it can end the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
