"""The link lengths that prove most: the dual of maximum concurrent flow, as a linear program.

    maximise    the sum of traffic[v, s] * distance[v, s]
    subject to  distance[v, s] <= distance[u, s] + length[u, v],  distance[s, s] = 0,  bandwidth . length <= 1

Variables that symmetry or colour refinement cannot tell apart are one variable.
"""

import numpy as np

from synth.arrays import Floats, Ints
from synth.bounds.colours import blend, numbered, pooled
from synth.model.hardware.fabric import Fabric
from synth.schedule.symmetry import Symmetry

_REFINED_PER_SECOND = 2e6  # constraints hashed
_PASSES_PER_SECOND = 1e7  # constraints times PDLP's iterations
_FEWEST_ITERATIONS = 300  # fewer prove nothing that equal lengths do not
_SIMPLEX_ROWS = 1500  # up to here GLOP is quick, and exact


def best_lengths(fabric: Fabric, traffic: Floats, symmetry: Symmetry, effort: float) -> Floats | None:
    """A length for each link, or None if the program is too large for the effort. `traffic` is sink by source."""
    src, dst, elements = fabric.link_src, fabric.link_dst, symmetry.elements
    senders = np.flatnonzero(traffic.any(axis=0))
    senders = np.unique(elements[:, senders].min(axis=0))
    orbit = numbered((elements[:, src] * fabric.node_count + elements[:, dst]).min(axis=0))
    traffic, is_sender = traffic[:, senders], np.arange(fabric.node_count)[:, None] == senders
    classes = _classes(fabric, blend(traffic, is_sender), orbit, effort * _REFINED_PER_SECOND)
    if classes is None:
        return None
    distance, length = classes
    first_length = int(distance.max()) + 1
    length, count = length + first_length, first_length + int(length.max()) + 1
    link, sender = np.divmod(
        np.unique(blend(distance[dst], distance[src], length[:, None]), return_index=True)[1], len(senders)
    )
    rows = np.column_stack([distance[dst[link], sender], distance[src[link], sender], length[link]])
    iterations = int(effort * _PASSES_PER_SECOND / len(rows))
    if iterations < _FEWEST_ITERATIONS:
        return None
    gain = np.bincount(distance.ravel(), traffic.ravel() / traffic.max(), count).astype(float)
    price = np.bincount(length, fabric.bandwidth / fabric.bandwidth.mean(), count).astype(float)
    values = _solve(gain, price, np.unique(distance[is_sender]), rows, iterations)
    if len(values) != count or not np.isfinite(values).all() or values[length].max() <= 0:
        return None
    return np.maximum(values[length], 0)


def _classes(fabric: Fabric, distance: Ints, orbit: Ints, work: float) -> tuple[Ints, Ints] | None:
    """Refine the classes of the distances (node by sender) and of the lengths until the constraints split none."""
    src, dst, nodes = fabric.link_src, fabric.link_dst, fabric.node_count
    length, known = blend(fabric.bandwidth), 0
    for _ in range(int(work / (len(src) * distance.shape[1]))):
        rows = blend(length[:, None], distance[src], distance[dst])
        distance = numbered(blend(distance, pooled(rows, src, nodes), pooled(rows, dst, nodes)))
        length = numbered(blend(length, pooled(rows.sum(axis=1), orbit, len(orbit))[orbit]))
        found = int(distance.max() + length.max()) + 2
        if found <= known:
            return distance, length
        known = found
    return None


def _solve(gain: Floats, price: Floats, zeros: Ints, rows: Ints, iterations: int) -> Floats:
    from ortools.linear_solver import linear_solver_pb2, pywraplp

    request, response = linear_solver_pb2.MPModelRequest(), linear_solver_pb2.MPSolutionResponse()
    model = request.model
    model.maximize = True
    for coefficient in gain.tolist():
        model.variable.add(lower_bound=0, objective_coefficient=coefficient)
    for variable in zeros.tolist():
        model.variable[variable].upper_bound = 0
    for row in rows[rows[:, 0] != rows[:, 1]].tolist():
        model.constraint.add(var_index=row, coefficient=(1, -1, -1), upper_bound=0)
    priced = np.flatnonzero(price)
    model.constraint.add(var_index=priced.tolist(), coefficient=price[priced].tolist(), upper_bound=price.sum())
    if len(rows) <= _SIMPLEX_ROWS:
        request.solver_type = request.GLOP_LINEAR_PROGRAMMING
    else:
        request.solver_type = request.PDLP_LINEAR_PROGRAMMING
        request.solver_specific_parameters = (
            f"termination_criteria {{ iteration_limit: {min(iterations, 10**5)} "
            "simple_optimality_criteria { eps_optimal_relative: 1e-4 eps_optimal_absolute: 0 } }"
        )
    pywraplp.Solver.SolveWithProto(request, response)
    return np.array(response.variable_value, float)
