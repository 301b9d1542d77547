"""Export, last step: number the channels and buffers, and repeat the blocks for each instance."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH
from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import EVERY_RANK, SOLVE_AGAIN, End, Instruction, RankBlocks, Run
from synth.gpu.targets import LimitError
from synth.program.graph import NO_PEER
from synth.program.slots import BUFFER_LETTERS, BUFFERS, instance_index

T = TypeVar("T", bound=Hashable)
Json = dict[str, Any]
KINDS = ("memory", "port")


class Channel(NamedTuple):
    """A channel between two blocks. Data goes forward and the handshake back, so each counter has one taker."""

    sender: int
    sending_block: int
    receiver: int
    receiving_block: int


def _position(listed: dict[T, int], item: T) -> int:
    return listed.setdefault(item, len(listed))


def _pipelined(block: list[Instruction], ops: list[Json], unit: int) -> list[Json]:
    """All but the handshake is repeated for each pass. A nop keeps a block's threads in the same one."""
    inside = [n for n, each in enumerate(block) if not (each.ends and isinstance(each.ends[0].event, str))]
    if not inside:
        return ops
    start, stop = inside[0], inside[-1] + 1
    body = [*ops[start:stop], *[{"name": "nop"}] * (ops[stop - 1]["name"] != "nop")]
    pipeline = {"name": "pipeline", "iter_context": {"unit_size": unit, "num_chunks": 1}, "ops": body}
    return [*ops[:start], pipeline, *ops[stop:]]


