import json
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth.cli import main
from synth.errors import CheckError, InputError
from synth.schedule.retiming import times_at
from tests.fabrics import connected_fabrics, star


def partner(rank, step, count):
    return (rank + (-1) ** rank * (1 - (-2) ** (step + 1)) // 3) % count


def swing(algorithm, shuffle=lambda ranks: ranks):
    count = algorithm.ranks
    steps = count.bit_length() - 1
    algorithm.split(count)

    def owned(rank, step):
        return [rank] if step == steps else owned(rank, step + 1) + owned(partner(rank, step, count), step + 1)

    for step in range(steps):
        for rank in shuffle(range(count)):
            algorithm.reduce(rank, peer := partner(rank, step, count), owned(peer, step + 1))
    for step in reversed(range(steps)):
        for rank in shuffle(range(count)):
            algorithm.copy(rank, partner(rank, step, count), owned(rank, step + 1))


def exchanges(algorithm, peer=lambda rank, step, count: rank ^ 1 << step):
    for step in range(algorithm.ranks.bit_length() - 1):
        with algorithm.step():
            for rank in range(algorithm.ranks):
                algorithm.reduce(rank, peer(rank, step, algorithm.ranks), 0)


def ring(algorithm):
    for step in range(algorithm.ranks - 1):
        for rank in range(algorithm.ranks):
            for chunk in algorithm.shard((rank - step) % algorithm.ranks):
                algorithm.copy(rank, (rank + 1) % algorithm.ranks, chunk)


def scheduled(function, hardware, collective="allreduce", **options):
    return synth.synthesize(hardware, collective, "64MiB", algorithm=function, **options).schedule


@pytest.mark.parametrize("hardware", ["ring:16", "torus:4x4"])
def test_swing_needs_no_scratch_and_takes_one_time_in_any_listing(hardware):
    listed = scheduled(swing, hardware)
    shuffled = scheduled(lambda each: swing(each, lambda ranks: random.Random(1).sample(ranks, 16)), hardware)
    assert listed.transfers.scratch is None
    assert listed.time == shuffled.time


@pytest.mark.parametrize("hardware", ["ring:6", "dgx-a100:2"])
def test_a_written_ring_takes_the_time_of_the_built_in_one(hardware):
    built_in = scheduled("ring", hardware, "allgather", chunks=2)
    assert scheduled(ring, hardware, "allgather", chunks=2).time == pytest.approx(built_in.time, rel=0.01)


def test_an_exchange_is_relayed_through_scratch_and_survives_every_format(tmp_path):
    schedule = scheduled(exchanges, "ring:8")
    assert schedule.transfers.scratch.any() and not schedule.any_order
    assert times_at(schedule, np.array([2.0**26]))[0] <= schedule.time * (1 + 1e-9)
    synth.save(schedule, tmp_path / "schedule.json")
    for format in ("transfers", "msccl", "mscclpp", "plan"):
        synth.export(tmp_path / "schedule.json", format, tmp_path / format)
    assert synth.import_transfers(tmp_path / "transfers", "ring:8", "allreduce", "64MiB").time == schedule.time
    assert synth.run(tmp_path / "plan", size="4KiB").ranks == 8
    with pytest.raises(CheckError):
        synth.check(replace(schedule, orbit=replace(schedule.orbit, scratch=None)))


def test_other_orders_of_adding_are_accepted_on_request_and_labelled(tmp_path, capsys):
    def latency_optimal(algorithm):
        algorithm.allow_any_order()
        exchanges(algorithm, partner)

    with pytest.raises(CheckError, match=r"line \d+: rank \d ends with chunk 0 added in another order"):
        scheduled(lambda each: exchanges(each, partner), "ring:8")
    schedule = scheduled(latency_optimal, "ring:8")
    with pytest.raises(CheckError, match="another order"):
        synth.check(replace(schedule, any_order=False))
    synth.save(schedule, tmp_path / "schedule.json")
    synth.export(schedule, "plan", tmp_path / "plan.json")
    for name in ("schedule.json", "plan.json"):
        assert main(["verify", str(tmp_path / name)]) == 0
        assert "different orders" in capsys.readouterr().out
    assert synth.run(tmp_path / "plan.json", size="4KiB").ranks == 8
    assert not scheduled(latency_optimal, "ring:2").any_order


@given(connected_fabrics(6), st.randoms(use_true_random=False))
def test_any_trees_on_any_fabric_make_a_correct_schedule_and_plan(fabric, rng):
    def trees(algorithm):
        algorithm.split(3)
        for chunks in ([0, 2], [1]):
            order = rng.sample(range(algorithm.ranks), algorithm.ranks)
            for place in range(algorithm.ranks - 1, 0, -1):
                algorithm.reduce(order[place], rng.choice(order[:place]), chunks)
            for place in range(1, algorithm.ranks):
                algorithm.copy(rng.choice(order[:place]), order[place], chunks)

    synth.check(synth.api.files.plan_of(scheduled(trees, fabric)))


def test_an_exchange_waits_for_a_slow_partner():
    fabric = synth.load_hardware("hypercube:8", faults="slow 0 1 to 10%")
    assert scheduled(exchanges, fabric).time > scheduled(exchanges, "hypercube:8").time


def test_relays_keep_to_a_sketch():
    sketch = {"forbid": {"from": 0, "to": 1}}
    assert scheduled(ring, "ring:4", "allgather", sketch=sketch).transfer_count == 12 + 3 * 2
    with pytest.raises(CheckError, match="longest_path"):
        scheduled(ring, "ring:4", "allgather", sketch={"longest_path": 2})


def test_a_switch_can_be_named():
    def through_switch(algorithm):
        for rank in range(3):
            algorithm.reduce(rank, "sw", 0)
        for rank in range(3):
            algorithm.copy("sw", rank, 0)

    assert scheduled(through_switch, star(3, computing=True)).transfer_count == 6
    with pytest.raises(CheckError, match="switch sw cannot reduce"):
        scheduled(through_switch, star(3))


def all_at_once(algorithm, send="reduce"):
    with algorithm.step():
        for rank, peer in np.argwhere(~np.eye(algorithm.ranks, dtype=bool)):
            getattr(algorithm, send)(rank, peer, 0)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: a.copy(0, 5, 0), InputError, "5 is not a rank: use 0 to 4"),
        (lambda a: a.copy(0, 1, [1]), InputError, "no chunk 1"),
        (lambda a: a.copy(0, 1, 0.5), InputError, "whole number"),
        (lambda a: a.copy(0, 1, [0, 0]), CheckError, "chunk 0 is listed twice"),
        (lambda a: (a.copy(0, 1, 0), a.split(2)), InputError, "before the first transfer"),
        (lambda a: (a.reduce(0, 1, 0), a.reduce(1, 0, 0)), CheckError, "of rank 0, which would count twice.*one step"),
        (lambda a: a.reduce(1, 0, 0), CheckError, "rank 0 ends with chunk 0 short of .* ranks 2, 3, 4"),
        (lambda a: all_at_once(a, "copy"), CheckError, "a copy would replace the other"),
        (all_at_once, CheckError, "Exchange with fewer ranks in a step"),
    ],
)
def test_a_mistake_is_reported_at_its_line(function, error, message):
    with pytest.raises(error, match=rf"test_scheduling.py, line \d+: .*{message}"):
        scheduled(function, star(5))


