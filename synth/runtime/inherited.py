"""Memory that processes share because they are forked after it is made."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from synth.runtime.transport import Array


def shared_array(length: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that stay shared with processes forked later."""
    return np.frombuffer(mmap.mmap(-1, max(1, length * dtype.itemsize)), dtype, length)
