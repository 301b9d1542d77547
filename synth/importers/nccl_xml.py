"""The topology XML of NCCL and RCCL: a dump of a job's devices, or a vendor's skeleton of PCI classes."""

from __future__ import annotations

import re
from collections import Counter
from xml.etree.ElementTree import Element

from synth.errors import InputError
from synth.files.documents import brief
from synth.files.markup import parse_xml
from synth.importers.assumptions import Assumptions, Figure
from synth.importers.node import SLOW_NIC, Device, Node, Wire, add_gpu_switch, add_pcie_tree

MOST_GPUS = 256
_GPU_CLASSES, _NIC_CLASSES = ("0x030", "0x0380", "0x1200"), ("0x0207", "0x0200")
_NVSWITCH_CLASS, _CPU_CLASS = "0x068000", "0x068001"  # of an NVLink's target
_X16 = {2.5: 4e9, 5.0: 8e9, 8.0: 15.75e9, 16.0: 31e9, 32.0: 63e9, 64.0: 121e9}  # by GT/s
_VIRTUAL = re.compile(r"br-|veth|docker|virbr|cali|cni|flannel|tun|tap|lo$|lxc|cilium|kube")


def recognises(text: str) -> bool:
    return re.search(r"<system[\s>]", text) is not None


def read(text: str, origin: str, assumptions: Assumptions) -> Node:
    return _Reader(parse_xml(text, "system", origin), origin, assumptions).node()


