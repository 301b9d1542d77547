"""One order of all messages, for engines on which a send or a receive holds up those that were begun after it.

NCCL is one: it runs a pair's operations, or all of a rank's, one after another, so two ranks that both send first
hang. If both ends begin each message at its place in one order, the earliest unfinished message can always move.
"""

from __future__ import annotations

from collections import defaultdict, deque
from weakref import WeakKeyDictionary

from synth.program.plan.plan import RECEIVES, Op
from synth.runtime.script import Script, Value

_known: WeakKeyDictionary[Script, list[list[int]]] = WeakKeyDictionary()


def message_order(script: Script) -> list[list[int]]:
    """By process: the places of its sends and receives among its steps, in the order in which it begins them."""
    if script not in _known:
        _known[script] = [[key[-1] for key in sorted(keys)] for keys in _keys(script)]
    return _known[script]


def _keys(script: Script) -> list[list[tuple[int, ...]]]:
    """By wave, each after those that it needs; within a wave by the ends' XOR, which pairs off the processes."""
    keys: list[list[tuple[int, ...]]] = [[] for _ in script.steps]
    waves: dict[Value, int] = {}  # after which a value can be made
    last_sent, last_read = defaultdict[tuple[int, int], int](int), defaultdict[tuple[int, int], int](int)
    mail: dict[tuple[int, int], deque[tuple[int, ...]]] = defaultdict(deque)
    ahead, awake = [deque(enumerate(steps)) for steps in script.steps], set(range(len(script.steps)))
    while awake:
        process = awake.pop()
        while ahead[process]:
            place, (_, op, peer, rows) = ahead[process][0]
            if op in RECEIVES and not mail[peer, process]:
                break
            ahead[process].popleft()
            wave = max((waves.get(value, 0) for row in rows for value in row.operands), default=0)
            if op == Op.SEND:
                wave = last_sent[process, peer] = max(wave + 1, last_sent[process, peer])
                mail[process, peer].append((wave, process ^ peer, process, place))
                keys[process].append((*mail[process, peer][-1], place))
                awake.add(peer)
            elif op in RECEIVES:
                key = mail[peer, process].popleft()
                keys[process].append((*key, place))
                wave = last_read[peer, process] = max(wave, key[0], last_read[peer, process])
            waves.update((row.result, wave) for row in rows if row.result)
    return keys
