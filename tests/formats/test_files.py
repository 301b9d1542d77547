import pytest

import synth
from synth.errors import InputError
from tests.fabrics import boxes, star

QUICK = {"work_limit": 0.5, "time_limit": 300}
FABRIC = boxes([[25, 25], [25, 0], [25, 12.5]])


@pytest.mark.parametrize("collective", ["allgather", "reducescatter", "allreduce", "alltoall"])
@pytest.mark.parametrize(("target", "format"), [("msccl", "msccl"), ("rccl", "msccl"), ("mscclpp", "mscclpp")])
def test_what_is_solved_for_a_target_exports_and_runs(tmp_path, target, format, collective):
    schedule = synth.synthesize(FABRIC, collective, "96MiB", target=target, max_blocks=16, **QUICK).schedule
    written = synth.export(schedule, format, tmp_path / "plan", target=target, max_blocks=16)
    assert written.blocks <= 16
    assert schedule.bound.seconds * 0.999 <= written.times.links_only <= 3 * schedule.time
    assert synth.run(tmp_path / "plan", size=20_000).ranks == 6


def test_a_target_without_switch_operations_does_without():
    fabric = star(4, computing=True)
    assert 4 in synth.synthesize(fabric, "allreduce", "64MiB", **QUICK).schedule.transfers.src
    assert 4 not in synth.synthesize(fabric, "allreduce", "64MiB", target="msccl", **QUICK).schedule.transfers.src


@pytest.mark.parametrize(
    ("collective", "options", "message"),
    [
        ("gather", {"target": "msccl"}, "has no gather"),
        ("allgather", {"target": "mscl"}, "did you mean 'msccl'"),
        ("allgather", {"max_blocks": 4}, "pass --target too"),
        (
            "alltoall",
            {"target": "mscclpp", "max_blocks": 1, "max_scratch": 0},
            "no schedule was found that the target takes",
        ),
    ],
)
def test_what_cannot_fit_is_refused(collective, options, message):
    with pytest.raises(InputError, match=message):
        synth.synthesize(FABRIC, collective, "1MiB", **options, **QUICK)


@pytest.mark.parametrize("target", ["msccl", "mscclpp"])
def test_a_plan_stays_near_its_schedule_where_a_fault_puts_ranks_out_of_step(tmp_path, target):
    fabric = boxes([[25] * 4, [0, 25, 25, 25], [25] * 4])
    schedule = synth.synthesize(fabric, "allgather", "256MiB", target=target, work_limit=4, time_limit=300).schedule
    assert synth.export(schedule, target, tmp_path / "plan").times.links_only <= 1.2 * schedule.bound.seconds
