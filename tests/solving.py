"""Shortcuts for tests of the solver."""

import numpy as np

from synth.model.collective.standard import standard
from synth.model.sketch.load import resolve_sketch
from synth.model.sketch.rules import Rules
from synth.schedule.bound import Bound
from synth.schedule.schedule import Schedule
from synth.solve.budget import Budget
from synth.solve.construct.construction import Parameters, construct
from synth.solve.options import Options
from synth.solve.problem.setting import Setting
from synth.solve.search import synthesize
from synth.verify.schedule import verify_schedule

MIB = 1 << 20


def rules_of(fabric, sketch):
    return Rules() if sketch is None else resolve_sketch(sketch, fabric, "sketch.yaml")


def solve(fabric, name, size=MIB, sketch=None, root=0, **options):
    """A verified schedule, from counted work so that tests repeat."""
    collective = standard(name, fabric.rank_count, size, root)
    options = Options(**{"work_limit": 0.3, "time_limit": 300} | options)
    schedule = synthesize(fabric, collective, rules_of(fabric, sketch), options).schedule
    verify_schedule(schedule)
    return schedule


def prepare(fabric, name, chunks, size=MIB, sketch=None):
    return Setting.prepare(fabric, standard(name, fabric.rank_count, size), rules_of(fabric, sketch), chunks)


def constructed(setting, method="prices", network=-1, bound=1e-4, **settings):
    problem = setting.problem(network, setting.chunks)
    parameters = Parameters(method, network, setting.chunks, **settings)
    return construct(parameters, problem, setting.limits, bound, np.inf, Budget(np.inf), np.random.default_rng(0))[0]


def verify_candidate(candidate):
    problem = candidate.problem
    verify_schedule(
        Schedule(
            problem.fabric,
            problem.collective,
            problem.chunks_per_shard,
            candidate.orbit(),
            problem.network.symmetry,
            candidate.time,
            Bound(0.0, "none"),
            "test",
            problem.rules,
        )
    )
