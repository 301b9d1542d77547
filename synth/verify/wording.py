"""How a failed check points at a place in a schedule."""

from synth.errors import CheckError
from synth.io.wording import first_few
from synth.schedule.schedule import Schedule


def node_name(schedule: Schedule, node: int) -> str:
    fabric = schedule.fabric
    return f"rank {node} ({fabric.nodes[node]})" if node < fabric.rank_count else f"switch {fabric.nodes[node]}"


def listed(noun: str, numbers: list[int]) -> str:
    return f"{noun}{'s' * (len(numbers) != 1)} {first_few(numbers)}"


def step_name(schedule: Schedule, step: int) -> str:
    transfers = schedule.transfers
    src, dst = node_name(schedule, transfers.src[step]), node_name(schedule, transfers.dst[step])
    chunks = listed("chunk", transfers.chunks[step].tolist())
    return f"step {step} [{chunks} from {src} to {dst} at {transfers.start[step] * 1e6:.9g} us]"


def step_error(schedule: Schedule, step: int, problem: str) -> CheckError:
    return CheckError(f"{step_name(schedule, step)} {problem}")
