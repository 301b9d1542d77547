import pytest
from hypothesis import given, settings

import synth
from synth.program.plan.check import check_plan
from synth.program.plan.lower import lower
from synth.program.plan.pacing import by_sharing, time_in_order
from tests.fabrics import star
from tests.program.plan import schedules as hand


@settings(max_examples=60)
@given(hand.random_schedules())
def test_any_schedule_gives_a_correct_plan_in_the_order_of_sharing(schedule):
    pacing = by_sharing(schedule)
    assert sorted(pacing.order) == list(range(schedule.transfer_count))
    check_plan(lower(schedule, pacing))


@pytest.mark.parametrize("schedule", [hand.recursive_doubling(8), hand.all_pairs(5)])
def test_exchanges_keep_their_folds(schedule):
    check_plan(lower(schedule, by_sharing(schedule)))


def test_transfers_that_share_a_port_end_together():
    schedule = synth.synthesize(star(4), "gather", "64MiB", chunks=1, algorithm="all-pairs").schedule
    assert by_sharing(schedule).end == pytest.approx([schedule.time] * 3, rel=0.01)
    assert time_in_order(schedule, [[], [], []]) == pytest.approx(schedule.time, rel=0.01)
