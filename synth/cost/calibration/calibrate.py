"""Changes a fabric's links so that it predicts what was measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.cost.calibration.fit import fit_line
from synth.cost.calibration.readers import Curve, PairTable
from synth.errors import InputError
from synth.model.collective.standard import standard
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.hardware.faults import apply_faults
from synth.model.hardware.load import fabric_of
from synth.model.hardware.naming import owner
from synth.model.hardware.schema import GPUS_PER_TRAY, MOST_GPUS_PER_HOST, NVSWITCH
from synth.model.routes import find_routes
from synth.model.sketch.rules import Rules
from synth.solve.baselines import best_baseline
from synth.solve.budget import Budget
from synth.solve.problem.setting import Setting

_HUGE = 1 << 50  # bytes, at which only bandwidth counts
_PLAIN = {"bandwidth": "100 GB/s"}


class Fit(NamedTuple):
    origin: str
    links: str  # which were changed
    bandwidth: float  # bytes per second, from end to end
    overhead: float
    latency: float
    errors: Floats  # predicted over measured, less one, for each size or pair
    remark: str = ""


@dataclass(frozen=True)
class Calibration:
    fabric: Fabric
    fits: tuple[Fit, ...]


def calibrate(
    measurements: Sequence[Curve | PairTable],
    fabric: Fabric | None,
    *,
    inside: bool = False,
    anchor: float | None = None,
) -> Calibration:
    """Collectives are fitted last, those on one host first, since they depend on all the other links."""
    curves = [one for one in measurements if isinstance(one, Curve)]
    point_to_point = [curve for curve in curves if curve.kind != "collective"]
    if len({curve.kind for curve in point_to_point}) < len(point_to_point):
        raise InputError(f"{point_to_point[-1].origin}: give at most one osu_latency and one osu_bw at a time")
    fabric, fits = fabric or _plain_fabric(measurements, inside), list[Fit]()
    for table in (one for one in measurements if isinstance(one, PairTable)):
        fabric = _fit_pairs(fabric, table, fits)
    if point_to_point:
        fabric = _fit_route(fabric, point_to_point, inside, anchor, fits)
    for curve in sorted((curve for curve in curves if curve.kind == "collective"), key=lambda curve: len(curve.hosts)):
        fabric = _fit_ring(fabric, curve, anchor, fits)
    return Calibration(fabric, tuple(fits))


def _plain_fabric(measurements: Sequence[Curve | PairTable], inside: bool) -> Fabric:
    """With no model to start from: the simplest that has the ranks measured."""
    tables = [one for one in measurements if isinstance(one, PairTable)]
    hosts = max((one.hosts for one in measurements if isinstance(one, Curve)), key=sum, default=())
    hosts = hosts or ((len(tables[0].bandwidth),) if tables else (2,) if inside else (1,))
    if len(hosts) == 1 and not inside and any(isinstance(one, Curve) and not one.hosts for one in measurements):
        hosts *= 2
    nodes: list[dict[str, Any]] = []
    for gpus in hosts:
        direct = {"links": {"pairs": list(combinations(range(gpus), 2)), **_PLAIN}}
        # Where only the whole was measured, the links inside must not be what binds.
        switched = {"switches": {"name": "switch", "gpus": {"bandwidth": "10 TB/s"}}}
        nodes.append(
            {"gpus": gpus, "nics": {"count": gpus, **_PLAIN}, **({} if gpus == 1 else direct if tables else switched)}
        )
    return fabric_of({"name": "calibrated", "nodes": nodes}, "the measured ranks")


def _is_inside(fabric: Fabric) -> Bools:
    hostless = (fabric.host_of == NO_HOST).all()
    same: Bools = fabric.host_of[fabric.link_src] == fabric.host_of[fabric.link_dst]
    same &= (fabric.host_of[fabric.link_src] != NO_HOST) | hostless
    return same


def _hosts(fabric: Fabric) -> list[Ints]:
    return [fabric.ranks_of(host) for host in range(len(fabric.hosts))] or [np.arange(fabric.rank_count)]


def _machines(fabric: Fabric, used: int) -> list[Ints]:
    """What a log with up to `used` ranks on each calls hosts. An NVLink domain is one host of a model, but several."""
    machines: list[Ints] = []
    for ranks in _hosts(fabric):
        owners = np.array([owner(fabric.nodes[rank]) for rank in ranks])
        trays = [ranks[owners == name] for name in dict.fromkeys(owners)]
        each = max(used, GPUS_PER_TRAY)
        if len(trays) == 1 and used <= MOST_GPUS_PER_HOST < len(ranks) and f"{owners[0]}.{NVSWITCH}" in fabric.nodes:
            trays = np.split(ranks, range(each, len(ranks), each))
        machines += trays if max(map(len, trays)) >= used else [ranks]
    return machines


def _routes(fabric: Fabric, ranks: Ints) -> dict[tuple[int, int], Ints]:
    """The links between each two of these ranks, by their places in `ranks`."""
    allowed = np.isin(np.arange(fabric.rank_count), ranks)
    routes = find_routes(fabric, Rules(banned_pairs={"others": ~np.outer(allowed, allowed)}))
    found = routes.between[np.ix_(ranks, ranks)]
    return {
        (a, b): routes.links[found[a, b]][routes.links[found[a, b]] >= 0] for a, b in np.argwhere(found >= 0).tolist()
    }


def _fit_pairs(fabric: Fabric, table: PairTable, fits: list[Fit]) -> Fabric:
    """A link is as fast as the fastest pair that crosses it, and as quick as the quickest."""
    count = len(table.bandwidth)
    hosts = [ranks for ranks in _machines(fabric, count) if len(ranks) == count]
    if not hosts:
        raise InputError(
            f"{table.origin} measures {count} GPUs, and {fabric.name} has no host of {count}: give its own model"
        )
    bandwidth, latency = np.zeros(fabric.link_count), np.full(fabric.link_count, np.inf)
    overhead = np.minimum(fabric.overhead, table.seconds[~np.eye(count, dtype=bool)].min())
    for ranks in hosts:
        routes = _routes(fabric, ranks)
        for pair, links in routes.items():
            bandwidth[links] = np.maximum(bandwidth[links], table.bandwidth[pair])
            latency[links] = np.minimum(latency[links], (table.seconds[pair] - overhead[links].max()) / len(links))
    if not routes:
        raise InputError(
            f"{table.origin}: no link joins the GPUs of a host of {fabric.name}: give the machine's own model"
        )
    crossed = bandwidth > 0
    fitted = replace(
        fabric,
        bandwidth=np.where(crossed, bandwidth, fabric.bandwidth),
        latency=np.where(crossed, latency, fabric.latency),
        overhead=np.where(crossed, overhead, fabric.overhead),
    )
    errors = np.array([table.bandwidth[pair] / fitted.bandwidth[links].min() - 1 for pair, links in routes.items()])
    best = routes[max(routes, key=lambda pair: table.bandwidth[pair])]
    remark = "the fastest pair's figures; pairs ran one at a time, so sharing and overhead are the model's own"
    fits.append(Fit(table.origin, "inside hosts", *_end_to_end(fitted, best), errors, remark))
    return fitted


def _end_to_end(fabric: Fabric, links: Ints) -> tuple[float, float, float]:
    return float(fabric.bandwidth[links].min()), float(fabric.overhead[links].max()), float(fabric.latency[links].sum())


def _fit_route(fabric: Fabric, curves: list[Curve], inside: bool, anchor: float | None, fits: list[Fit]) -> Fabric:
    """A stream gives the overhead, and a lone message the overhead and latency together."""
    hosts, changed = _hosts(fabric), _is_inside(fabric) == inside
    if not inside and len(hosts) < 2:
        raise InputError(
            f"{curves[0].origin}: {fabric.name} has one host: give a model of two or more, or pass --inside"
        )
    ends = hosts[0] if inside else np.concatenate(hosts[:2])
    routes = [links for links in _routes(fabric, ends).values() if changed[links].any()]
    if not routes:
        raise InputError(f"{curves[0].origin}: {fabric.name} has no such pair of ranks with a route between them")
    route = max(routes, key=lambda links: (fabric.bandwidth[links].min(), -len(links)))
    own, others = route[changed[route]], route[~changed[route]]
    lines = {curve.kind: fit_line(curve, anchor or float(curve.sizes[0])) for curve in curves}
    alone, stream = lines.get("one message"), lines.get("stream")
    rate = lines["stream" if stream else "one message"].rate
    overhead = min(stream.fixed if stream else float(fabric.overhead[route].max()), alone.fixed if alone else np.inf)
    latency = fabric.latency.copy()
    if alone:
        left, now = max(alone.fixed - overhead, 0.0), float(latency[route].sum())
        if left > latency[others].sum():
            latency[changed] = (left - latency[others].sum()) / len(own)
        else:
            latency[changed], latency[~changed] = 0.0, latency[~changed] if now else 0.0
    scale = rate / fabric.bandwidth[own].min()
    fitted = replace(
        fabric, bandwidth=np.where(changed, fabric.bandwidth * scale, fabric.bandwidth), latency=latency,
        overhead=np.where(changed, overhead, fabric.overhead),
    )  # fmt: skip
    bandwidth, overhead, delay = _end_to_end(fitted, route)
    remark = (
        ""
        if alone and stream
        else f"the {'overhead' if alone else 'latency'} is the model's own: give osu_latency and osu_bw together"
    )
    for curve in curves:
        predicted = overhead + curve.sizes / bandwidth + delay * (curve.kind == "one message")
        where = "inside hosts" if inside else "between hosts"
        fits.append(Fit(curve.origin, where, bandwidth, overhead, delay, predicted / curve.seconds - 1, remark))
    return fitted


def _fit_ring(fabric: Fabric, curve: Curve, anchor: float | None, fits: list[Fit]) -> Fabric:
    """Scale the links until the model's best rings have the measured slope, and share the intercept among the steps."""
    hosts, count = _machines(fabric, max(curve.hosts)), sum(curve.hosts)
    if len(hosts) < len(curve.hosts) or any(len(ranks) < used for ranks, used in zip(hosts, curve.hosts, strict=False)):
        shape = " + ".join(map(str, curve.hosts))
        raise InputError(
            f"{curve.origin} ran on {shape} ranks, which the hosts of {fabric.name} do not have: give a larger model"
        )
    kept = np.concatenate([ranks[:used] for ranks, used in zip(hosts, curve.hosts, strict=False)])
    job, single = [("the measured ranks", f"keep {','.join(map(str, kept))}")], len(set(fabric.host_of[kept])) == 1
    line, changed = fit_line(curve, anchor), _is_inside(fabric) == single
    overhead = line.fixed / ((count - 1) * (2 if curve.collective == "allreduce" else 1))
    fitted = replace(
        fabric, overhead=np.where(changed, overhead, fabric.overhead), latency=np.where(changed, 0.0, fabric.latency)
    )
    for _ in range(4):
        scale = _ring_time(apply_faults(fitted, job), curve, _HUGE) * line.rate / _HUGE
        if abs(scale - 1) > 1e-4:
            fitted = replace(fitted, bandwidth=np.where(changed, fitted.bandwidth * scale, fitted.bandwidth))
    measured_on = apply_faults(fitted, job)
    predicted = np.array([_ring_time(measured_on, curve, int(size)) for size in curve.sizes])
    remark = f"as a ring's {curve.collective}, which cannot tell latency or launch cost from overhead"
    if single and len(curve.hosts) > 1:
        remark += f"; its {len(curve.hosts)} hosts were taken to be trays of one NVLink domain"
    bandwidth = float(np.median(fitted.bandwidth[changed]))
    fits.append(
        Fit(
            curve.origin,
            "inside hosts" if single else "between hosts",
            bandwidth,
            overhead,
            0.0,
            predicted / curve.seconds - 1,
            remark,
        )
    )
    return fitted


def _ring_time(fabric: Fabric, curve: Curve, size: int) -> float:
    setting = Setting.prepare(fabric, standard(curve.collective, fabric.rank_count, size), Rules(), None)
    time = np.inf
    for name in ("ring", "multi-ring"):
        if found := best_baseline(name, setting, None, Budget(np.inf), time):
            time = found.time
    if time == np.inf:
        raise InputError(
            f"{curve.origin}: {fabric.name} has no ring through the measured ranks: give the machine's own model"
        )
    return time
