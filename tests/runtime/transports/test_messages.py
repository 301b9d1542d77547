"""The interpreter over messages, with a thread a rank."""

import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.arrays import Ragged
from synth.errors import CheckError
from synth.model.collective.standard import NAMES, standard
from synth.program.plan.check import check_plan
from synth.program.plan.lower import lower
from synth.program.plan.plan import Op, Plan, Program
from synth.program.slots import INPUT, NO_SLOT, OUTPUT, slot_at
from synth.runtime.interpreter import Interpreter
from synth.runtime.ordered_plan import OrderedPlan
from synth.runtime.reference import Sample
from synth.runtime.transport import Call
from synth.runtime.transports.messages import MessageTransport
from synth.runtime.transports.torch import TensorType
from tests.program.plan import schedules as hand

PATIENCE = 20
INT = np.dtype(np.int64)


class ThreadEngine:
    """Data moves at the earliest moment that an engine may move it, at the latest, or with both ends blocked."""

    failure = None

    def __init__(self, rank, size, queues, manner):
        self.rank, self.size, self.queues, self.manner = rank, size, queues, manner

    def send(self, peer, data):
        assert len(data)
        before = np.asarray(data).copy()
        self.queues["data", self.rank, peer].put(before)
        if self.manner == "blocking":
            self.queues["taken", self.rank, peer].get(timeout=PATIENCE)
        return lambda: np.testing.assert_array_equal(np.asarray(data), before, "changed while it was being sent")

    def receive(self, peer, data):
        def land():
            message = self.queues["data", peer, self.rank].get(timeout=PATIENCE)
            assert len(message) == len(data)
            np.asarray(data)[...] = message
            self.queues["taken", peer, self.rank].put(True)

        np.asarray(data)[...] = -1
        if self.manner == "late":
            return land
        land()
        return lambda: None

    def empty(self, length, dtype):
        return torch.full((length,), -2) if isinstance(dtype, TensorType) else np.full(length, -2, dtype)

    def trade(self, data, to, source, length):
        self.queues["trade", self.rank, to].put(data)
        heard = self.queues["trade", source, self.rank].get(timeout=PATIENCE)
        assert len(heard) == length
        return heard


def on_threads(size, work, manner="late"):
    queues = {key: queue.Queue() for key in product(("data", "taken", "trade"), range(size), range(size))}
    with ThreadPoolExecutor(size) as pool:
        results = list(pool.map(work, (MessageTransport(ThreadEngine(r, size, queues, manner)) for r in range(size))))
    assert all(each.empty() for (kind, *_), each in queues.items() if kind != "taken")
    return results


def check(schedule, lengths, manner, piece, in_place=lambda rank: False, tensors=False):
    plan = schedule if isinstance(schedule, Plan) else lower(schedule)
    script, size = OrderedPlan(plan), len(plan.programs)
    shards = [[plan.shards_in(rank, buffer).tolist() for buffer in (INPUT, OUTPUT)] for rank in range(size)]
    given_lengths = [sum(lengths[shard] for shard in each[INPUT]) for each in shards]
    sample = Sample(plan.collective, np.array(lengths), given_lengths, INT, "sum")
    kind, reduce, wrap = (INT, np.add, np.asarray)
    if tensors:
        kind, reduce, wrap = TensorType(torch.int64, torch.device("cpu")), torch.add, torch.from_numpy

    def work(transport):
        rank = transport.rank
        transport.piece_bytes, transport.staging_bytes = 8 * piece, 8 * 100 * max(piece, 2)
        interpreter = Interpreter(script, transport, lengths, kind, reduce, Call.of("a test"))
        expected = np.concatenate([np.empty(0, INT), *(sample.results[shard] for shard in shards[rank][OUTPUT])])
        for _ in range(3):
            source, result, shift = sample.inputs[rank].copy(), np.zeros_like(expected), None
            if in_place(rank):
                memory, (inputs, outputs) = np.zeros(max(len(source), len(result)), INT), interpreter.starts
                shift = outputs[rank] if len(inputs) == 2 < len(outputs) else 0
                shift = -inputs[rank] if len(outputs) == 2 < len(inputs) else shift
                source, result = memory[max(shift, 0) :][: len(source)], memory[max(-shift, 0) :][: len(result)]
                source[...] = sample.inputs[rank]
            interpreter.run(wrap(source), wrap(result), shift)
            np.testing.assert_array_equal(result, expected)
            assert shift is not None or np.array_equal(source, sample.inputs[rank])

    on_threads(size, work, manner)


