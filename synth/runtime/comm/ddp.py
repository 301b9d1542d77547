"""A communication hook for torch's DistributedDataParallel. Torch is imported only once it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from synth.errors import InputError
from synth.io.documents import brief
from synth.runtime.comm.communicator import Communicator

if TYPE_CHECKING:
    from torch import Tensor
    from torch._C._distributed_c10d import GradBucket
    from torch.futures import Future


def ddp_hook(comm: Communicator, bucket: GradBucket) -> Future[Tensor]:
    """Average a bucket's gradients: `model.register_comm_hook(comm, synth.ddp_hook)`."""
    from torch.futures import Future

    from synth.runtime.comm.tensors import sum_in_place

    if not isinstance(comm, Communicator):
        raise InputError(f"the hook's state must be a communicator from synth.connect, not {brief(comm)}")
    gradients = bucket.buffer()
    if gradients.is_sparse:
        raise InputError("the hook cannot send sparse gradients: build the model with sparse=False")
    sum_in_place(comm, gradients.detach().div_(comm.size))  # divided first, as DDP does, lest float16 overflow
    # A future that knows its device makes its reader's stream wait for the current one.
    future: Future[Tensor] = Future(devices=None if gradients.is_cpu else [gradients.device])
    future.set_result(gradients)
    return future


# DDP takes torch's own classes or no annotations, and refuses their names as text.
ddp_hook.__annotations__ = {}
