import pytest

from synth.errors import InputError
from synth.model.hardware.faults import apply_faults
from synth.model.hardware.flat import flat_text, from_flat, to_flat
from synth.model.hardware.load import load_hardware
from synth.model.hardware.summary import summary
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


NAMED = """nodes:
  - count: 2
    gpus: 2
    nics: {serves: [0, 0, 1], names: [ib7, ib2, ib0], bandwidths: [10 GB/s, 20 GB/s, 40 GB/s]}
"""


def test_nics_keep_their_names_through_faults_and_a_flat_file(tmp_path):
    (tmp_path / "model.yaml").write_text(NAMED)
    damaged = load_hardware(tmp_path / "model.yaml", ["drop node*.ib7"])
    assert links_from(damaged, "node1.gpu0") == {"network": 20}
    (tmp_path / "flat.json").write_text(flat_text(damaged))
    again = load_hardware(tmp_path / "flat.json", ["drop node1.nic0", "slow node1.nic1 to 50%", "drop node0.ib0"])
    assert links_from(again, "network") == {"node0.gpu0": 20, "node1.gpu0": 10, "node1.gpu1": 40}


@pytest.mark.parametrize(
    ("machine", "fault", "ending"),
    [
        ("dgx-a100:3", "slow node2.nic5 to 10%", "slower: node2.nic5"),
        ("dgx1:2", "load node1.nic2 with 1 GB/s", "slower: node1.nic2"),
        ("maia:2", "slow node1.nic4 to 10%", "slower: node1.nic4"),
        ("dgx-a100:3", "slow node2.nic* to 10%", "node2.nic3 and 4 more"),
        ("dgx-a100:2", "drop node1.nic6", "Down: node1.nic6"),
        ("torus:4x4", "slow 5 6 to 10%", "slower: chip5 to chip6"),
    ],
)
def test_the_summary_names_what_is_slow_or_down(machine, fault, ending):
    assert summary(load_hardware(machine, [fault])).endswith(ending)
    assert "slower" not in summary(load_hardware(machine))


def test_a_tray_of_an_nvlink_domain_goes_by_its_own_name():
    fabric = load_hardware("gb200-tray:20", ["keep node1,node2,node19", "drop node2", "drop node1.nic0"])
    assert [len(fabric.ranks_of(host)) for host in range(2)] == [4, 4]
    assert links_from(fabric, "node1.gpu0") == {"domain0.nvswitch": 900}
    assert links_from(fabric, "node19.gpu0") == {"domain1.nvswitch": 900, "network": 50}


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
        ("drop node1.mlx5_5", "use one of node1.nic0, "),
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
