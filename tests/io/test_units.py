import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.errors import InputError
from synth.io.units import format_rate, format_size, format_time, parse_bandwidth, parse_size, parse_time

VALUES = {
    parse_size: {"1G": 2**30, "1GB": 10**9, "64KiB": 65536, "1.5 m": 3 << 19, "1mb": 10**6, "1e6": 10**6, 7: 7},
    parse_bandwidth: {"200 Gb/s": 25e9, "200Gbps": 25e9, "8 gbit/s": 1e9, "25 GB/s": 25e9, "1 GiB/s": 2**30, 5: 5},
    parse_time: {"0.7 us": 7e-7, "2\u00b5s": 2e-6, "3 MS": 3e-3, "1 usec": 1e-6, "5ns": 5e-9, 1e-6: 1e-6, 0: 0},
    format_size: {1: "1 B", 2**30: "1 GiB", 10**9: "1 GB", 1536: "1.5 KiB"},
    format_time: {0: "0 s", 4.2e-5: "42 us", 0.99999e-3: "1 ms"},
    format_rate: {25e9: "25 GB/s", 1.8e12: "1800 GB/s"},
}
REFUSED = {
    parse_size: ["", "0", "-1", "1.5", "1,000", "1Gb", "1 GB/s", "1e99", True, None],
    parse_bandwidth: ["25 gb/s", "25 GB", "25G", 0, float("nan"), float("inf"), [1]],
    parse_time: ["-1 us", "1 m", "1e999", False],
}


@pytest.mark.parametrize("convert", VALUES)
def test_values(convert):
    assert {value: convert(value) for value in VALUES[convert]} == VALUES[convert]


@pytest.mark.parametrize(("parse", "value"), [(parse, value) for parse in REFUSED for value in REFUSED[parse]])
def test_unclear_values_are_refused(parse, value):
    with pytest.raises(InputError):
        parse(value)


@given(st.integers(1, 10**14))
def test_what_is_printed_reads_back(number):
    assert parse_size(format_size(number)) == pytest.approx(number, rel=1e-3)
    assert parse_bandwidth(format_rate(number)) == pytest.approx(number, rel=1e-3)
    assert parse_time(format_time(number * 1e-12)) == pytest.approx(number * 1e-12, rel=1e-3)
