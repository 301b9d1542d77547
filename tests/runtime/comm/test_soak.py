from benchmarks import soak


def test_mixed_calls_with_delays():
    found = soak.soak(400, ranks=3, rows=(0, 1, 7))
    assert found["wrong_elements"] == 0
    assert found["most_growth_bytes"] < soak.MOST_GROWTH


def test_random_kills():
    found = soak.kills(6, ranks=3)
    assert (found["hangs"], found["leaked_descriptors"]) == (0, 0)


def test_more_ranks_than_one_stage_of_a_meeting_joins():
    assert soak.wide(9)["wrong_elements"] == 0
