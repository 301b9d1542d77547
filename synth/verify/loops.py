"""The check of a schedule with a loop, which looks at one round and never at all transfers."""

import math

from synth.errors import CheckError
from synth.model.collective.storage import is_standard
from synth.schedule.loops import PipelineLoop
from synth.schedule.schedule import Schedule
from synth.schedule.transfers import Transfers
from synth.verify.exchange import check_exchange
from synth.verify.links import timeline_of
from synth.verify.pipeline import check_pipeline


def check_loop(schedule: Schedule) -> float:
    """Returns the time of the last arrival."""
    loop = schedule.loop
    assert loop is not None
    if not is_standard(schedule.collective) or schedule.symmetry.order > 1 or not schedule.rules.is_empty:
        raise CheckError("a loop is for a standard collective, with no symmetry and no sketch")
    parts = (
        [loop.trees]
        if isinstance(loop, PipelineLoop)
        else [part for kind in loop.kinds for part in (kind.own, kind.sending, kind.receiving)]
    )
    if any(part.scratch is not None for part in (schedule.orbit, *parts)):
        raise CheckError("a schedule with a loop has no scratch slots")
    if not 0 < loop.period < math.inf:
        raise CheckError(f"the loop's period must be a time above 0, not {loop.period}")
    if isinstance(loop, PipelineLoop):
        check_pipeline(schedule, loop)
    else:
        check_exchange(schedule, loop)
    last = loop.last_transfers(schedule.collective, schedule.chunks_per_shard)
    return timeline_of(schedule.only(Transfers.joined([schedule.orbit, last]))).time
