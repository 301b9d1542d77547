"""Which hosts NVLink joins, as it does the trays of an NVL72 rack."""

from collections.abc import Collection
from itertools import accumulate, cycle, pairwise, takewhile

from synth.errors import InputError
from synth.model.importers.assumptions import Assumptions, whole
from synth.model.importers.writing import listed, quoted

_SETTING = "nvlink-domain"


def domain_lines(
    hosts: list[str],
    switched: Collection[str],
    blocks: dict[str, list[str]],
    dumped: list[int],
    trays: bool,
    assumptions: Assumptions,
) -> tuple[list[str], bool]:
    """The model's `nvlink_domains`, and whether it still needs a network.

    `switched` are the hosts on an NVSwitch, `dumped` is how many hosts each dump showed together, and `trays` says
    whether the hosts are as small as those whose NVLinks leave them.
    """
    spans = max(dumped, default=1) > 1
    size: int | None = 0 if spans else 1  # None for Slurm's blocks, and 0 for as dumped
    if blocks:
        why = "hosts that share their NVSwitch: `block` for each Slurm block, as on an NVL72, or 1 for none"
        size = assumptions.word(_SETTING, "block" if trays or (spans and switched) else "1", why, _size)
    elif assumptions.is_set(_SETTING) or (trays and len(hosts) > 1 and (not spans or sum(dumped) != len(hosts))):
        why = "consecutive hosts that share their NVSwitch; an NVL72 has 18"
        size = assumptions.word(_SETTING, str(max(dumped, default=1)), why, _size)
    if size != 1 and assumptions.is_set(_SETTING) and not (switched and (size or blocks)):
        lacks = (
            "Slurm topology with blocks" if switched else "node with an NVSwitch: give its file, or --set nvswitch=yes"
        )
        raise InputError(f"--set {_SETTING}: this import has no {lacks}")
    if size is not None:
        starts = takewhile(len(hosts).__gt__, accumulate(cycle([size] if size else dumped), initial=0))
        blocks = {f"domain{number}": hosts[a:b] for number, (a, b) in enumerate(pairwise([*starts, len(hosts)]))}
    able = set(switched)
    members = {name: [host for host in dict.fromkeys(some) if host in able] for name, some in blocks.items()}
    lines = [f"  {quoted(name)}: {listed(map(quoted, some), 4)}" for name, some in members.items() if len(some) > 1]
    return ["nvlink_domains:"] * bool(lines) + lines, max(1, *map(len, members.values())) < len(hosts)


def _size(text: str) -> int | None:
    return None if text.lower() in ("block", "blocks") else whole(text, 1)
