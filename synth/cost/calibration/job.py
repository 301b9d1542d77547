"""The part of a model that a benchmark ran on."""

from __future__ import annotations

import numpy as np

from synth.arrays import Bools, Ints
from synth.cost.calibration.curve import Curve
from synth.cost.nccl.calls import LibraryCall, calls_of
from synth.errors import InputError
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.hardware.faults import apply_faults
from synth.model.hardware.naming import owner
from synth.model.hardware.schema import GPUS_PER_TRAY, MOST_GPUS_PER_HOST, NVSWITCH


def measured_job(fabric: Fabric, curve: Curve) -> tuple[Fabric, list[LibraryCall]]:
    """The model with only the log's ranks, taken from the start of its first hosts, and the calls that they made."""
    hosts = machines(fabric, max(curve.hosts))
    if len(hosts) < len(curve.hosts) or any(len(ranks) < used for ranks, used in zip(hosts, curve.hosts, strict=False)):
        shape = " + ".join(map(str, curve.hosts))
        raise InputError(
            f"{curve.origin} ran on {shape} ranks, which the hosts of {fabric.name} do not have: give a larger model"
        )
    kept = np.concatenate([ranks[:used] for ranks, used in zip(hosts, curve.hosts, strict=False)])
    number, calls = np.argsort(np.argsort(kept)), []
    for group in curve.groups:
        ranks = number[list(group)]
        calls += [call._replace(ranks=ranks[call.ranks]) for call in calls_of(curve.collective, len(ranks), curve.root)]
    return apply_faults(fabric, [("the measured ranks", f"keep {','.join(map(str, kept))}")]), calls


def is_inside(fabric: Fabric) -> Bools:
    hostless = (fabric.host_of == NO_HOST).all()
    same: Bools = fabric.host_of[fabric.link_src] == fabric.host_of[fabric.link_dst]
    same &= (fabric.host_of[fabric.link_src] != NO_HOST) | hostless
    return same


def ranks_by_host(fabric: Fabric) -> list[Ints]:
    return [fabric.ranks_of(host) for host in range(len(fabric.hosts))] or [np.arange(fabric.rank_count)]


def machines(fabric: Fabric, used: int) -> list[Ints]:
    """What a log with up to `used` ranks on each calls hosts. An NVLink domain is one host of a model, but several."""
    found: list[Ints] = []
    for ranks in ranks_by_host(fabric):
        owners = np.array([owner(fabric.nodes[rank]) for rank in ranks])
        trays = [ranks[owners == name] for name in dict.fromkeys(owners)]
        each = max(used, GPUS_PER_TRAY)
        if len(trays) == 1 and used <= MOST_GPUS_PER_HOST < len(ranks) and f"{owners[0]}.{NVSWITCH}" in fabric.nodes:
            trays = np.split(ranks, range(each, len(ranks), each))
        found += trays if max(map(len, trays)) >= used else [ranks]
    return found
