from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.api import running
from synth.errors import CheckError, InputError
from synth.model.collective.standard import NAMES, standard
from synth.program.plan.lower import lower
from synth.program.plan.plan import Plan
from synth.runtime.run import run_plan
from tests.program.plan import schedules as hand
from tests.program.plan.mutants import MUTANTS, load


@pytest.mark.parametrize("name", NAMES)
def test_standard_collectives_on_a_count_that_chunks_do_not_divide(name):
    result = run_plan(lower(hand.through_hubs(standard(name, 3, 64, 1), 4, lambda chunk: chunk)), size=3 * 101 * 4)
    outputs = {"reduce": 303, "gather": 303, "scatter": 303, "reducescatter": 303}.get(name, 909)
    assert (result.ranks, result.bytes, result.elements) == (3, 1212, outputs)
    assert result.seconds > 0


@pytest.mark.parametrize(
    ("schedule", "processes"),
    [
        (hand.recursive_doubling(4), 4),
        (hand.all_pairs(4), 4),
        (hand.in_network(3), 4),
        (hand.through_hubs(standard("allreduce", 1, 8), 2), 1),
    ],
)
def test_messages_larger_than_a_tile(schedule, processes):
    result = run_plan(lower(schedule), size=(3 << 20) + 4)
    assert (result.processes, result.bytes) == (processes, (3 << 20) + 4)


@settings(max_examples=12)
@given(hand.random_schedules(), st.sampled_from([8, 56, 1000, 3 << 20]), st.sampled_from(["float64", "int8"]))
def test_any_schedule_runs_at_any_size(schedule, size, dtype):
    assert run_plan(lower(schedule), size=size, dtype=dtype).elements > 0


def test_more_ranks_than_cores_and_more_chunks_than_elements():
    assert run_plan(lower(hand.ring_allreduce(24, 2)), size=28, dtype="float16", op="prod").elements == 24 * 14


def test_the_default_size():
    assert run_plan(lower(hand.ring_allreduce(3))).bytes == 1 << 20


@pytest.mark.parametrize(
    ("dtype", "op"), [("bool", "lxor"), ("bfloat16", "sum"), ("complex64", "prod"), ("int8", "band")]
)
def test_other_types_and_operations(dtype, op):
    result = run_plan(lower(hand.ring_allreduce(3)), size=4800, dtype=dtype, op=op)
    assert (result.dtype, result.op, result.bytes) == (dtype, op, 4800)


@pytest.mark.parametrize("mutant", [mutant for mutant in MUTANTS if MUTANTS[mutant][1]])
def test_the_executor_catches_broken_plans_by_itself(mutant):
    with pytest.raises(CheckError, match=MUTANTS[mutant][1]):
        run_plan(load(mutant()), size=3 << 20, check=False)


@pytest.mark.parametrize("mutant", [mutant for mutant in MUTANTS if not MUTANTS[mutant][1]])
def test_a_plan_that_only_this_executor_survives_is_refused(mutant):
    assert run_plan(load(mutant()), size=3 << 20, check=False).elements > 0
    with pytest.raises(CheckError, match=MUTANTS[mutant][0]):
        run_plan(load(mutant()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "flaot32"}, "did you mean 'float32'"),
        ({"op": "xor"}, "unknown operation"),
        ({"op": "band"}, "not defined on float32"),
        ({"size": 3}, "at least 4"),
        ({"size": 1 << 50}, "smaller size"),
        ({"timeout": float("nan")}, "positive"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        run_plan(lower(hand.ring_allreduce(2)), **options)


def test_the_limit_on_processes():
    plan = lower(hand.ring_allreduce(2))
    with pytest.raises(InputError, match=r"258 processes.*at most 256"):
        run_plan(Plan(plan.collective, 2, plan.programs * 129))


def test_too_many_ranks_are_refused_before_the_schedule_is_lowered(monkeypatch):
    monkeypatch.setattr("synth.runtime.run_options.MOST_PROCESSES", 2)
    monkeypatch.setattr(running, "plan_of", lambda _: pytest.fail("it was lowered"))
    with pytest.raises(InputError, match=r"3 processes.*at most 2"):
        running.run(hand.ring_allreduce(3))


def test_a_run_from_one_thread_among_busy_ones():
    done = Event()
    with ThreadPoolExecutor(3) as pool:
        busy = [pool.submit(lambda: [np.ones(1000).sum() for _ in iter(lambda: done.wait(1e-4), True)]) for _ in (0, 1)]
        try:
            assert pool.submit(run_plan, lower(hand.ring_allreduce(3)), size=1200).result().elements == 900
        finally:
            done.set()
    assert all(each.result() for each in busy)
