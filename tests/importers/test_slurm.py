import pytest

from synth.errors import InputError
from tests.importers.samples import imported

CONF = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n"
SCONTROL = """$ scontrol show topology
SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=b Level=0 LinkSpeed=1 Nodes=n3
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=a,b
"""


def test_scontrol_gives_the_model_of_the_file(tmp_path):
    assert imported(tmp_path, SCONTROL).text == imported(tmp_path, CONF).text


@pytest.mark.parametrize(
    ("text", "cause"),
    [(CONF.replace("\n", " ", 1), "given twice"), (SCONTROL.replace(" Switches=a,b", ""), "no Switches=")],
)
def test_lines_that_would_lose_a_switch_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text)
