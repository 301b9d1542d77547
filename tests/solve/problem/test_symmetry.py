import pytest

import synth
from synth.model.collective.standard import standard
from synth.model.sketch.rules import Rules
from synth.solve.problem.setting import Setting
from tests.loops import shuffled


@pytest.mark.parametrize(
    ("machine", "order"),
    [
        ("dgx-h100:6", 48),
        ("mi300x:3", 24),
        ("torus:4x6", 24),
        ("torus:4x4x4", 64),
        ("mesh:6x6", 4),
        ("dgx1", 4),
        ("leaf-spine:8", 4),
    ],
)
def test_the_group_is_as_large_whatever_the_order_of_the_ranks(machine, order):
    for fabric in (synth.load_hardware(machine), shuffled(synth.load_hardware(machine), 3)):
        setting = Setting.prepare(fabric, standard("allgather", fabric.rank_count, 1 << 20), Rules(), None)
        assert setting.networks[0].symmetry.order == order


@pytest.mark.parametrize("name", ["allgather", "allreduce", "alltoall"])
def test_shuffled_ranks_solve_as_well(name):
    fabric = synth.load_hardware("dgx-a100:4")
    plain, mixed = (
        synth.synthesize(each, name, "1GiB", work_limit=0.05).schedule for each in (fabric, shuffled(fabric, 0))
    )
    assert mixed.symmetry.order == 32 and mixed.time == pytest.approx(plain.time, rel=0.02)
