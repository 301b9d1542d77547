import numpy as np
import pytest

import synth
from synth.model.hardware.hosts import host_kinds
from tests.loops import shuffled


@pytest.mark.parametrize("machine", ["dgx-h100:6", "mi300x:6"])
def test_kinds_follow_the_graph_and_not_the_numbers(machine):
    faults = ["drop node1.nic3", "drop node4.nic6", "slow node2.nic3 to 50%"]
    fabric = shuffled(synth.load_hardware(machine, faults=faults), 1)
    kinds = host_kinds(fabric)
    assert [sorted(fabric.host_of[kind.nodes[:, 0]]) for kind in kinds] == [[0, 3, 5], [1, 4], [2]]
    for kind in kinds:
        links = fabric.links_between(kind.nodes[:, kind.host.link_src], kind.nodes[:, kind.host.link_dst])
        assert (links >= 0).all() and np.all(fabric.bandwidth[links] == kind.host.bandwidth)
