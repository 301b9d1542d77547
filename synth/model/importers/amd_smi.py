"""`amd-smi topology` and `rocm-smi --showtopo`, as tables or as JSON."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import combinations

from synth.errors import InputError
from synth.model.importers.assumptions import Assumptions, Figure
from synth.model.importers.node import Device, Node, Wire, add_pcie_tree

MOST_GPUS = 256
_TITLE = re.compile(r"(WEIGHT|HOPS|LINK\s+TYPE|NUMA\s+BW)\s+(?:BETWEEN\s+TWO|TABLE)|(BANDWIDTH) *=|TABLE:|===")
_BUS_ID = r"[\dA-F]{4,8}:[\dA-F]{2}:[\dA-F]{2}"
_ROW = re.compile(
    rf"[\s>]{{0,200}}(?:GPU\d{{1,4}}|{_BUS_ID}\.\d)((?:\s+(?:\d{{1,9}}(?:-\d{{1,9}})?|XGMI|PCIE|SELF|UNKNOWN|N/A))+)\s*",
    re.ASCII,
)
_JSON_KEYS = {"WEIGHT": "WEIGHT", "NUM_HOPS": "HOPS", "LINK_TYPE": "LINK", "BANDWIDTH": "NUMA"}

Table = list[list[str]]


def recognises(text: str) -> bool:
    titles = r"between\s+(two\s+GPUs|DRM devices)|(WEIGHT|HOPS|LINK\s+TYPE|NUMA\s+BW)\s+TABLE:"
    return bool(re.search(titles, text, re.IGNORECASE)) or all(f'"{key}"' in text for key in ("gpu", "bdf", "links"))


def read(text: str, origin: str, assumptions: Assumptions) -> list[Node]:
    text = text.upper()
    tables = _json_tables(text, origin) or _tables(text, origin)
    if "LINK" not in tables:
        raise InputError(f"{origin} has no link types: paste all of `amd-smi topology` or `rocm-smi --showtopo`")
    node = Node(len(tables["LINK"]))
    for name, table in tables.items():
        if not 0 < len(table) == node.gpus <= MOST_GPUS or any(len(cells) != node.gpus for cells in table):
            raise InputError(
                f"{origin}: the {name.lower()} table is not {node.gpus or 'N'} by {node.gpus or 'N'}: paste whole "
                f"lines, for up to {MOST_GPUS} GPUs"
            )
    node.wires = _xgmi_links(tables, assumptions)
    # An MI300's GPUs are all joined directly, and an MI250's have links of several widths.
    full = len(node.wires) == node.gpus * (node.gpus - 1) // 2 and len({wire.rate for wire in node.wires}) == 1
    node.profile = "mi300x" if full else "mi250"
    if node.wires and re.search(rf"{_BUS_ID}\.[1-7]", text):
        assumptions.note("that each partition of a GPU has xGMI links of its own, where in truth they share them")
    numa = dict(
        re.findall(r"(?:GPU[\[ ]?|CARD)(\d{1,4})\b(?:[^\n]|\n +\"){0,80}?NUMA\s+NODE\"?:[\s\"]*(-?\d{1,4})", text)
    )
    uplink, cpus = assumptions.rate("pcie", "31 GB/s", "PCIe 4 x16"), dict[str, Device]()
    for gpu in range(node.gpus):
        cpus.setdefault(numa.get(str(gpu), ""), Device(Figure(0.0))).children.append(Device(uplink, gpu=gpu))
    add_pcie_tree(node, list(cpus.values()), assumptions)
    return [node]


def _xgmi_links(tables: dict[str, Table], assumptions: Assumptions) -> list[Wire]:
    count = len(tables["LINK"])
    pairs = [(a, b) for a, b in combinations(range(count), 2) if tables["LINK"][a][b] == "XGMI"]
    # A direct pair has the MB/s of one link and of all its links; some drivers give 0-0 for all.
    rates = {(a, b): re.fullmatch(r"([1-9]\d*)-([1-9]\d*)", tables.get("NUMA", tables["LINK"])[a][b]) for a, b in pairs}
    if stated := {pair: (int(rate[1]), int(rate[2])) for pair, rate in rates.items() if rate}:
        return [
            Wire(*pair, assumptions.stated("xgmi", one * 1e6).times(total / one))
            for pair, (one, total) in stated.items()
        ]
    # XGMI also marks pairs that are joined through another GPU: those have more hops, or a higher weight.
    for name in tables.keys() & {"HOPS", "WEIGHT"}:
        cost = {(a, b): int(tables[name][a][b]) for a, b in pairs if tables[name][a][b].isdecimal()}
        least = min(cost.values(), default=0)
        pairs = [pair for pair in pairs if cost.get(pair, least) < max(2 * least, 1)]
    full = len(pairs) == count * (count - 1) // 2
    why = f"for each direct pair, one link of an MI{300 if full else 250}; the output gives no link counts"
    return [Wire(a, b, assumptions.rate("xgmi", "64 GB/s" if full else "50 GB/s", why)) for a, b in pairs]


def _tables(text: str, origin: str) -> dict[str, Table]:
    """By the first word of amd-smi's title."""
    tables: dict[str, Table] = {}
    rows: Table = []
    for number, line in enumerate(text.replace("|", " ").split("\n"), 1):
        if title := next((title for title in _TITLE.finditer(line) if title.lastindex), None):
            rows = []
            if tables.setdefault(title[1].split()[0] if title[1] else "NUMA", rows) is not rows:
                raise InputError(f"{origin}, line {number}: a second table of this kind: use one file per node")
        elif _TITLE.search(line) and line.strip("= "):
            rows = []
        elif row := _ROW.fullmatch(line[:20_000]):
            rows.append(row[1].split())
    return tables


def _json_tables(text: str, origin: str) -> dict[str, Table]:
    """Found by pattern, since both tools print warnings among their JSON."""
    tables = defaultdict[str, Table](list)
    for links in re.findall(r'"LINKS":\s*\[([^\[\]]*)\]', text):
        for key, name in _JSON_KEYS.items():
            if cells := re.findall(rf'"{key}":\s*"?([\w/-]{{1,20}})', links, re.ASCII):
                tables[name].append(cells)
    found = re.findall(
        r'(WEIGHT|HOPS|LINK)(?: TYPE)? BETWEEN DRM DEVICES (\d{1,3}) AND (\d{1,3})":\s*"?(\w{1,9})', text, re.ASCII
    )
    by_pair = {(name, int(a), int(b)): cell for name, a, b, cell in found}
    gpus = sorted({gpu for _, *pair in by_pair for gpu in pair})
    for name in {name for name, _, _ in by_pair}:
        if any((name, *pair) not in by_pair for pair in combinations(gpus, 2)):
            raise InputError(f"{origin}: the {name.lower()} of a pair of GPUs is missing: paste the whole output")
        tables[name] = [[by_pair.get((name, a, b), "") for b in gpus] for a in gpus]
    return tables
