import pytest

from tests.fabrics import links_from
from tests.importers.samples import imported

TABLE = "== Link Type between two GPUs ==\n GPU0 GPU1\nGPU0 0 PCIE\nGPU1 PCIE 0\n== Numa Nodes ==\n"


@pytest.mark.parametrize("label", ["GPU[{}]\t\t", "GPU {}    "])
def test_numa_nodes_are_read_in_both_spellings(tmp_path, label):
    text = TABLE + "".join(f"{label.format(gpu)}: (Topology) Numa Node: {gpu}\n" for gpu in range(2))
    assert links_from(imported(tmp_path, text).fabric, "node0.gpu1") == {"node0.cpu1": 31}
