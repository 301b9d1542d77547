"""`nvidia-smi topo -m`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations

import networkx as nx

from synth.errors import InputError
from synth.importers.assumptions import Assumptions, Figure
from synth.importers.node import Device, Node, Wire, add_gpu_switch, add_pcie_tree

MOST_DEVICES = 256
_CELL = r"(?:X|NV\d{1,2}|PIX|PXB|PHB|NODE|SYS|SOC|C2C)"
_ROW = re.compile(rf"[\s>]{{0,200}}(GPU\d{{1,4}}|[A-Z][\w.-]{{0,30}}?\d)((?:\s*{_CELL})+)(.*)", re.ASCII)
_DISTANCE = {"PIX": 1, "PXB": 2, "PHB": 3, "NODE": 3, "C2C": 3, "SYS": 4, "SOC": 4}
_MOST_LINKS = 18  # of any GPU so far
# By a GPU's NVLink count: its likely generation, the rate of a link, of PCIe and of a NIC.
_GENERATIONS = (
    (13, "H100", "25 GB/s", "63 GB/s", "400 Gb/s"),
    (7, "A100", "25 GB/s", "31 GB/s", "200 Gb/s"),
    (5, "V100", "25 GB/s", "15.75 GB/s", "100 Gb/s"),
)


_Row = tuple[int, str, list[str], str]  # its line, label and cells, and what follows them


@dataclass
class _Matrix:
    gpus: int
    devices: int  # the GPUs, then the NICs
    cells: dict[tuple[int, int], str]  # lower place first
    affinity: list[str]


def recognises(text: str) -> bool:
    return re.search(r"GPU0[ \t|]{0,200}X(?![A-Z]*MI)", text, re.IGNORECASE) is not None


def read(text: str, origin: str, assumptions: Assumptions) -> Node:
    matrix = _matrix(text, origin)
    node = Node(matrix.gpus)
    nvlinks: nx.Graph[int] = nx.Graph()
    nvlinks.add_weighted_edges_from((*pair, int(cell[2:])) for pair, cell in matrix.cells.items() if cell[:2] == "NV")
    if any(device >= matrix.gpus for device in nvlinks) or 0 in _link_counts(nvlinks).values():
        raise InputError(f"{origin}: an NV cell is not a link count between two GPUs: paste the matrix again")
    islands = [nvlinks.subgraph(gpus) for gpus in sorted(nx.connected_components(nvlinks), key=min)]
    switched = [_is_switched(island, assumptions) for island in islands]
    counts = [
        max(_link_counts(island).values()) if through else max(dict(island.degree(weight="weight")).values())
        for island, through in zip(islands, switched, strict=True)
    ]
    likely, nvlink, pcie, nic = _likely_rates(max(counts, default=0), islands, "SOC" in matrix.cells.values())
    for island, through, count in zip(islands, switched, counts, strict=True):
        rate = assumptions.rate("nvlink", nvlink, f"one NVLink of {likely}")
        if through:
            computes = assumptions.flag("nvls", count == _MOST_LINKS, "whether NVSwitch can reduce and multicast")
            name = f"nvswitch{len(node.switches) or ''}"
            add_gpu_switch(node, name, {gpu: rate.times(count) for gpu in sorted(island)}, computes)
        else:
            node.wires += [Wire(a, b, rate.times(links)) for (a, b), links in _link_counts(island).items()]
    uplink = assumptions.rate("pcie", pcie, f"x16 beside {likely}")
    port = assumptions.rate("nic", nic, f"each NIC beside {likely}") if matrix.devices > matrix.gpus else None
    add_pcie_tree(node, _pcie_tree(matrix, uplink, port), assumptions)
    return node


def _matrix(text: str, origin: str) -> _Matrix:
    """The header is not needed: columns are in the rows' order, which the diagonal confirms."""
    rows, header_gpus = list[_Row](), 0
    for number, line in enumerate(text.upper().replace("|", " ").split("\n"), 1):
        if row := _ROW.fullmatch(line[:20_000]):
            rows.append((number, row[1], re.findall(_CELL, row[2]), row[3]))
        elif not rows and len(found := re.findall(r"GPU\d+", line)) > 1:
            header_gpus = len(found)
    gpus, width = sum(label.startswith("GPU") for _, label, _, _ in rows), len(rows[0][2]) if rows else 0
    if not gpus or gpus < header_gpus or width > MOST_DEVICES:
        raise InputError(
            f"{origin}: found {gpus} GPU rows of {header_gpus or 'several'}: paste the whole matrix, of up to "
            f"{MOST_DEVICES} devices"
        )
    rows = [_unglued(row, place, rows[-1][2]) for place, row in enumerate(rows)] if len(rows) == width else rows
    cells: dict[tuple[int, int], str] = {}
    for place, (number, label, row_cells, _) in enumerate(rows):
        where = f"{origin}, line {number}"
        if len(row_cells) != width:
            raise InputError(
                f"{where}: {label} has {len(row_cells)} known cells and the first row {width}: paste whole lines"
            )
        if [at for at, cell in enumerate(row_cells) if cell == "X"] != [place] or label.startswith("GPU") != (
            place < gpus
        ):
            raise InputError(
                f"{where}: the X of {label} is off the diagonal: give one node's matrix a file, with no row missing"
            )
        for other, cell in enumerate(row_cells):
            earlier = cells.get((other, place), cell) if other < place else cell
            if earlier != cell:
                raise InputError(
                    f"{where}: {label} has {cell} where the row of {rows[other][1]} has {earlier}: paste it again"
                )
            if other != place:
                cells[min(place, other), max(place, other)] = cell
    affinity = [(re.findall(r"\d[\d,-]*", rest) or [""])[0] for _, _, _, rest in rows[:gpus]]
    return _Matrix(gpus, width, cells, affinity)


