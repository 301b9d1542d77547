import pytest

import synth
from synth.errors import InputError
from tests.fabrics import links_from
from tests.model.importers.samples import SAMPLES, imported, smi

CONF = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n"
SCONTROL = """$ scontrol show topology
SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=b Level=0 LinkSpeed=1 Nodes=n3
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=a,b
"""


def test_joined_files_and_a_prompt_with_options_lose_no_host(tmp_path):
    joined = "$ srun --nodes=1 cat a.conf b.conf\n" + CONF.replace("\n", "\n\ufeff\x1b(B\x1b[m")
    assert imported(tmp_path, joined).text == imported(tmp_path, CONF).text


def test_scontrol_gives_the_model_of_the_file(tmp_path):
    assert imported(tmp_path, SCONTROL).text == imported(tmp_path, CONF).text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CONF.replace("\n", " ", 1), "given twice"),
        (CONF.replace("b Nodes", "b\nNodes"), "line 3.*no switch"),
        (CONF.replace("SwitchName=b", "SwichName=b"), "line 2.*begins with neither"),
        ("$ cat topology.conf " + CONF, "line 1.*begins with neither"),
        (CONF + "Include more.conf\n", "line 4: Include"),
        (SCONTROL.replace(" Switches=a,b", ""), "no Switches="),
    ],
)
def test_lines_that_would_lose_a_switch_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text)


def test_topology_yaml_gives_the_links_of_topology_conf(tmp_path):
    fabrics = [imported(tmp_path, SAMPLES[name]).fabric for name in ("slurm", "slurm-yaml")]
    assert fabrics[0].hosts == fabrics[1].hosts
    assert links_from(fabrics[1], "r1") == {"n11.gpu0": 12.5, "n13.gpu0": 12.5, "big.gpu0": 12.5, "top": 37.5}


BLOCKS = [
    "BlockName=a Nodes=n[1,3]\nBlockName=b Nodes=n[2,4-5]\nBlockName=spare\nBlockSizes=2",
    "BlockName=a BlockIndex=0 Nodes=n[1,3] BlockSize=2\nBlockName=b BlockIndex=1 Nodes=n[2,4-5] BlockSize=2\n"
    "AggregatedBlock=a,b BlockIndex=2 Nodes=n[1-5] BlockSize=4",
    "- topology: t\n  block:\n    block_sizes: [2]\n    blocks:\n      - block: a\n        nodes: n[1,3]\n"
    "      - block: b\n        nodes: n[2,4-5]",
]
TRAY, BOX = (f"NVIDIA B200\n{smi(lambda a, b: 'NV18', gpus)}" for gpus in (4, 8))


@pytest.mark.parametrize("blocks", BLOCKS)
@pytest.mark.parametrize(
    ("nodes", "settings"), [([TRAY], {}), ([], {"node": "gb200-tray"}), ([], {"node": "gb200-nvl72"})]
)
def test_a_block_of_trays_is_an_nvlink_domain(tmp_path, blocks, nodes, settings):
    model = imported(tmp_path, blocks, *nodes, **settings)
    assert links_from(model.fabric, "a.nvswitch") == {f"n{n}.gpu{gpu}": 900 for n in (1, 3) for gpu in range(4)}
    assert (model.fabric.hosts, model.fabric.rank_count) == (("a", "b"), 20)
    assert any(sentence.startswith("nvlink-domain=block") for sentence in model.assumptions)


@pytest.mark.parametrize(
    ("node", "settings", "hosts"),
    [
        (BOX, {}, 5),
        (BOX, {"nvlink_domain": "block"}, 2),
        (TRAY, {"nvlink_domain": "1"}, 5),
        (TRAY, {"nvlink_domain": "2"}, 3),
    ],
)
def test_the_domains_can_be_set(tmp_path, node, settings, hosts):
    assert len(imported(tmp_path, BLOCKS[0], node, **settings).fabric.hosts) == hosts


def test_a_link_to_a_blocks_switch_is_not_every_link_into_its_domain(tmp_path):
    fabric = synth.load_hardware(imported(tmp_path, BLOCKS[0], node="gb200-tray").fabric, faults="drop n1.gpu0 a")
    assert links_from(fabric, "n1.gpu0") == {"a.nvswitch": 900}
