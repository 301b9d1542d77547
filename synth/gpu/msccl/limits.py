"""Why a runtime would reject or misread a file. Each function yields its reasons, the most basic first."""

import re
from collections import Counter
from collections.abc import Iterator

from synth.gpu.msccl import runtimes
from synth.gpu.msccl.algo import (
    BUFFER_NAMES,
    NONE,
    RECEIVING,
    SENDING,
    USING_DST,
    USING_SRC,
    Algo,
    XmlBlock,
    XmlGpu,
    XmlStep,
)
from synth.gpu.targets import Target
from synth.io.documents import brief
from synth.model.collective.standard import NAMES

_KINDS = SENDING | RECEIVING | {"cpy", "re", "nop"}
_MAX_ATTRIBUTES = 16
_MARKUP = re.compile(
    r"[ \r\n]*(?:<!--(?P<comment>.*?)-->|</(?P<closed>[\w.:-]+)>"
    r'|<(?P<opened>[\w.:-]+)(?P<attributes>(?: +[\w.:-]{1,254}="[^"]{0,254}")* *)(?P<single>/?)>|\Z)',
    re.DOTALL,
)
_FIRST_WORD = re.compile(r"[^ >/\r\n]*")
_LONGEST_WORD = 254
_VALUE = re.compile(r'"[^"]*"')
# The loaders take more blocks than can be resident on the GPUs that exports are sized for.
_LOADABLE_BLOCKS = {"msccl": 1024, "msccl-classic": 216}


def syntax_faults(text: str) -> Iterator[str]:
    """The runtimes' parser reads less than XML allows."""
    at, begun, inside = 0, False, list[str]()
    while at < len(text):
        match = _MARKUP.match(text, at)
        if match is None:
            at = len(text) - len(text[at:].lstrip(" \r\n"))
            line = text.count("\n", 0, at) + 1
            yield (
                f"line {line}, at {text[at : at + 30]!r}: the runtimes' parser takes no <?xml declaration, tab, "
                "single quote, line break inside a tag, value over 254 characters or text between tags"
            )
            return
        at = match.end()
        if fault := _markup_fault(match, begun, inside):
            line = text.count("\n", 0, at) + 1
            yield f"line {line}: {fault}"
        if match["opened"]:
            begun = True
            inside += [match["opened"]] * (not match["single"])
        elif match["closed"]:
            del inside[-1:]
    if inside:
        yield f"<{inside[-1]}> is never closed"


def _markup_fault(match: re.Match[str], begun: bool, inside: list[str]) -> str | None:
    """`begun` says whether an element came before, and `inside` names those still open."""
    if match["comment"] is not None:
        word = _FIRST_WORD.findall(match[0].lstrip()[1:])[0]  # read as if it were a tag's name
        if "=" in word or len(word) > _LONGEST_WORD:
            return "the runtimes' parser rejects a comment whose first word has `=` or is long: put a space after <!--"
    elif match["closed"] and inside[-1:] != [match["closed"]]:
        return f"</{match['closed']}> closes nothing"
    elif match["opened"]:
        if not begun and match["opened"] != "algo":
            return f"the runtimes need <algo> as the first element, not <{match['opened']}>"
        if inside == ["algo", "gpu", "tb", "step"]:
            return "an element inside a <step> crashes the runtimes' parser"
        attributes = match["attributes"]
        if attributes.count(" ") > _MAX_ATTRIBUTES and _VALUE.sub("", attributes).rstrip().count(" ") > _MAX_ATTRIBUTES:
            return f"the runtimes read {_MAX_ATTRIBUTES} attributes a tag, and an extra space counts as one"
    return None


def common_faults(algo: Algo) -> Iterator[str]:
    """Those that hold in every runtime, and without which the file has no meaning."""
    if algo.protocol not in runtimes.FIFO_DEPTH:
        yield f"`proto` is {brief(algo.protocol)}, not Simple, LL or LL128"
    if algo.collective not in NAMES:
        yield f"`coll` is {brief(algo.spelling)}, whose result is not defined; these are: {', '.join(NAMES)}"
    if not 1 <= algo.rank_count <= runtimes.MAX_CHILDREN:
        yield f"`ngpus` is {algo.rank_count}, outside 1 to {runtimes.MAX_CHILDREN}"
    if [gpu.rank for gpu in algo.gpus] != list(range(algo.rank_count)):
        yield f"`ngpus` is {algo.rank_count}, so there must be one <gpu> for each id from 0 to {algo.rank_count - 1}"
    shards = runtimes.shards_per_loop(algo.collective, algo.rank_count)
    if not 1 <= algo.chunks_per_loop <= runtimes.MAX_OFFSET + 1 or algo.chunks_per_loop % shards:
        yield f"`nchunksperloop` is {algo.chunks_per_loop}, not a multiple of {shards} up to {runtimes.MAX_OFFSET + 1}"
    yield from (f"`{key}` is {value}, below 0" for key, value in algo.settings.items() if value < 0)
    for gpu in algo.gpus:
        yield from _gpu_faults(algo, gpu)


