"""Export: make sends take turns on the links that they share, as they do in the schedule.

A sender whose put is over tells the next sender, by a semaphore or, on another rank, by a signal. A send waits only
for one that the schedule starts earlier, so turns cannot deadlock, and no result depends on them.
"""

from __future__ import annotations

from synth.gpu.mscclpp.tasks import RankTasks, Turn, sends_by_transfer
from synth.gpu.turns import previous_on_links
from synth.model.routes import find_routes
from synth.model.sketch.rules import Rules
from synth.schedule.schedule import Schedule

_RECENT = (1 << 4096) - 1  # a wait that only a longer history implies is kept


def take_turns(schedule: Schedule, placed: list[RankTasks], passes: int) -> None:
    previous = previous_on_links(schedule, passes)
    if not any(previous):
        return
    pairs = list(zip(schedule.transfers.src.tolist(), schedule.transfers.dst.tolist(), strict=True))
    sends = sends_by_transfer(schedule, placed)
    brought_by = {send.receiver: number for number, send in enumerate(sends)}
    routed = find_routes(schedule.fabric, Rules()).between >= 0
    over: list[int] = []  # by transfer: bit k is set if the transfer k places before it is over when it is
    latest: dict[tuple[int, int], int] = {}
    for number, (send, (rank, peer)) in enumerate(zip(sends, pairs, strict=True)):
        known = 1
        for earlier in (latest.get((rank, peer)), *map(brought_by.get, send.after)):
            if earlier is not None:
                known |= over[earlier] << (number - earlier)
        for earlier in previous[number]:
            giver = pairs[earlier][0]
            if not known >> (number - earlier) & 1 and (giver == rank or (routed[giver, rank] and routed[rank, giver])):
                known |= over[earlier] << (number - earlier)
                turn = Turn(sends[earlier], giver, rank, send)
                send.takes.append(turn)
                turn.after.gives.append(turn)
        if previous[number] and (rank, peer) in latest and (receive := sends[latest[rank, peer]].receiver):
            receive.ahead_of = send.receiver
        over.append(known & _RECENT)
        latest[rank, peer] = number