def imported(folder, rows, collective="allreduce", **options):
    names = synth.load_hardware("line:4").nodes
    rows = [{"src": names[src], "dst": names[dst], "chunks": [0], **more} for src, dst, more in rows]
    (folder / "list.json").write_text(json.dumps({"chunks_per_shard": 1, "transfers": rows}))
    return synth.import_transfers(folder / "list.json", "line:4", collective, "1MiB", **options)


def test_a_list_without_starts_is_routed_timed_and_compared(tmp_path):
    schedule = imported(tmp_path, [(0, 3, {}), (3, 1, {}), (3, 2, {})], "broadcast")
    assert schedule.transfer_count == 6
    row = synth.compare("line:4", "broadcast", "1MiB", with_files=tmp_path / "list.json", solve=False).rows[0]
    assert [file.time for file in row.files.values()] == [schedule.time]
    with pytest.raises(CheckError, match=r"transfers\[0\]: rank 3 sends chunk 0, which it does not hold yet"):
        imported(tmp_path, [(3, 1, {}), (0, 3, {})], "broadcast")


def test_a_list_may_number_its_steps(tmp_path):
    rows = [(rank, rank ^ 1 << step, {"op": "reduce", "step": step}) for step in (0, 1) for rank in range(4)]
    assert imported(tmp_path, rows).transfer_count == 12
    with pytest.raises(InputError, match=r"transfers\[4\].step is out of order"):
        imported(tmp_path, rows[::-1])


def test_an_algorithm_can_ask_whose_each_shard_is():
    def direct(algorithm):
        for shard in range(algorithm.shards):
            algorithm.copy(*algorithm.sources(shard), *algorithm.sinks(shard), algorithm.shard(shard))

    given = {"ranks": "3,0", "counts": [[0, 5], [0, 2]], "token_size": 64}
    transfers = synth.synthesize("ring:4", "dispatch", algorithm=direct, **given).schedule.transfers
    assert (transfers.src.tolist(), transfers.dst.tolist()) == ([3], [0])
    with pytest.raises(InputError, match=r"test_scheduling.py, line \d+: the shard must be .* 0 to 1"):
        synth.synthesize("ring:4", "dispatch", algorithm=lambda algorithm: algorithm.sinks(2), **given)
