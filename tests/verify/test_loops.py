"""The check of a loop is held against the check of all its transfers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

import synth
from synth.arrays import Ragged
from synth.errors import CheckError
from synth.schedule.loops import PipelineLoop
from synth.verify.links import timeline_of
from synth.verify.loops import check_loop
from synth.verify.schedule import verify_schedule
from tests.loops import NAMES, composed, composed_schedules


@settings(max_examples=15)
@given(composed_schedules())
def test_a_composed_schedule_is_right_as_a_loop_and_as_a_list(schedule):
    verify_schedule(schedule)
    verify_schedule(schedule.only(schedule.transfers))


def changed(column, rng, values):
    column = column.copy()
    if len(column):
        place = rng.integers(len(column))
        column[place] = values(column[place])
    return column


def spoilt_transfers(rows, rng, period):
    if not len(rows):
        return rows
    node, chunk = (lambda _: rng.choice(rows.src)), (lambda _: rng.choice(rows.chunks.values))
    return [
        lambda: replace(rows, start=changed(rows.start, rng, lambda at: abs(at + period * rng.normal(0, 0.2)))),
        lambda: replace(rows, start=changed(rows.start, rng, lambda at: abs(at + period * rng.integers(-2, 3)))),
        lambda: replace(rows, start=rows.start + period * rng.choice([0.01, 0.5, 1, 2])),
        lambda: replace(rows, src=changed(rows.src, rng, node)),
        lambda: replace(rows, dst=changed(rows.dst, rng, node)),
        lambda: replace(rows, reduce=changed(rows.reduce, rng, np.logical_not)),
        lambda: replace(rows, chunks=Ragged(rows.chunks.offsets, changed(rows.chunks.values, rng, chunk))),
        lambda: rows.take(np.delete(np.arange(len(rows)), rng.integers(len(rows)))),
        lambda: rows.take(np.append(np.arange(len(rows)), rng.integers(len(rows)))),
    ][rng.integers(9)]()


def spoilt(schedule, rng):
    loop, choice = schedule.loop, rng.integers(8)
    if choice == 0:
        loop = replace(loop, period=loop.period * rng.choice([0.9, 0.999, 1.001, 1.5]))
    elif isinstance(loop, PipelineLoop):
        if choice == 1:
            loop = replace(loop, roots=changed(loop.roots, rng, lambda root: root ^ 1))
        elif choice < 4 and len(schedule.orbit):
            return replace(schedule, orbit=spoilt_transfers(schedule.orbit, rng, loop.period))
        else:
            loop = replace(loop, trees=spoilt_transfers(loop.trees, rng, loop.period))
    elif choice == 1:
        loop = replace(loop, start=changed(loop.start, rng, lambda at: abs(at + loop.period * rng.normal(0, 0.1))))
    else:
        kinds, place = list(loop.kinds), rng.integers(len(loop.kinds))
        kind, part = kinds[place], rng.choice(["own", "sending", "receiving", "exits", "entries"])
        if choice == 2:
            new = {"nodes": np.vstack([kind.nodes[:-1], changed(kind.nodes[-1], rng, lambda node: node ^ 1)])}
        elif isinstance(old := getattr(kind, part), Ragged):
            new = {part: Ragged(old.offsets, changed(old.values, rng, lambda node: node ^ 1))}
        else:
            new = {part: spoilt_transfers(old, rng, loop.period)}
        kinds[place] = replace(kind, **new)
        loop = replace(loop, kinds=tuple(kinds))
    return replace(schedule, loop=loop)


MUTANTS = 40
SICK = "dgx-h100:4", ["drop node1.gpu2", "slow node2.nic1 to 40%"]
CASES = [(*SICK, name) for name in NAMES] + [("torus:3x3", ["drop 0 1"], name) for name in NAMES[:2]]


@pytest.mark.parametrize(("machine", "faults", "name"), CASES)
def test_no_spoilt_loop_passes_unless_all_its_transfers_do(machine, faults, name):
    schedule, rng, passed = (
        composed(synth.load_hardware(machine, faults=faults), name, 1 << 22),
        np.random.default_rng(0),
        0,
    )
    for _ in range(MUTANTS):
        mutant = spoilt(schedule, rng)
        try:
            time = check_loop(mutant)
        except CheckError:
            continue
        passed += 1
        listed = mutant.only(mutant.transfers)
        assert timeline_of(listed).time == pytest.approx(time, rel=1e-12)
        verify_schedule(replace(listed, time=time))
    assert 0 < passed < 0.7 * MUTANTS


def test_unlike_hosts_cannot_pass_for_one_kind():
    healthy = composed(synth.load_hardware("dgx-a100:3"), "allgather", 1 << 22)
    with pytest.raises(CheckError, match="listed as one kind"):
        verify_schedule(replace(healthy, fabric=synth.load_hardware("dgx-a100:3", faults="slow node2.nic0 to 90%")))
