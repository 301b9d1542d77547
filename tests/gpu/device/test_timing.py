import pytest

from synth.errors import CheckError, InputError
from synth.gpu.device.program import DeviceProgram, Move, Signal, Span, Thread, Wait
from synth.gpu.device.timing import FREE, LocalCosts, Timer
from synth.model.collective.standard import standard
from synth.model.routes import find_routes
from synth.model.sketch.rules import Rules
from tests.fabrics import one_way_ring, star


def put(src, dst, chunks=1):
    return Move((Span(src, "i", 0, chunks),), (Span(dst, "s", 0, chunks),), "put")


def microseconds(fabric, *threads, costs=FREE, jitter=0.0):
    """A chunk is 1,000 bytes, which is 1 us at 1 GB/s."""
    program = DeviceProgram(standard("broadcast", 3, 4000), 4, False, {}, (0,), (threads,))
    return 1e6 * Timer(program, fabric, find_routes(fabric, Rules()), 4000).time(costs, jitter)


def test_a_message_pays_overhead_bytes_and_latency():
    sender, receiver = Thread(0, (put(0, 1, 3), Signal(0, ""))), Thread(1, (Wait(0, ""),))
    assert microseconds(star(3, (1, 2, 0.5)), sender, receiver) == pytest.approx(0.5 + 3 + 2 * 2)


def test_a_link_is_shared_and_then_freed():
    # Both go at half speed for 2 us. Then the longer has the link to itself, while the shorter's thread works on.
    short = Thread(1, (put(1, 0), put(1, 2, 4)))
    assert microseconds(star(3, (1, 0, 0)), short, Thread(2, (put(2, 0, 3),))) == pytest.approx(2 + 4)
    assert microseconds(star(3, (1, 0, 0)), Thread(1, (put(1, 0),)), Thread(2, (put(2, 0, 3),))) == pytest.approx(4)


def test_local_work_has_its_stated_costs():
    fold = Move((Span(0, "i", 0, 1), Span(0, "s", 0, 1)), (Span(0, "o", 0, 1),), "fold")
    threads = Thread(0, (fold, Signal(0, ""))), Thread(0, (Wait(0, ""),))
    assert microseconds(star(3), *threads) == 0
    assert microseconds(star(3), *threads, costs=LocalCosts(1e-6, 1e-9, 5e-6)) == pytest.approx(1 + 2 + 5)


def test_jitter_stays_in_its_range():
    time = microseconds(star(3, (1, 0, 0)), Thread(0, (put(0, 1),)), jitter=0.1)
    assert 0.9 <= time <= 1.1
    assert time != pytest.approx(1)


def test_a_missing_route_or_signal_is_named():
    with pytest.raises(InputError, match="from r1 to r0"):
        microseconds(one_way_ring(3), Thread(1, (put(1, 0),)))
    with pytest.raises(CheckError, match="deadlocks"):
        microseconds(star(3), Thread(1, (Wait(0, ""),)))
