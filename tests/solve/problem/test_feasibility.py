import pytest

from synth.errors import InputError
from tests.fabrics import boxes, duplex, grid, make, names
from tests.solving import prepare


def test_a_disconnected_fabric_names_the_ranks_cut_off():
    fabric = make(names(4), duplex("r0", "r1", 10, 0, 0) + duplex("r2", "r3", 10, 0, 0))
    with pytest.raises(InputError, match="cut off: nothing from r0 reaches r2, r3"):
        prepare(fabric, "allgather", 1)


def test_a_one_way_line_can_broadcast_but_not_reduce():
    fabric = make(names(3), [("r0", "r1", 10, 0, 0), ("r1", "r2", 10, 0, 0)])
    assert prepare(fabric, "broadcast", 1).chunks == 1
    with pytest.raises(InputError, match="nothing from r1, r2 reaches r0"):
        prepare(fabric, "reduce", 1)


def test_only_the_entries_in_conflict_are_named():
    sketch = {"forbid": [{"from": 3, "to": 2}, {"from": 0, "to": 1}], "longest_path": 2}
    with pytest.raises(InputError, match=r"under forbid\[1\] and longest_path, nothing from r0 reaches r1, so chunk 0"):
        prepare(grid((2, 2)), "broadcast", 1, sketch=sketch)


def test_a_relay_without_a_nic_is_named():
    with pytest.raises(InputError, match=r"under relays, .*h1g0"):
        prepare(boxes([[0, 25], [25, 25]]), "allgather", 1, sketch={"relays": [{"sender": 0}]})


@pytest.mark.parametrize(
    ("sketch", "change"),
    [
        ({"forbid": {"from": 0, "to": 1}, "longest_path": 2}, "raise longest_path to 3"),
        ({"forbid": [{"from": 0}, {"to": 1}]}, r"allow r0 -> r1 in forbid\[0\] and forbid\[1\]"),
        ({"forbid": [{"link": [0, 1]}, {"link": [0, 2]}]}, r"allow the link r0 -> r2 in forbid\[1\]"),
        ({"forbid": {"to": 3}, "longest_path": 1}, r"raise longest_path to 2, allow r1 -> r3 in forbid\[0\]"),
    ],
)
def test_the_smallest_change_is_named(sketch, change):
    with pytest.raises(InputError, match=f"It would be enough to {change}$"):
        prepare(grid((2, 2)), "broadcast", 1, sketch=sketch)
