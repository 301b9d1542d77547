"""The check that stands for all rounds of a loop: each chunk is reduced up one tree, and copied down one tree.

A slot is then sent only once all that is written to it has arrived. So an earlier arrival changes no value, and any
chunk that follows the same transfers ends the same way. Starts rise along every path, which rules out a circle.
"""

from typing import NamedTuple

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.errors import CheckError
from synth.schedule.schedule import Schedule
from synth.verify.links import SLACK
from synth.verify.wording import node_name, step_error


class Slots(NamedTuple):
    chunk: Ints
    node: Ints


def check_trees(rows: Schedule, arrival: Floats, sources: Slots, sinks: Slots) -> None:
    """`arrival` is the latest that each of the rows can arrive. No slot is listed twice among the `sources`."""
    transfers, nodes = rows.transfers, rows.fabric.node_count
    step, chunk = transfers.chunks.row_of_value, transfers.chunks.values
    ends = (Slots(chunk, transfers.src[step]), Slots(chunk, transfers.dst[step]), sources, sinks)
    slots, numbers = np.unique(np.concatenate([end.chunk * nodes + end.node for end in ends]), return_inverse=True)
    src, dst, given, needed = np.split(numbers, np.cumsum([len(end.chunk) for end in ends[:-1]]))
    up, start = transfers.reduce[step], transfers.start[step]
    visible = np.maximum(arrival * (1 - SLACK / 2), np.nextafter(transfers.start, np.inf))[step]

    def count(of: Ints) -> Ints:
        return np.bincount(of, minlength=len(slots))

    def latest(hops: Bools) -> Floats:
        times = np.zeros(len(slots))
        np.maximum.at(times, dst[hops], visible[hops])
        return times

    def refuse(wrong: Bools, problem: str) -> None:
        for hop in np.flatnonzero(wrong)[:1]:
            raise step_error(rows, step[hop], problem.format(f"chunk {chunk[hop]}"))

    holds, passed_on, copies = count(np.append(given, dst[up])) > 0, count(src[up]), count(dst[~up])
    is_root, reduced_at, copied_at = holds & (passed_on == 0), latest(up), latest(~up)
    refuse(up & ~holds[src], "sends {}, of which its sender holds nothing")
    refuse(up & (passed_on[src] > 1), "sends a part of {} that another step sends too")
    refuse(up & (start < reduced_at[src]), "sends {} before all its parts have arrived")
    roots = slots[is_root]
    for place in np.flatnonzero(roots[1:] // nodes == roots[:-1] // nodes)[:1]:
        one, other = (node_name(rows, node) for node in roots[place : place + 2] % nodes)
        raise CheckError(
            f"the parts of chunk {roots[place] // nodes} never meet: some end at {one}, and some at {other}"
        )
    refuse(~up & ((copies[dst] > 1) | is_root[dst]), "brings {} where it arrives twice")
    refuse(~up & ~is_root[src] & (copies[src] == 0), "sends {}, which no step brings to its sender")
    refuse(~up & (start < np.where(is_root, reduced_at, copied_at)[src]), "sends {} before it has arrived")
    forgets = ~rows.fabric.can_multicast[slots % nodes]
    refuse(~up & forgets[src] & (count(src[~up])[src] > 1), "sends {} twice from a switch that cannot multicast")
    for slot in slots[needed[~is_root[needed] & (copies[needed] == 0)]][:1]:
        raise CheckError(f"{node_name(rows, slot % nodes)} needs chunk {slot // nodes}, and no step brings it")
