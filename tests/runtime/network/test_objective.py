import numpy as np
import pytest

from synth.model.collective.standard import standard
from synth.model.hardware.flat import from_flat
from synth.program.plan.lower import lower
from synth.runtime.network.objective import network_schedule
from synth.runtime.network.pipelining import Pipeline, as_run
from synth.runtime.network.timetable import TICK, messages_of
from synth.runtime.ordered_plan import OrderedPlan

SIZE, RATE = 4 << 20, 1e7


def racks(*sizes, uplink=RATE, latency=0):
    ranks = [f"rack{rack}.{place}" for rack, size in enumerate(sizes) for place in range(size)]
    leaves = [f"rack{rack}" for rack in range(len(sizes))]
    links = [{"src": rank, "dst": rank.split(".")[0], "bandwidth": 4 * RATE} for rank in ranks]
    links += [{"src": leaf, "dst": "spine", "bandwidth": uplink, "latency": latency} for leaf in leaves]
    switches = [{"name": name} for name in [*leaves, "spine"]]
    return as_run(from_flat({"ranks": ranks, "switches": switches, "links": links}, "a test"))


def chosen(fabric, name, size=SIZE):
    ordered = OrderedPlan(lower(network_schedule(fabric, standard(name, fabric.rank_count, size))))
    return ordered, Pipeline(ordered, fabric)


def test_on_a_plain_switch_an_allgather_fills_every_link():
    assert chosen(racks(4), "allgather")[1].fastest(SIZE).seconds < 1.1 * 0.75 * SIZE / (4 * RATE)


def test_a_slow_rank_sends_and_receives_an_allreduce_once():
    fabric = racks(6)
    fabric.bandwidth[(fabric.link_src == 2) | (fabric.link_dst == 2)] = RATE
    ordered, _ = chosen(fabric, "allreduce")
    for end in ("src", "dst"):
        carried = sum(len(each.chunks) for each in messages_of(ordered) if getattr(each, end) == 2)
        assert carried == ordered.plan.chunks_per_shard


@pytest.fixture(scope="module")
def across_racks():
    return chosen(racks(2, 2), "allreduce")


def test_an_uplink_carries_the_data_once(across_racks):
    assert SIZE / RATE < across_racks[1].fastest(SIZE).seconds < 1.2 * SIZE / RATE  # a ring takes 1.5


def test_a_message_starts_after_those_that_it_needs_have_arrived(across_racks):
    ordered, pipeline = across_racks
    timetable = pipeline.timetable(SIZE, 8)
    for start, message in zip(timetable.starts, messages_of(ordered), strict=True):
        assert (np.array(timetable.arrivals)[message.after] <= start).all()


def test_a_small_call_crosses_a_long_link_once_each_way_with_no_crossing_after_another():
    ordered, _ = chosen(racks(2, 2, latency=0.02), "allreduce", 1024)
    crossings = []
    for message in messages_of(ordered):
        before = max((crossings[earlier] for earlier in message.after), default=0)
        crossings.append(before + (message.src // 2 != message.dst // 2))
    assert max(crossings) == 1


def test_the_window_follows_bandwidth_times_delay(across_racks):
    short, long = (
        Pipeline(across_racks[0], racks(2, 2, uplink=4 * RATE, latency=each)).timetable(SIZE, 32) for each in (0, 0.05)
    )
    assert max(long.leads) > 0.1 / TICK > max(short.leads)
    assert max(long.channels) > max(short.channels) == 1


def test_on_a_slow_link_fewer_messages_are_in_flight_than_there_are_connections(across_racks):
    ordered, pipeline = across_racks
    timetable = pipeline.timetable(SIZE, 64)
    crossing = [number for number, each in enumerate(messages_of(ordered)) if each.src // 2 != each.dst // 2]
    assert crossing
    for number in crossing:
        assert 1 + timetable.leads[number] / timetable.period < timetable.channels[number]


def test_a_broadcast_does_not_crowd_a_link_that_is_nearly_as_busy_as_the_uplink():
    ordered, _ = chosen(racks(4, 4), "broadcast", 2 * SIZE)
    assert max(np.bincount([src for src, _ in {each[:2] for each in messages_of(ordered)}])) == 1


def test_an_alltoall_relays_nothing_to_spare_a_slow_rank_its_connections():
    fabric = racks(8)
    fabric.bandwidth[:] = 2 * RATE
    fabric.bandwidth[(fabric.link_src == 7) | (fabric.link_dst == 7)] = RATE
    assert not any(each.after for each in messages_of(chosen(fabric, "alltoall", 2 * SIZE)[0]))
