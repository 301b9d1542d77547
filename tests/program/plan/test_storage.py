import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import CheckError, InputError
from synth.program.plan.check import check_plan
from synth.program.plan.storage import save_plan
from tests.program.plan.mutants import document_of, load, steps
from tests.program.plan.schedules import all_pairs, random_schedules, ring_allreduce


@given(random_schedules())
def test_a_file_keeps_the_whole_plan(tmp_path, schedule):
    document = document_of(schedule)
    plan = load(document)
    check_plan(plan)
    save_plan(plan, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == document


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"op": "sned"}, r"programs\[0\].steps\[0\].op is 'sned': did you mean 'send'"),
        ({"afer": [1]}, "afer is not a key of a send step: did you mean 'after'"),
        ({"peer": 0}, 'rank 0 step 0: "peer" must be another program'),
        ({"peer": True}, "peer must be a whole number"),
        ({"after": [99]}, '"after" must name steps 0 to 7'),
        ({"chunks": [3]}, '"chunks" must name chunks 0 to 2'),
        ({"chunks": [], "src": []}, "must not be empty"),
        ({"src": ["i3"]}, "the input has 3 slots"),
        ({"src": ["x0"]}, "must hold slots such as"),
        ({"src": []}, "src must have 1 entries"),
    ],
)
def test_a_malformed_step_is_named(edit, message):
    document = document_of(ring_allreduce(3))
    steps(document, 0)[0].update(edit)
    with pytest.raises(InputError, match=f"^plan.json: .*{message}"):
        load(document)


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"version": 3}, "upgrade"), ({"format": "synth-schedule"}, "not a plan"), ({"programs": []}, "each rank needs")],
)
def test_a_wrong_header_is_named(edit, message):
    with pytest.raises(InputError, match=message):
        load(document_of(ring_allreduce(2)) | edit)


@settings(max_examples=100)
@given(st.data(), st.sampled_from([None, -1, 0, 2, 2**70, 0.5, True, "", "s0", "o9", [], [[]], ["i0"], {}]))
def test_no_edit_gives_a_traceback(data, junk):
    document = node = document_of(all_pairs(3))
    key = "programs" if data.draw(st.integers(0, 4)) else data.draw(st.sampled_from(list(document)))
    while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 9)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node)[::-1] if isinstance(node, dict) else range(len(node))))
    node[key] = junk
    try:
        check_plan(load(document))
    except InputError as error:
        assert str(error).startswith("plan.json")
    except CheckError as error:
        assert "rank" in str(error)
