import pytest

import synth
from synth.errors import InputError
from synth.model.hardware.flat import flat_text
from synth.model.hardware.profile import load_profile, shipped_profiles


@pytest.mark.parametrize("name", sorted(shipped_profiles()))
def test_each_shipped_profile_can_be_laid_over_another(name):
    assert name in load_profile(["a100", name], "the test").name


def test_a_users_file_changes_what_it_names_and_is_not_validated(tmp_path):
    (tmp_path / "mine.yaml").write_text("\ufeffbase: h100\r\ncall: 9 us\r\nnccl: {LL: {step: 1 us}}\r\n")
    mine, base = load_profile(tmp_path / "mine.yaml", "the test"), load_profile("H100", "the test")
    assert (mine.call, mine.nccl.LL.step) == pytest.approx((9e-6, 1e-6))
    assert (mine.share, mine.nccl.Simple, mine.nccl.LL.send_rate) == (
        base.share,
        base.nccl.Simple,
        base.nccl.LL.send_rate,
    )
    assert base.validated and not mine.validated


def test_the_flat_form_keeps_the_profile(tmp_path):
    fabric = synth.load_hardware("dgx-b200:2")
    (tmp_path / "flat.json").write_text(flat_text(fabric))
    assert synth.load_hardware(tmp_path / "flat.json").profile == fabric.profile is not None


@pytest.mark.parametrize(
    ("second", "architecture"), [("dgx-a100", "sm_80"), ("dgx-b200", "sm_90"), ("mi300x", None), ("maia", None)]
)
def test_unlike_nodes_take_the_oldest_profile_of_one_vendor(tmp_path, second, architecture):
    (tmp_path / "mixed.yaml").write_text(f"nodes: [{{type: dgx-h100}}, {{type: {second}}}]")
    profile = synth.load_hardware(tmp_path / "mixed.yaml").profile
    assert (profile and profile.architecture) == architecture


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("h10", "did you mean 'h100'"),
        ("roce", "names no GPU"),
        (["h100", {"call": 5}], "call.*add a unit, such as us"),
        (["h100", {"reduce_rate": 60}], "add a unit, such as GB/s"),
        (["h100", {"share": {"nvlink": 80}}], "share.nvlink"),
        (["h100", {"cal": "5 us"}], "cal"),
        (["h100", {"format": "synth-profile", "version": 99}], "version 99"),
    ],
)
def test_a_mistake_is_named(source, message):
    with pytest.raises(InputError, match=message):
        load_profile(source, "the test")


def test_profiles_in_a_circle_are_refused(tmp_path):
    (tmp_path / "loop.yaml").write_text("base: loop.yaml")
    with pytest.raises(InputError, match="in a circle"):
        load_profile(tmp_path / "loop.yaml", "the test")
