"""Export, second part: cut lanes into thread blocks, give them channels, and join blocks where that helps."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count

from synth.gpu.msccl.algo import NONE
from synth.gpu.msccl.lanes import LOCAL, Lane, Operation
from synth.gpu.msccl.runtimes import BLOCKS_PER_CHANNEL


class Joining(Enum):
    """How a block that sends and receives orders its steps. Only the last can never deadlock."""

    FUSED = auto()  # as TIMED, and a chunk that is passed straight on takes one step
    TIMED = auto()  # as in the schedule: sends by their starts, receives by their ends
    PLAIN = auto()  # in the order in which the operations were made


@dataclass(frozen=True, eq=False)
class Row:
    """What becomes one step, and the nops before it."""

    operations: tuple[Operation, ...]  # one, or a receive and the send that is fused with it
    after: tuple[Operation, ...]

    @property
    def cost(self) -> int:
        """At most this many steps."""
        return len(self.after) or 1


@dataclass(eq=False)
class Draft:
    """A thread block whose steps have no numbers yet."""

    send: int
    recv: int
    channel: int
    rows: list[Row]

    @property
    def cost(self) -> int:
        return sum(row.cost for row in self.rows)


def cut_lanes(lanes: list[dict[Lane, list[Operation]]], steps: int, ordered: bool) -> list[list[Draft]]:
    """Each rank's blocks, one direction each. A connection too long for a block goes on over further channels."""
    drafts: list[list[Draft]] = [[] for _ in lanes]
    load: Counter[tuple[int, int, bool]] = Counter()  # blocks by rank, channel and whether they send
    for rank, own in enumerate(lanes):
        for (peer, _), sends in own.items():
            if peer == NONE:
                continue
            ends = [[row] for row in _rows(sends, ordered)], _by_message(_rows(lanes[peer][NONE, rank], False))
            channels = (c for c in count() if max(load[rank, c, True], load[peer, c, False]) < BLOCKS_PER_CHANNEL)
            for (sending, receiving), channel in zip(_cut(ends, steps), channels, strict=False):
                load.update([(rank, channel, True), (peer, channel, False)])
                drafts[rank].append(Draft(peer, NONE, channel, sending))
                drafts[peer].append(Draft(NONE, rank, channel, receiving))
        if LOCAL in own:
            parts = _cut(([[row] for row in _rows(own[LOCAL], False)],), steps)
            drafts[rank] += [Draft(NONE, NONE, 0, rows) for (rows,) in parts]
    return drafts


def _rows(operations: list[Operation], ordered: bool) -> list[Row]:
    rows = []
    for each in operations:
        turn = (each.turn,) if ordered and each.turn and each.turn.lane != each.lane else ()
        rows.append(Row((each,), (*each.after, *turn)))
    return rows


def _by_message(rows: list[Row]) -> list[list[Row]]:
    """Each receive with the local steps that follow it."""
    groups: list[list[Row]] = []
    for row in rows:
        if row.operations[0].kind in ("r", "rrc"):
            groups.append([])
        groups[-1].append(row)
    return groups


def _cut(ends: tuple[list[list[Row]], ...], steps: int) -> list[list[list[Row]]]:
    """Cut all ends at the same messages. Each part waits for the one before, so a lane keeps its order."""
    parts: list[list[list[Row]]] = [[[] for _ in ends]]
    used = [0] * len(ends)
    for groups in zip(*ends, strict=True):
        costs = [sum(row.cost for row in group) for group in groups]
        used = [before + cost for before, cost in zip(used, costs, strict=True)]
        if max(used) > steps and parts[-1][0]:
            part = [
                [Row(first.operations, (*first.after, *rows[-1].operations)), *rest]
                for (first, *rest), rows in zip(groups, parts[-1], strict=True)
            ]
            parts.append(part)
            used = [sum(row.cost for row in rows) for rows in part]
        else:
            for rows, group in zip(parts[-1], groups, strict=True):
                rows.extend(group)
    return parts


def join_blocks(drafts: list[Draft], steps: int, blocks: int, joining: Joining) -> list[Draft]:
    """Join one rank's blocks: those that fuse, then others until no more than `blocks` are left, if they can be."""
    drafts = _fuse_relays(drafts, steps) if joining is Joining.FUSED else drafts.copy()
    if len(drafts) <= blocks:
        return drafts
    costs = {draft: draft.cost for draft in drafts}
    # The longest first, each with the longest that fits, leaves the most room for the rest.
    for draft in sorted(drafts, key=lambda each: (each.send == NONE, -costs[each])):
        if len(drafts) > blocks and draft.recv == NONE and draft in drafts:
            room = steps - costs[draft]
            partners = [other for other in drafts if costs[other] <= room and _can_share(draft, other)]
            if partners:
                partner = max(partners, key=lambda other: (other.recv != NONE, costs[other]))
                drafts.remove(partner)
                drafts[drafts.index(draft)] = joined = _merge(partner, draft, joining)
                costs[joined] = costs[draft] + costs[partner]
    return drafts


