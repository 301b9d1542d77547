from dataclasses import replace

import pytest

from synth.errors import CheckError, InputError
from synth.gpu.device.check import check_program
from synth.gpu.device.program import INPUT, OUTPUT, DeviceProgram, DeviceThread, Move, Pointer, Signal, Wait
from synth.gpu.device.run import run_program
from synth.model.collective.standard import standard
from tests.gpu.device.programs import altered, puts, rewritten, slots, without


@pytest.mark.parametrize("in_place", [False, True])
def test_three_calls_at_the_default_size(in_place):
    result = run_program(puts(4, in_place=in_place))
    assert (result.ranks, result.bytes, result.elements) == (4, 1 << 20, 3 * 4 << 18)


@pytest.mark.parametrize(
    ("dtype", "op", "size"), [("float32", "sum", 4), ("int8", "prod", 5000), ("float16", "max", 999)]
)
def test_tiles_share_a_slot_at_any_size(dtype, op, size):
    result = run_program(slots(7, in_place=op == "sum"), size=size, dtype=dtype, op=op)
    assert result.elements > 0 and abs(result.bytes - size) < 7 * 2 * 4


def test_a_reducescatter_in_place_behind_a_counter_that_all_ranks_signal():
    ranks, threads = range(4), []
    for rank in ranks:
        reduce = Move(tuple(Pointer(peer, INPUT, rank) for peer in ranks), (Pointer(rank, OUTPUT, 0),), 1, "reduce")
        before, after = (
            [Signal(base + peer, "arrive") for peer in ranks] + [Wait(base + rank, "pass")] * 4 for base in (0, 4)
        )
        threads.append(DeviceThread(rank, (*before, reduce, *after)))
    program = DeviceProgram(standard("reducescatter", 4, 64), 1, True, {}, {}, (tuple(threads),) * 50)
    assert check_program(program)
    assert run_program(program, size=64).elements == 50 * 16


FAULTS = {
    "rank 1 has a wrong result in chunk 0 of call 3": without(puts(2), "0 block 1 put", calls=[2]),
    "wrong result in chunk 0 of call 2": without(slots(1), "send", calls=[1]),
    "wrong result in chunk 0 of call 1": rewritten(slots(), "reduce", lambda m: [m._replace(sources=m.sources * 2)]),
    "deadlock: rank 1 block 0 await done in call 3 waits": without(puts(2), "0 block 1 done", calls=[2]),
    "input has been written": altered(slots(1), "0 tile 0 reduce", targets=(Pointer(0, INPUT, 0),)),
    "out of bounds": replace(slots(), buffers={}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_run_finds_faults_by_itself(message):
    with pytest.raises(CheckError, match=message):
        run_program(FAULTS[message], size=4096, timeout=10)


def test_buffers_that_do_not_fit_in_memory():
    with pytest.raises(InputError, match="smaller size"):
        run_program(replace(puts(2), buffers={(0, "s"): 9_000_000}), size=1 << 26)
