from dataclasses import replace

import pytest

import synth
from synth.cli import main
from synth.errors import CheckError


def test_forbidding_nvls_has_a_proven_cost(tmp_path, capsys):
    (sketch := tmp_path / "sketch.yaml").write_text("nvls: false")
    plain = synth.synthesize("dgx-h100", "allreduce", "1GiB", sketch=sketch, work_limit=0.05).schedule
    synth.save(plain, tmp_path / "plain.json")
    effect = synth.explain(tmp_path / "plain.json", work_limit=0.05).sketch
    assert effect.switches == effect.relays == ()
    assert plain.bound.seconds / effect.time_without == pytest.approx(2 * 7 / 8, rel=0.05)
    assert main(["explain", str(tmp_path / "plain.json"), "--work-limit", "0.05"]) == 0
    assert "the sketch costs" in capsys.readouterr().out
    switched = synth.synthesize("dgx-h100", "allreduce", "1GiB", algorithm="nvls").schedule
    with pytest.raises(CheckError, match="breaks nvls"):
        synth.check(replace(switched, rules=plain.rules))


def test_the_pairs_and_relays_are_those_of_the_sketch():
    schedule = synth.synthesize("ndv2:2", "allgather", "1MiB", sketch="ndv2-relay", algorithm="ring").schedule
    effect = synth.explain(schedule, work_limit=0.01).sketch
    assert effect.relays == ("node0.gpu0", "node1.gpu0")
    assert {pair for pair in effect.pairs if pair[0][:5] != pair[1][:5]} == {
        ("node0.gpu0", "node1.gpu1"),
        ("node1.gpu0", "node0.gpu1"),
    }
