"""The whole check of a schedule, made on every one of its transfers whatever symmetry it claims.

Only a loop is checked as it is stored.
"""

import math
from dataclasses import replace
from weakref import WeakSet

import numpy as np

from synth.errors import CheckError
from synth.schedule.schedule import Schedule
from synth.verify.certificate import check_certificate
from synth.verify.endpoints import check_endpoints, check_range
from synth.verify.history import histories
from synth.verify.links import SLACK, check_capacity, timeline_of
from synth.verify.loops import check_loop
from synth.verify.reductions import check_reductions
from synth.verify.routes import check_routes
from synth.verify.sketch import check_paths_keep_sketch, check_transfers_keep_sketch

_verified: WeakSet[Schedule] = WeakSet()


def verify_once(schedule: Schedule) -> None:
    """A schedule is immutable, so one check holds for good."""
    if schedule not in _verified:
        verify_schedule(schedule)
        _verified.add(schedule)


def verify_schedule(schedule: Schedule) -> None:
    """Raise `CheckError`, naming the chunk, rank and step, unless the schedule is all that it claims to be."""
    _check_numbers(schedule)
    _check_claims(schedule, check_loop(schedule) if schedule.loop else _check_transfers(schedule))
    check_certificate(replace(schedule, fabric=schedule.rules.usable(schedule.fabric)))


def _check_transfers(schedule: Schedule) -> float:
    """Returns the time of the last arrival."""
    check_endpoints(schedule)
    timeline = timeline_of(schedule)
    check_routes(schedule)
    check_capacity(schedule, timeline)
    for history in histories(schedule, timeline.arrival):
        check_paths_keep_sketch(schedule, history, check_reductions(schedule, history))
    check_transfers_keep_sketch(schedule, timeline.links)
    return timeline.time


def _check_numbers(schedule: Schedule) -> None:
    """What must hold of the orbit before it can be expanded."""
    fabric, orbit = schedule.fabric, schedule.orbit
    if schedule.collective.rank_count != fabric.rank_count:
        raise CheckError(f"the collective has {schedule.collective.rank_count} ranks, the fabric {fabric.rank_count}")
    if schedule.symmetry.order > 1 and schedule.chunk_count % fabric.rank_count**schedule.collective.rank_digits:
        raise CheckError(f"a symmetry cannot share {schedule.chunk_count} chunks among {fabric.rank_count} ranks")
    check_range("node", np.concatenate([orbit.src, orbit.dst, orbit.via.values]), fabric.node_count)
    check_range("chunk", orbit.chunks.values, schedule.chunk_count)


def _check_claims(schedule: Schedule, time: float) -> None:
    if not math.isclose(schedule.time, time, rel_tol=SLACK):
        raise CheckError(f"the schedule claims to take {schedule.time!r} s, but its last arrival is at {time!r} s")
    if not 0 <= schedule.bound.seconds <= time * (1 + SLACK):
        raise CheckError(f"the lower bound, {schedule.bound.seconds!r} s, is not within the {time!r} s that it takes")
