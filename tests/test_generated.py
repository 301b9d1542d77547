import re
from pathlib import Path

import pytest

import synth

FOLDER = Path(__file__).parents[1] / "generated"
LISTED = re.findall(r"`(\S+\.json)`", (FOLDER / "README.md").read_text(encoding="utf-8"))


def test_the_folder_holds_what_it_lists():
    assert sorted(LISTED) == sorted(path.name for path in FOLDER.glob("*.json")) != []


@pytest.mark.parametrize("name", LISTED)
def test_example_plans_run(name):
    assert synth.run(FOLDER / name).elements > 0
