"""Passes that join operations, so that data passes through memory less often. Operands keep their order."""

from collections.abc import Callable
from itertools import pairwise

from synth.program.graph import GraphOp, OpGraph, connect
from synth.program.slots import BUFFERS, SCRATCH


def fuse_receives(graph: OpGraph) -> None:
    """Reduce a message as it arrives, where nothing else reads it."""
    followers, fused = graph.followers(), {}
    for receive, reduce in pairwise(graph.operations):
        if receive.sender and reduce.sources[1:] == [receive.results] and followers[receive] == [reduce]:
            receive.sources, receive.results, receive.after = reduce.sources[:1], reduce.results, reduce.after
            fused[reduce] = receive
    graph.replace(fused)


def fuse_sums(graph: OpGraph, may_absorb: Callable[[GraphOp, GraphOp], bool]) -> None:
    """Let the only reader of a sum make it: a send then reduces as it goes, and a reduction takes more sources."""
    followers, fused = graph.followers(), dict[GraphOp, GraphOp]()
    for operation in graph.operations:
        for reduce in operation.after:
            local = len(reduce.sources) > 1 and not (reduce.sender or reduce.receiver or operation.sender)
            whole = followers[reduce] == [operation] and operation.sources[:1] == [reduce.results]
            if local and whole and may_absorb(operation, reduce):
                operation.results = operation.results or reduce.results
                operation.sources[:1] = reduce.sources
                operation.after = [each for each in operation.after if each is not reduce] + reduce.after
                fused[reduce] = operation
                break
    graph.replace(fused)


def forwards(receive: GraphOp, send: GraphOp) -> bool:
    return bool(receive.sender and send.receiver) and send.sources == [receive.results] and not send.sender


def fuse_forwards(graph: OpGraph) -> None:
    """Send a message on as it arrives, where the send comes next in its thread. That can deadlock, so check it."""
    fused = {}
    for thread in graph.threads:
        for receive, send in pairwise(thread.operations):
            if send.receiver and forwards(receive, send):
                receive.after += send.after
                connect(receive, send.receiver)
                fused[send] = receive
        thread.operations = [each for each in thread.operations if each not in fused]
    graph.replace(fused)
    read = {value for operation in graph.operations for values in operation.sources for value in values}
    for both in fused.values():
        if both.sources and all(value not in read and graph.slot[value] % BUFFERS == SCRATCH for value in both.results):
            both.results = []
