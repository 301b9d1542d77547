"""The docs list exactly what can never be removed."""

import inspect
import re
from pathlib import Path

import pytest

import synth
from synth.cli import main

DOCS = Path(__file__).parents[1] / "docs"
API = (DOCS / "api.md").read_text(encoding="utf-8")
LISTED = dict(re.findall(r"^\| `(\w+)(\(.*?\))?` \|", API.split("## Functions")[1].split("## Results")[0], re.M))


def test_every_public_name_is_listed_and_no_other():
    assert {*LISTED, *re.findall(r"`(\w+Error)`", API)} == set(synth.__all__)


@pytest.mark.parametrize("name", [name for name, arguments in LISTED.items() if arguments])
def test_listed_arguments_are_the_real_ones(name):
    listed = re.findall(r"(?:\(|, )\*?(\w+)(=?)", LISTED[name])
    real = inspect.signature(getattr(synth, name)).parameters.values()
    assert listed == [(each.name, "=" * (each.default is not each.empty)) for each in real]


def test_every_command_has_a_section_and_no_other(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    headings = re.findall(r"^## (.*)", (DOCS / "commands.md").read_text(encoding="utf-8"), re.M)
    commands = re.findall(r"^    (\w+)", capsys.readouterr().out, re.M)
    assert sorted(" and ".join(headings).split(" and ")) == sorted(commands)
