"""A schedule with no clock: each transfer waits for its data and for its sender's earlier transfers."""

from typing import NamedTuple

import numpy as np

from synth.cost.simulation import Simulation
from synth.cost.workload import Work, Workload
from synth.model.routes import Routes
from synth.program.build import build_graph
from synth.program.graph import GraphOp
from synth.program.threads import order_sends
from synth.resources import without_collecting
from synth.schedule.occupancy import links_used, transfer_bytes
from synth.schedule.schedule import Schedule


class UntimedMessage(NamedTuple):
    """Messages are numbered as the schedule's transfers are, and wait only for earlier ones."""

    src: int
    dst: int
    bytes: float
    after_arrived: list[int]  # those that bring its data
    after_sent: list[int]  # its sender's last one to the same receiver, and last one on its slowest link


@without_collecting()
def messages_of(schedule: Schedule, *, by_link: bool = True) -> list[UntimedMessage]:
    """Without `by_link`, a rank's connections run side by side, as those of a plan do."""
    graph, transfers = build_graph(schedule), schedule.transfers
    if by_link:
        order_sends(graph, schedule, 1)
    ends = list(zip(transfers.src.tolist(), transfers.dst.tolist(), strict=True))
    sizes, needs = transfer_bytes(schedule).tolist(), dict[GraphOp, set[int]]()
    messages, last = list[UntimedMessage](), dict[tuple[int, int], list[int]]()
    for each in graph.operations:
        awaited = (needs[earlier] for earlier in each.after if not earlier.receiver)
        needs[each] = {each.transfer} if each.sender else set[int]().union(*awaited)
        if each.receiver:
            pair = ends[each.transfer]
            sent = {*last.get(pair, ()), *(earlier.transfer for earlier in each.after if earlier.receiver)}
            messages.append(UntimedMessage(*pair, sizes[each.transfer], sorted(needs[each]), sorted(sent)))
            last[pair] = [each.transfer]
    return messages


def routes_of(schedule: Schedule) -> Routes:
    """Of the pairs that it uses."""
    transfers, nodes = schedule.transfers, schedule.fabric.node_count
    first = np.unique(transfers.src * nodes + transfers.dst, return_index=True)[1]
    links = links_used(schedule).take(first).padded()
    return Routes(nodes, transfers.src[first], transfers.dst[first], links, only_choice=False)


def simulation_of(schedule: Schedule, messages: list[UntimedMessage]) -> Simulation:
    """Its `time` takes the bytes of each message."""
    heard = [[("arrived", number, -1)] for number in range(len(messages))]
    for number, message in enumerate(messages):
        for event, awaited in (("arrived", message.after_arrived), ("sent", message.after_sent)):
            for earlier in awaited:
                heard[earlier].append((event, earlier, number))
    workload = Workload()
    for number, (src, dst, _, after_arrived, after_sent) in enumerate(messages):
        workload.begin_thread(src)
        for event, awaited in (("arrived", after_arrived), ("sent", after_sent)):
            for earlier in awaited:
                workload.wait((event, earlier, number))
        workload.move(Work(src, (src,), (dst,), 1.0, tag=number))
        for counter in heard[number]:
            workload.signal(counter)
        workload.begin_thread(dst)
        workload.wait(heard[number][0])
    return Simulation(workload, schedule.fabric, routes_of(schedule))
