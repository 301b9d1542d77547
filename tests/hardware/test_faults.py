import pytest

from synth.errors import InputError
from synth.hardware.faults import apply_faults
from synth.hardware.flat import from_flat, to_flat
from synth.hardware.load import load_hardware
from tests.fabrics import boxes, links_from


@pytest.mark.parametrize(
    ("machine", "faults", "part", "expected"),
    [
        ("dgx-a100:2", ["drop node1.nic3"], "node1.gpu3", {"node1.nvswitch": 300}),
        ("dgx-a100:2", ["Slow NIC node*.nic3 to 40 Gb/s"], "node1.gpu3", {"node1.nvswitch": 300, "network": 5}),
        ("dgx-a100:2", ["drop node0.nvswitch"], "node0.gpu0", {"network": 25}),
        ("dgx-a100:2", ["slow rank 0 to 50%"], "node0.gpu0", {"node0.nvswitch": 150, "network": 12.5}),
        (
            "dgx-a100:2",
            ["load network with 20%", "load node0.nic0 with 5 GB/s"],
            "node0.gpu0",
            {"node0.nvswitch": 300, "network": 15},
        ),
        ("dgx1:2", ["drop node0.nic1"], "node0.nic1", {"node0.gpu2": 15.75, "node0.gpu3": 15.75}),
        ("ring:4", ["drop link chip0 chip1"], "chip1", {"chip2": 50}),
        ("ring:4", ["drop 0->1"], "chip1", {"chip0": 50, "chip2": 50}),
        ("ring:4", ["drop 0 -> 1"], "chip0", {"chip3": 50}),
        ("ring:4", ["drop 3"], "chip0", {"chip1": 50}),
    ],
)
def test_a_fault_changes_the_links_it_names(machine, faults, part, expected):
    assert links_from(load_hardware(machine, faults), part) == expected


def test_one_of_three_striped_nics_takes_a_third():
    assert links_from(load_hardware("maia:2", ["drop node0.nic4", "drop node0.nic4"]), "node0.gpu1")["network"] == 100


def test_keeping_ranks_drops_empty_hosts():
    fabric = load_hardware("dgx-a100:3", ["keep 1-2, node2", "drop node2.gpu0"])
    assert (fabric.rank_count, fabric.hosts) == (9, ("node0", "node2"))
    assert "node1.nvswitch" not in fabric.nodes
    assert to_flat(from_flat(to_flat(fabric), "flat")) == to_flat(fabric)


def test_faults_in_a_file_and_nics_of_a_flat_model(tmp_path):
    (tmp_path / "model.yaml").write_text("nodes: {type: dgx-a100, count: 2}\nfaults: drop node0.nic0")
    assert len(links_from(load_hardware(tmp_path / "model.yaml", ["drop node1.nic7"]), "network")) == 14
    assert links_from(apply_faults(boxes([[25, 10], [25]]), [("", "drop h0.nic1")]), "net") == {"h0g0": 25, "h1g0": 25}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("dorp node0", "did you mean 'drop'"),
        ("drop node1.nick3", "did you mean 'node1.nic3'"),
        ("drop 0 1", "no such link: 0 has links to node0.nvswitch, network"),
        ("slow node0.nic0", "write it as in"),
        ("slow node0.nic0 to 100 GB/s", "mind GB/s"),
        ("slow node0.nic0 to 0.5", "no unit"),
        ("load node0 with 120%", "at most 100"),
        ("drop node*", "leave no rank"),
        ("keep 0-99", "use 0 to 15"),
    ],
)
def test_a_bad_fault_is_explained(fault, message):
    with pytest.raises(InputError, match=message):
        load_hardware("dgx-a100:2", [fault])
