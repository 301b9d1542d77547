"""The interpreter on torch tensors, where they lie."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import ml_dtypes
import torch

from synth.comm.communicator import Communicator
from synth.comm.plans import Request
from synth.errors import InputError
from synth.runtime.interpreter import Interpreter
from synth.runtime.transports.torch import TensorType, TorchEngine

_MOST_SHAPES = 512
_prepared: WeakKeyDictionary[Communicator, dict[tuple[int, TensorType], Interpreter]] = WeakKeyDictionary()


def sum_in_place(comm: Communicator, flat: torch.Tensor) -> None:
    """Allreduce a contiguous tensor of one axis. On a device the work is queued on the current stream."""
    if isinstance(getattr(comm._transport, "engine", None), TorchEngine):
        comm._guarded(_interpreter(comm, len(flat), TensorType(flat.dtype, flat.device)).run, flat, flat, 0)
    elif flat.is_cpu:
        brain = flat.dtype == torch.bfloat16  # which torch does not hand to NumPy
        array = flat.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if brain else flat.numpy()
        comm.allreduce(array, out=array)
    else:
        raise InputError(f"only the torch backend sends tensors on {flat.device}: use synth.connect('torch')")


def _interpreter(comm: Communicator, length: int, kind: TensorType) -> Any:
    known, scripts = _prepared.setdefault(comm, {}), comm._scripts
    if (length, kind) not in known:
        if len(known) >= _MOST_SHAPES:
            del known[next(iter(known))]
        call = scripts.call(f"allreduce of {kind.dtype}[{length}] on {kind.device.type} by sum")
        request = Request("allreduce", length * kind.itemsize)
        known[length, kind] = comm._guarded(scripts.interpreter, request, [length], kind, torch.add, call)
    return known[length, kind]
