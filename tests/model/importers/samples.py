"""Made-up machines, written as each tool would print them."""

from itertools import combinations

from synth.model.importers.cluster import import_hardware


def smi(cell, gpus, nics=0, affinity=lambda gpu: "0-15"):
    """`cell(a, b)` is asked with a < b, GPUs first."""
    names = [f"GPU{gpu}" for gpu in range(gpus)] + [f"NIC{nic}" for nic in range(nics)]
    lines = ["\t\x1b[4m" + "\t".join([*names, "CPU Affinity", "NUMA Affinity"]) + "\x1b[0m"]
    for a, name in enumerate(names):
        cells = [" X " if a == b else cell(min(a, b), max(a, b)) for b in range(len(names))]
        lines.append("\t".join([name, *cells, *([affinity(a), "0"] if a < gpus else [])]))
    return "\n".join([*lines, "", "Legend:", "", "  X    = Self", "  NV#  = a bonded set of # NVLinks", ""])


def switched_cell(a, b):
    """Four GPUs on NVSwitch and two sockets; each pair shares a PCIe switch with a NIC."""
    return "NV12" if b < 4 else "PXB" if a < 4 and a // 2 == b - 4 else "SYS"


def gpu_xml(dev, links, speed="16.0 GT/s PCIe"):
    return (
        f'<pci busid="0000:{dev}a:00.0" class="0x030200" link_speed="{speed}" link_width="16">'
        f'<gpu dev="{dev}" sm="80" rank="{1 - dev if dev < 2 else dev}">{links}</gpu></pci>\n'
    )


def rocm_table(title, cell):
    rows = [f"GPU{a}   " + "  ".join("0" if a == b else cell(abs(a - b)) for b in range(4)) for a in range(4)]
    return "\n".join([f"===== {title} between two GPUs =====", "       GPU0  GPU1  GPU2  GPU3", *rows, ""])


def amd_table(title, *cells):
    """Three GPUs in a line. `cells` are for a GPU itself, for 0 and 1, for 1 and 2, and for 0 and 2."""
    buses = [f"0000:{bus}c:00.0" for bus in range(3)]
    rows = [" ".join([buses[a], *(amd_cell(cells, a, b) for b in range(3))]) for a in range(3)]
    return "\n".join([f"{title} TABLE:", " " * 13 + " ".join(buses), *rows, ""])


def amd_cell(cells, a, b):
    return cells[0 if a == b else {1: 1, 3: 2, 2: 3}[a + b]]


AMD_CELLS = {
    "ACCESS": ["ENABLED"] * 4,
    "HOPS": ["0", "1", "1", "1"],
    "LINK TYPE": ["SELF", "XGMI", "XGMI", "XGMI"],
    "NUMA BW": ["N/A", "50000-200000", "50000-50000", "0-0"],
    "ATOMICS": ["SELF", "64", "64", "64"],
}
TO_SWITCHES = (
    '<nvlink target="0000:f0:00.0" count="4" tclass="0x068000"/><nvlink target="x" count="2" tclass="0x068000"/>'
)
SAMPLES = {
    "smi": smi(switched_cell, 4, 2, lambda gpu: "0-15" if gpu < 2 else "16-31"),
    "xml": f"""<!-- a dump -->
<system version="1">
<cpu numaid="0"><pci busid="0000:01:00.0" class="0x060400" link_speed="8 GT/s" link_width="16">
<pci busid="0000:02:00.0" class="0x060400" link_speed="16 GT/s" link_width="16">
{gpu_xml(0, TO_SWITCHES)}</pci>
<pci busid="0000:03:00.0" class="0x020700" link_speed="16 GT/s" link_width="8">
<nic><net name="mlx5_0" dev="0" speed="200000"/></nic></pci></pci>
<nic><net name="veth12" dev="1" speed="900000"/><net name="eth0" dev="2" speed="1000"/></nic></cpu>
<cpu numaid="1">{gpu_xml(1, TO_SWITCHES, speed="")}</cpu>
</system>
""",
    "rocm": rocm_table("Weight", lambda apart: "30" if apart == 2 else "15")
    + rocm_table("Hops", lambda apart: "1")
    + rocm_table("Link Type", lambda apart: "XGMI"),
    "slurm": "# two racks\nSwitchName=r0 Nodes=n[08-10]\nswitchname=r1 nodes=n[11,13],big LinkSpeed=9\n"
    "SwitchName=top Switches=r[0-1]\n",
    "slurm-yaml": "- topology: none\n  flat: true\n- topology: racks\n  cluster_default: true\n  tree:\n    switches:\n"
    "      - {switch: top, children: 'r[0-1]'}\n      - switch: r0\n        nodes: n[08-10]\n"
    "      - switch: r1\n        nodes: n[11,13],big\n",
    "amd-smi": "".join(amd_table(title, *cells) for title, cells in AMD_CELLS.items()),
    "astra-1": '{"topologies-per-dim": ["Ring", "FullyConnected", "Switch"], "units-count": [3, 3, 2],\n'
    '"links-count": [4, 6, 2], "link-bandwidth": [50, 10, 4], "link-latency": [100, 200, 300],\n'
    '"nic-latency": [0, 0, 50], "router-latency": [0, 0, 100]}\n',
    "astra": "topology: [ Switch, Ring ]\nnpus_count: [ 3, 2 ]\nbandwidth: [ 100.0, 10 ]  # GB/s\n"
    "latency: [ 500.0, 1000 ]\n",
    "taccl": '{"name": "Box_2KB", "gpus_per_node": 4, "nics_per_node": 2, "alpha": 50,\n"node_betas_list": [2.048],\n'
    '"remote_alpha": 200, "remote_beta": 20.48}\n',
    "graphml": '<?xml version="1.0"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    '<key id="b" for="edge" attr.name="bandwidth" attr.type="string"/>\n<graph edgedefault="undirected">\n'
    + "".join(f'<node id="{name}"/>\n' for name in "abc")
    + "".join(
        f'<edge source="{a}" target="{b}"><data key="b">80 Gb/s</data></edge>\n' for a, b in combinations("abc", 2)
    )
    + "</graph></graphml>\n",
    "node-link": '{"directed": false, "multigraph": true, "graph": {},\n"nodes": [{"id": 0}, {"id": 1}],\n'
    '"edges": [{"source": 0, "target": 1, "bandwidth": 10}, {"source": 0, "target": 1, "bandwidth": 5}]}\n',
}


def imported(folder, *texts, count=None, **settings):
    paths = [folder / f"source{place}" for place in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode("utf-8", "replace"))
    return import_hardware(paths, count, settings)
