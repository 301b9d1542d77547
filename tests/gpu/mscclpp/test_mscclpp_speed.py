"""Ordered sends, fused operations and pipelines: each must stay right, and be predicted to pay."""

import json
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.gpu import files
from synth.gpu.choice import write_fastest
from synth.gpu.device.run import run_program
from synth.gpu.expected import FileTimer
from synth.gpu.mscclpp.write import write_mscclpp
from synth.gpu.targets import TARGETS, ExportOptions, LimitError, Variant
from tests.fabrics import boxes, full_mesh, one_way_ring, star
from tests.gpu.mscclpp.verdicts import verify
from tests.solving import MIB, solve

TARGET = TARGETS["mscclpp"]
FABRICS = {
    "ring": one_way_ring(5),
    "star": star(5),
    "mesh": full_mesh(4),
    "hosts": boxes([[25, 0, 25], [25, 25, 25]]),
    "lone": boxes([[25]] * 4),
}


@cache
def schedule(fabric, name, chunks=2, size=256 * MIB, algorithm=None):
    chosen = {"algorithm": algorithm} if algorithm else {}
    return solve(FABRICS[fabric], name, size, chunks=chunks, work_limit=0.01, **chosen)


def export(solved, target=TARGET, window=1, passes=1, **options):
    return write_mscclpp(solved, target, ExportOptions(**options), Variant(window, passes=passes))


def operations(exported):
    blocks = [block for gpu in json.loads(exported.text)["gpus"] for block in gpu["threadblocks"]]
    return [each for block in blocks for op in block["ops"] for each in (op, *op.get("ops", ()))]


def named(exported, name):
    return [op for op in operations(exported) if op["name"] == name]


def slowdown(solved, exported):
    return (
        FileTimer(files.read(exported.text, "plan.json"), solved.fabric).on_links(solved.collective.size) / solved.time
    )


def runs(exported, size):
    (program,) = files.read(exported.text, "plan.json").programs(size, 3)
    return run_program(program, size=4096, dtype="int32")


def test_a_port_put_ends_before_its_turn_is_passed_on():
    solved = schedule("lone", "alltoall", 1)
    ordered = export(solved)
    assert named(ordered, "pwsf") and any("0.9.0" in note for note in ordered.notes())
    assert not named(export(solved, window=None), "pwsf")
    assert runs(ordered, MIB)


def test_a_plan_stays_right_where_pwsf_does_not_wait():
    exported = export(schedule("hosts", "alltoall", 4))
    assert named(exported, "pwsf")
    verify(json.loads(exported.text.replace('"pwsf"', '"pws"')))


@pytest.mark.parametrize(("fabric", "size"), [("mesh", 256 * MIB), ("star", 4096)])
def test_links_of_one_pair_and_brief_transfers_take_no_turns(fabric, size):
    solved = schedule(fabric, "alltoall", size=size)
    assert export(solved).text == export(solved, window=None).text


def test_a_ring_folds_as_it_sends():
    exported = export(schedule("ring", "allreduce", algorithm="ring"), in_place=True)
    assert len(named(exported, "res")) > len(named(exported, "re"))
    verify(json.loads(exported.text))
    assert runs(exported, MIB)


def test_nothing_folds_into_a_port_put():
    assert not named(export(schedule("lone", "allreduce", algorithm="ring")), "res")


def test_messages_that_come_together_are_folded_at_once():
    exported = export(schedule("mesh", "reducescatter", 1))
    assert [len(op["src_buff"]) for op in named(exported, "re")] == [4] * 4
    assert {gpu["scratch_chunks"] for gpu in json.loads(exported.text)["gpus"]} == {2}  # the first lands in the output
    verify(json.loads(exported.text))
    assert runs(exported, MIB)


def test_a_chain_of_whole_chunks_is_pipelined():
    solved = schedule("ring", "broadcast", 1)
    _, exported = write_fastest(solved, TARGET, ExportOptions())
    verify(json.loads(exported.text))
    assert slowdown(solved, exported) == pytest.approx((16 + 3) / 16 / 4, rel=0.02)  # 16 pieces over four hops
    assert runs(exported, 256 * MIB)


@pytest.mark.parametrize(("name", "size"), [("allgather", 256 * MIB), ("broadcast", 4096)])
def test_busy_links_and_small_messages_are_not_pipelined(name, size):
    assert not named(write_fastest(schedule("ring", name, 1, size), TARGET, ExportOptions())[1], "pipeline")


def test_a_pass_is_long_enough_for_the_whole_range():
    solved = schedule("ring", "broadcast", 1, MIB // 2)
    verify(json.loads(export(solved, passes=16, max_bytes=MIB).text))
    with pytest.raises(LimitError, match="too many passes"):
        export(solved, passes=16)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.sampled_from(["star", "hosts", "lone"]),
    st.sampled_from(TARGET.collectives),
    st.sampled_from([1, 2]),
    st.sampled_from([12, 64]),
    st.integers(1, 2),
    st.booleans(),
)
def test_any_plan_stays_right(fabric, name, passes, steps, instances, in_place):
    target = replace(TARGET, steps_per_block=steps, blocks=1000)
    exported = export(schedule(fabric, name), target, passes=passes, instances=instances, in_place=in_place)
    assert bool(named(exported, "pipeline")) == (passes > 1)
    document = json.loads(exported.text)
    verify(document, schedule(fabric, name).collective.root or 0)
    blocks = [block["ops"] for gpu in document["gpus"] for block in gpu["threadblocks"]]
    assert max(sum(1 + len(op.get("ops", ())) for op in ops) for ops in blocks) <= steps
