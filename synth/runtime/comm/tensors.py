"""The interpreter on torch tensors, where they lie."""

import torch
from torch.futures import Future

from synth.errors import InputError
from synth.runtime.comm.communicator import Communicator, progress_of, sum_foreign, transport_of
from synth.runtime.operations import element_type
from synth.runtime.transports.torch import TensorType, TorchEngine


def start_sum(comm: Communicator, flat: torch.Tensor) -> Future[torch.Tensor]:
    """On the host, the sum runs beside the caller."""
    # A future that knows its device makes its reader's stream wait for the current one.
    future: Future[torch.Tensor] = Future(devices=None if flat.is_cpu else [flat.device])
    if not flat.is_cpu:
        sum_in_place(comm, flat)
        future.set_result(flat)
        return future

    def run() -> None:
        try:
            sum_in_place(comm, flat)
        except Exception as error:
            future.set_exception(error)  # type: ignore[arg-type]
        else:
            future.set_result(flat)

    progress_of(comm).start(run)
    return future.then(Future.value)  # DDP sees an error only if a callback raises it


def sum_in_place(comm: Communicator, flat: torch.Tensor) -> None:
    """Allreduce a contiguous tensor of one axis. On a device the work is queued on the current stream."""
    if isinstance(getattr(transport_of(comm), "engine", None), TorchEngine):
        described = f"{flat.dtype}[{len(flat)}] on {flat.device.type}"
        sum_foreign(comm, flat, TensorType(flat.dtype, flat.device), torch.add, described)
    elif flat.is_cpu:
        brain = flat.dtype == torch.bfloat16  # which torch does not hand to NumPy
        array = flat.view(torch.int16).numpy().view(element_type("bfloat16")) if brain else flat.numpy()
        comm.allreduce(array, out=array)
    else:
        raise InputError(f"only the torch backend sends tensors on {flat.device}: use synth.connect('torch')")
