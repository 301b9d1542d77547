import pytest

import synth
from synth.model.collective.standard import standard
from synth.model.sketch.rules import Rules
from synth.solve import search
from synth.solve.options import Options
from tests.loops import shuffled

FAULTS = [
    "drop node1.nic3",
    "drop node7.gpu0",
    "slow node12.nic5 to 50%",
    "drop node20.nic6",
    "slow node29.nic1 to 25%",
]


def solved(fabric, name, **options):
    """With too little work to list the transfers."""
    return synth.synthesize(fabric, name, fabric.rank_count << 22, work_limit=0.7, time_limit=600, **options).schedule


@pytest.mark.parametrize(
    ("name", "ratio"),
    [("allgather", 1.05), ("reducescatter", 1.05), ("alltoall", 1.05), ("allreduce", 1.1), ("broadcast", 1.1)],
)
def test_a_sick_cluster_in_any_order_comes_close_to_its_bound(name, ratio):
    schedule = solved(shuffled(synth.load_hardware("dgx-h100:64", faults=FAULTS), 0), name)
    assert schedule.loop and schedule.time < ratio * schedule.bound.seconds


def test_more_dead_nics_than_the_trees_can_spare():
    schedule = solved(
        synth.load_hardware("dgx-h100:128", faults=[f"drop node{9 * n}.nic{n % 8}" for n in range(14)]), "allreduce"
    )
    assert schedule.time < 1.15 * schedule.bound.seconds


@pytest.mark.parametrize("name", ["allgather", "allreduce"])
def test_a_torus_with_dead_links(name):
    schedule = solved(synth.load_hardware("torus:8x8x8", faults=["drop 0 1", "drop 200 208"]), name)
    assert schedule.loop and schedule.time < 1.15 * schedule.bound.seconds


def test_past_the_ranks_that_can_be_listed(tmp_path):
    fabric = synth.load_hardware("dgx-h100:520", faults="drop node1.nic3")
    synth.save(solved(fabric, "alltoall"), tmp_path / "s.json")
    schedule = synth.load(tmp_path / "s.json")
    assert schedule.time < 1.02 * schedule.bound.seconds and "sources" not in vars(schedule.collective)
    assert schedule.transfer_count > 1e6 > 20 * len(schedule.transfers_of(5))
    with pytest.raises(synth.InputError, match="--rank R"):
        synth.export(schedule, "plan", tmp_path / "plan.json")
    for name, options in (("gather", Options()), ("allgather", Options(chunks=2))):
        with pytest.raises(synth.InputError, match=r"limit of 2,048.*composed"):
            search.synthesize(fabric, standard(name, 4160, 1 << 30), Rules(), options)
