"""The benchmark's machines, as flat models."""

from itertools import product
from typing import Any

Model = dict[str, Any]


def boxes(count: int, *, dead_nics: int = 0) -> Model:
    """Boxes of 8 GPUs on a 300 GB/s switch, each GPU with its own 25 GB/s NIC."""
    hosts = {f"box{box}": [f"box{box}.gpu{gpu}" for gpu in range(8)] for box in range(count)}
    ranks = [rank for members in hosts.values() for rank in members]
    inside = {"bandwidth": "300 GB/s", "latency": "0.35 us", "overhead": "0.1 us"}
    outside = {"bandwidth": "25 GB/s", "latency": "1 us", "overhead": "0.7 us"}
    links = [{"src": rank, "dst": f"{host}.switch", **inside} for host, members in hosts.items() for rank in members]
    links += [{"src": rank, "dst": "network", **outside} for rank in ranks[dead_nics:]]
    switches = [{"name": "network"}, *({"name": f"{host}.switch", "host": host} for host in hosts)]
    return {"name": "boxes", "ranks": ranks, "hosts": hosts, "switches": switches, "links": links}


def grid(*shape: int, wrap: bool) -> Model:
    """A mesh or a torus of 50 GiB/s links."""
    names = {place: "chip" + "-".join(map(str, place)) for place in product(*map(range, shape))}
    links = [
        {
            "src": name,
            "dst": names[(*place[:axis], (place[axis] + 1) % length, *place[axis + 1 :])],
            "bandwidth": "50 GiB/s",
            "overhead": "0.5 us",
        }
        for place, name in names.items()
        for axis, length in enumerate(shape)
        if wrap or place[axis] + 1 < length
    ]
    return {"name": "grid", "ranks": list(names.values()), "links": links}
