from dataclasses import replace
from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import CheckError, InputError
from synth.gpu.device.check import check_program
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, DeviceThread, Move, Pointer, Signal, Wait
from synth.model.collective.standard import standard
from tests.gpu.device.programs import altered, puts, rewritten, slots, without

PUT = "rank 0 block 1 put"


@pytest.mark.parametrize("in_place", [False, True])
def test_right_programs_are_proved(in_place):
    for program in (puts(1, in_place=in_place), puts(4, in_place=in_place), slots(3, in_place=in_place)):
        assert check_program(program)


def through_scratch(move):
    spare = (move.sources[0]._replace(buffer=SCRATCH),)
    return [move._replace(targets=spare, where=f"{move.where} stage"), move._replace(sources=spare)]


FAULTS = {
    r"block 1 put is out of bounds.*rank 1's output\[2:3\]": altered(puts(2), PUT, targets=(Pointer(1, OUTPUT, 2),)),
    "input is read-only": altered(puts(2), PUT, targets=(Pointer(0, INPUT, 0),)),
    "rank 1 block 0 await done in call 3 waits for a signal that never": without(puts(2), "0 block 1 done", calls=[2]),
    "rank . tile 0 await room in call 1, which waits for rank . tile 0 free": replace(slots(), first_values={}),
    "race on rank .'s output.*caller.*put": without(puts(2), "ready"),
    "race on rank .'s slot.*reduce in call 1.*send in call 2": without(slots(1), "room", "free"),
    r"reading its output in call 1 may read rank 1's output\[0\] before it is written": without(puts(2), PUT),
    "holds chunk 0 in place of chunk 1": altered(
        without(puts(2), "1 block 1 put"), PUT, targets=(Pointer(1, OUTPUT, 0), Pointer(1, OUTPUT, 1))
    ),
    "without rank .'s contribution": rewritten(slots(), "reduce", lambda m: [m._replace(sources=m.sources[:1])]),
    "twice": rewritten(slots(), "reduce", lambda m: [m._replace(sources=m.sources * 2)]),
    "reduces tile 1 of chunk 0 with tile 0": altered(slots(), "0 tile 1 send", sources=(Pointer(0, INPUT, 0),)),
    "scratch.* before it is written": without(rewritten(slots(), "send", through_scratch), "stage"),
    "left over from an earlier call": without(rewritten(slots(), "send", through_scratch), "stage", calls=[1]),
    "drifts": replace(rewritten(puts(2), PUT, lambda m: [m, Wait(0, "extra")]), first_values={0: 9}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(message):
    with pytest.raises(CheckError, match=message):
        check_program(FAULTS[message])


@settings(max_examples=20)
@given(st.integers(2, 4), st.booleans(), st.data())
def test_no_step_of_an_allgather_can_be_dropped(ranks, in_place, data):
    program = puts(ranks, in_place=in_place)
    step = data.draw(st.sampled_from([step for thread in program.calls[0] for step in thread.steps]))
    with pytest.raises(CheckError):
        check_program(without(program, step.where, calls=[data.draw(st.integers(0, 2))]))


COPY = Move((Pointer(0, INPUT, 0),), (Pointer(0, OUTPUT, 0),), 1, "copy")


def alone(*threads):
    return DeviceProgram(standard("allgather", 1, 8), 1, False, {(0, SCRATCH): 1}, {}, (threads,))


def test_a_proxy_may_not_read_the_input_after_the_return():
    late = DeviceThread(0, (COPY._replace(targets=(Pointer(0, SCRATCH, 0),), where="proxy"),))
    check_program(alone(DeviceThread(0, (COPY,)), late))
    with pytest.raises(CheckError, match=r"race on rank 0's input.*proxy"):
        check_program(alone(DeviceThread(0, (COPY,)), late._replace(is_proxy=True)))


def test_a_semaphore_is_tried_in_other_orders():
    stage, unstage = through_scratch(COPY)
    up, down = Signal(0, "up"), Wait(0, "down")
    right = alone(DeviceThread(0, (stage, up)), DeviceThread(0, (up,)), DeviceThread(0, (down, down, unstage)))
    assert check_program(right)
    with pytest.raises(CheckError, match="scratch"):
        check_program(
            alone(DeviceThread(0, (stage, up)), DeviceThread(0, (up,)), DeviceThread(0, (down, unstage, down)))
        )


def test_only_a_contended_lock_leaves_the_proof_open():
    locked = Wait(0, "lock"), COPY, Signal(0, "unlock")
    contended = replace(alone(DeviceThread(0, locked), DeviceThread(0, locked)), first_values={0: 1})
    in_turn = replace(
        alone(DeviceThread(0, (*locked, Signal(1, "go"))), DeviceThread(0, (Wait(1, "turn"), *locked))),
        first_values={0: 1},
    )
    for program in (contended, in_turn):
        assert check_program(program) == (program is in_turn)


def always_right(threads, counters):
    """By trying every interleaving: none hangs, and the scratch is written before it is read."""

    @cache
    def explore(places, counters):
        outcomes = []
        for index, (steps, place) in enumerate(zip(threads, places, strict=True)):
            for step in steps[place : place + 1]:
                after = list(counters)
                if not isinstance(step, Move):
                    after[step.counter] += 1 if isinstance(step, Signal) else -1
                elif step.where == "copy" and not any("stage" in s.where for s in threads[0][: places[0]]):
                    return False
                if min(after) >= 0:
                    outcomes.append(explore((*places[:index], place + 1, *places[index + 1 :]), tuple(after)))
        return all(outcomes) if outcomes else places == tuple(map(len, threads))

    return explore((0,) * len(threads), counters)


def test_verdicts_agree_with_trying_every_interleaving():
    random, verdicts = Random(0), set()
    for _ in range(1500):
        stage, unstage = through_scratch(COPY)
        threads, counters = [[stage], [unstage], []], (random.randrange(2), 0)
        for counter in random.choices([0, 1], k=random.randint(1, 4)):
            for step in (Signal(counter, "up"), Wait(counter, "down")):
                steps = random.choice(threads)
                steps.insert(random.randint(0, len(steps)), step)
        program = replace(
            alone(*(DeviceThread(0, tuple(steps)) for steps in threads)), first_values=dict(enumerate(counters))
        )
        try:
            verdict = "right" if check_program(program) else "open"
        except CheckError:
            verdict = "wrong"
        verdicts.add(verdict)
        assert verdict in ("open", "right" if always_right(threads, counters) else "wrong")
    assert verdicts == {"right", "wrong", "open"}


@pytest.mark.parametrize(
    "fields",
    [{"buffers": {(0, SCRATCH): 10**30}}, {"tiles": 10**30}, {"calls": ((DeviceThread(0, ()),) * 20_000,)}],
)
def test_limits(fields):
    with pytest.raises(InputError, match="the limit is"):
        check_program(replace(puts(2), **fields))
