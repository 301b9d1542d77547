"""What the solver needs to know of a target."""

from synth.gpu.exporting import write, write_fastest
from synth.gpu.targets import ExportOptions, Target, Variant
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.schedule.schedule import Schedule
from synth.solve.options import Objective

_BY_ONE_SWITCH = ("allreduce", "allgather", "broadcast")


def objective_for(target: Target, options: ExportOptions, ranks: int, *, simulated: bool = True) -> Objective:
    """Unless it is `simulated`, a schedule that fits keeps its link time as its score."""

    def score(schedule: Schedule) -> float:
        if simulated:
            return write_fastest(schedule, target, options)[1]
        write(schedule, target, options, Variant(None, fuses=False))
        return schedule.time

    # A transfer takes a step at each end, unless fused with the next.
    steps = ranks * min(target.blocks, options.max_blocks or target.blocks) * target.steps_per_block
    return Objective(target.name, score, steps, *((4e-4, 2e-5) if simulated else (8e-5, 4e-6)))


def as_seen_by(target: Target, fabric: Fabric, collective: str) -> Fabric:
    """The fabric without the switches' abilities that plans for the target cannot use."""
    one_switch = len(fabric.hosts) == 1 and collective in _BY_ONE_SWITCH and target.has_switches
    return fabric.without_in_network(
        (fabric.host_of != NO_HOST) & fabric.can_multicast & fabric.can_reduce & one_switch
    )
