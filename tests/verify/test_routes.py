from itertools import pairwise, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import CheckError
from synth.verify.routes import check_routes
from tests.fabrics import duplex, make
from tests.schedules import written


def check(ways, hosts, *routes):
    pairs = sorted({pair for way in ways for pair in pairwise(way.split())})
    switches = sorted({node for pair in pairs for node in pair} - set("abc"))
    links = [link for a, b in pairs if a < b or (b, a) not in pairs for link in duplex(a, b, 10, 0, 0)]
    fabric = make(list("abc"), links, switches=switches, hosts=hosts)
    check_routes(written(fabric, "broadcast", [(route, [0], "copy", 0) for route in routes]))


@pytest.mark.parametrize(
    ("ways", "hosts", "message"),
    [
        (["a s b", "a t u b"], {}, "3 links, and one of 2 exists"),
        (["a b", "a s b"], {}, "2 links, and one of 1 exists"),
        (["a t u b", "a s b"], {"third": ["c", "s"]}, "third host"),
        (["a t u b", "a s b"], {"own": ["a", "b", "t", "u"]}, "leaves its host"),
    ],
)
def test_the_first_way_is_allowed_and_the_second_is_not(ways, hosts, message):
    check(ways, hosts, ways[0])
    with pytest.raises(CheckError, match=message):
        check(ways, hosts, ways[1])


def test_a_pair_keeps_to_one_route():
    ways = ["a s b", "a t b"]
    check(ways, {}, ways[1], ways[1])
    with pytest.raises(CheckError, match=r"step 1 .* another route than step 0"):
        check(ways, {}, *ways)


VIAS = [via for length in range(1, 5) for via in permutations("stuv", length)]


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from(VIAS), min_size=1, max_size=3), st.lists(st.sampled_from("xyz-"), min_size=6, max_size=6)
)
def test_agrees_with_trying_every_route(vias, homes):
    home = dict(zip("abstuv", homes, strict=True))
    hosts = {host: [node for node in home if home[node] == host] for host in "xyz"}
    joined = {frozenset(pair) for via in vias for pair in pairwise(("a", *via, "b"))}
    real = [via for via in VIAS if all(frozenset(pair) in joined for pair in pairwise(("a", *via, "b")))]
    allowed = [via for via in real if all(home[switch] in (home["a"], home["b"], "-") for switch in via)]
    inside = [via for via in real if home["a"] != "-" and all(home[node] == home["a"] for node in (*via, "b"))]
    best = [via for via in inside or allowed if len(via) == min(map(len, inside or allowed))]
    ways = [" ".join(("a", *via, "b")) for via in real]
    for via, way in zip(real, ways, strict=True):
        if via in best:
            check(ways, hosts, way)
        else:
            with pytest.raises(CheckError):
                check(ways, hosts, way)
