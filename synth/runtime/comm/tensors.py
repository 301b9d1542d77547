"""The interpreter on torch tensors, where they lie."""

import ml_dtypes
import torch

from synth.errors import InputError
from synth.runtime.comm.communicator import Communicator, sum_foreign, transport_of
from synth.runtime.transports.torch import TensorType, TorchEngine


def sum_in_place(comm: Communicator, flat: torch.Tensor) -> None:
    """Allreduce a contiguous tensor of one axis. On a device the work is queued on the current stream."""
    if isinstance(getattr(transport_of(comm), "engine", None), TorchEngine):
        described = f"{flat.dtype}[{len(flat)}] on {flat.device.type}"
        sum_foreign(comm, flat, TensorType(flat.dtype, flat.device), torch.add, described)
    elif flat.is_cpu:
        brain = flat.dtype == torch.bfloat16  # which torch does not hand to NumPy
        array = flat.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if brain else flat.numpy()
        comm.allreduce(array, out=array)
    else:
        raise InputError(f"only the torch backend sends tensors on {flat.device}: use synth.connect('torch')")
