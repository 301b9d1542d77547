from types import SimpleNamespace

import pytest

from synth.schedule.bound import Bound
from synth.solve.budget import Budget
from synth.solve.incumbent import Incumbent


class FakeFlow(list):
    replaces = None


def draft(time, transfers):
    problem = SimpleNamespace(network=SimpleNamespace(symmetry=SimpleNamespace(order=1)))
    return SimpleNamespace(time=time, transfer_count=transfers, flow=FakeFlow(), problem=problem)


@pytest.mark.parametrize(
    ("bound", "gap", "textbook", "chosen"),
    [(50, 0.01, False, 20), (50, 0.0, False, 90), (50, 0.01, True, 90), (99.5, 0.01, False, 90), (50, 0.05, False, 20)],
)
def test_fewer_transfers_win_a_near_tie(bound, gap, textbook, chosen):
    incumbent = Incumbent(Bound(bound, "test"), gap, Budget(60), None)
    incumbent.offer(draft(102, 5), "slow")
    incumbent.offer(draft(100, 90), "fast", textbook=textbook)
    incumbent.offer(draft(100.8, 20), "lean")
    assert incumbent.choice().draft.transfer_count == chosen
