import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from synth.errors import CheckError
from synth.program.plan.check import check_plan
from tests.program.plan.mutants import MUTANTS, document_of, load, overwritten_while_sent, pair, step, steps
from tests.program.plan.schedules import random_schedules, ring_allreduce


@pytest.mark.parametrize("mutant", MUTANTS)
def test_broken_plans_are_refused(mutant):
    with pytest.raises(CheckError, match=MUTANTS[mutant][0]):
        check_plan(load(mutant()))


def test_a_write_may_not_overtake_a_read():
    with pytest.raises(CheckError, match=r"race on o0: rank . step [12] .* rank . step [12] .* nothing orders"):
        check_plan(load(overwritten_while_sent()))


def test_a_reply_orders_steps_across_ranks():
    first = [
        step("copy", src="i0", dst="o0"),
        step("send", peer=1, src="o0"),
        step("recv", 1, peer=1, dst="o0"),
    ]
    second = [step("recv_reduce", peer=0, src="i0", dst="o0"), step("send", peer=0, src="o0")]
    check_plan(load(pair(first, second)))


def test_waiting_for_a_later_step_of_a_thread_is_enough():
    first = [step("send", peer=1, src="i0"), step("send", peer=1, src="i0"), step("copy", src="i0", dst="o0")]
    second = [step("recv", peer=0, dst="s0"), step("recv", peer=0, dst="s1"), step("copy", 1, src="s0", dst="o0")]
    second[2]["after"] = [1]
    check_plan(load(pair(first, second, "broadcast", 2)))
    second[2]["after"] = []
    with pytest.raises(CheckError, match="rank 1 step 2"):
        check_plan(load(pair(first, second, "broadcast", 2)))


def test_a_connection_belongs_to_one_thread():
    document = document_of(ring_allreduce(3))
    steps(document, 0, "send")[-1]["lane"] = 9
    with pytest.raises(CheckError, match="share a connection"):
        check_plan(load(document))


def test_one_step_may_not_use_a_slot_twice():
    sender = [step("send", peer=1, chunks=[0, 0], src=["i0", "i0"]), step("copy", src="i0", dst="o0")]
    with pytest.raises(CheckError, match="o0 for two chunks at once"):
        check_plan(load(pair(sender, [step("recv", peer=0, chunks=[0, 0], dst=["o0", "o0"])], "broadcast")))


@settings(max_examples=30)
@given(random_schedules(), st.data())
def test_a_sending_thread_cannot_lose_its_waits(schedule, data):
    document = document_of(schedule)
    threads = [
        [row for row in program["steps"] if row["lane"] == send["lane"]]
        for program in document["programs"]
        for send in program["steps"]
        if send["op"] == "send" and "after" in send
    ]
    assume(threads)
    for row in data.draw(st.sampled_from(threads)):
        row.pop("after", None)
    with pytest.raises(CheckError, match=r"nothing orders|before it is written|which holds chunk"):
        check_plan(load(document))
