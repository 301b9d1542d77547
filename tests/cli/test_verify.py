import json

import pytest

import synth
from synth.cli import main


@pytest.fixture
def verify(tmp_path, capsys):
    """Exports a ring on one host of 16 GPUs, and gives the status and the output of `verify` on it."""

    def call(collective, flags="", **options):
        schedule = synth.synthesize("dgx2", collective, "1MiB", algorithm="ring", chunks=1).schedule
        synth.export(schedule, "msccl", tmp_path / "ring.xml", **options)
        status = main(["verify", str(tmp_path / "ring.xml"), "--json", *flags.split()])
        out, err = capsys.readouterr()
        return status, "\n".join([*json.loads(out or "{}").get("remarks", ()), err])

    return call


@pytest.mark.parametrize("collective", ["broadcast", "reduce"])
def test_the_simple_protocol_is_refused_for_a_rooted_collective_across_hosts(verify, collective):
    two_hosts = "--hardware dgx-a100:2 --size 1MiB"
    for flags, expected in (("", 0), ("--hardware dgx2 --size 1MiB", 0), (two_hosts, 1)):
        status, said = verify(collective, flags, protocol="Simple")
        assert status == expected and "Simple protocol hangs" in said
    status, said = verify(collective, two_hosts, protocol="LL128")
    assert status == 0 and "hangs" not in said


def test_a_root_that_the_collective_lacks_is_not_ignored(verify, caplog):
    assert "no effect" not in verify("broadcast", "--root 0")[1] + caplog.text
    assert "--root has no effect: allgather has no root" in verify("allgather", "--root 0")[1] + caplog.text


def test_a_size_outside_the_range_is_pointed_out(verify):
    for size, outside in (("1MiB", False), ("2MiB", True)):
        status, said = verify("allgather", f"--hardware dgx2 --size {size}", max_bytes="1MiB")
        assert status == 0 and ("outside the file's range, 0 to 1,048,576 bytes" in said) == outside
