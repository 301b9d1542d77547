"""An MSCCL XML file as it is written: ranks, thread blocks and steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from synth.errors import InputError
from synth.io.documents import brief
from synth.io.markup import parse_xml
from synth.model.collective.standard import canonical_name

NONE = -1  # no peer, or no dependency
SENDING = frozenset({"s", "rcs", "rrs", "rrcs"})
RECEIVING = frozenset({"r", "rcs", "rrc", "rrs", "rrcs"})
USING_SRC = frozenset({"s", "rrc", "rrs", "rrcs", "cpy", "re"})
USING_DST = frozenset({"r", "rcs", "rrc", "rrcs", "cpy", "re"})
BUFFER_NAMES = ("i", "o", "s")
_COMMENT = re.compile(r'<!--.*?(?:-->|\Z)|(<[^<>"]*(?:"[^"]*"[^<>"]*)*>)', re.DOTALL)  # or a tag, which hides one
_INTEGER = re.compile(r" *([+-]?)(?:0[xX]([0-9a-fA-F]{1,16})|(0[0-7]{0,21})|([1-9][0-9]{0,18})) *")


class Step(NamedTuple):
    number: int
    kind: str
    src_buffer: str
    src: int
    dst_buffer: str
    dst: int
    length: int
    awaited_block: int
    awaited_step: int
    publishes: int


class Block(NamedTuple):
    number: int
    send: int
    recv: int
    channel: int
    steps: tuple[Step, ...]


class Gpu(NamedTuple):
    rank: int
    chunks: Mapping[str, int]  # by buffer
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Algo:
    spelling: str  # of the collective
    protocol: str
    rank_count: int
    chunks_per_loop: int
    settings: Mapping[str, int]  # the other numbers on <algo>, where given
    attributes: frozenset[str]
    gpus: tuple[Gpu, ...]

    @property
    def collective(self) -> str:
        return canonical_name(self.spelling)


def place(rank: int, block: int, step: Step) -> str:
    return f"rank {rank} block {block} step {step.number} ({step.kind})"


def parse_algo(text: str, origin: str) -> Algo:
    root, where = parse_xml(_as_the_runtimes_see(text), "algo", origin), f"{origin}: <algo>"
    optional = ("nchannels", "inplace", "outofplace", "minBytes", "maxBytes", "nthreads")
    return Algo(
        _word(root, "coll", where),
        _word(root, "proto", where),
        _number(root, "ngpus", where),
        _number(root, "nchunksperloop", where),
        {key: _number(root, key, where) for key in optional if key in root.attrib},
        frozenset(root.attrib),
        tuple(sorted((_gpu(gpu, origin) for gpu in root.findall("gpu")), key=lambda gpu: gpu.rank)),
    )


def _as_the_runtimes_see(text: str) -> str:
    """They expand no `&` reference, and a comment may hold anything."""
    if "<!--" in text:
        text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return text.replace("&", "&amp;")


def _gpu(element: Element, origin: str) -> Gpu:
    rank = _number(element, "id", f"{origin}: a <gpu>")
    where = f"{origin}: rank {rank}"
    chunks = {name: _number(element, f"{name}_chunks", where) for name in BUFFER_NAMES}
    blocks = sorted((_block(block, where) for block in element.findall("tb")), key=lambda block: block.number)
    return Gpu(rank, chunks, tuple(blocks))


def _block(element: Element, within: str) -> Block:
    number = _number(element, "id", f"{within}: a <tb>")
    where = f"{within} block {number}"
    send, recv, channel = (_number(element, key, where) for key in ("send", "recv", "chan"))
    steps = (_step(step, f"{where} step {at}") for at, step in enumerate(element.findall("step")))
    return Block(number, send, recv, channel, tuple(steps))


def _step(element: Element, where: str) -> Step:
    keys = ("s", "srcoff", "dstoff", "cnt", "depid", "deps", "hasdep")
    number, src, dst, length, block, step, publishes = (_number(element, key, where) for key in keys)
    kind, src_buffer, dst_buffer = (_word(element, key, where) for key in ("type", "srcbuf", "dstbuf"))
    return Step(number, kind, src_buffer, src, dst_buffer, dst, length, block, step, publishes)


def _word(element: Element, key: str, where: str) -> str:
    value = element.get(key)
    if value is None:
        raise InputError(f"{where} has no `{key}` attribute, which every runtime needs: add it")
    return value


def _number(element: Element, key: str, where: str) -> int:
    """As the runtimes read one: a leading 0 makes it octal, and 0x hexadecimal."""
    value = _word(element, key, where)
    match = _INTEGER.fullmatch(value)
    if match is None:
        raise InputError(f"{where}: `{key}` is {brief(value)}: write a whole number of up to 19 digits, no leading 0")
    sign, hexadecimal, octal, decimal = match.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
