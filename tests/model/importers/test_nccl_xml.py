import pytest

import synth
from tests.fabrics import links_from
from tests.model.importers.samples import imported


def gpu(dev, links="", width=16):
    slot = f'busid="0000:0{dev}:00.0" link_speed="32.0 GT/s PCIe" link_width="{width}"'
    return f'<pci {slot}><gpu dev="{dev}" sm="70">{links}</gpu></pci>'


def fabric_of(folder, body, **settings):
    return imported(folder, f'<system version="1"><cpu numaid="0">{body}</cpu></system>', **settings).fabric


def test_an_unknown_width_keeps_the_stated_speed(tmp_path):
    assert links_from(fabric_of(tmp_path, gpu(0, width=0) + gpu(1)), "node0.gpu0") == {"node0.cpu0": 63}


def test_a_virtual_bridge_slows_nothing(tmp_path):
    fabric = fabric_of(tmp_path, f'<pci link_speed="2.5 GT/s PCIe" link_width="1">{gpu(0)}</pci>{gpu(1)}')
    assert links_from(fabric, "node0.gpu0") == {"node0.cpu0": 63}


def test_nvlinks_to_a_cpu_are_no_switch(tmp_path):
    to_cpu = '<nvlink target="0006:00:00.0" count="2" tclass="0x068001"/>'
    assert links_from(fabric_of(tmp_path, gpu(0, to_cpu) + gpu(1, to_cpu)), "node0.gpu0") == {"node0.cpu0": 50}


def test_gpus_that_name_only_themselves_are_bridged_pairs(tmp_path):
    body = "".join(gpu(dev, f'<nvlink target="0000:0{dev}:00.0" count="12" tclass="0x030200"/>') for dev in range(4))
    assert links_from(fabric_of(tmp_path, body), "node0.gpu2") == {"node0.cpu0": 63, "node0.gpu3": 300}
    assert links_from(fabric_of(tmp_path, body, bridges="no"), "node0.gpu2") == {"node0.cpu0": 63}


C2C = '<c2c bw="40000" count="5"/>'
TO_SWITCH = '<nvlink target="fffffff:ffff:ff" count="18" tclass="0x068000"/>'
GEN5 = 'link_speed="32.0 GT/s PCIe" link_width="16"'


def card(*nets, slot=GEN5):
    return f"<pci {slot}><nic>{''.join(f'<net {net}/>' for net in nets)}</nic></pci>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (gpu(0, C2C, width=1), {"node0.cpu0": 200}),
        (f'<pci link_speed="16 GT/s" link_width="1">{gpu(0, C2C, width=1)}</pci>', {"node0.cpu0": 200}),
        (f"<pci {GEN5}>{gpu(0, C2C)}{card('')}</pci>", {"node0.cpu0": 200, "node0.pcie0": 63}),
    ],
)
def test_c2c_goes_straight_to_the_cpu(tmp_path, body, expected):
    assert links_from(fabric_of(tmp_path, body), "node0.gpu0") == expected


def test_ranks_on_one_gpu_share_its_links(tmp_path):
    halves = f'<gpu sm="100" mlopart="0">{TO_SWITCH}{C2C}</gpu><gpu sm="100" mlopart="1">{TO_SWITCH}{C2C}</gpu>'
    fabric = fabric_of(tmp_path, f'<pci busid="1">{halves}</pci><pci busid="2">{halves}</pci>', local="2000 GB/s")
    assert links_from(fabric, "node0.device1") == {
        "node0.gpu2": 2000,
        "node0.gpu3": 2000,
        "node0.nvswitch": 900,
        "node0.cpu0": 200,
    }


FAST = ['name="a" speed="400000"', 'name="b" speed="400000"']


@pytest.mark.parametrize(
    ("nics", "settings", "rate", "capped"),
    [
        (card(*FAST, slot='class="0x060000"'), {"pcie": "31 GB/s"}, 100, False),
        (card(*FAST, slot='class="0x020700"'), {}, 100, False),
        (f'<pci link_speed="Unknown">{card(FAST[0])}{card(FAST[1])}</pci>', {}, 100, False),
        (card(*FAST, slot='link_speed="2.5 GT/s" link_width="1"'), {}, 100, False),
        (card(*FAST), {}, 63, True),
        (card(FAST[0], 'name="a_dma" speed="400000"', FAST[1] + ' net="0"'), {}, 50, False),
        (card('speed="-1"'), {}, 25, False),
        ('<pci class="0x020700"/>', {}, 25, False),
    ],
)
def test_only_a_known_link_caps_a_port_and_that_is_said(tmp_path, nics, settings, rate, capped):
    model = imported(tmp_path, f"<system><cpu>{gpu(0)}{nics}</cpu></system>", count=2, **settings)
    assert links_from(model.fabric, "network")["node0.cpu0"] == rate
    assert any("capped" in sentence for sentence in model.assumptions) == capped


def test_a_dump_of_several_hosts_is_one_nvlink_domain(tmp_path):
    def tray(host, first):
        gpus = (f'<pci busid="{n}" {GEN5}><gpu sm="100" rank="{first + n}">{TO_SWITCH}</gpu></pci>' for n in (0, 1))
        nic = card(f'name="ib{host}" speed="400000"')
        return f'<cpu host_hash="{host}">{"".join(gpus)}{nic}</cpu>'

    model = imported(tmp_path, f"<system>{tray(7, 2)}{tray(8, 0)}</system>", count=2)
    assert links_from(model.fabric, "domain1.nvswitch") == {f"node{n}.gpu{gpu}": 900 for n in (2, 3) for gpu in (0, 1)}
    damaged = synth.load_hardware(model.fabric, faults="drop node0.ib8")
    assert list(links_from(damaged, "network")) == ["node1.cpu0", "node2.cpu0", "node3.cpu0"]
    schedule = synth.synthesize(damaged, "allreduce", "1MiB", work_limit=0.1, time_limit=300).schedule
    assert synth.run(schedule, size=4096).ranks == 8
