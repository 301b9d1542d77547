import pytest

import synth
from tests.nccl_logs import SIZES, expected_times, log_of, noisy


@pytest.fixture
def causes(tmp_path):
    def call(machine, times, hosts, laps=2):
        (tmp_path / "run.txt").write_text(log_of(noisy(times), hosts, laps))
        prediction = synth.predict(machine, against=tmp_path / "run.txt")
        assert [row.measured_time for row in prediction.rows] == pytest.approx(times, rel=0.05)
        return " ".join(prediction.causes)

    return call


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ([], "as fast as expected"),
        (["drop node1.nic3"], "as if one NIC of eight were missing"),
        ([f"drop node2.nic{nic}" for nic in range(4)], "four NICs of eight were missing"),
        (["slow network to 2%"], "through sockets"),
    ],
)
def test_a_planted_fault_is_named(causes, fault, cause):
    times = expected_times(synth.load_hardware("dgx-a100:4", faults=fault), "allgather")
    assert cause in causes("dgx-a100:4", times, [8] * 4, laps=1)


def test_nvls_that_was_off_is_named(causes):
    assert "NVLS were off" in causes("dgx-h100", expected_times("dgx-h100", algorithm="ring"), [8])


def test_a_slow_launch_and_a_lone_dip_are_told_apart(causes):
    times = expected_times("dgx-a100")
    assert "Small calls take about 80 us longer" in causes("dgx-a100", times + 80e-6, [8])
    assert "Only 1 MiB stands out" in causes("dgx-a100", times * (1 + 3 * (SIZES == 1 << 20)), [8])