def _gpu_faults(algo: Algo, gpu: XmlGpu) -> Iterator[str]:
    who = f"rank {gpu.rank}"
    if [block.number for block in gpu.blocks] != list(range(len(gpu.blocks))):
        yield f"{who}: block ids must run from 0 with no gap or repeat: mend the `id` of each <tb>"
    if not 0 <= gpu.chunks["s"] <= 2 * runtimes.MAX_OFFSET:
        yield f"{who}: `s_chunks` is {gpu.chunks['s']}, outside what 16-bit offsets reach"
    yield from (f"{who}: `{name}_chunks` is {count}, below 0" for name, count in gpu.chunks.items() if count < 0)
    elements = 1 + algo.rank_count + sum(1 + len(block.steps) for block in gpu.blocks)
    if elements > runtimes.MAX_ELEMENTS:
        yield f"{who} loads {elements} XML elements, and the limit is {runtimes.MAX_ELEMENTS}"
    for key, verb, ends in (
        ("send", "send to", [(block.send, block.channel) for block in gpu.blocks if block.send != NONE]),
        ("recv", "receive from", [(block.recv, block.channel) for block in gpu.blocks if block.recv != NONE]),
    ):
        for (peer, channel), count in Counter(ends).items():
            if peer == gpu.rank or not 0 <= peer < algo.rank_count:
                yield f"{who} has a block that would {verb} {peer} (`{key}`), which is not another rank"
            if count > 1:
                yield f"{who} has {count} blocks that {verb} rank {peer} on channel {channel}, not one"
        for channel, count in Counter(channel for _, channel in ends).items():
            if count > runtimes.BLOCKS_PER_CHANNEL:
                most = runtimes.BLOCKS_PER_CHANNEL
                yield f"{who} has {count} blocks that {verb} peers on channel {channel}, and the limit is {most}"
    for block in gpu.blocks:
        for step in block.steps:
            for fault in _step_faults(gpu, block, step):
                yield f"{step.where} {fault}"
    yield from _dependency_faults(gpu)


def _step_faults(gpu: XmlGpu, block: XmlBlock, step: XmlStep) -> Iterator[str]:
    if step.kind not in _KINDS:
        yield f"has a `type` that no runtime carries out; these do: {', '.join(sorted(_KINDS))}"
    if step.src_buffer not in BUFFER_NAMES or step.dst_buffer not in BUFFER_NAMES:
        yield "names a buffer other than i, o or s"
    if step.kind in SENDING and block.send == NONE:
        yield "sends, but its block has no `send` peer"
    if step.kind in RECEIVING and block.recv == NONE:
        yield "receives, but its block has no `recv` peer"
    if step.kind != "nop" and step.publishes not in (0, 1):
        yield f"has `hasdep` {step.publishes}, not 0 or 1"
    most = runtimes.XML_TARGETS[0].chunks_per_message
    if step.kind != "nop" and not 0 <= step.length <= most:
        yield f"has `cnt` {step.length}, outside 0 to {most}"
    if step.awaited_block >= min(len(gpu.blocks), runtimes.MAX_AWAITED_BLOCK + 1):
        yield f"waits for block {step.awaited_block} (`depid`), which is missing or past {runtimes.MAX_AWAITED_BLOCK}"
    if step.awaited_block < NONE or step.awaited_step < 0 <= step.awaited_block:
        yield f"has `depid` {step.awaited_block} and `deps` {step.awaited_step}: name a block and a step, or -1 and -1"
    for users, key, buffer, offset in (
        (USING_SRC, "srcoff", step.src_buffer, step.src),
        (USING_DST, "dstoff", step.dst_buffer, step.dst),
    ):
        if step.kind not in users:
            continue
        if step.length and not 0 <= offset <= runtimes.MAX_OFFSET:
            yield f"has the offset {offset} (`{key}`), outside 0 to {runtimes.MAX_OFFSET}"
        if step.kind != "rrc" and offset >= gpu.chunks[buffer]:  # the loaders do not test `rrc`
            yield f"uses chunk {offset} of `{buffer}` (`{key}`), but `{buffer}_chunks` is {gpu.chunks[buffer]}"


