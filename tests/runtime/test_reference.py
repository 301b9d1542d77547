from functools import reduce

import numpy as np
import pytest

from synth.errors import CheckError
from synth.model.collective.standard import standard
from synth.program.plan.lower import lower
from synth.runtime.operations import DTYPES, OPERATIONS, REDUCERS, element_type, kind_of
from synth.runtime.reference import Reference
from tests.program.plan.schedules import custom, through_hubs

PLAN = lower(through_hubs(standard("reduce", 40, 8), 1))


@pytest.mark.parametrize(
    ("dtype", "op"),
    [(name, op) for name in DTYPES for op in REDUCERS if kind_of(element_type(name)) in OPERATIONS[op][1]],
)
def test_any_order_passes_but_no_lost_doubled_or_shifted_part(dtype, op):
    reference = Reference(PLAN, 2000, element_type(dtype), op)
    parts = reference.inputs[::-1]
    assert reference.compare([reduce(REDUCERS[op], parts)]) == 2000
    wrong = [reduce(REDUCERS[op], parts[1:]), np.roll(reduce(REDUCERS[op], parts), 1)]
    if op.endswith("xor") or (op in ("sum", "prod") and dtype != "bool"):
        wrong.append(reduce(REDUCERS[op], [*parts, parts[0]]))
    for output in wrong:
        with pytest.raises(CheckError, match="rank 0 has a wrong result in chunk 0"):
            reference.compare([output])


def test_shards_go_by_weight_and_chunks_share_the_remainder():
    plan = lower(through_hubs(custom(2, [({0}, {1}, 1), ({0}, {1}, 3)]), 4))
    reference = Reference(plan, 13, np.dtype(np.int8), "sum")
    for element, chunk in enumerate(np.repeat(np.arange(8), [1, 1, 1, 0, 3, 2, 2, 2])):
        output = reference.inputs[0].copy()
        output[element] = 0
        with pytest.raises(CheckError, match=f"rank 1 has a wrong result in chunk {chunk}:"):
            reference.compare([output[:0], output])