class Renderer:
    def __init__(
        self,
        dealt: list[RankBlocks],
        hosts: list[int],
        chunks: dict[str, int],
        shard: int,
        instances: int,
        unit: int | None,
    ) -> None:
        self._dealt, self._hosts, self._shard, self._instances = dealt, hosts, shard, instances
        self._unit = unit  # the bytes of a pipeline's pass
        self._chunks = chunks  # in the input and the output
        # All ranks set up a switch channel together, whether or not they use it.
        runs = (run for rank in dealt for block in rank.blocks for op in block for run in op.src + op.dst)
        self._switched = sorted({BUFFER_LETTERS[run.slot % BUFFERS] for run in runs if run.rank == EVERY_RANK})
        self._block_of: dict[tuple[int, End], int] = {(rank, end): number for rank, number, end in self._ends()}
        self._links: list[set[Channel]] = [set() for _ in dealt]
        for rank, _, end in self._ends():
            for side in (rank, end.peer):
                self._links[side].add(self._link(rank, end))

    def _ends(self) -> list[tuple[int, int, End]]:
        return [
            (rank, number, end)
            for rank, dealt in enumerate(self._dealt)
            for number, block in enumerate(dealt.blocks)
            for instruction in block
            for end in instruction.ends
        ]

    def _link(self, rank: int, end: End) -> Channel:
        here = rank, self._block_of[rank, end]
        mirror = End(rank, not end.sends_data, end.event)
        there = end.peer, self._block_of.get((end.peer, mirror), 0)  # packets are awaited where they land instead
        return Channel(*here, *there) if end.sends_data else Channel(*there, *here)

    def _kind(self, rank: int, peer: int) -> str:
        return KINDS[self._hosts[rank] != self._hosts[peer]]

    def check_capacities(self) -> None:
        for rank, dealt in enumerate(self._dealt):
            remote = [
                {(run.rank, run.slot % BUFFERS) for op in block for run in op.dst if run.rank >= 0}
                for block in dealt.blocks
            ]
            ports = (
                sum(self._kind(each.sender, each.receiver) == "port" for each in self._links[rank]) * self._instances
            )
            buffers = sum(self._kind(rank, peer) == "port" for peer, _ in set().union(*remote))
            counts = [
                (ports, capacities.PORT_CHANNELS, "port channels"),
                (buffers, capacities.PORT_BUFFERS, "port buffers"),
            ]
            for block, reached in zip(dealt.blocks, remote, strict=True):
                used = {(end.peer, self._link(rank, end)) for op in block for end in op.ends}
                for listed in (used, reached):
                    most = max(Counter(self._kind(rank, peer) for peer, _ in listed).values(), default=0)
                    counts.append((most, capacities.CHANNELS_PER_BLOCK, "channels or buffers in one block"))
            for count, limit, what in counts:
                if count > limit:
                    raise LimitError(
                        f"rank {rank} needs {count} {what}, {count - limit} more than MSCCL++'s {limit}: {SOLVE_AGAIN}"
                    )

    def gpu(self, rank: int) -> Json:
        # Both ends list their links in one order, which pairs them.
        channels: dict[str, dict[tuple[Channel, int], int]] = defaultdict(dict)
        peers: dict[str, list[int]] = defaultdict(list)
        for link in sorted(self._links[rank]):
            peer = link.sender + link.receiver - rank
            for instance in range(self._instances):
                _position(channels[self._kind(rank, peer)], (link, instance))
                peers[self._kind(rank, peer)].append(peer)
        remotes: dict[tuple[int, str], int] = {}
        blocks = [
            self._block(rank, block, instance, channels, remotes)
            for instance in range(self._instances)
            for block in self._dealt[rank].blocks
        ]
        listed: list[Json] = [{"channel_type": kind, "connected_to": ranks} for kind, ranks in peers.items()]
        for buffer in self._switched:
            group = {"size": self._chunks[buffer], "ranks": list(range(len(self._hosts)))}
            listed.append({"channel_type": "switch", "buffer_type": buffer, "rank_groups": [group]})
        return {
            "input_chunks": self._chunks[INPUT],
            "output_chunks": self._chunks[OUTPUT],
            "channels": listed,
            "remote_buffers": [
                {"rank": peer, "type": buffer, "access_channel_types": [self._kind(rank, peer)]}
                for peer, buffer in remotes
            ],
            "semaphores": [{"init_value": 0}] * (self._dealt[rank].semaphores * self._instances),
            "threadblocks": [{"id": number, **block} for number, block in enumerate(blocks)],
        }

    def _block(
        self,
        rank: int,
        block: list[Instruction],
        instance: int,
        channels: dict[str, dict[tuple[Channel, int], int]],
        remotes: dict[tuple[int, str], int],
    ) -> Json:
        used: dict[str, dict[int, int]] = defaultdict(dict)
        reached: dict[str, dict[int, int]] = defaultdict(dict)
        ops = []
        for name, src, dst, ends, semaphores in block:
            op: Json = {"name": name}
            peer = ends[0].peer if ends else dst[-1].rank if dst else NO_PEER
            if peer != NO_PEER:
                op["channel_type"] = kind = "switch" if peer == EVERY_RANK else self._kind(rank, peer)
            if ends:
                numbers = (channels[kind][self._link(rank, end), instance] for end in ends)
                op["channel_ids"] = [_position(used[kind], number) for number in numbers]
            if semaphores:
                op["semaphore_ids"] = [number + instance * self._dealt[rank].semaphores for number in semaphores]
            for key, runs in (("src_buff", src), ("dst_buff", dst)):
                for run in runs:
                    buffer = BUFFER_LETTERS[run.slot % BUFFERS]
                    reach: Json = {"type": buffer}
                    if run.rank == EVERY_RANK:
                        reach = {"switch_channel_id": _position(used[kind], self._switched.index(buffer))}
                    elif run.rank != NO_PEER:
                        reach = {"buffer_id": _position(reached[kind], _position(remotes, (run.rank, buffer)))}
                    op.setdefault(key, []).append(
                        reach | {"index": self._index(rank, run, instance), "size": run.length}
                    )
            ops.append(op)
        return {
            "channels": [{"channel_type": kind, "channel_ids": list(ids)} for kind, ids in used.items()],
            "remote_buffer_refs": [
                {"access_channel_type": kind, "remote_buffer_ids": list(ids)} for kind, ids in reached.items()
            ],
            "ops": _pipelined(block, ops, self._unit) if self._unit else ops,
        }

    def _index(self, rank: int, run: Run, instance: int) -> int:
        owner = self._dealt[rank if run.rank < 0 else run.rank]
        index = instance_index(
            run.slot, instance, self._instances, self._shard, owner.packets if run.packets else owner.scratch
        )
        after_packets = BUFFER_LETTERS[run.slot % BUFFERS] == SCRATCH and not run.packets  # they take twice the room
        return index + 2 * owner.packets * self._instances * after_packets
