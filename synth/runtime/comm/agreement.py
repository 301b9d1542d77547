"""For what ranks must agree on beyond what their collectives show."""

from __future__ import annotations

import zlib

import numpy as np

from synth.errors import CheckError
from synth.runtime.comm.communicator import Communicator


def require_agreement(comm: Communicator, call: str) -> None:
    """Raise on every rank unless all describe their call alike."""
    digests = comm.allgather(np.int64(zlib.crc32(call.encode())))
    if len(others := np.flatnonzero(digests != digests[comm.rank])):
        raise CheckError(f"ranks disagree: rank {comm.rank} called {call}, and rank {others[0]} something else")
