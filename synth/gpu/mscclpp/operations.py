"""A plan's operations with every number looked up, and every operand where the kernel really finds it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from synth.errors import CheckError, InputError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH
from synth.gpu.mscclpp import capacities, schema
from synth.io.documents import brief
from synth.model.collective.standard import canonical_name

T = TypeVar("T")

SIGNALS = ("signal", "rlxsignal")
WAITS = ("wait", "rlxwait")
PUTS = ("put", "pws", "pwsf")
_CONTROLS = ("nop", "barrier", "sem_release", "sem_acquire", "flush", "pipeline", *SIGNALS, *WAITS)
# Sources > targets: L is local, R remote and W a switch channel. Lower case holds packets.
_FORMS = {
    **dict.fromkeys(PUTS, "L+>R+"),
    "copy": "L+>L+",
    "get": "R+>L+",
    "re": "L+>L",
    "res": "L+>LR*",
    "rre": "LR*>L",
    "rres": "LR*>LR*",
    "glres": "W>W",
    "gstore": "L>W",
    "cpkt": "L>l",
    "upkt": "l>L",
    "ppkt": "L+>r+",
    "rppkt": "l+>r+",
    "repkt": "Ll*>L",
    "respkt": "Ll*>Lr*",
    "recpkt": "Ll*>Ll",
    "recspkt": "Ll*>Llr*",
    "gstorepkt": "l>w",
}


class Channel(NamedTuple):
    """One direction. It is the `number`-th of its type between the two ranks."""

    type: str
    sender: int
    receiver: int
    number: int


class Place(NamedTuple):
    ranks: tuple[int, ...]  # several through a switch
    buffer: str
    first: int
    length: int
    reach: str  # L, R or W
    packets: bool = False


class Flow(NamedTuple):
    """The sum of the sources goes to each target."""

    sources: tuple[Place, ...]
    targets: tuple[Place, ...]


@dataclass(frozen=True, eq=False)
class Operation:
    raw: schema.Op
    where: str
    channels: tuple[Channel, ...] = ()  # outgoing
    flows: tuple[Flow, ...] = ()
    body: tuple[Operation, ...] = ()

    @property
    def name(self) -> str:
        return self.raw.name

    @property
    def by_proxy(self) -> bool:
        return bool(self.flows) and self.raw.channel_type == "port" and self.name in (*PUTS, "ppkt", "rppkt")

    @property
    def uses_packets(self) -> bool:
        return self.name.endswith("pkt")

    def places(self) -> Iterator[Place]:
        for flow in self.flows:
            yield from (*flow.sources, *flow.targets)


Blocks = list[list[tuple[Operation, ...]]]  # by rank and block


def flattened(operations: Sequence[Operation]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        yield from operation.body


def at_most(count: int, limit: int, what: str, where: str) -> None:
    if count > limit:
        raise CheckError(f"{where} has {count:,} {what}, {count - limit:,} more than MSCCL++'s limit of {limit:,}")


def resolve(document: schema.Document, origin: str) -> Blocks:
    resolvers = (_Resolver(document, rank, f"{origin}: ") for rank in range(len(document.gpus)))
    return [resolver.blocks() for resolver in resolvers]


class _Resolver:
    def __init__(self, document: schema.Document, rank: int, prefix: str) -> None:
        self._document, self._rank, self._prefix, self._gpu = document, rank, prefix, document.gpus[rank]
        self._where = f"rank {rank}"
        self._channels: dict[str, list[Channel]] = {"memory": [], "port": []}
        self._groups: list[Place] = []
        self._block_channels: dict[str, list[Channel]] = {}
        self._block_groups: list[Place] = []
        self._block_buffers: dict[str, list[schema.RemoteBuffer]] = {}

    def blocks(self) -> list[tuple[Operation, ...]]:
        self._list_channels()
        for remote in self._gpu.remote_buffers:
            self._pick(self._document.gpus, remote.rank, "rank", "remote_buffers")
        through_ports = sum("port" in remote.access_channel_types for remote in self._gpu.remote_buffers)
        self._at_most(through_ports, capacities.PORT_BUFFERS, "remote buffers on port channels")
        self._at_most(len(self._channels["port"]), capacities.PORT_CHANNELS, "port channels")
        return [self._block(number, block) for number, block in enumerate(self._gpu.threadblocks)]

    def _fault(self, problem: str) -> CheckError:
        return CheckError(f"{self._prefix}{self._where} {problem}")

    def _at_most(self, count: int, limit: int, what: str) -> None:
        at_most(count, limit, what, self._prefix + self._where)

    def _pick(self, listed: Sequence[T], position: int, what: str, key: str) -> T:
        if position >= len(listed):
            raise self._fault(f"names {what} {position} in `{key}`, but only {len(listed)} are listed")
        return listed[position]

    def _list_channels(self) -> None:
        seen: Counter[tuple[str, int]] = Counter()
        for entry in self._gpu.channels:
            kind = entry.channel_type
            if kind == "switch" and entry.buffer_type and entry.rank_groups is not None:
                for group in entry.rank_groups:
                    for member in group.ranks:
                        self._pick(self._document.gpus, member, "rank", "ranks")
                    self._groups.append(Place(tuple(group.ranks), entry.buffer_type, 0, 0, "W"))
            elif kind in self._channels and entry.connected_to is not None:
                for peer in entry.connected_to:
                    self._pick(self._document.gpus, peer, "rank", "connected_to")
                    self._channels[kind].append(Channel(kind, self._rank, peer, seen[kind, peer]))
                    seen[kind, peer] += 1
            else:
                needs = "buffer_type or rank_groups" if kind == "switch" else "connected_to"
                raise self._fault(f"has a {kind} channel without {needs}, which the loader cannot take")

    def _block(self, number: int, block: schema.Block) -> tuple[Operation, ...]:
        self._where = where = f"rank {self._rank} block {number}"
        if block.id != number:
            raise self._fault(f"has the id {block.id}, so it would get another block's channels")
        self._at_most(sum(1 + len(op.ops) for op in block.ops), capacities.OPS_PER_BLOCK, "operations")
        for kind, channels in self._channels.items():
            ids = [i for entry in block.channels if entry.channel_type == kind for i in entry.channel_ids]
            self._at_most(len(ids), capacities.CHANNELS_PER_BLOCK, f"{kind} channels")
            self._block_channels[kind] = [self._pick(channels, i, f"{kind} channel", "channel_ids") for i in ids]
            ids = [i for e in block.remote_buffer_refs if e.access_channel_type == kind for i in e.remote_buffer_ids]
            self._at_most(len(ids), capacities.CHANNELS_PER_BLOCK, f"remote buffers on {kind} channels")
            self._block_buffers[kind] = [
                self._pick(self._gpu.remote_buffers, i, "remote buffer", "remote_buffer_ids") for i in ids
            ]
            if any(kind not in remote.access_channel_types for remote in self._block_buffers[kind]):
                raise self._fault(f"reaches a remote buffer by {kind}, which its access_channel_types leave out")
        ids = [i for entry in block.channels if entry.channel_type == "switch" for i in entry.channel_ids]
        self._at_most(len(ids), capacities.CHANNELS_PER_BLOCK, "switch channels")
        self._block_groups = [self._pick(self._groups, i, "switch channel", "channel_ids") for i in ids]
        return tuple(self._operation(op, f"{where} op {step}") for step, op in enumerate(block.ops))

    def _operation(self, op: schema.Op, place: str) -> Operation:
        self._where = place
        if op.name not in _FORMS and op.name not in _CONTROLS:
            raise self._fault(f"is {brief(op.name)}, an operation that the loader rejects")
        self._where = where = f"{place} ({op.name})"
        self._check_fields(op)
        if op.name == "pipeline":
            body = tuple(self._operation(inner, f"{place}.{step}") for step, inner in enumerate(op.ops))
            return Operation(op, where, body=body)
        flows = self._flows(op) if op.name in _FORMS else ()
        channels: tuple[Channel, ...] = ()
        if op.name in (*SIGNALS, *WAITS, "flush") or (flows and op.channel_type == "port"):
            listed = self._block_channels.get("port" if op.name == "flush" else op.channel_type, [])
            channels = tuple(self._pick(listed, i, f"{op.channel_type} channel", "channel_ids") for i in op.channel_ids)
        operation = Operation(op, where, channels, flows)
        if operation.by_proxy:
            owners = [flow.targets[0].ranks[0] for flow in flows]
            if [channel.receiver for channel in channels[: len(flows)]] != owners:
                peers = [channel.receiver for channel in channels]
                raise self._fault(f"writes to ranks {owners} through port channels that lead to ranks {peers}")
        return operation

    def _check_fields(self, op: schema.Op) -> None:
        self._at_most(len(op.channel_ids), capacities.CHANNELS_PER_OP, "channels")
        self._at_most(max(len(op.src_buff), len(op.dst_buff)), capacities.OPERANDS_PER_OP, "operands on one side")
        self._at_most(len(op.semaphore_ids), capacities.SEMAPHORES_PER_OP, "semaphores")
        self._at_most(op.barrier_id + 1, capacities.BARRIERS, "barriers by its `barrier_id`")
        entries = max(len(op.channel_ids), len(op.semaphore_ids))
        if entries > self._document.num_threads_per_block:
            raise self._fault(f"has {entries} entries, more than its block has threads to perform them")
        for semaphore in op.semaphore_ids:
            self._pick(self._gpu.semaphores, semaphore, "semaphore", "semaphore_ids")
        needed = "semaphore_ids" if op.name.startswith("sem_") else "channel_ids" * (op.name in (*SIGNALS, *WAITS))
        if needed and needed not in op.model_fields_set:
            raise self._fault(f"has no `{needed}`, so it would do nothing")
        if op.reduce_op != "sum":
            raise self._fault(f"asks for {brief(op.reduce_op)}, but the executor always sums")
        if op.tbg_info and op.tbg_info.tb_id >= op.tbg_info.tbg_size:
            raise self._fault(f"takes part {op.tbg_info.tb_id} (`tb_id`) of only {op.tbg_info.tbg_size} (`tbg_size`)")
        if op.name == "pipeline" and (not op.iter_context or any(inner.name == "pipeline" for inner in op.ops)):
            raise self._fault("needs an iter_context, and may not hold another pipeline")

    def _flows(self, op: schema.Op) -> tuple[Flow, ...]:
        src, dst = ([self._place(op, operand) for operand in side] for side in (op.src_buff, op.dst_buff))
        form, found = _FORMS[op.name], ">".join("".join(place.reach for place in side) for side in (src, dst))
        paired, port = op.name in (*PUTS, "get", "ppkt"), op.channel_type == "port"
        if not re.fullmatch(form.upper(), found) or (paired and len(src) != len(dst)):
            raise self._fault(
                f"has operands {found} (L local, R remote, W switch), but the kernel takes {form.upper()}"
            )
        if port and "R" in found and op.name not in (*PUTS, "ppkt", "rppkt"):
            raise self._fault("uses a port channel, but works only on memory channels")
        src_form, dst_form = ("l+>r+" if port and op.name == "ppkt" else form).split(">")
        src, dst = self._marked(src, src_form), self._marked(dst, dst_form)
        if op.name == "rppkt":
            return tuple(_flow(src[:1], [target], src[0].length) for target in dst)
        if op.name == "copy":
            src, dst = src[:1], dst[:1]
        if not paired:
            return (_flow(src, dst, src[0].length),)
        return tuple(self._pair(op, source, target, src[0]) for source, target in zip(src, dst, strict=True))

    def _pair(self, op: schema.Op, source: Place, target: Place, leader: Place) -> Flow:
        length = target.length if op.name in PUTS else source.length
        if op.name == "get":  # the kernel swaps its offsets
            source, target = source._replace(first=target.first), target._replace(first=source.first)
        elif op.channel_type == "port":  # the proxy counts from the start of the allocation
            source = source._replace(buffer=self._allocation(source.buffer))
        else:
            source = source._replace(buffer=leader.buffer)
        return _flow([source], [target], length)

    def _marked(self, places: list[Place], form: str) -> list[Place]:
        letters = form.rstrip("+*")
        marked = [p._replace(packets=letters[min(n, len(letters) - 1)].islower()) for n, p in enumerate(places)]
        if any(place.packets and place.buffer != SCRATCH for place in marked):
            raise InputError(f"{self._prefix}{self._where} keeps packets outside scratch, which synth cannot check")
        return marked

    def _allocation(self, buffer: str) -> str:
        """In place, the larger buffer holds the smaller one."""
        if buffer == SCRATCH or not self._document.inplace:
            return buffer
        return {"allgather": OUTPUT, "reducescatter": INPUT}.get(canonical_name(self._document.collective), buffer)

    def _place(self, op: schema.Op, operand: schema.Operand) -> Place:
        if operand.switch_channel_id is not None:
            place = self._pick(self._block_groups, operand.switch_channel_id, "switch channel", "switch_channel_id")
            if self._rank not in place.ranks:
                raise self._fault(f"uses a switch channel of ranks {list(place.ranks)}, which leaves it out")
        elif operand.buffer_id is not None:
            listed = self._block_buffers.get(op.channel_type, [])
            remote = self._pick(
                listed, operand.buffer_id, f"remote buffer (channel type {op.channel_type})", "buffer_id"
            )
            place = Place((remote.rank,), remote.type, 0, 0, "R")
        elif operand.type:
            return Place((self._rank,), operand.type, operand.index, operand.size, "L")
        else:
            raise self._fault("has an operand with no type, buffer_id or switch_channel_id")
        # A peer's address is its allocation's start plus this rank's offset into its own.
        whole = self._allocation(place.buffer)
        shift = 0 if whole == place.buffer else self._rank * min(self._gpu.input_chunks, self._gpu.output_chunks)
        return place._replace(buffer=whole, first=operand.index + shift, length=operand.size)


def _flow(sources: list[Place], targets: list[Place], length: int) -> Flow:
    return Flow(*(tuple(place._replace(length=length) for place in side) for side in (sources, targets)))
