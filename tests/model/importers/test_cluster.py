import re
from itertools import zip_longest

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth
from synth.errors import InputError
from synth.model.importers.slurm import expand_hostlist
from tests.fabrics import links_from
from tests.model.importers.samples import SAMPLES, imported, smi

PASTINGS = {
    "spaces": lambda text: text.expandtabs(8),
    "crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "prompt": lambda text: "me@login:~$ cat the.file\n\n" + text,
    "fence": lambda text: f"```\n{text}\n```\n",
    "no legend": lambda text: text.split("Legend")[0],
    "colour": lambda text: f"\x1b[32m{text}\x1b[0m",
    "mpirun": lambda text: re.sub(r"(?m)^", "[1,0]<stdout>:", text),
    "pdsh": lambda text: "$ pdsh -w n1 report\n" + re.sub(r"(?m)^", "n1: ", text),
    "blank rows": lambda text: text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_an_imported_machine_solves_and_runs(name, tmp_path):
    (tmp_path / "model.yaml").write_text(imported(tmp_path, SAMPLES[name]).text)
    schedule = synth.synthesize(tmp_path / "model.yaml", "allreduce", "1MiB", work_limit=0.1, time_limit=300).schedule
    assert synth.run(schedule, size=4096).ranks == schedule.fabric.rank_count > 1


@pytest.mark.parametrize("pasting", PASTINGS)
@pytest.mark.parametrize("name", SAMPLES)
def test_pasting_changes_nothing(name, pasting, tmp_path):
    assert imported(tmp_path, PASTINGS[pasting](SAMPLES[name])).text == imported(tmp_path, SAMPLES[name]).text


def test_glued_cells_and_lower_case_read_the_same(tmp_path):
    text = smi(lambda a, b: "NV1" if b - a != 2 else "NV2", 4)
    clean = imported(tmp_path, text).text
    assert imported(tmp_path, re.sub(r"[\t ]", "", text)).text == clean
    assert imported(tmp_path, text.lower()).text == clean


def test_nvswitch_with_shared_bridges_sockets_and_nics(tmp_path):
    fabric = imported(tmp_path, SAMPLES["smi"], count=3).fabric
    assert fabric.rank_count == 12
    assert links_from(fabric, "node2.gpu3") == {"node2.nvswitch": 300, "node2.pcie1": 31}
    assert links_from(fabric, "node0.pcie0") == {"node0.gpu0": 31, "node0.gpu1": 31, "node0.cpu0": 31, "network": 25}
    assert links_from(fabric, "node0.cpu0") == {"node0.pcie0": 31, "node0.cpu1": 20}


@pytest.mark.parametrize(
    ("cell", "settings", "expected"),
    [
        (lambda a, b: "NV4", {}, {"node0.gpu1": 100, "node0.gpu2": 100, "node0.gpu3": 100}),
        (lambda a, b: "NV6", {}, {"node0.gpu1": 150, "node0.gpu2": 150, "node0.gpu3": 150}),
        (lambda a, b: "NV6", {"nvswitch": "yes"}, {"node0.nvswitch": 150}),
        (lambda a, b: "NV18", {"nvlink": "50 GB/s"}, {"node0.nvswitch": 900}),
        (lambda a, b: "NV4" if a // 2 == b // 2 else "PHB", {}, {"node0.gpu1": 56}),
    ],
)
def test_switches_direct_links_and_bridges_are_told_apart(tmp_path, cell, settings, expected):
    links = links_from(imported(tmp_path, smi(cell, 4), **settings).fabric, "node0.gpu0")
    del links["node0.cpu0"]
    assert links == expected


def test_assumptions_are_marked_until_they_are_set(tmp_path):
    assumed = imported(tmp_path, SAMPLES["smi"], count=2)
    names = [sentence.split("=")[0] for sentence in assumed.assumptions if "=" in sentence]
    assert "bandwidth: 25 GB/s  # assumed: nic" in assumed.text
    values = {
        name: "no" if name == "nvls" else "1 us" if "latency" in name or "overhead" in name else "9 GB/s"
        for name in names
    } | {"profile": "a100,roce"}
    stated = imported(tmp_path, SAMPLES["smi"], count=2, **values)
    assert "# assumed:" not in stated.text
    assert links_from(stated.fabric, "network") == {f"node{n}.pcie{p}": 9 for n in (0, 1) for p in (0, 1)}


def test_nccl_xml_keeps_ranks_slow_links_and_real_ports(tmp_path):
    fabric = imported(tmp_path, SAMPLES["xml"], count=2).fabric
    assert links_from(fabric, "node0.gpu0") == {"node0.nvswitch": 150, "node0.cpu1": 15.75}
    assert links_from(fabric, "node0.pcie0") == {"node0.gpu1": 31, "node0.cpu0": 15.75, "network": 15.5}
    assert len(links_from(fabric, "network")) == 2


def test_xgmi_through_another_gpu_is_no_link(tmp_path):
    assert links_from(imported(tmp_path, SAMPLES["rocm"]).fabric, "node0.gpu0") == {
        "node0.gpu1": 50, "node0.gpu3": 50, "node0.cpu0": 31,
    }  # fmt: skip


def test_unlike_nodes_make_one_cluster(tmp_path):
    fabric = imported(tmp_path, SAMPLES["smi"], SAMPLES["xml"], SAMPLES["rocm"]).fabric
    assert [len(fabric.ranks_of(host)) for host in range(3)] == [4, 2, 4]
    assert sum(links_from(fabric, "network").values()) == 50 + 15.5 + 12.5


def test_slurm_places_the_nodes(tmp_path):
    fabric = imported(tmp_path, SAMPLES["slurm"], SAMPLES["smi"], oversubscription="3").fabric
    assert fabric.hosts == ("n08", "n09", "n10", "n11", "n13", "big")
    assert links_from(fabric, "top") == {"r0": 50, "r1": 50}
    assert imported(tmp_path, SAMPLES["slurm"], node="dgx1").fabric.rank_count == 48
    islands = imported(tmp_path, "SwitchName=a Nodes=x[1-2]\nSwitchName=b Nodes=x[2-3]")
    assert links_from(islands.fabric, "assumed-root") == {"a": 25, "b": 12.5}
    assert any("2 islands" in sentence for sentence in islands.assumptions)


def test_host_lists_expand_as_slurms_do():
    assert expand_hostlist("r[1-2]n[009-010,5],x", "") == ["r1n009", "r1n010", "r1n5", "r2n009", "r2n010", "r2n5", "x"]


def test_astra_dimensions_and_units(tmp_path):
    fabric = imported(tmp_path, SAMPLES["astra"]).fabric
    assert links_from(fabric, "chip1") == {"switch0-0": 107.374182, "chip4": 10.737418}
    assert sorted(set(fabric.latency)) == pytest.approx([5e-7, 1e-6])


def test_astra_1_deals_a_chips_links_out_over_its_neighbours(tmp_path):
    fabric = imported(tmp_path, SAMPLES["astra-1"]).fabric
    assert sorted(links_from(fabric, "chip0").values()) == [8, 30, 30, 100, 100]
    assert sorted(set(fabric.latency)) == pytest.approx([1e-7, 2e-7, 4e-7])


def test_each_label_of_a_launcher_is_a_host(tmp_path):
    outputs = {"n10": smi(lambda a, b: "PHB", 3), "n9": smi(lambda a, b: "NV4", 2)}
    lines = zip_longest(*([f"{host}: {line}" for line in text.split("\n")] for host, text in outputs.items()))
    fabric = imported(tmp_path, "\n".join(line for pair in lines for line in pair if line)).fabric
    assert [len(fabric.ranks_of(host)) for host in range(2)] == [2, 3]


def test_taccl_costs_are_unscaled_and_its_sketch_is_read(tmp_path):
    sketch = """{"nnodes": 2, "intranode_sketch": {"strategy": "switch", "switches": [[0, 1, 2, 3]],
      "switch_hyperedge_strategy": ["uc-min"]}, "internode_sketch": {"strategy": "relay",
      "internode_conn": {"1": [0], "3": [2]}, "gpus_to_sender_rev_map": {"1": [0, 1], "3": [2, 3]}},
      "symmetry_offsets": [[2, 4], [4, 8]], "hyperparameters": {"input_chunkup": 2}}"""
    fabric = imported(tmp_path, SAMPLES["taccl"], sketch, scale="100").fabric
    assert links_from(fabric, "node1.gpu0") == {"node1.nvswitch": 100, "node1.nic0": 10}
    schedule = synth.synthesize(
        fabric, "allgather", "1MiB", sketch=tmp_path / "source1", work_limit=0.1, time_limit=300
    ).schedule
    assert (schedule.chunks_per_shard, schedule.symmetry.order) == (2, 4)
    pairs = {
        (a, b) for a, b in zip(schedule.transfers.src.tolist(), schedule.transfers.dst.tolist(), strict=True) if a == 1
    }
    assert pairs == {(1, 2), (1, 4)}


def test_graphs(tmp_path):
    assert links_from(imported(tmp_path, SAMPLES["graphml"]).fabric, "a") == {"b": 10, "c": 10}
    assert links_from(imported(tmp_path, SAMPLES["node-link"]).fabric, "0") == {"1": 15}
    graph = nx.DiGraph([((0, 1), "no: #x"), ("no: #x", "no")])
    graph.nodes["no: #x"]["kind"] = "switch"
    fabric = synth.import_hardware(graph, settings={"bandwidth": "8 Gb/s"}).fabric
    assert (fabric.nodes, fabric.rank_count, fabric.link_count) == (("0-1", "no", "no: #x"), 2, 2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('<graphs version="1"></graphs>', {}, "NCCL's graph dump"),
        ('<system><cpu><pci busid="0000:00:04.0"/></cpu></system>', {}, "no classes.*NCCL_TOPO_DUMP_FILE"),
        (" GPU0 GPU1\nGPU0 X NS\nGPU1 NS X", {}, "topo -p2p"),
        ('{"topology-name": "Torus2D", "link-bandwidth": [25]}', {}, "ASTRA-sim 1 JSON with no `topologies-per-dim`"),
        (SAMPLES["astra-1"].replace("4, 6", "4, 1"), {}, r"links-count\[1\] is too few"),
        (SAMPLES["slurm-yaml"], {"topology": "none"}, "only `tree` and `block`"),
        (SAMPLES["rocm"], {"count": 2, "nvlink_domain": "2"}, "no node with an NVSwitch"),
        ("hello", {}, "describes no hardware"),
        (SAMPLES["smi"].replace("GPU3\tNV12", "GPU3\tNV4"), {}, "line 5: GPU3 has NV4"),
        ("\n".join(SAMPLES["smi"].split("\n")[:3]), {}, "2 GPU rows of 4"),
        (SAMPLES["smi"] * 2, {}, "a second matrix begins"),
        (SAMPLES["smi"], {"count": 10**9}, "limit is 16,384"),
        (SAMPLES["smi"], {"nvlnk": "1 GB/s"}, "did you mean 'nvlink'"),
        (SAMPLES["smi"], {"nic": "200"}, "no unit"),
        (SAMPLES["astra"].replace("100.0", "tbd"), {}, r"bandwidth\[0\] is 'tbd'"),
        (SAMPLES["astra"].replace("3, 2", "1000000000, 2"), {}, "16384"),
        ("SwitchName=s Nodes=n[1-1000000000]", {}, "limit of 16,384"),
        ("SwitchName=s Nodes=n[1-2", {}, "brackets"),
        ("SwitchName=a Nodes=n[1-2] Switches=b\nSwitchName=b Switches=a", {}, "under each other"),
        ('<!DOCTYPE s [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><system>&b;</system>', {}, "entities"),
        ("<system>" + "<pci>" * 500 + "</pci>" * 500 + "</system>", {}, "nests deeper"),
        (
            "npus_count: &a0 [1, 1]\n" + "".join(f"k{n}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
            {},
            "2,000,000",
        ),
        ('{"nnodes": 2}', {}, "holds no hardware"),
        (SAMPLES["taccl"].replace("_2KB", ""), {}, "--set chunk"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_source_is_refused_with_its_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, text, **options)


@settings(max_examples=200)
@given(st.sampled_from(list(SAMPLES)), st.randoms(use_true_random=False), st.sampled_from([None, 2]))
def test_a_damaged_source_gives_a_model_or_a_clear_error(tmp_path_factory, name, random, count):
    words = re.findall(r"\w+|\W", SAMPLES[name])
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(words))
        words[at] = random.choice(
            ["", "0", "-1", "1e999", "9" * 30, "null", "[]", "\n", "\u0663", random.choice(words)]
        )
    try:
        assert imported(tmp_path_factory.getbasetemp(), "".join(words), count=count).fabric.rank_count > 0
    except InputError as error:
        assert "source0" in str(error)
