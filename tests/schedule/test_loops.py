import json

import numpy as np
import pytest
from hypothesis import given, settings

import synth
from synth.cli import main
from synth.schedule.storage import schedule_from_document, schedule_to_document
from tests.loops import composed, composed_schedules


def rows(transfers):
    columns = transfers.start, transfers.src, transfers.dst, transfers.via, transfers.chunks, transfers.reduce
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def assert_ranks_agree(schedule):
    whole = schedule.transfers
    assert schedule.transfer_count == len(whole)
    for rank in {0, schedule.fabric.rank_count - 1}:
        assert rows(schedule.transfers_of(rank)) == rows(
            whole.take(np.flatnonzero((whole.src == rank) | (whole.dst == rank)))
        )


@settings(max_examples=15)
@given(composed_schedules())
def test_a_loop_is_stored_counted_and_written_for_one_rank(schedule):
    assert_ranks_agree(schedule)
    loaded = schedule_from_document(json.loads(json.dumps(schedule_to_document(schedule))), "the file")
    assert rows(loaded.transfers) == rows(schedule.transfers)


def test_one_rank_of_a_symmetric_schedule():
    schedule = synth.synthesize("torus:3x3", "alltoall", "1MiB", work_limit=0.01).schedule
    assert schedule.symmetry.order > 1
    assert_ranks_agree(schedule)


@pytest.mark.parametrize("name", ["reducescatter", "alltoall", "allreduce"])
def test_a_loop_runs_as_a_plan(name):
    fabric = synth.load_hardware("dgx-a100:3", faults=["keep 0-2,8-9,16-18", "drop node0.nic1"])
    assert synth.run(composed(fabric, name, 1 << 20), size=1 << 16).ranks == 8


def test_the_command_writes_one_rank(tmp_path, capsys):
    schedule, path, part = (
        composed(synth.load_hardware("dgx-a100:3"), "allgather", 1 << 22),
        tmp_path / "s.json",
        tmp_path / "r.json",
    )
    synth.save(schedule, path)
    export = ["export", str(path), "-o", str(part), "--format"]
    assert main([*export, "transfers", "--rank", "9"]) == 0
    written = json.loads(part.read_text())
    assert written["rank"] == 9 and len(written["transfers"]) == len(schedule.transfers_of(9)) > 0
    assert all("node1.gpu1" in (row["src"], row["dst"]) for row in written["transfers"])
    assert main([*export, "transfers", "--rank", "24"]) == main([*export, "plan", "--rank", "0"]) == 2
    assert "there is no rank 24" in capsys.readouterr().err
    with pytest.raises(synth.InputError, match="one rank's part"):
        synth.import_transfers(part, "dgx-a100:3", "allgather", 1 << 22)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["form"], "spiral", "loop.form must be"),
        (["period"], -1, "loop.period"),
        (["kinds"], [], "from 1 to 64"),
        (["kinds", 0, "nodes"], [[0, 1], [2]], r"kinds\[0\].nodes"),
        (["kinds", 0, "exits"], [], "a list for each"),
        (["kinds", 0, "own", "src", 0], 99, "own.src"),
    ],
)
def test_a_malformed_loop_is_refused_by_its_place(path, value, message):
    document = schedule_to_document(composed(synth.load_hardware("dgx-a100:2"), "allgather", 1 << 20))
    place = document["loop"]
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    with pytest.raises(synth.InputError, match=message):
        schedule_from_document(document, "the file")
