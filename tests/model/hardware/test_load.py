from collections import Counter

import pytest

from synth.errors import InputError
from synth.model.hardware.load import catalogue, load_hardware
from synth.model.hardware.summary import summary
from tests.fabrics import links_from


def load(tmp_path, text):
    (tmp_path / "model.yaml").write_text(text)
    return load_hardware(tmp_path / "model.yaml")


@pytest.mark.parametrize(
    ("name", "gpus", "nvlink", "uplink"),
    [("dgx1", 8, 150, 50), ("ndv2", 8, 150, 12.5), ("dgx2", 16, 150, 100), ("dgx-a100", 8, 300, 200)],
)
def test_the_catalogue_has_the_published_rates(name, gpus, nvlink, uplink):
    assert name in catalogue()
    one, three = load_hardware(name), load_hardware(f"{name}:3")
    assert [sum(links_from(one, rank).values()) for rank in one.nodes[: one.rank_count]] == [nvlink] * gpus
    assert three.rank_count == 3 * gpus
    assert sum(links_from(three, "network").values()) == 3 * uplink
    assert (three.overhead > 0).all()
    assert [node for node, host in zip(three.nodes, three.host_of, strict=True) if host < 0] == ["network"]


def test_names_ignore_case_and_dashes():
    assert load_hardware("DGX_A100:2").name == "dgx-a100:2"


@pytest.mark.parametrize(
    ("nics", "uplinks"),
    [
        ("4", {25: 4}),
        ("3", {25: 3}),
        ("0", {}),
        ("16", {31: 8}),
        ("{bandwidth: 100 Gb/s}", {12.5: 8}),
        ("{serves: [0, [4, 5], [5, 4]]}", {25: 1, 50: 1}),
    ],
)
def test_nics_can_be_overridden(tmp_path, nics, uplinks):
    fabric = load(tmp_path, f"nodes: {{type: dgx-a100, count: 2, nics: {nics}}}\nnetwork: switch")
    assert Counter(rate for name, rate in links_from(fabric, "network").items() if "node0" in name) == uplinks


def test_neighbours_share_a_nic(tmp_path):
    fabric = load(tmp_path, "nodes: {type: dgx-a100, count: 3, nics: 4}")
    assert links_from(fabric, "node2.nic1") == {"node2.gpu2": 31, "node2.gpu3": 31, "network": 25}


def test_unlike_nodes_and_a_type_in_a_file(tmp_path):
    (tmp_path / "box.yaml").write_text(
        """nodes:
        gpus: 2
        count: 5
        switches: {name: bridge, gpus: {bandwidth: 31 GB/s}}
        links: {pairs: [[0, 1]], bandwidth: 50 GB/s, bidirectional: false}
        nics: {serves: [bridge], bandwidth: 100 Gb/s}"""
    )
    fabric = load(tmp_path, "nodes: [{type: box.yaml}, {type: ndv2}]")
    assert (fabric.name, fabric.rank_count) == ("model", 10)
    assert links_from(fabric, "node0.gpu0") == {"node0.bridge": 31, "node0.gpu1": 50}
    assert links_from(fabric, "node0.gpu1") == {"node0.bridge": 31}
    assert links_from(fabric, "network") == {"node0.bridge": 12.5, "node1.nic0": 12.5}


@pytest.mark.parametrize("text", ["nodes: {gpus: 1}", "ranks: [only]"])
def test_one_rank_is_a_model(tmp_path, text):
    assert summary(load(tmp_path, text)).startswith("model: 1 rank, ")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("{type: dgx1, count: 1000000000}", r"nodes\[0\].count.*16384"),
        ("{type: dgx1, count: 2049}", "16,392 ranks"),
        ("{type: dgx-a10}", "did you mean 'dgx-a100'"),
        ("{type: model.yaml}", "circle"),
        ("{type: gone.yaml}", r"type: .*no such file"),
        ("{type: dgx1, nics: {cuont: 2}}", r"nodes\[0\].nics: unknown key 'cuont': did you mean 'count'"),
        ("{type: dgx1, gpus: 4}", r"links\[0\]: there is no GPU 4"),
        ("{type: dgx1, count: 2, nics: {bandwidth: 200}}", "add a unit"),
        ("{type: dgx1, count: 2, nics: {latency: 0.7}}", "add a unit"),
        ("{type: dgx1, nics: {serves: [[0, 1], [1, 2]]}}", "gpu1 is in two different groups"),
        ("{gpus: 2, count: 2, nics: 1}", "`bandwidth`"),
        ("{gpus: 2, links: {pairs: [[0, 1], [1, 0]], bandwidth: 1e9}}", "joined twice"),
        ("{count: 2}", "give a `type`"),
        ("{type: dgx1, count: 2, nics: {names: [ib0]}}", "4 NICs, but 1 `names`"),
        ("{type: dgx1, count: 2}\nnvlink_domains: 2", "node0 has no switch named nvswitch"),
        ("{type: dgx2, count: 2}\nnvlink_domains: 0", "nvlink_domains.size: .* 1, not 0"),
        ("{type: dgx2, count: 2}\nnvlink_domains: {a: [node0, node2]}", "lists 'node2', which is not a node"),
        ("{type: dgx2, count: 3}\nnvlink_domains: {a: [node0, node1], b: [node1, node2]}", "node1 is listed twice"),
    ],
)
def test_faults_are_named(tmp_path, nodes, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, f"nodes: {nodes}")


@pytest.mark.parametrize(
    ("source", "message"), [("ndv2:0", "count"), ("ndv2:x", "count"), ("ndv2:1000000000", "limit"), ("ndv3", "'ndv2'")]
)
def test_bad_catalogue_names_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_hardware(source)


def test_the_summary_groups_links():
    rows = [" ".join(row.split()) for row in summary(load_hardware("ndv2:2")).splitlines()]
    assert rows[0] == "ndv2:2: 16 ranks, 2 hosts, 3 switches, 100 directed links"
    assert "nic <-> network 2 12.5 GB/s 800 ns 500 ns" in rows
