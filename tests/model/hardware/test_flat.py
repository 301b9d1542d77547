import json
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import example, given

from synth.errors import InputError
from synth.model.hardware.flat import from_flat, to_flat
from tests.fabrics import boxes, connected_fabrics, make

LINK = {"src": "a", "dst": "b", "bandwidth": "200 Gb/s"}


@given(connected_fabrics())
@example(boxes([[25, 0], [10]]))
@example(make(["alone"], []))
def test_the_flat_form_loses_nothing(fabric):
    again = from_flat(json.loads(json.dumps(to_flat(fabric))), "f")
    for field in fields(fabric):
        assert np.array_equal(getattr(again, field.name), getattr(fabric, field.name)), field.name


def test_links_are_duplex_and_free_of_delay_by_default():
    fabric = from_flat({"ranks": ["a", "b"], "links": [LINK]}, "f")
    assert (fabric.link_src.tolist(), fabric.link_dst.tolist()) == ([0, 1], [1, 0])
    assert fabric.bandwidth.tolist() == [25e9, 25e9]
    assert fabric.latency.tolist() == fabric.overhead.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"links": [LINK, LINK | {"src": "b", "dst": "a"}]}, r"links\[1\] repeats.*links\[0\]"),
        ({"links": [LINK | {"dst": "a"}]}, "itself"),
        ({"links": [LINK | {"dst": "B"}]}, r"links\[0\].*did you mean 'b'"),
        ({"links": [{"src": "a", "dst": "b", "bandwith": 1}]}, r"^f: links\[0\]: unknown key.*'bandwidth'\?$"),
        ({"links": [LINK | {"latency": "1 GB/s"}]}, r"links\[0\].latency: .*unit"),
        ({"switches": [{"name": "a"}]}, "names two"),
        ({"switches": [{"name": "s", "host": "h"}]}, "no host 'h'"),
        ({"hosts": {"h": ["a"], "i": ["a"]}}, "already in the host 'h'"),
        ({"hosts": {"h": ["c"]}}, "no rank 'c'"),
        ({"ranks": []}, "at least 1"),
        ({"ranks": list(range(16385))}, "at most 16384"),
        ({"version": 2}, "upgrade"),
    ],
)
def test_faults_are_named(change, message):
    with pytest.raises(InputError, match=message):
        from_flat({"ranks": ["a", "b"]} | change, "f")
