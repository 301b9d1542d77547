import json
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import CheckError
from synth.gpu.device.run import run_program
from synth.gpu.mscclpp.write import write_mscclpp
from synth.gpu.targets import TARGETS, ExportOptions, LimitError, Variant
from tests.fabrics import boxes, make, names, one_way_ring
from tests.gpu.mscclpp.verdicts import operations, read, verify
from tests.solving import solve

TARGET = TARGETS["mscclpp"]


def switched(up, down):
    """Ten ranks on a switch that must multicast where `up` is slow, and fold where `down` is."""
    links = [link for rank in names(10) for link in ((rank, "sw", up, 1, 0), ("sw", rank, down, 1, 0))]
    return make(names(10), links, switches=["sw"], computing=["sw"])


FABRICS = {
    "ring": one_way_ring(3),
    "hosts": boxes([[25, 0], [25, 25]]),
    "switch": switched(1, 50),
    "folding": switched(50, 1),
}


@cache
def schedule(fabric, name, chunks=2):
    return solve(FABRICS[fabric], name, chunks=chunks, work_limit=0.01)


def export(fabric, name, **options):
    return json.loads(write_mscclpp(schedule(fabric, name), TARGET, ExportOptions(**options), Variant()).text)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", TARGET.collectives)
def test_every_collective_verifies(name, in_place):
    document = export("hosts", name, in_place=in_place)
    assert (document["collective"], document["inplace"]) == (name, in_place)
    assert not any("allocations" in remark and "port" in remark for remark in verify(document))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from(["ring", "hosts"]),
    st.sampled_from(["allreduce", "allgather", "reducescatter", "alltoall"]),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["Simple", "LL"]),
    st.sampled_from([2, 30]),
)
def test_options_keep_a_plan_right(fabric, name, instances, in_place, protocol, blocks):
    options = {"instances": instances, "in_place": in_place, "protocol": protocol, "max_blocks": blocks * instances}
    document = export(fabric, name, **options)
    verify(document)
    assert max(len(gpu["threadblocks"]) for gpu in document["gpus"]) <= blocks * instances


def test_ports_join_hosts_and_memory_channels_stay_inside():
    found = {
        (channel["channel_type"], gpu["id"] // 2 == peer // 2)
        for gpu in export("hosts", "allgather")["gpus"]
        for channel in gpu["channels"]
        for peer in channel["connected_to"]
    }
    assert found == {("memory", True), ("port", False)}


@pytest.mark.parametrize("fabric", ["ring", "hosts"])
def test_a_long_lane_continues_in_another_block(fabric):
    short = replace(TARGET, steps_per_block=8)
    document = json.loads(write_mscclpp(schedule(fabric, "allreduce"), short, ExportOptions(), Variant()).text)
    verify(document)
    assert max(len(block["ops"]) for gpu in document["gpus"] for block in gpu["threadblocks"]) <= 8
    assert len(operations(document)) > len(operations(export(fabric, "allreduce")))


def test_every_dropped_wait_is_caught():
    document = export("ring", "reducescatter")
    dropped = 0
    for block in document["gpus"][0]["threadblocks"]:
        ops = block["ops"]
        for place in (place for place, op in enumerate(ops) if op["name"] in ("wait", "sem_acquire")):
            block["ops"] = ops[:place] + ops[place + 1 :]
            with pytest.raises(CheckError):
                verify(document)
            dropped += 1
        block["ops"] = ops
    assert dropped > 2


def test_an_export_runs():
    (program,) = read(export("hosts", "allreduce", in_place=True)).programs(4096, 3)
    assert run_program(program, size=4096, dtype="int32")


def test_different_plans_have_different_names():
    assert export("ring", "allgather")["name"] != export("ring", "allgather", in_place=True)["name"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("allreduce", {"instances": 500}, "fewer --instances"),
        ("allreduce", {"instances": 2, "max_blocks": 1}, "raise --max-blocks"),
        ("allreduce", {"max_scratch": 1}, "more than --max-scratch"),
        ("allreduce", {"max_bytes": 1 << 33}, "32-bit offsets"),
        ("allreduce", {"min_bytes": 1 << 31}, "--min-bytes 2147483647"),
        ("allreduce", {"max_bytes": 15}, "none lies"),
        ("allreduce", {"protocol": "LL128"}, "Simple or LL"),
        ("broadcast", {"protocol": "LL"}, "--protocol Simple"),
        ("gather", {}, "no collective 'gather'"),
    ],
)
def test_what_cannot_fit_says_what_to_pass(name, options, message):
    with pytest.raises(LimitError, match=message):
        export("ring", name, **options)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("name", "operation"), [("allreduce", "glres"), ("allgather", "gstore"), ("broadcast", "gstore")]
)
def test_a_computing_switch_becomes_a_switch_channel(name, operation, in_place):
    document = export("switch", name, in_place=in_place, instances=2)
    verify(document)
    assert {op["name"] for op in operations(document)} == {operation, "signal", "wait", "nop"}


def test_a_switch_cannot_reduce_for_one_rank_alone():
    with pytest.raises(LimitError, match="in a switch"):
        export("folding", "reducescatter")


def test_packets_beside_plain_scratch_come_with_a_warning():
    exported = write_mscclpp(schedule("ring", "reducescatter"), TARGET, ExportOptions(protocol="LL"), Variant())
    for notes in (exported.notes(), verify(json.loads(exported.text))):
        assert any("keep to one size" in note for note in notes)
