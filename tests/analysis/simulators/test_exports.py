import json
import os
import subprocess
from dataclasses import replace

import pytest

import synth
from synth.analysis.simulators.messages import messages_of, simulation_of
from synth.errors import InputError
from synth.schedule.occupancy import transfer_bytes

PYTHON = "/usr/bin/python3"  # Debian's python3-simgrid is for this one


def built(hardware, algorithm):
    return synth.synthesize(hardware, "allreduce", "8MiB", algorithm=algorithm, chunks=16).schedule


def skip_unless(installed):
    if not installed and not os.environ.get("CI"):
        pytest.skip("this simulator's reader is not installed")


def test_a_ring_needs_no_clock():
    schedule = built("ring:4", "ring")
    assert simulation_of(schedule, messages_of(schedule)).time(transfer_bytes(schedule)) == pytest.approx(schedule.time)


@pytest.mark.parametrize(("hardware", "algorithm"), [("dgx-h100:2", "nvls"), ("ring:8", "swing")])
def test_simgrid_agrees(tmp_path, hardware, algorithm):
    skip_unless(subprocess.run(f"{PYTHON} -c 'import simgrid'", shell=True, capture_output=True).returncode == 0)
    fabric = synth.load_hardware(hardware)
    synth.export(built(replace(fabric, nodes=("<\"é'&>", *fabric.nodes[1:])), algorithm), "simgrid", tmp_path / "out")
    printed = json.loads(subprocess.check_output([PYTHON, tmp_path / "out" / "replay.py"]))
    assert printed["simgrid_time"] == pytest.approx(printed["simulated_time"], rel=0.1)
    assert printed["simgrid_time"] == pytest.approx(printed["link_time"], rel=0.2)


def test_chakra_reads_every_send_and_receive(tmp_path):
    try:
        from chakra.schema.protobuf import et_def_pb2 as schema
        from chakra.src.third_party.utils.protolib import decodeMessage
    except ImportError:
        skip_unless(installed=False)
        raise
    schedule, seen = built("dgx1", "ring"), {schema.COMM_SEND_NODE: {}, schema.COMM_RECV_NODE: {}}
    synth.export(schedule, "chakra", tmp_path)
    for rank in range(8):
        with (tmp_path / f"schedule.{rank}.et").open("rb") as file:
            assert decodeMessage(file, metadata := schema.GlobalMetadata()) and metadata.version
            ids, waiting = set(), 0
            while decodeMessage(file, node := schema.Node()):
                values = {each.name: getattr(each, each.WhichOneof("value")) for each in node.attr}
                assert values["comm_src" if node.type == schema.COMM_SEND_NODE else "comm_dst"] == rank
                assert ids >= set(node.data_deps) and node.id not in ids
                ids, waiting = ids | {node.id}, waiting + bool(node.data_deps)
                seen[node.type][values["comm_tag"]] = values["comm_src"], values["comm_dst"], values["comm_size"]
            assert waiting >= 13
    columns = schedule.transfers.src, schedule.transfers.dst, transfer_bytes(schedule)
    assert list(seen.values()) == [dict(enumerate(zip(*columns, strict=True)))] * 2


def test_what_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(InputError, match="nvls: false"):
        synth.export(built("dgx-h100", "nvls"), "chakra", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="name a folder"):
        synth.export(built("ring:4", "ring"), "simgrid", tmp_path / "file")


def test_traces_are_not_mixed_with_those_of_more_ranks(tmp_path):
    synth.export(built("ring:4", "ring"), "chakra", tmp_path)
    before = (tmp_path / "schedule.0.et").read_bytes()
    with pytest.raises(InputError, match=r"schedule\.3\.et is from a schedule of more ranks"):
        synth.export(built("ring:3", "ring"), "chakra", tmp_path)
    assert (tmp_path / "schedule.0.et").read_bytes() == before
