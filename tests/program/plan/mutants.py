"""Broken plans, made by editing the files of correct ones."""

import json
import tempfile
from pathlib import Path

from synth.model.collective.standard import standard
from synth.program.plan.lower import lower
from synth.program.plan.storage import plan_from_document, save_plan
from tests.program.plan.schedules import all_pairs, in_rounds, ring_allreduce, through_hubs


def document_of(schedule):
    with tempfile.TemporaryDirectory() as folder:
        save_plan(lower(schedule), Path(folder, "plan.json"))
        return json.loads(Path(folder, "plan.json").read_text())


def steps(document, rank, op=None):
    return [step for step in document["programs"][rank]["steps"] if op in (None, step["op"])]


def pair(first, second, name="allreduce", scratch=0):
    programs = [{"name": f"r{rank}", "scratch": scratch, "steps": rows} for rank, rows in enumerate([first, second])]
    collective = {"name": name, "ranks": 2, "size": 8}
    return {"format": "synth-plan", "version": 1, "collective": collective, "chunks_per_shard": 1, "programs": programs}


def step(op, lane=0, **keys):
    return {"op": op, "lane": lane, "chunks": [0]} | {
        key: [value] if isinstance(value, str) else value for key, value in keys.items()
    }


def both_send_first():
    """Finishes while a message fits its connection, and hangs beyond."""
    return pair(*([step("send", peer=p, src="i0"), step("recv_reduce", peer=p, src="i0", dst="o0")] for p in (1, 0)))


def lost_reduction():
    document = document_of(ring_allreduce(3))
    reduction = steps(document, 1, "recv_reduce")[0]
    reduction["op"] = "recv"
    del reduction["src"]
    return document


def doubled_reduction():
    document = document_of(ring_allreduce(3))
    rows = document["programs"][1]["steps"]
    rows.append(step("reduce", 9, src="o0", other="i0", dst="o0", after=list(range(len(rows)))))
    return document


def dropped_wait():
    rounds = [[(0, 1, [0], False)], [(1, 2, [0], False)]]
    document = document_of(in_rounds(standard("broadcast", 3, 8), 1, rounds))
    del steps(document, 1, "send")[0]["after"]
    steps(document, 1, "recv")[0]["lane"] = 9
    return document


def unwritten_read():
    sender = [step("copy", src="i0", dst="o0"), step("send", peer=1, src="s0")]
    return pair(sender, [step("recv", peer=0, dst="o0")], "broadcast", 1)


def dropped_send():
    document = document_of(through_hubs(standard("broadcast", 3, 8), 1))
    document["programs"][0]["steps"].pop()
    return document


def dropped_copy():
    return pair([step("send", peer=1, src="i0")], [step("recv", peer=0, dst="o0")], "broadcast")


def swapped_slots():
    document = document_of(through_hubs(standard("allgather", 3, 8), 2))
    steps(document, 2, "recv")[0]["dst"].reverse()
    return document


def reordered_message():
    document = document_of(through_hubs(standard("allgather", 3, 8), 2))
    for key in ("chunks", "src"):
        steps(document, 1, "send")[0][key].reverse()
    return document


def redirected_send():
    document = document_of(ring_allreduce(3))
    steps(document, 0, "send")[0]["peer"] = 2
    return document


def crossed_wait():
    document = document_of(ring_allreduce(3))
    steps(document, 0)[0]["after"] = [len(steps(document, 0)) - 1]
    return document


def written_input():
    sender = [step("send", peer=1, src="i0")]
    receiver = [step("recv_reduce", peer=0, src="i0", dst="i0"), step("copy", src="i0", dst="o0")]
    document = pair(sender, receiver, "reduce")
    document["collective"]["root"] = 1
    return document


def other_reduction_order():
    """Ranks 0 and 1 make (0 + 1) + 2, and rank 2 makes (2 + 1) + 0."""
    document = document_of(all_pairs(3))
    for program, (first, second) in zip(document["programs"], [(1, 2), (0, 2), (1, 0)], strict=True):
        program["scratch"] = 1
        program["steps"] = [
            step("send", 0, peer=first, src="i0"),
            step("send", 1, peer=second, src="i0"),
            step("recv_reduce", 2, peer=first, src="i0", dst="s0"),
            step("recv_reduce", 2, peer=second, src="s0", dst="o0"),
        ]
    return document


def overwritten_while_sent():
    programs = [
        [
            step("copy", src="i0", dst="o0"),
            step("send", 1, peer=peer, src="o0", after=[0]),
            step("recv_reduce", 2, peer=peer, src="o0", dst="o0", after=[0]),
        ]
        for peer in (1, 0)
    ]
    return pair(*programs)


# What the static check says of each, and what the executor says. It survives two: its sends never wait, and it
# takes steps in the order listed.
MUTANTS = {
    both_send_first: ("deadlock: rank 0 step 0 .*waits for rank 1 step 1", "deadlock"),
    lost_reduction: ("rank . step .* without rank 1's contribution", "wrong result in chunk 0"),
    doubled_reduction: (
        "rank 1 step .* rank 1's contribution to chunk 0 twice",
        "rank 1 has a wrong result in chunk 0",
    ),
    dropped_wait: ("race on o0: rank 1 step 0 .* rank 1 step 1 .* nothing orders", None),
    unwritten_read: ("rank 0 step 1 .* may read s0 before", "rank 0 step 1 .* reads s0, never written"),
    dropped_send: ("deadlock: rank 2 step 0 .* no partner", "deadlock"),
    dropped_copy: ("rank 0 ends without chunk 0", "rank 0 has a wrong result in chunk 0.*no step writes it"),
    swapped_slots: ("rank 2 step .* the place of chunk", "rank 2 has a wrong result in chunk 0"),
    reordered_message: ("rank 0 step .* other chunks by rank 1", "wrong result in chunk 2"),
    redirected_send: ("deadlock: .* no partner", "deadlock"),
    crossed_wait: ("deadlock: rank 0 step 0 .* which waits for", "deadlock"),
    written_input: ("rank 1 step 0 .* read-only", None),
    other_reduction_order: ("rank 2 step 3 .* another order", "rank 2 .* chunk 0.*another order"),
}


def load(document):
    return plan_from_document(document, "plan.json")