class _Reader:
    def __init__(self, system: Element, origin: str, assumptions: Assumptions) -> None:
        self._system, self._origin, self._assumptions = system, origin, assumptions
        slots = [pci for pci in system.iter("pci") if pci.find("gpu") is not None]
        self._skeleton = not slots
        if self._skeleton:
            slots = [pci for pci in system.iter("pci") if _is_class(pci, _GPU_CLASSES) and not len(pci)]
        if not 0 < len(slots) <= MOST_GPUS:
            raise InputError(f"{origin} shows {len(slots)} GPUs: give the dump of one node, with 1 to {MOST_GPUS}")
        if len({cpu.get("host_hash") for cpu in system.iter("cpu")} - {None}) > 1:
            raise InputError(f"{origin} describes several hosts: give one node's dump a file")
        self._slots = sorted(slots, key=self._order)
        self._position = {id(pci): place for place, pci in enumerate(self._slots)}
        real = [net for net in system.iter("net") if not _VIRTUAL.match(net.get("name", ""))]
        best = max((self._number(net, "speed") for net in real), default=0)
        nets = [net for net in real if not 0 < self._number(net, "speed") * SLOW_NIC < best]
        if len(nets) < len(real):
            assumptions.note(f"that {len(real) - len(nets)} much slower ports carry no collectives")
        self._ports = {id(net): place for place, net in enumerate(sorted(nets, key=lambda n: self._number(n, "dev")))}
        self._bare_ports = 0

    def node(self) -> Node:
        node = Node(len(self._slots))
        self._add_gpu_links(node)
        cpus = [Device(Figure(0.0), children=self._below(cpu)) for cpu in self._system.findall("cpu")]
        add_pcie_tree(node, cpus, self._assumptions)
        if (
            len({wire.a for wire in node.wires if str(wire.b).startswith(("cpu", "pcie"))} & set(range(node.gpus)))
            < node.gpus
        ):
            raise InputError(f"{self._origin}: a GPU is under no <cpu>: give the whole dump")
        return node

    def _order(self, pci: Element) -> tuple[float, str]:
        """By rank where every GPU has one, else by device number, else by bus, as CUDA numbers them."""
        gpu = pci.find("gpu")
        key = "rank" if all(other.get("rank", "").isdecimal() for other in self._system.iter("gpu")) else "dev"
        return 0 if gpu is None else self._number(gpu, key), pci.get("busid", "").lower()

    def _number(self, element: Element, key: str) -> float:
        text = element.get(key, "").strip()
        if not text or text.lower().startswith("unknown"):
            return 0.0
        if not (number := re.match(r"-?\d{1,12}(\.\d{1,9})?(?![\d.])", text, re.ASCII)):
            raise InputError(f"{self._origin}: <{element.tag}> has {key}={brief(text)}: expected a number")
        return max(float(number[0]), 0.0)

    def _below(self, parent: Element) -> list[Device]:
        devices = []
        for child in parent:
            if child.tag == "nic":
                ports = [net for net in child.iter("net") if id(net) in self._ports]
                devices += [
                    Device(Figure(float("inf")), port=self._port(net), number=self._ports[id(net)]) for net in ports
                ]
            elif child.tag == "pci" and id(child) in self._position:
                devices.append(Device(self._gpu_uplink(child), gpu=self._position[id(child)]))
            elif child.tag == "pci" and not self._ports and _is_class(child, _NIC_CLASSES) and not len(child):
                rate = self._assumptions.rate("nic", "200 Gb/s", "the file gives no NIC speed")
                devices.append(Device(self._uplink(child), port=rate, number=self._bare_ports))
                self._bare_ports += 1
            elif child.tag == "pci" and (below := self._below(child)):
                devices.append(Device(self._bridge_uplink(child, below), children=below))
        return devices

    def _port(self, net: Element) -> Figure:
        speed = self._number(net, "speed") * 1e6 / 8
        return (
            self._assumptions.stated("nic", speed)
            if speed
            else self._assumptions.rate("nic", "10 Gb/s", "as NCCL does")
        )

    def _uplink(self, pci: Element) -> Figure:
        rate, width = _X16.get(self._number(pci, "link_speed")), self._number(pci, "link_width")
        if rate and width:
            return self._assumptions.stated("pcie", rate * width / 16)
        if rate:
            return self._assumptions.rate("pcie", f"{rate / 1e9:g} GB/s", "a link of unknown width is x16, as in NCCL")
        return self._assumptions.rate("pcie", "15.75 GB/s", "a link of unknown speed is PCIe 3 x16, as NCCL takes it")

    def _gpu_uplink(self, pci: Element) -> Figure:
        """On POWER machines a GPU reaches its CPU by NVLink."""
        links = sum(self._number(link, "count") for link in pci.iter("nvlink") if link.get("tclass") == _CPU_CLASS)
        return self._link_rate(next(pci.iter("gpu"), pci)).times(links) if links else self._uplink(pci)

    def _bridge_uplink(self, pci: Element, below: list[Device]) -> Figure:
        """A hypervisor's emulated bridge claims one lane at 2.5 GT/s, and slows nothing."""
        if (self._number(pci, "link_speed"), self._number(pci, "link_width")) != (2.5, 1):
            return self._uplink(pci)
        fastest = max(device.uplink.value for device in below)
        if not 0 < fastest < float("inf"):
            return self._uplink(pci)
        why = "a bridge of one lane at 2.5 GT/s is virtual, and as fast as what is below it"
        return self._assumptions.rate("pcie", f"{fastest / 1e9:g} GB/s", why)

    def _add_gpu_links(self, node: Node) -> None:
        if self._skeleton:
            why = "NVLinks from each GPU to a switch; a skeleton does not show them. An A100 has 12 and an H100 18"
            count = self._assumptions.count("nvlinks", 0, why)
            switched, direct = (
                Counter(dict.fromkeys(range(node.gpus if count else 0), count)),
                Counter[tuple[int, int]](),
            )
        else:
            switched, direct = self._link_counts()
        if not switched and not direct:
            return
        first = next(self._system.iter("gpu"), Element("gpu"))
        rate = self._link_rate(first)
        if switched:
            able = self._number(first, "sm") >= 90
            computes = self._assumptions.flag("nvls", able, "whether NVSwitch can reduce and multicast")
            add_gpu_switch(
                node, "nvswitch", {gpu: rate.times(count) for gpu, count in sorted(switched.items())}, computes
            )
        node.wires += [Wire(a, b, rate.times(count)) for (a, b), count in sorted(direct.items())]

    def _link_counts(self) -> tuple[Counter[int], Counter[tuple[int, int]]]:
        by_bus = {pci.get("busid", "").lower(): place for place, pci in enumerate(self._slots)}
        switched, seen = Counter[int](), Counter[tuple[int, int]]()
        for place, pci in enumerate(self._slots):
            for link in (*pci.iter("nvlink"), *pci.iter("xgmi")):
                target, count = by_bus.get(link.get("target", "").lower()), int(self._number(link, "count"))
                if link.get("tclass", "").lower().startswith(_NVSWITCH_CLASS):
                    switched[place] += count
                elif target is not None:
                    seen[place, target] += count
        self._pair_loops(seen, switched)
        # A direct link is listed at both of its ends.
        return +switched, +Counter({(min(a, b), max(a, b)): max(count, seen[b, a]) for (a, b), count in seen.items()})

    def _pair_loops(self, seen: Counter[tuple[int, int]], switched: Counter[int]) -> None:
        """Vendors' files name a GPU as its own peer. Where it has no other, that stands for a bridge."""
        loops = {place: seen.pop((place, place), 0) for place in range(len(self._slots))}
        lone = {place for place, count in loops.items() if count and not switched[place]}
        lone -= {place for pair in seen for place in pair}
        why = "GPUs whose links name only themselves are bridged in pairs: 0 with 1, 2 with 3"
        for first in sorted(lone):
            if first % 2 == 0 and first + 1 in lone and self._assumptions.flag("bridges", True, why):
                seen[first, first + 1] = min(loops[first], loops[first + 1])

    def _link_rate(self, gpu: Element) -> Figure:
        if next(self._system.iter("xgmi"), None) is not None:
            newer = re.match(r"(gfx)?9[45]", gpu.get("gcn", ""))
            return self._assumptions.rate(
                "xgmi", "64 GB/s" if newer else "50 GB/s", f"one link of an MI{300 if newer else 250}"
            )
        sm = self._number(gpu, "sm")
        default = "50 GB/s" if sm >= 100 else "14 GB/s" if sm == 86 else "20 GB/s" if sm == 60 else "25 GB/s"
        return self._assumptions.rate("nvlink", default, "one NVLink" + f" at compute capability {sm / 10}" * bool(sm))


def _is_class(pci: Element, classes: tuple[str, ...]) -> bool:
    return pci.get("class", "").lower().startswith(classes)
