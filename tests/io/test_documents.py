import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.errors import InputError
from synth.io.documents import check_format, read_document, read_json
from synth.io.yaml_syntax import parse_yaml


def saved(tmp_path, text):
    (tmp_path / "f").write_text(text, encoding="utf-8")
    return tmp_path / "f"


@pytest.mark.parametrize(
    "text",
    [
        "a:\n  b: [1, 2.5e9]\n",
        "a:\n\tb: [1, 25e8]\n",
        "a:\n\xa0\xa0b: [1, 25e8]\n",
        "```yaml\n\x1b[32ma\x1b[0m:\n\n  b: [1, 25e8]\n```\n",
        '{"a":\t{"b": [1, 25e8]}}',
        '{"a": {"b": [1, 25e8,],}}  # a comment',
    ],
)
def test_every_way_of_typing_reads_alike(tmp_path, text):
    assert read_document(saved(tmp_path, text)) == {"a": {"b": [1, 2.5e9]}}


def test_words_that_old_yaml_would_convert_stay_as_typed():
    assert parse_yaml("on: [no, 010, 1:30, 2024-01-01]", "f") == {"on": ["no", "010", "1:30", "2024-01-01"]}


def test_a_merge_may_be_overridden():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "f")["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
REFUSED = [
    ("a: 1\nb: 2\na: 3", "line 3.*'a' is already on line 1"),
    ('{"a": 1, "a": 2}', "'a' appears twice"),
    (BOMB, "aliases expanded"),
    (TOWER, "nested"),
    ("a: &a [*a]", "alias"),
    ("a: " + "[" * 100_000, "nest(ed|ing)"),
    ("[" * 100_000, "nested"),
    ("a: !!set {}", "tags"),
    ("? [1]\n: 2", "key must be"),
    ("# nothing", "empty"),
    ("a:\n  b: 1\n\tc: 2", "line 3.*tabs"),
    ("$ cat f\na: 1", "title or a prompt"),
    ("a: 1\n---\na: 2", "single document"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_documents_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_document(saved(tmp_path, text))


@given(
    st.recursive(st.integers(-99, 99) | st.text("ab: #1"), lambda x: st.lists(x) | st.dictionaries(st.text("ab1"), x))
)
def test_json_means_the_same_as_yaml(value):
    assert parse_yaml(json.dumps(value), "f") == value


def test_a_truncated_file_is_called_so(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        read_json(saved(tmp_path, '{"a": [1, '))


def test_the_header_is_checked():
    assert check_format({"format": "synth-plan", "version": 1}, "plan", 2, "f") == 1
    assert check_format({}, "sketch", 2, "f", required=False) == 1
    for document, message in [
        ([], "not a plan file"),
        ({}, "no format"),
        ({"format": "synth-sketch"}, "synth-sketch"),
        ({"format": "synth-plan", "version": True}, "whole number"),
        ({"format": "synth-plan", "version": 3}, "upgrade"),
    ]:
        with pytest.raises(InputError, match=message):
            check_format(document, "plan", 2, "f")
