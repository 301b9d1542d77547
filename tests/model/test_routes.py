from collections import Counter

from synth.model.routes import find_routes
from synth.model.sketch.rules import Rules
from tests.fabrics import boxes, duplex, make, names


def way(fabric, routes, src, dst):
    route = routes.between[fabric.node_index[src], fabric.node_index[dst]]
    return None if route < 0 else [fabric.nodes[fabric.link_dst[link]] for link in routes.links[route] if link >= 0]


def test_a_pair_stays_inside_its_host_and_never_borrows_a_nic():
    fabric = boxes([[25, 25, 0], [25]], inside=1)
    routes = find_routes(fabric, Rules())
    assert way(fabric, routes, "h0g0", "h0g1") == ["nv0", "h0g1"]
    assert way(fabric, routes, "h0g0", "h1g0") == ["net", "h1g0"]
    assert way(fabric, routes, "h0g2", "h1g0") is None
    assert routes.only_choice


def test_equal_routes_are_shared_out_and_narrow_ones_avoided():
    rates = {"a": 10, "b": 10, "narrow": 1}
    links = [link for rank in names(5) for switch, rate in rates.items() for link in duplex(rank, switch, rate, 0, 0)]
    fabric = make(names(5), links, switches=list(rates))
    routes = find_routes(fabric, Rules())
    used = Counter(way(fabric, routes, a, b)[0] for a in names(5) for b in names(5) if a != b)
    assert set(used) == {"a", "b"}
    assert abs(used["a"] - used["b"]) <= 2
    assert not routes.only_choice
