"""Whether a flow keeps the sketch's limits on single chunks. Its routes already keep those on pairs and links."""

import numpy as np

from synth.solve.candidate import Flow
from synth.solve.problem.limits import FREE, UNLIMITED, Limits


def satisfies_sketch(flow: Flow, limits: Limits) -> bool:
    return _keeps_routes(flow, limits) and _keeps_length(flow, limits)


def _keeps_routes(flow: Flow, limits: Limits) -> bool:
    if not limits.has_exits and len(limits.pins) == 1:
        return True
    problem = flow.problem
    routes, shard = problem.network.routes, problem.shard[flow.chunk]
    spreads = problem.collective.source_counts[shard] == 1
    src, dst = routes.src[flow.route], routes.dst[flow.route]
    owner = np.where(spreads, problem.home[flow.chunk], FREE)
    return bool(limits.permits(shard, owner, np.where(spreads, src, dst), np.where(spreads, dst, src)).all())


def _keeps_length(flow: Flow, limits: Limits) -> bool:
    if limits.max_hops == UNLIMITED:
        return True
    depth = np.zeros(flow.value_count, np.int64)
    while depth.max(initial=0) <= limits.max_hops:
        deeper = depth.copy() if flow.replaces is None else np.maximum(depth, np.append(depth, 0)[flow.replaces])
        np.maximum.at(deeper, flow.writes, depth[flow.reads] + 1)
        if np.array_equal(deeper, depth):
            return True
        depth = deeper
    return False