def _unglued(row: _Row, place: int, last_row: list[str]) -> _Row:
    """A last cell may be glued to the affinity after it, so that NV1 and 0-19 read as NV10. The last row tells."""
    number, label, cells, rest = row
    if place >= len(last_row) or not cells[-1].startswith(last_row[place]):
        return row
    return number, label, [*cells[:-1], last_row[place]], cells[-1].removeprefix(last_row[place]) + rest


def _link_counts(island: nx.Graph[int]) -> dict[tuple[int, int], int]:
    return dict(sorted(((min(a, b), max(a, b)), island[a][b]["weight"]) for a, b in island.edges))


def _is_switched(island: nx.Graph[int], assumptions: Assumptions) -> bool:
    """Through a switch, every cell shows a GPU's whole link count."""
    counts, size = set(_link_counts(island).values()), len(island)
    if size < 3 or len(counts) > 1 or island.number_of_edges() < size * (size - 1) // 2:
        return False
    count = counts.pop()
    if count * (size - 1) > _MOST_LINKS:
        return True
    why = f"NV{count} among {size} GPUs could be direct links or a switch"
    return count >= 6 and assumptions.flag("nvswitch", count > 6, why)


def _likely_rates(links: int, islands: list[nx.Graph[int]], old: bool) -> tuple[str, str, str, str]:
    for least, model, nvlink, pcie, nic in _GENERATIONS:
        if links >= least:
            return f"a GPU with {links} NVLinks, such as the {model}", nvlink, pcie, nic
    if any(len(island) > 2 for island in islands):
        return "a GPU with 4 NVLinks, such as the P100", "20 GB/s", "15.75 GB/s", "100 Gb/s"
    if links <= 2 and islands:
        return "a bridged card such as the Titan RTX", "25 GB/s", "15.75 GB/s", "100 Gb/s"
    what = "a bridged card such as the RTX A6000" if islands else "a GPU of unknown model"
    return what, "14 GB/s", "15.75 GB/s" if old else "31 GB/s", "100 Gb/s"


def _pcie_tree(matrix: _Matrix, uplink: Figure, port: Figure | None) -> list[Device]:
    """Join devices from the nearest distance outwards. NV cells hide a distance, which NICs and affinities betray."""
    groups = nx.utils.UnionFind(range(matrix.devices))
    tops = {
        place: Device(uplink, gpu=place) if place < matrix.gpus else Device(uplink, port=port, number=place)
        for place in range(matrix.devices)
    }
    for distance in (1, 2, 3):
        for (a, b), cell in matrix.cells.items():
            if _DISTANCE.get(cell) == distance:
                groups.union(a, b)
        if distance == 3:
            _join_by_affinity(matrix, groups)
        joined = {min(members): [tops[m] for m in sorted(members) if m in tops] for members in groups.to_sets()}
        tops = {first: Device(uplink, children=below) for first, below in sorted(joined.items())}
    return list(tops.values())


def _join_by_affinity(matrix: _Matrix, groups: nx.utils.UnionFind[int]) -> None:
    apart = [pair for pair, cell in matrix.cells.items() if _DISTANCE.get(cell) == 4]
    for a, b in combinations(range(matrix.gpus), 2):
        ends = {groups[a], groups[b]}
        if len(ends) == 2 and matrix.affinity[a] == matrix.affinity[b] and matrix.cells[a, b].startswith("NV"):  # noqa: SIM102
            if all({groups[one], groups[other]} != ends for one, other in apart):
                groups.union(a, b)
