"""The output of nccl-tests, OSU's point-to-point tests and p2pBandwidthLatencyTest, told apart by content."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from synth.arrays import Floats
from synth.errors import InputError
from synth.io.pasted import read_pasted
from synth.model.collective.standard import NAMES, canonical_name

MOST_BYTES = 16 << 20
_NUMBER = re.compile(r"\d{1,20}(\.\d{0,20})?([eE][-+]?\d{1,2})?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Curve:
    """Seconds against bytes: of a whole collective, of one message alone, or of each message in a stream."""

    origin: str
    kind: Literal["collective", "one message", "stream"]
    sizes: Floats
    seconds: Floats
    collective: str = ""
    hosts: tuple[int, ...] = ()  # ranks on each


@dataclass(frozen=True, eq=False)
class PairTable:
    origin: str
    bandwidth: Floats  # sender by receiver
    seconds: Floats  # for a tiny message


def read_measurement(path: str | Path, collective: str | None = None) -> Curve | PairTable:
    lines, origin = [line.replace("|", " ") for line in read_pasted(path, MOST_BYTES).lower().split("\n")], str(path)
    if any("busbw" in line and "algbw" in line for line in lines):
        return _nccl_tests(lines, origin, collective)
    if any("p2p=" in line for line in lines):
        return _pairs(lines, origin)
    if header := next((line for line in lines if re.match(r"\W*size\s.*(latency|bandwidth|mb/s)", line[:200])), None):
        return _osu(lines, header, origin)
    raise InputError(
        f"{origin} is not the output of nccl-tests, osu_latency, osu_bw or p2pBandwidthLatencyTest: paste it with "
        "its header"
    )


def _curve(origin: str, sizes: list[float], seconds: list[float]) -> tuple[Floats, Floats]:
    """Repeated sizes give their median."""
    by_size: dict[float, list[float]] = {}
    for size, time in zip(sizes, seconds, strict=True):
        if size > 0 and time > 0:
            by_size.setdefault(size, []).append(time)
    if len(by_size) < 4:
        raise InputError(f"{origin} has {len(by_size)} usable sizes: measure at least 4, from bytes to many MiB")
    return np.array(sorted(by_size)), np.array([np.median(by_size[size]) for size in sorted(by_size)])


def _nccl_tests(lines: list[str], origin: str, collective: str | None) -> Curve:
    headers = [place for place, line in enumerate(lines) if "busbw" in line and "algbw" in line]
    if len(headers) > 1:
        raise InputError(f"{origin}, line {headers[1] + 1}: a second table begins: give each run a file")
    names = lines[headers[0]].lstrip("#> \t").split()
    if "time" not in names and "cputime" not in names:
        raise InputError(f"{origin}, line {headers[0] + 1}: the header has no time column")
    # From the right, since `redop` and `root` may be blank.
    column = names.index("time" if "time" in names else "cputime") - len(names)
    unbroken = (line.split() for line in lines[headers[0] :] if " nccl " not in line)  # by another rank's log
    rows = [cells for cells in unbroken if len(cells) >= 3 - column and cells[0].isdecimal()]
    rows = [cells for cells in rows if all(_NUMBER.fullmatch(cells[at]) for at in (0, column, column + 1, column + 2))]
    sizes, seconds = _curve(
        origin, [float(cells[0]) for cells in rows], [float(cells[column]) * 1e-6 for cells in rows]
    )
    on_host = dict(re.findall(r"rank\s+(\d+)\s[^\n]{0,80}?\bon\s+(\S+)", "\n".join(lines[: headers[0]])))
    if len(on_host) < 2:
        raise InputError(f"{origin} does not list two or more ranks: paste its '# Rank ... on HOST' lines too")
    largest = max(rows, key=lambda cells: float(cells[0]))
    ratio = float(largest[column + 2]) / max(float(largest[column + 1]), 1e-9)
    name = canonical_name(collective) if collective else _collective(lines, largest, ratio, len(on_host), origin)
    if name not in ("allreduce", "allgather", "reducescatter"):
        raise InputError(f"{origin} measures {name}: a ring's figures come from allreduce, allgather or reducescatter")
    return Curve(origin, "collective", sizes, seconds, name, tuple(Counter(on_host.values()).values()))


def _collective(lines: list[str], row: list[str], ratio: float, ranks: int, origin: str) -> str:
    """Old files do not name it, but busbw over algbw and the reduction column do."""
    for named in re.findall(r"([a-z_]{1,30})_perf\b", "\n".join(lines)):
        return canonical_name(named)
    share, reduces = (ranks - 1) / ranks, bool({"sum", "prod", "min", "max", "avg"} & set(row))
    if reduces and abs(ratio / (2 * share) - 1) < 0.03 and (ranks > 2 or "-1" in row):
        return "allreduce"
    if abs(ratio / share - 1) < 0.03:
        return "reducescatter" if reduces else "allgather"
    raise InputError(f"{origin} does not say which of {', '.join(NAMES[2:5])} it measured: pass --collective")


def _osu(lines: list[str], header: str, origin: str) -> Curve:
    titles = [line for line in lines if re.match(r"\W*osu.*test", line[:200])]
    if len(titles) > 1 or any(not re.search(r"mpi(-\w+)? (latency|bandwidth) test", title) for title in titles):
        raise InputError(f"{origin} is not one run of osu_latency or osu_bw: give each of those a file")
    rows = [cells for line in lines[lines.index(header) :] if len(cells := line.split()) >= 2]
    pairs = [
        (float(a), float(b)) for a, b, *_ in rows if a.isdecimal() and _NUMBER.fullmatch(a) and _NUMBER.fullmatch(b)
    ]
    sizes = [size for size, _ in pairs]
    if "latency" in header:
        return Curve(origin, "one message", *_curve(origin, sizes, [value * 1e-6 for _, value in pairs]))
    # A rate under 0.1 MB/s is printed with too few digits to use.
    return Curve(
        origin, "stream", *_curve(origin, sizes, [size / rate / 1e6 if rate >= 0.1 else 0 for size, rate in pairs])
    )


def _pairs(lines: list[str], origin: str) -> PairTable:
    bandwidth = _matrix(
        lines, r"unidirectional\s+p2p=enabled\s+bandwidth", "unidirectional P2P=Enabled bandwidth", origin
    )
    seconds = _matrix(lines, r"p2p=enabled\s+latency", "P2P=Enabled latency", origin)
    if bandwidth.shape != seconds.shape or len(bandwidth) < 2 or not (bandwidth + np.eye(len(bandwidth))).all():
        raise InputError(f"{origin}: the two matrices must cover the same two or more GPUs, with no rate of 0")
    return PairTable(origin, bandwidth * 1e9, seconds * 1e-6)


def _matrix(lines: list[str], title: str, name: str, origin: str) -> Floats:
    start = next((place for place, line in enumerate(lines) if re.search(title, line)), None)
    if start is None:
        raise InputError(f"{origin} has no {name} matrix: paste the whole output")
    header, *rows = [line.split() for line in lines[start + 1 :] if line.strip()] or [[]]
    size = len(header) - 1
    rows = rows[:size]
    if (
        size < 1
        or len(rows) < size
        or not all(len(row) == size + 1 and all(map(_NUMBER.fullmatch, row)) for row in rows)
    ):
        raise InputError(f"{origin}, line {start + 1}: the {name} matrix is not square: paste whole lines")
    return np.array(rows, float)[:, 1:]
