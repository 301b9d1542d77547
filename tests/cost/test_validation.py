import pytest

import synth
from synth.cost.validation import plan_validation, stock_validation


@pytest.mark.parametrize(
    ("machine", "faults", "collective", "outside"),
    [
        ("dgx-h100", [], "allreduce", ()),
        ("dgx-a100:4", [], "allgather", ()),
        ("dgx-a100:4", ["drop node1.nic3"], "allgather", ("a dead NIC",)),
        ("dgx-a100:2", ["slow node1.nic3 to 50%"], "allreduce", ("NICs that differ, as with a slow or missing one",)),
        ("dgx-h100", [], "gather", ("gather in one node",)),
        ("mi250", [], "allreduce", ("the profile mi250 in one node",)),
    ],
)
def test_a_case_unlike_the_measured_ones_says_how(machine, faults, collective, outside):
    assert stock_validation(synth.load_hardware(machine, faults=faults), collective).outside[:1] == outside


def test_only_xml_on_the_measured_gpus_has_the_error_of_plans():
    amd, nvidia = synth.load_hardware("mi300x"), synth.load_hardware("dgx-h100")
    assert (plan_validation(amd, "msccl").case, plan_validation(amd, "msccl").outside) == ("plans", ())
    assert plan_validation(amd, "mscclpp").outside == ("an MSCCL++ plan",)
    assert plan_validation(nvidia, "msccl").case == "one-node"
