import json

import pytest

from tests.fabrics import links_from
from tests.model.importers.samples import AMD_CELLS, SAMPLES, amd_cell, imported

TABLE = "== Link Type between two GPUs ==\n GPU0 GPU1\nGPU0 0 PCIE\nGPU1 PCIE 0\n== Numa Nodes ==\n"


@pytest.mark.parametrize("label", ["GPU[{}]\t\t", "GPU {}    "])
def test_numa_nodes_are_read_in_both_spellings(tmp_path, label):
    text = TABLE + "".join(f"{label.format(gpu)}: (Topology) Numa Node: {gpu}\n" for gpu in range(2))
    assert links_from(imported(tmp_path, text).fabric, "node0.gpu1") == {"node0.cpu1": 31}


def amd_json():
    keys = {"link_type": "LINK TYPE", "bandwidth": "NUMA BW"}
    links = [
        [{key: amd_cell(AMD_CELLS[title], a, b) for key, title in keys.items()} for b in range(3)] for a in range(3)
    ]
    return json.dumps([{"gpu": a, "bdf": f"0000:{a}c:00.0", "links": links[a]} for a in range(3)], indent=4)


def rocm_tables():
    return "".join(
        f"===== {title} =====\n"
        + "".join(f"GPU{a} {' '.join(amd_cell(AMD_CELLS[name], a, b) for b in range(3))}\n" for a in range(3))
        for title, name in (("Link Type between two GPUs", "LINK TYPE"), ("Bandwidth", "NUMA BW"))
    )


@pytest.mark.parametrize("text", [SAMPLES["amd-smi"], amd_json(), rocm_tables()], ids=["table", "json", "rocm-smi"])
def test_stated_bandwidths_give_the_direct_links(tmp_path, text):
    fabric = imported(tmp_path, text).fabric
    assert links_from(fabric, "node0.gpu0") == {"node0.gpu1": 200, "node0.cpu0": 31}
    assert links_from(fabric, "node0.gpu2") == {"node0.gpu1": 50, "node0.cpu0": 31}


def test_a_driver_that_states_no_bandwidths_gets_an_assumed_one(tmp_path):
    text = SAMPLES["amd-smi"].replace("50000-200000", "0-0").replace("50000-50000", "0-0")
    assert links_from(imported(tmp_path, text).fabric, "node0.gpu0") == {
        "node0.gpu1": 64,
        "node0.gpu2": 64,
        "node0.cpu0": 31,
    }


@pytest.mark.parametrize("indent", [None, 4])
def test_rocm_smi_json(tmp_path, indent):
    kinds = {(0, 1): "XGMI", (0, 2): "PCIE", (1, 2): "PCIE"}
    document = {f"card{gpu}": {"(Topology) Numa Node": str(gpu // 2)} for gpu in range(3)}
    document["system"] = {f"(Topology) Link type between DRM devices {a} and {b}": kinds[a, b] for a, b in kinds}
    fabric = imported(tmp_path, json.dumps(document, indent=indent)).fabric
    assert links_from(fabric, "node0.gpu0") == {"node0.gpu1": 50, "node0.cpu0": 31}
    assert links_from(fabric, "node0.gpu2") == {"node0.cpu1": 31}