def _can_share(draft: Draft, other: Draft) -> bool:
    """`draft` only sends, or is local."""
    if draft.send == NONE:
        return other is not draft
    return other.send == NONE and other.recv != NONE and other.channel == draft.channel


def _merge(first: Draft, second: Draft, joining: Joining) -> Draft:
    def key(row: Row) -> float:
        return row.operations[0].position if joining is Joining.PLAIN else row.operations[0].time

    rows = list(heapq.merge(first.rows, second.rows, key=key))
    send, recv, channel = max(first.send, second.send), max(first.recv, second.recv), max(first.channel, second.channel)
    return Draft(send, recv, channel, rows)


def _fuse_relays(drafts: list[Draft], steps: int) -> list[Draft]:
    """Join a receiving block with the sending block that alone reads what it brings, so that no other is delayed."""
    home = {row.operations[0]: draft for draft in drafts for row in draft.rows}
    joined: dict[Draft, Draft | None] = {}
    for draft in drafts:
        readers = {home[reader] for row in draft.rows for reader in row.operations[0].readers}
        if draft.recv == NONE or len(readers) != 1:
            continue
        (sender,) = readers
        if sender not in joined and sender.send != NONE and sender.channel == draft.channel:
            both = _merge(draft, sender, Joining.TIMED)
            both.rows = _fuse(both.rows)
            if both.cost <= steps and any(len(row.operations) > 1 for row in both.rows):
                joined[draft], joined[sender] = None, both
    return [kept for draft in drafts if (kept := joined.get(draft, draft))]


def _fuse(rows: list[Row]) -> list[Row]:
    """Fuse each receive with a send of the same cells that comes next. Waits inside the block are dropped."""
    fused: list[Row] = []
    earlier: set[Operation] = set()
    for row in rows:
        (operation,) = row.operations
        after = tuple(each for each in row.after if each not in earlier)
        last = fused[-1].operations[-1] if fused else operation
        passes_on = (last.dst, last.length) == (operation.src, operation.length)
        if operation.kind == "s" and last.kind in ("r", "rrc") and passes_on:
            fused[-1] = Row((last, operation), (*fused[-1].after, *after))
        else:
            fused.append(Row(row.operations, after))
        earlier.add(operation)
    return fused


def finishes(ranks: list[list[Draft]], depth: int) -> bool:
    """Whether one round ends, however steps are cut into messages. It leaves every connection empty for the next."""
    drafts = [(rank, draft) for rank, own in enumerate(ranks) for draft in own]
    lengths = {row.operations[0].length for _, draft in drafts for row in draft.rows}
    return all(_round_ends(drafts, depth, most) for most in range(1, max(lengths, default=1) + 1))


def _round_ends(drafts: list[tuple[int, Draft]], depth: int, most: int) -> bool:
    unread: Counter[object] = Counter()
    done: set[Operation] = set()
    asleep: dict[object, list[int]] = defaultdict(list)  # by the operation or connection waited for
    at, moved, awake = [0] * len(drafts), [0] * len(drafts), list(range(len(drafts)))
    while awake:
        block = awake.pop()
        rank, draft = drafts[block]
        inward, outward = (draft.recv, rank, draft.channel), (rank, draft.send, draft.channel)
        while at[block] < len(draft.rows):
            row = draft.rows[at[block]]
            receives, sends = row.operations[0].kind in ("r", "rrc"), row.operations[-1].kind == "s"
            obstacles: list[object] = [each for each in row.after if each not in done]
            obstacles += [inward] * (receives and not unread[inward]) + [outward] * (sends and unread[outward] == depth)
            if obstacles:
                asleep[obstacles[0]].append(block)
                break
            for connection, change in ((inward, -receives), (outward, +sends)):
                if change:
                    unread[connection] += change
                    awake += asleep.pop(connection, ())
            moved[block] += most
            if moved[block] >= row.operations[0].length:
                at[block], moved[block] = at[block] + 1, 0
                done.update(row.operations)
                awake += [sleeper for each in row.operations for sleeper in asleep.pop(each, ())]
    return all(reached == len(draft.rows) for reached, (_, draft) in zip(at, drafts, strict=True))
