"""`rocm-smi --showtopo`."""

from __future__ import annotations

import re
from itertools import combinations

from synth.errors import InputError
from synth.importers.assumptions import Assumptions, Figure
from synth.importers.node import Device, Node, Wire, add_pcie_tree

MOST_GPUS = 256
_TITLE = re.compile(r"(WEIGHT|HOPS|LINK\s+TYPE)\s+BETWEEN\s+TWO\s+GPUS|NUMA\s+NODES|BANDWIDTH")
_ROW = re.compile(r"[\s>]{0,200}GPU\d{1,4}((?:\s+(?:\d{1,9}|XGMI|PCIE|N/A))+)\s*", re.ASCII)

Table = list[list[str]]


def recognises(text: str) -> bool:
    return re.search(r"between\s+two\s+GPUs", text, re.IGNORECASE) is not None


def read(text: str, origin: str, assumptions: Assumptions) -> Node:
    tables = _tables(text.upper(), origin)
    if "LINK" not in tables:
        raise InputError(f"{origin} has no table 'Link Type between two GPUs': paste all of `rocm-smi --showtopo`")
    kinds = tables["LINK"]
    node = Node(len(kinds))
    xgmi = [(a, b) for a, b in combinations(range(node.gpus), 2) if kinds[a][b] == "XGMI"]
    # XGMI also marks pairs that are joined through another GPU: those have more hops, or a higher weight.
    for name in tables.keys() & {"HOPS", "WEIGHT"}:
        cost = {(a, b): int(tables[name][a][b]) for a, b in xgmi if tables[name][a][b].isdecimal()}
        least = min(cost.values(), default=0)
        xgmi = [pair for pair in xgmi if cost.get(pair, least) < max(2 * least, 1)]
    if xgmi:
        full = len(xgmi) == node.gpus * (node.gpus - 1) // 2
        why = f"for each direct pair, one link of an MI{300 if full else 250}; the output gives no link counts"
        rate = assumptions.rate("xgmi", "64 GB/s" if full else "50 GB/s", why)
        node.wires += [Wire(a, b, rate) for a, b in xgmi]
    numa = dict(re.findall(r"GPU[\[ ]?(\d{1,4})\b[^\n]{0,80}?NUMA\s+NODE:\s*(-?\d{1,4})", text.upper()))
    uplink, cpus = assumptions.rate("pcie", "31 GB/s", "PCIe 4 x16"), dict[str, Device]()
    for gpu in range(node.gpus):
        cpus.setdefault(numa.get(str(gpu), ""), Device(Figure(0.0))).children.append(Device(uplink, gpu=gpu))
    add_pcie_tree(node, list(cpus.values()), assumptions)
    return node


def _tables(text: str, origin: str) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    rows: Table = []
    for number, line in enumerate(text.replace("|", " ").split("\n"), 1):
        if title := _TITLE.search(line):
            rows, name = [], (title[1] or "").split()[:1]
            if name and tables.setdefault(name[0], rows) is not rows:
                raise InputError(f"{origin}, line {number}: a second table of this kind: give one node's output a file")
        elif row := _ROW.fullmatch(line[:20_000]):
            rows.append(row[1].split())
    for name_of_table, table in tables.items():
        size = len(tables.get("LINK", table))
        if not 0 < len(table) == size <= MOST_GPUS or any(len(cells) != size for cells in table):
            raise InputError(
                f"{origin}: the {name_of_table.lower()} table is not {size or 'N'} by {size or 'N'}: paste whole "
                f"lines, for up to {MOST_GPUS} GPUs"
            )
    return tables
