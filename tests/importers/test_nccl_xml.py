from tests.fabrics import links_from
from tests.importers.samples import imported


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