MANNERS = st.sampled_from(["early", "late", "blocking"])
LENGTHS = st.sampled_from([0, 1, 2, 7, 23, 40])
PIECES = st.sampled_from([1, 3, 8, 100])


@settings(max_examples=100)
@given(hand.random_schedules(), st.lists(LENGTHS, min_size=4, max_size=4), MANNERS, PIECES, st.booleans())
def test_any_schedule_on_uneven_and_empty_shards(schedule, lengths, manner, piece, tensors):
    check(schedule, lengths[: schedule.collective.shard_count], manner, piece, tensors=tensors)


@settings(max_examples=100)
@given(st.sampled_from(NAMES), st.integers(2, 4), st.integers(1, 3), MANNERS, PIECES, st.booleans(), st.data())
def test_standard_collectives_in_place_on_any_ranks(name, ranks, count, manner, piece, tensors, data):
    collective, step = standard(name, ranks, 1024), data.draw(st.integers(0, 3))
    schedule = hand.through_hubs(collective, count, lambda chunk: chunk * step // 2)
    lengths = [data.draw(LENGTHS) for _ in range(collective.shard_count)]
    lengths = lengths[:1] * len(lengths) if name == "alltoall" else lengths
    apart = data.draw(st.integers(0, 6))
    check(schedule, lengths, manner, piece, lambda rank: rank != apart, tensors)


@pytest.mark.parametrize("manner", ["early", "late", "blocking"])
@pytest.mark.parametrize(
    "schedule", [hand.ring_allreduce(5, 2), hand.recursive_doubling(4), hand.all_pairs(4), hand.in_network(3)]
)
def test_allreduce_in_place(schedule, manner):
    check(schedule, [101], manner, 4, lambda rank: rank < 3)


def test_ranks_that_both_send_first_do_not_hang_an_engine_that_blocks():
    def program(rank):
        given, result = slot_at(INPUT, 0), slot_at(OUTPUT, 0)
        rows = [(Op.SEND, 0, 1 - rank, given, NO_SLOT, NO_SLOT), (Op.RECV_REDUCE, 1, 1 - rank, given, NO_SLOT, result)]
        op, lane, peer, *cells = np.array(rows, np.int64).T
        return Program(str(rank), 0, op, lane, peer, Ragged.from_rows([(), ()]), Ragged.from_rows([[0], [0]]), *cells)

    check_plan(plan := Plan(standard("allreduce", 2, 8), 1, (program(0), program(1))))
    check(plan, [9], "blocking", 4)


@pytest.mark.parametrize(("size", "odd"), [(2, 0), (3, 2), (7, 4)])
def test_every_rank_hears_of_a_disagreement(size, odd):
    def work(transport):
        with pytest.raises(CheckError, match=f"rank {odd} calls this") as caught:
            transport.share(Call.of("this" if transport.rank == odd else "that"), ())
        assert "calls that" in str(caught.value)
        return transport.everyones("é" * transport.rank)

    assert on_threads(size, work) == [["é" * rank for rank in range(size)]] * size


def test_no_group_goes_on_after_a_round_is_left_midway():
    def work(transport):
        group = transport.group([0], None)
        for action in transport.frame(Call.of("this"), 0, True)[0]:
            action()
        transport.abandon("failed with a fault")
        with pytest.raises(CheckError, match="rank 0 failed with a fault"):
            group.share(Call.of("that"), ())

    on_threads(1, work)
