from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from synth.arrays import Ragged
from synth.errors import CheckError
from synth.model.collective.standard import NAMES, standard
from synth.program.plan.check import check_plan
from synth.program.plan.lower import lower
from synth.program.plan.plan import Op
from tests.fabrics import full_mesh, star
from tests.program.plan import schedules as hand
from tests.schedules import ring_orbit


def sent(plan):
    return sorted(p.chunks[row].tolist() for p in plan.programs for row in np.flatnonzero(p.op == Op.SEND))


@settings(max_examples=75)
@given(hand.random_schedules())
def test_any_schedule_gives_a_correct_plan_with_its_messages_whole(schedule):
    plan = lower(schedule)
    check_plan(plan)
    assert sent(plan) == sorted(map(sorted, schedule.transfers.chunks.tolist()))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_standard_collectives(name, ranks):
    plan = lower(hand.through_hubs(standard(name, ranks, 1024, ranks - 1), 3, lambda chunk: chunk * 3))
    check_plan(plan)
    assert len(plan.programs) == ranks


@pytest.mark.parametrize("schedule", [hand.recursive_doubling(8), hand.all_pairs(5)])
def test_exchanges_neither_deadlock_nor_differ_in_fold_order(schedule):
    check_plan(lower(schedule))


def test_a_ring_folds_as_it_receives_and_reuses_scratch():
    plan = lower(hand.ring_allreduce(6, repeats=20))
    check_plan(plan)
    assert {op for program in plan.programs for op in program.op} == {Op.SEND, Op.RECV, Op.RECV_REDUCE}
    assert max(program.scratch for program in plan.programs) == 2


def test_a_switch_gets_a_program_only_as_an_endpoint():
    plan = lower(hand.in_network(3))
    check_plan(plan)
    assert [program.name for program in plan.programs] == ["r0", "r1", "r2", "sw"]
    through = hand.timed(standard("broadcast", 2, 8), 1, [(0, 1, [0], False, 0.0)], star(2))
    plan = lower(replace(through, orbit=replace(through.orbit, via=Ragged.from_rows([[2]]))))
    check_plan(plan)
    assert len(plan.programs) == 2


def test_a_send_reads_what_has_arrived_by_its_start():
    def relayed_at(start):  # a message takes 2 s
        rows = [(0, 1, [0], False, 0.0), (1, 2, [0], False, start)]
        return lower(hand.timed(standard("broadcast", 3, 10**9), 1, rows, full_mesh(3, (1, 5e5, 5e5))))

    check_plan(relayed_at(2 - 1e-12))
    with pytest.raises(CheckError, match="r1 lacks chunk 0"):
        relayed_at(1.99)


@pytest.mark.parametrize("name", ["allgather", "reducescatter", "allreduce"])
def test_an_orbit_is_lowered_with_all_its_images(name):
    schedule = ring_orbit(name, 5)
    plan = lower(schedule)
    check_plan(plan)
    assert len(sent(plan)) == 5 * len(schedule.orbit)
