import json
from dataclasses import replace

import pytest

from synth.errors import InputError
from synth.schedule import transfer_list
from synth.schedule.transfer_list import read_transfer_list, save_transfer_list
from tests.fabrics import full_mesh, star
from tests.schedules import written

SCHEDULE = written(star(2), "reduce", [("r1 sw r0", [0, 2], "reduce", 0), ("r1 sw r0", [1], "reduce", 4)], 3)


def exported(schedule, folder):
    save_transfer_list(schedule, folder / "list.json")
    return json.loads((folder / "list.json").read_text())


@pytest.mark.parametrize("block", [1, 100])
def test_out_and_in(tmp_path, monkeypatch, block):
    monkeypatch.setattr(transfer_list, "_BLOCK", block)
    fabric = replace(SCHEDULE.fabric, nodes=("r0", 'say "1"', "sw"))
    document = exported(replace(SCHEDULE, fabric=fabric), tmp_path)
    row = {"src": 'say "1"', "dst": "r0", "via": ["sw"], "op": "reduce"}
    assert document["transfers"] == [row | {"chunks": [0, 2], "start": 0}, row | {"chunks": [1], "start": 4e-6}]
    assert (document["chunks_per_shard"], document["time"], document["lower_bound"]) == (3, SCHEDULE.time, 0)
    read = read_transfer_list(document, fabric, SCHEDULE.collective, "list.json")
    assert read.chunks_per_shard == 3
    assert exported(replace(SCHEDULE, fabric=fabric, orbit=read.transfers), tmp_path) == document


def test_no_transfers(tmp_path):
    assert exported(written(full_mesh(1), "reduce", []), tmp_path)["transfers"] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src": "R1"}, "did you mean 'r1'"),
        ({"dst": 0}, "dst must name a node"),
        ({"via": "sw"}, "via must be a list"),
        ({"chunks": [3]}, "ids from 0 to 2"),
        ({"op": "sum"}, "'copy' or 'reduce'"),
        ({"start": "4 us"}, "number of seconds"),
        ({"start": None}, "every transfer a start"),
        ({"step": 1}, "is for a list without starts"),
        ({"dst_scratch": -1}, "whole number"),
        ({"strat": 1}, "did you mean 'start'"),
    ],
)
def test_a_wrong_row_is_named(tmp_path, change, message):
    document = exported(SCHEDULE, tmp_path)
    document["transfers"][1] |= change
    with pytest.raises(InputError, match=rf"list.json: transfers\[1\].*{message}"):
        read_transfer_list(document, SCHEDULE.fabric, SCHEDULE.collective, "list.json")