def _dependency_faults(gpu: XmlGpu) -> Iterator[str]:
    for steps, waits in (instruction for block in gpu.blocks for instruction in block.instructions):
        where = steps[0].where
        if waits and steps[0].awaited_block < 0:
            yield f"{where} follows a nop that has a dependency, so it must have one itself"
        if len(steps) > runtimes.MAX_FUSED_REDUCTIONS:
            yield f"{where} begins {len(steps)} fused reductions, over {runtimes.MAX_FUSED_REDUCTIONS}"
        for block, step in waits:
            if step >= len(gpu.blocks[block].releases):
                yield f'{where} waits for ever: block {block} has no step from {step} (`deps`) on with hasdep="1"'


def target_faults(algo: Algo, target: Target) -> Iterator[str]:
    """For a file with no common fault."""
    classic, settings = runtimes.is_classic(target), algo.settings
    required = ("nchannels", "inplace", *(("name",) if classic else ("outofplace", "minBytes", "maxBytes")))
    if missing := [key for key in required if key not in algo.attributes]:
        yield f"<algo> lacks {', '.join(missing)}"
    if algo.collective not in target.collectives:
        yield f"it has no {algo.collective}"
    if algo.spelling != runtimes.spelling(algo.collective, target):
        yield f'`coll` must be spelt "{runtimes.spelling(algo.collective, target)}"'
    if settings["nchannels"] > target.channels:
        yield f"`nchannels` is {settings['nchannels']}, and the limit is {target.channels}"
    if not placements(algo, target):
        yield "`inplace` and `outofplace` are both 0, so no call matches"
    least, most = byte_range(algo, target)
    if most is not None and most < max(least, algo.chunks_per_loop):
        yield "no size lies between `minBytes` and `maxBytes` and divides into its chunks"
    if classic:
        yield from _classic_faults(algo)
    for gpu in algo.gpus:
        if len(gpu.blocks) > (most := _LOADABLE_BLOCKS.get(target.name, target.blocks)):
            yield f"rank {gpu.rank} has {len(gpu.blocks)} blocks, and the limit is {most}"
        for block in gpu.blocks:
            yield from _block_faults(gpu.rank, block, settings["nchannels"], target)


def _block_faults(rank: int, block: XmlBlock, channels: int, target: Target) -> Iterator[str]:
    who, connected = f"rank {rank} block {block.number}", (block.send, block.recv) != (NONE, NONE)
    if not 0 <= block.channel < (channels if connected else target.channels):
        yield f"{who} is on channel {block.channel} (`chan`), but `nchannels` is {channels}"
    if len(block.steps) > target.steps_per_block:
        yield f"{who} has {len(block.steps)} steps, and the limit is {target.steps_per_block}"
    for step in block.steps:
        if not 0 <= step.number < target.steps_per_block:
            yield f"{step.where} has an `s` outside 0 to {target.steps_per_block - 1}"
        if step.kind not in target.operations:
            yield f"{step.where} is not one of its steps: {', '.join(sorted(target.operations))}"


def _classic_faults(algo: Algo) -> Iterator[str]:
    if algo.settings.get("nthreads", 0) % 32:
        yield "`nthreads` is not a multiple of 32"
    if algo.collective == "alltoall" and algo.settings["inplace"]:
        yield "it has no alltoall in place"
    smaller = {"allgather": "i", "reducescatter": "o"}.get(algo.collective)
    for gpu in algo.gpus:
        for buffer in "io":
            expected = algo.chunks_per_loop // (algo.rank_count if buffer == smaller else 1)
            if gpu.chunks[buffer] not in (0, expected):
                yield f"rank {gpu.rank} has `{buffer}_chunks` {gpu.chunks[buffer]}, not 0 or {expected}"


def placements(algo: Algo, target: Target) -> tuple[bool, ...]:
    """For each placement that the runtime uses the file for, whether it is in place."""
    in_place = bool(algo.settings.get("inplace"))
    if runtimes.is_classic(target) or "outofplace" not in algo.settings:
        return (in_place,)
    return (False,) * bool(algo.settings["outofplace"]) + (True,) * in_place


def byte_range(algo: Algo, target: Target) -> tuple[int, int | None]:
    """The least and the greatest size that match."""
    least = algo.settings.get("minBytes", 0)
    if runtimes.is_classic(target):
        return least, algo.settings.get("maxBytes", 1 << 27) - 1
    return least, algo.settings.get("maxBytes") or None
