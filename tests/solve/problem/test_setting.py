import pytest

from synth.errors import InputError
from tests.fabrics import boxes, full_mesh, grid, star
from tests.solving import prepare


@pytest.mark.parametrize(
    ("fabric", "order"),
    [
        (boxes([[25] * 4] * 3), 12),
        (grid((3, 5), wrap=True), 15),
        (grid((4, 4)), 4),
        (star(6), 6),
        (boxes([[0, 25], [0, 25], [0, 25]]), 3),
        (boxes([[25, 25], [25, 12.5]]), 1),
    ],
)
def test_symmetry_is_found(fabric, order):
    assert prepare(fabric, "allgather", 1).networks[0].symmetry.order == order


def test_a_root_breaks_the_symmetry():
    assert prepare(star(4), "broadcast", 1).networks[0].symmetry.order == 1


def test_a_symmetry_that_the_fabric_lacks_is_refused():
    with pytest.raises(InputError, match=r"symmetry\[0\] is not a symmetry"):
        prepare(boxes([[25, 25], [25, 12.5]]), "allgather", 1, sketch={"symmetry": [{"shift": 1}]})


def test_too_large_a_problem_is_refused_with_a_way_out():
    with pytest.raises(InputError, match=r"limit of 10,000,000\. Use --chunks 833333 or fewer"):
        prepare(full_mesh(4), "allgather", 10**6)
    with pytest.raises(InputError, match="limit of 2,048"):
        prepare(star(2049), "allgather", 1)
