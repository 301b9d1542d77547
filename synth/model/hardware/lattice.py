"""Fabrics with a coordinate in each of several dimensions: rings, meshes, tori, Dragonflies and their products."""

import math
from collections.abc import Iterator
from itertools import combinations

from synth.errors import InputError
from synth.model.hardware.fabric import Fabric
from synth.model.hardware.flat import (
    MAX_LINKS,
    MAX_RANKS,
    FlatModel,
    Switch,
    build_fabric,
    check_limit,
    check_units,
    link_like,
)
from synth.model.hardware.schema import Dimension, LatticeModel


def expand_lattice(model: LatticeModel, origin: str) -> Fabric:
    dimensions = model.dimensions
    count = math.prod(dimension.size for dimension in dimensions)
    check_limit(count, MAX_RANKS, "ranks", origin)
    flat = FlatModel.model_construct(name=model.name, ranks=[f"chip{rank}" for rank in range(count)])
    per_host = math.prod(dimension.size for dimension in dimensions[: model.host_dimensions])
    if model.host_dimensions:
        flat.hosts = {
            f"node{host}": flat.ranks[host * per_host : (host + 1) * per_host] for host in range(count // per_host)
        }
    all_whole = all(dimension.size % dimension.wraps_at == 0 for dimension in dimensions)
    stride = 1
    for axis, dimension in enumerate(dimensions):
        place, size = f"{origin}: dimensions[{axis}]", dimension.size
        check_units(dimension, place)
        if dimension.kind == "hypercube" and size & (size - 1):
            raise InputError(f"{place}: a hypercube has a power of two of ranks, not {size}")
        closed = all_whole if model.wrap_together else size % dimension.wraps_at == 0
        for base in range(0, count, stride * size):
            if dimension.kind == "switch":
                host = f"node{base // per_host}" if axis < model.host_dimensions else None
                for first in range(base, base + stride) if size > 1 else ():
                    switch = Switch(name=f"switch{axis}-{first}", host=host)
                    flat.switches.append(switch)
                    flat.links += [
                        link_like(dimension, flat.ranks[first + at * stride], switch.name) for at in range(size)
                    ]
                continue
            for a, b in _pairs(dimension, stride, closed):
                flat.links.append(link_like(dimension, flat.ranks[base + a], flat.ranks[base + b]))
                check_limit(len(flat.links), MAX_LINKS, "links", origin)
        stride *= size
    return build_fabric(flat, origin)


def _pairs(dimension: Dimension, stride: int, closed: bool) -> Iterator[tuple[int, int]]:
    """The links among `size` groups of `stride` ranks each."""
    size = dimension.size
    if dimension.kind == "dragonfly":
        # One link for each two groups. A group deals its links out over its ranks, so all groups look alike.
        for a, b in combinations(range(size), 2):
            yield a * stride + (b - a - 1) % stride, b * stride + (size - (b - a) - 1) % stride
        return
    if dimension.kind == "full-mesh":
        joined: Iterator[tuple[int, int]] = combinations(range(size), 2)
    elif dimension.kind == "hypercube":
        joined = ((a, a | 1 << bit) for a in range(size) for bit in range(size.bit_length() - 1) if not a >> bit & 1)
    else:
        wraps = dimension.kind == "ring" and closed and size > 2
        joined = ((a, (a + 1) % size) for a in range(size if wraps else size - 1))
    for a, b in joined:
        yield from ((a * stride + member, b * stride + member) for member in range(stride))
