import pytest

from synth.runtime.adaptive.kinds import CallKind, first_route
from synth.runtime.adaptive.trial import Trial

KIND = CallKind.of("allreduce", 1 << 20)


def tried(stock, own):
    """Both give the seconds of a call by its number."""
    trial = Trial(KIND, first_route(KIND))
    for number in range(200):
        if number == 5:
            trial.begin(0)
        plan = None if trial.route.alternates and number % 2 else trial.route.plan
        trial.add(number, plan, (stock if plan is None else own)(number), 1, number)
        trial.judge()
        if trial.choice:
            return trial
    raise AssertionError("the trial never ends")


@pytest.mark.parametrize(
    ("stock", "own", "wins"), [(1, 0.5, True), (1, 0.9, True), (1, 0.98, False), (1, 2, False), (0.001, 0.0009, False)]
)
def test_a_plan_must_win_by_more_than_noise(stock, own, wins):
    assert (tried(lambda _: stock, lambda _: own).choice.plan == 0) == wins


def test_calls_that_the_solver_slowed_give_no_plan_its_place():
    assert tried(lambda number: 1.25 if number < 5 else 1, lambda _: 1.05).choice.plan is None


@pytest.mark.parametrize(("own", "wins"), [(0.002, False), (0.0005, True)])
def test_short_calls_are_compared_only_with_those_that_took_turns(own, wins):
    choice = tried(lambda number: 0.006 if number < 5 else 0.001, lambda _: own).choice
    assert (choice.plan == 0) == wins
    assert choice.gain == pytest.approx(0.001 / own)


@pytest.mark.parametrize(
    ("seconds", "drifted"),
    [
        ([2] * 12, True),
        ([0.2] * 12, True),
        ([0.55] * 12, False),
        ([0.5, 0.5, 5, 0.5] * 4, False),
        ([2, 2, 2, 0.5] * 3, True),
    ],
)
def test_only_a_lasting_change_is_drift(seconds, drifted):
    trial = tried(lambda _: 1, lambda _: 0.5)
    for number, each in enumerate(seconds, 300):
        trial.add(number, 0, each, 1, number)
    assert trial.has_drifted() == drifted


def test_many_slow_calls_in_a_few_seconds_are_no_drift():
    trial = tried(lambda _: 1, lambda _: 0.5)
    for number in range(300, 700):
        trial.add(number, 0, 2, 1, 300 + number / 100)
    assert not trial.has_drifted()
