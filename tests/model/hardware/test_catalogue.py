"""Each entry against its published figures."""

import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import networkx as nx
import pytest

import synth
from synth.analysis.pictures.fabric import picture
from synth.cli import main
from synth.io.documents import read_document
from synth.model.hardware.load import catalogue, load_hardware
from tests.fabrics import links_from, make, names

ROOT = Path(__file__).parents[3]
# One node: its GPUs, a GPU's links and their summed GB/s, and the GB/s of all its NICs.
NODES = {
    "dgx1": (8, 4, 150, 50),
    "ndv2": (8, 4, 150, 12.5),
    "dgx2": (16, 1, 150, 100),
    "dgx-a100": (8, 1, 300, 200),
    "dgx-h100": (8, 1, 450, 400),
    "dgx-h200": (8, 1, 450, 400),
    "dgx-b200": (8, 1, 900, 400),
    "gb200-nvl72": (72, 1, 900, 3600),
    "mi250": (8, 3, 350, 200),
    "mi300x": (8, 7, 448, 400),
    "pcie": (8, 1, 31, 50),
    "pcie-bridged": (8, 2, 331, 50),
    "maia": (4, 3, 450, 600),
}
# Ranks, full-duplex links, and their summed GB/s.
FABRICS = {
    "ring:8": (8, 8, 400),
    "ring:2": (2, 1, 50),
    "line:8": (8, 7, 350),
    "full-mesh:8": (8, 28, 1400),
    "hypercube:16": (16, 32, 1600),
    "mesh:3x4": (12, 17, 850),
    "torus:3x3x3x3": (81, 324, 324 * 50),
    "tpu-v4:4x4x8": (128, 384, 384 * 45),
    "tpu-v4:2x4x4": (32, 64, 64 * 45),
    "tpu-v5p:4x4x4": (64, 192, 192 * 90),
    "tpu-v5e:16x8": (128, 128 + 112, 240 * 45),
    "dragonfly:4x5": (20, 40, 30 * 100 + 10 * 25),
    "boardfly:4x8x36": (1152, 1152 + 4032 + 630, 5814 * 120),
    "ub-mesh:8x8x4x4": (1024, 512 * 20, 512 * 68 * 12.5),  # of 72 lanes, 4 leave the pod
}
# The GB/s on each link of the top switch.
NETWORKS = {
    "leaf-spine:4": ("network", [200, 200]),
    "fat-tree:8": ("network", [800, 800]),
    "node-rack-pod:64": ("network", [3200, 3200]),
    "rail-optimised:4": ("network", [200] * 8),
    "rail-only:4": ("rail7.switch", [50] * 4),
    "gb200-tray:19": ("network", [50] * 76),
    "sharp:2": ("network", [50] * 16),
}
SIZES = dict.fromkeys(NODES, (1, 2)) | {
    "gb200-nvl72": (1,),  # two racks take long, and `gb200-tray` has the same parts
    **dict.fromkeys(["ring", "line", "full-mesh", "hypercube"], (4, 8)),
    **dict.fromkeys(["mesh", "torus", "tpu-v5e", "dragonfly"], ("2x3", "4x4")),
    **dict.fromkeys(["tpu-v4", "tpu-v5p", "boardfly", "ub-mesh"], ("2x2x2", "4x2x3")),
    **dict.fromkeys(["leaf-spine", "rail-optimised", "rail-only", "sharp", "gb200-tray"], (2, 3)),
    **dict.fromkeys(["fat-tree", "node-rack-pod"], (2, 5)),
}


def test_no_entry_is_left_out():
    assert set(catalogue()) == set(SIZES) == {name.split(":")[0] for name in (*NODES, *FABRICS, *NETWORKS)}


@pytest.mark.parametrize("name", NODES)
def test_nodes_have_the_published_links(name):
    one, three = load_hardware(name), load_hardware(f"{name}:3")
    links = links_from(one, "node0.gpu0")
    assert (one.rank_count, len(links), sum(links.values()), sum(links_from(three, "network").values()) / 3) == NODES[
        name
    ]


@pytest.mark.parametrize("name", FABRICS)
def test_fabrics_have_the_published_links(name):
    fabric = load_hardware(name)
    assert (fabric.rank_count, fabric.link_count / 2, fabric.bandwidth.sum() / 2e9) == pytest.approx(FABRICS[name])


def test_boardfly_is_seven_hops_across():
    fabric = load_hardware("boardfly:4x8x36")
    graph = nx.Graph(zip(fabric.link_src.tolist(), fabric.link_dst.tolist(), strict=True))
    assert max(nx.eccentricity(graph, range(32)).values()) <= 7


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_have_their_bisection(name):
    top, rates = NETWORKS[name]
    assert list(links_from(load_hardware(name), top).values()) == rates


@pytest.mark.parametrize("name", SIZES)
def test_every_entry_solves_at_two_sizes(name):
    for size in SIZES[name]:
        fabric = load_hardware(f"{name}:{size}")
        assert (fabric.overhead > 0).all()
        for collective in ("allreduce", "alltoall") if size == SIZES[name][0] else ("allgather",):
            schedule = synth.synthesize(fabric, collective, "64MiB", work_limit=0.02, time_limit=300).schedule
            assert schedule.time >= schedule.bound.seconds > 0


@pytest.mark.parametrize(("kind", "folder"), [("model", "hardware_models"), ("sketch", "sketches")])
def test_the_schemas_take_what_is_shipped_and_refuse_a_typo(kind, folder, capsys):
    assert main(["hardware", "schema", kind]) == 0
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))
    for path in (ROOT / folder).glob("*.yaml"):
        document = read_document(path)
        validator.validate(document)
        assert not validator.is_valid(document | {"descripton": ""})


def test_show_gives_ceilings_and_their_cause(capsys):
    assert main(["hardware", "show", "dgx-a100:3", "--fault", "drop node1.nic3"]) == 0
    line = next(line for line in capsys.readouterr().out.split("\n") if "allgather" in line)
    assert "262.5 GB/s" in line  # 175 GB/s for two thirds of the bytes
    assert "7 links into host node1" in line


def test_a_picture_keeps_names_as_text():
    odd = make(["<script>", *names(1)], [("<script>", "r0", 1, 0, 0)])
    for fabric in (odd, load_hardware("leaf-spine:3"), load_hardware("torus:12x12")):
        svg = ElementTree.fromstring(picture(fabric))
        assert len(svg.findall(".//{*}circle")) == fabric.rank_count
        assert svg.find(".//{*}script") is None
