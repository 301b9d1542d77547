import multiprocessing

import numpy as np
import pytest
import torch

import synth
from synth.runtime.comm.tensors import start_sum


def test_a_call_returns_before_its_peer_has_begun():
    begun = multiprocessing.get_context("fork").Event()

    def work(comm):
        assert comm.rank == 0 or begun.wait(60)
        handle, future = comm.allreduce(comm.rank + 1, async_op=True), start_sum(comm, torch.ones(2))
        if comm.rank == 0:
            assert not handle.is_completed() and not future.done()
            begun.set()
        return int(handle.wait()), future.wait().tolist(), handle.is_completed()

    assert synth.launch(work, 2) == [(3, [2, 2], True)] * 2


def test_calls_keep_their_order_whichever_of_them_block():
    def work(comm):
        group, x, random = comm.split(0, -comm.rank), np.arange(6) + comm.rank, np.random.default_rng(comm.rank)
        calls = [
            *((each, x) for each in (comm.allreduce, group.allgather, comm.allgather, comm.reducescatter, comm.reduce)),
            *((each, x) for each in (comm.alltoall, group.broadcast, comm.gather, comm.scatter)),
            (comm.permute, x, [(0, 1)]),
            (comm.barrier,),
        ] * 4
        expected = [call(*given) for call, *given in calls]
        found = [call(*given, async_op=bool(random.integers(2))) for call, *given in calls]
        np.testing.assert_equal([each.wait() if isinstance(each, synth.Handle) else each for each in found], expected)
        comm.allreduce(x, async_op=True)  # nobody waits for it
        return sum(isinstance(each, synth.Handle) for each in found)

    assert all(0 < count < 44 for count in synth.launch(work, 3))


def test_errors_come_from_waiting():
    def work(comm):
        with pytest.raises(synth.InputError, match="is not a rank"):
            comm.broadcast(1, root=7, async_op=True).wait()
        with pytest.raises(synth.InputError, match="no network to probe"):
            comm.reprobe()
        start_sum(comm, torch.ones(2 + comm.rank)).wait()

    with pytest.raises(synth.CheckError, match=r"calls allreduce of float32\[2\]"):
        synth.launch(work, 2)
