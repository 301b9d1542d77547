"""An MSCCL XML file as the runtimes' loaders read it: ranks, thread blocks, and steps decoded to instructions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element

from synth.errors import InputError
from synth.gpu.msccl.runtimes import MAX_FUSED_REDUCTIONS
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


class XmlStep(NamedTuple):
    number: int
    src: int
    dst: int
    length: int
    awaited_block: int
    awaited_step: int
    publishes: int
    kind: str
    src_buffer: str
    dst_buffer: str
    where: str


class XmlInstruction(NamedTuple):
    steps: list[XmlStep]  # several only for fused `re` steps, of which the last gives the length
    waits: list[tuple[int, int]]  # a block, and the number that it must have published


class XmlBlock(NamedTuple):
    number: int
    send: int
    recv: int
    channel: int
    steps: list[XmlStep]
    instructions: list[XmlInstruction]
    releases: list[int]  # for each number that is ever published: the first instruction that ends a wait for it


class XmlGpu(NamedTuple):
    rank: int
    chunks: Mapping[str, int]  # by buffer
    blocks: list[XmlBlock]


@dataclass(frozen=True)
class Algo:
    spelling: str  # of the collective
    protocol: str
    rank_count: int
    chunks_per_loop: int
    settings: Mapping[str, int]  # the other numbers on <algo>, where given
    attributes: frozenset[str]
    gpus: list[XmlGpu]

    @property
    def collective(self) -> str:
        return canonical_name(self.spelling)


def parse_algo(text: str, origin: str) -> Algo:
    root, where = parse_xml(_as_the_runtimes_see(text), "algo", origin), f"{origin}: <algo>"
    given = [
        key for key in ("nchannels", "inplace", "outofplace", "minBytes", "maxBytes", "nthreads") if key in root.attrib
    ]
    spelling, protocol = _words(root, where, "coll", "proto")
    ranks, chunks, *settings = _numbers(root, where, "ngpus", "nchunksperloop", *given)
    gpus = sorted((_gpu(gpu, origin) for gpu in root.findall("gpu")), key=lambda gpu: gpu.rank)
    return Algo(
        spelling, protocol, ranks, chunks, dict(zip(given, settings, strict=True)), frozenset(root.attrib), gpus
    )


def _as_the_runtimes_see(text: str) -> str:
    """They expand no `&` reference, and a comment may hold anything."""
    if "<!--" in text:
        text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return text.replace("&", "&amp;")


def _gpu(element: Element, origin: str) -> XmlGpu:
    (rank,) = _numbers(element, f"{origin}: a <gpu>", "id")
    chunks = _numbers(element, f"{origin}: rank {rank}", *(f"{name}_chunks" for name in BUFFER_NAMES))
    blocks = sorted((_block(block, origin, rank) for block in element.findall("tb")), key=lambda block: block.number)
    return XmlGpu(rank, dict(zip(BUFFER_NAMES, chunks, strict=True)), blocks)


def _block(element: Element, origin: str, rank: int) -> XmlBlock:
    (number,) = _numbers(element, f"{origin}: rank {rank}: a <tb>", "id")
    who, steps = f"rank {rank} block {number}", []
    send, recv, channel = _numbers(element, f"{origin}: {who}", "send", "recv", "chan")
    for at, step in enumerate(element.findall("step")):
        where = f"{origin}: {who} step {at}"
        numbers = _numbers(step, where, "s", "srcoff", "dstoff", "cnt", "depid", "deps", "hasdep")
        words = _words(step, where, "type", "srcbuf", "dstbuf")
        steps.append(XmlStep._make([*numbers, *words, f"{who} step {numbers[0]} ({words[0]})"]))
    return XmlBlock(number, send, recv, channel, steps, *_decode(steps))


def _decode(steps: list[XmlStep]) -> tuple[list[XmlInstruction], list[int]]:
    """Nops become waits, and a run of `re` steps becomes one reduction. The kernel counts steps itself, not by `s`."""
    instructions: list[XmlInstruction] = []
    releases: list[int] = []
    waits: list[tuple[int, int]] = []
    number, reductions, open_run = -1, 0, None
    for step in steps:
        if step.awaited_block >= 0:
            waits.append((step.awaited_block, step.awaited_step))
        if step.kind == "nop":
            continue
        run = (step.dst_buffer, step.dst, step.src_buffer) if step.kind == "re" else None
        if run and run == open_run and step.awaited_block == NONE:
            number += 1
            instructions[-1].steps.append(step)
        else:
            number += max(1, len(waits))
            instructions.append(XmlInstruction([step], waits))
            waits = []
        if step.publishes:
            releases += [len(instructions) - 1] * (number + 1 - len(releases))
        reductions += run is not None
        open_run = None if step.publishes or reductions == MAX_FUSED_REDUCTIONS else run
    return instructions, releases


def _words(element: Element, where: str, *keys: str) -> list[str]:
    try:
        return list(map(element.attrib.__getitem__, keys))
    except KeyError as error:
        raise InputError(f"{where} has no `{error.args[0]}` attribute, which every runtime needs: add it") from None


def _numbers(element: Element, where: str, *keys: str) -> list[int]:
    words = _words(element, where, *keys)
    try:
        return list(map(_integer, words))
    except ValueError as error:
        key, value = keys[words.index(error.args[0])], brief(error.args[0])
        raise InputError(
            f"{where}: `{key}` is {value}: write a whole number of up to 19 digits, no leading 0"
        ) from None


@lru_cache(1 << 16)
def _integer(word: str) -> int:
    """As the runtimes read one: a leading 0 makes it octal, and 0x hexadecimal."""
    match = _INTEGER.fullmatch(word)
    if match is None:
        raise ValueError(word)
    sign, hexadecimal, octal, decimal = match.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
