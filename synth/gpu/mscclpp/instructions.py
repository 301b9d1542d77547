"""One rank's threads as the executor's instructions.

With signals, each receiver tells its senders at the start of a call that its buffers may be written. Packets need
neither signals nor that leave.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from synth.gpu.mscclpp import capacities
from synth.gpu.mscclpp.blocks import NOP, BlockWriter, End, Instruction, RankBlocks, Run, batches
from synth.program.graph import NO_PEER, GraphOp, OpGraph, Thread
from synth.program.slots import BUFFERS, SCRATCH, runs, slot_at


def lent_transfers(graph: OpGraph, hosts: list[int]) -> set[int]:
    """Those that the proxy reads from slots which the next call may overwrite before it has leave."""
    staged = {each.transfer for each in graph.operations if each.peer == NO_PEER and len(each.sources) == 1}
    sends = (each for each in graph.operations if each.receiver and hosts[each.process] != hosts[each.peer])
    return {each.transfer for each in sends} - staged


@dataclass
class Translation:
    graph: OpGraph
    hosts: list[int]  # by rank. Port channels join different hosts
    packets: bool
    room: int  # instructions in a block
    longest: int  # chunks in an operand
    shard: int | None  # as `runs` takes it
    settling: set[GraphOp]  # those that use what an earlier operation of their own thread has moved
    _packet_slots: dict[GraphOp, list[int]] = field(default_factory=dict)  # where a message lands, or is staged

    def ranks(self) -> list[RankBlocks]:
        used = [0] * len(self.hosts)
        for each in self.graph.operations if self.packets else ():
            if each.sender or (each.receiver and self._by_port(each)):
                self._packet_slots[each] = [slot_at(SCRATCH, used[each.process] + n) for n in range(each.length)]
                used[each.process] += each.length
        threads: list[list[Thread]] = [[] for _ in self.hosts]
        for thread in self.graph.threads:
            threads[thread.process].append(thread)
        followers = self.graph.followers()
        return [
            RankBlocks(*self._rank(own, followers), scratch, packets)
            for own, scratch, packets in zip(threads, self.graph.scratch, used, strict=True)
        ]

    @cached_property
    def _lent(self) -> set[int]:
        return lent_transfers(self.graph, self.hosts)

    def _by_port(self, message: GraphOp) -> bool:
        return self.hosts[message.process] != self.hosts[message.peer]

    def _rank(
        self, threads: list[Thread], followers: dict[GraphOp, list[GraphOp]]
    ) -> tuple[list[list[Instruction]], int]:
        semaphores: dict[object, int] = {}
        blocks = []
        for thread in threads:
            out = BlockWriter(self.room, semaphores)
            messages = [] if self.packets else [each for each in thread.operations if each.peer != NO_PEER]
            ready, done = f"ready {thread.channel}", f"done {thread.channel}"
            self._handshake(out, "signal", ready, [each for each in messages if each.sender])
            sends = {each.transfer: each for each in messages if each.receiver}
            uncleared = {each.peer for each in sends.values()}
            for operation in thread.operations:
                if (send := sends.get(operation.transfer)) and send.peer in uncleared:  # or the copy that stages it
                    uncleared.remove(send.peer)
                    self._handshake(out, "wait", ready, [send])
                pairs = [(earlier, operation) for earlier in operation.after]
                _use_semaphores(out, "sem_acquire", [semaphores.setdefault(pair, len(semaphores)) for pair in pairs])
                if operation in self.settling:
                    out.settle()
                pairs = [(operation, later) for later in followers[operation]]
                self._perform(out, operation, awaited=bool(pairs))
                _use_semaphores(out, "sem_release", [semaphores.setdefault(pair, len(semaphores)) for pair in pairs])
            lent = [each for each in messages if each.transfer in self._lent]
            self._handshake(out, "signal", done, [each for each in lent if each.sender])
            self._handshake(out, "wait", done, [each for each in lent if each.receiver])
            blocks += out.blocks
        return blocks or [[]], len(semaphores)  # a launch needs a block

    def _handshake(self, out: BlockWriter, name: str, word: str, messages: list[GraphOp]) -> None:
        for port in (False, True):
            ends = {End(each.peer, not each.sender, word): None for each in messages if self._by_port(each) == port}
            for batch in batches(list(ends), capacities.CHANNELS_PER_OP):
                out.add(Instruction(name, ends=batch))

    def _runs(self, *operands: list[int] | GraphOp) -> Iterable[list[Run]]:
        """Each stretch of the operands: values, or the packets of a message."""
        columns = [
            self._packet_slots[each] if isinstance(each, GraphOp) else self.graph.slots(each) for each in operands
        ]
        for start, stop in runs(columns, self.longest, self.shard):
            yield [
                Run(slots[start], stop - start, packets=isinstance(each, GraphOp))
                for slots, each in zip(columns, operands, strict=True)
            ]

    def _local(self, out: BlockWriter, name: str, *operands: list[int] | GraphOp) -> None:
        for *src, dst in self._runs(*operands):
            out.add(Instruction(name, tuple(src), (dst,)))

    def _perform(self, out: BlockWriter, operation: GraphOp, awaited: bool) -> None:
        sources, results = operation.sources, operation.results
        if operation.receiver:
            self._send(out, operation, operation.receiver, awaited)
        elif not operation.sender:
            self._local(out, "re" if len(sources) > 1 else "copy", *sources, results)
        elif self.packets:
            self._local(out, "repkt" if sources else "upkt", *sources, operation, results)
        else:
            out.add(Instruction("wait", ends=(End(operation.peer, False, operation),)))

    def _send(self, out: BlockWriter, send: GraphOp, receive: GraphOp, awaited: bool) -> None:
        end, landing = End(send.peer, True, receive), receive if self.packets else receive.results
        if send.results:
            for *operands, kept, sent in self._runs(*send.sources, send.results, landing):
                out.add(Instruction("res", tuple(operands), (kept, sent._replace(rank=send.peer))))
            out.add(Instruction("signal", ends=(end,)))
            return
        if staged := send in self._packet_slots:
            self._local(out, "cpkt", send.sources[0], send)
        pairs = [
            (src, dst._replace(rank=send.peer)) for src, dst in self._runs(send if staged else send.sources[0], landing)
        ]
        if not self._by_port(send):
            by_buffer = defaultdict(list)  # one instruction reads one buffer
            for pair in pairs:
                by_buffer[pair[0].slot % BUFFERS].append(pair)
            for batch in (each for own in by_buffer.values() for each in batches(own, capacities.CHANNELS_PER_OP)):
                out.add(Instruction("ppkt" if self.packets else "put", *zip(*batch, strict=True)))
            if not self.packets:
                out.add(Instruction("signal", ends=(end,)))
        elif self.packets:  # `ppkt` on a port is right only in an executor's first context
            for src, dst in pairs:
                out.add(Instruction("rppkt", (src,), (dst,), (end,)))
        else:
            *leading, (src, dst) = pairs
            groups = list(batches(leading, capacities.CHANNELS_PER_OP))
            out.reserve(len(groups) + 2 + bool(groups))  # a signal covers only the puts of its own channel
            for batch in groups:
                sources, targets = zip(*batch, strict=True)
                out.append(Instruction("put", sources, targets, (end,) * len(batch)))
            if groups:
                out.append(NOP)
            # The next send on the link starts once the proxy has finished, and not when it has been asked.
            out.append(Instruction("pwsf" if awaited else "pws", (src,), (dst,), (end,)))


def _use_semaphores(out: BlockWriter, name: str, semaphores: list[int]) -> None:
    for batch in batches(semaphores, capacities.SEMAPHORES_PER_OP):
        out.add(Instruction(name, semaphores=batch))
