import json

import pytest

import synth
from synth.cli.dispatch import main
from tests.fabrics import boxes, grid, star


def axis(name, size, collective="allreduce", bytes="64MiB", count=1):
    return {"name": name, "size": size, "collectives": {"collective": collective, "size": bytes, "count": count}}


def test_a_heavy_tensor_axis_goes_inside_the_hosts(tmp_path, capsys):
    path = tmp_path / "step.json"
    path.write_text(json.dumps({"axes": [axis("tensor", 8, count=100), axis("data", 4)]}))
    assert main(["step", "dgx-a100:4", str(path), "--work-limit", "0.05", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    best, other = result["orders"]
    assert (best["axes"], other) == (["data", "tensor"], result["written"])
    assert [call["inside_hosts"] for call in best["calls"]] == [False, True]
    assert other["bound"] > 3 * best["time"]
    # Each GPU sends 2 * 7/8 of the size through its 300 GB/s link to the NVSwitch.
    assert best["calls"][1]["time"] == pytest.approx(2 * 7 / 8 * 2**26 / 300e9, rel=0.03)


def test_orders_share_solves_and_lie_between_the_bound_and_the_rings():
    axes = [axis("a", 2, "alltoall"), axis("b", 2, "permute"), axis("c", 2, "all_gather"), {"name": "d", "size": 1}]
    heard = []
    step = synth.training_step(boxes([[10] * 4] * 2), {"axes": axes}, work_limit=0.01, on_status=heard.append)
    assert (len(step.orders), len(heard)) == (6, 9)
    assert step.orders[0].axes[0] != "b"  # it sends twice as much as the others
    assert all(call.bound * 0.999 <= call.time <= call.ring_time for order in step.orders for call in order.calls)


@pytest.mark.parametrize(
    ("fabric", "collective", "groups", "seconds"),
    [
        (star(4, (1, 0, 0)), "allreduce", [[0, 1, 2, 3]], 1.5),
        (star(40, (1, 0, 0)), "allreduce", [range(40)], 1.95),
        (star(4, (1, 0, 0)), "alltoall", [[0, 1, 2, 3]], 0.75),
        (grid((4,), (1, 0, 0), wrap=True), "allgather", [[0, 1, 2, 3]], 0.375),  # one ring each way
        (grid((4,), (1, 0, 0)), "permute", [[0, 2], [1, 3]], 2),  # relayed, and both need the middle link
        (boxes([[1, 1]] * 2, 1e6), "allgather", [[0, 1, 2, 3]], 0.375),  # two rings, to use both NICs
    ],
)
def test_ring_times_are_the_textbook_ones(fabric, collective, groups, seconds):
    axes = [axis("a", len(groups[0]), collective, 10**9), {"name": "b", "size": len(groups)}]
    step = synth.training_step(fabric, {"axes": axes}, work_limit=0)
    assert step.written.ring_time == pytest.approx(seconds, rel=1e-3)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ([axis("a", 4)], "multiply to 4, but the hardware has 8"),
        ([axis("a", 4), axis("a", 2)], "two axes are named"),
        ([axis("a", 8, "alreduce")], "allreduce"),
        ([{"name": "a", "size": 8, "colectives": []}], "collectives"),
        ([{"name": "a", "size": 8}], "nothing is sent"),
        ([axis(name, 1) for name in "abcdefg"], "6"),
    ],
)
def test_bad_steps_are_refused(axes, message):
    with pytest.raises(synth.InputError, match=message):
        synth.training_step("dgx1", {"axes": axes})


def test_the_schema_is_printed(capsys):
    assert main(["hardware", "schema", "step"]) == 0
    assert "axes" in json.loads(capsys.readouterr().out)["properties"]


@pytest.mark.parametrize("collective", ["allgather", "allreduce", "alltoall"])
def test_its_baseline_is_that_of_compare(collective):
    sick = synth.load_hardware("dgx-a100:2", faults="drop node1.nic3")
    axes = [
        {"name": "a", "size": 4},
        {"name": "b", "size": 4, "collectives": {"collective": collective, "size": "64M"}},
    ]
    step = synth.training_step(sick, {"axes": axes}, work_limit=0.02, time_limit=300)
    strided = next(order for order in step.orders if order.axes == ("b", "a"))
    groups = {"collective": collective, "groups": [list(range(first, 16, 4)) for first in range(4)]}
    row = synth.compare(sick, groups, "64M", solve=False, time_limit=300).rows[0]
    assert strided.ring_time == (row.baselines["pairwise"] if collective == "alltoall" else row.ring_time)
