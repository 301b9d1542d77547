"""Faults. Each run is started by a script with no main guard, and its rank 2 waits for ever in step 0."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SCRIPT = """
import signal, sys
from synth.model.collective.standard import standard
from synth.program.plan.lower import lower
from synth.runtime import run
from synth.runtime.transports.shared_memory import SharedMemoryTransport
from tests.program.plan.schedules import through_hubs
signal.signal(signal.SIGINT, signal.default_int_handler)
real = SharedMemoryTransport.sender
SharedMemoryTransport.sender = lambda self, peer: real(self, self.rank if peer == 2 else peer)
run.run_plan(lower(through_hubs(standard("broadcast", 3, 8), 1)), size=64, timeout=float(sys.argv[1]))
"""


def eventually(probe):
    deadline = time.monotonic() + 30
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def status(pid):
    """The fields of /proc/PID/stat from the state on, or none once it has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields if fields[0] != "Z" else []
    return []


def children(parent):
    return [int(path.name) for path in Path("/proc").glob("[0-9]*") if status(path.name)[1:2] == [str(parent)]]


def naps(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])


class Run:
    def __init__(self, folder, timeout):
        (folder / "script.py").write_text(SCRIPT)
        command = [sys.executable, folder / "script.py", str(timeout)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        self.launcher = subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        self.rank = eventually(self.waiting_rank)

    def waiting_rank(self):
        """The one left when the others have finished."""
        with suppress(OSError):
            left = children(self.launcher.pid)
            return len(left) == 1 and naps(left[0]) > 3 and left[0]

    def outcome(self):
        errors = self.launcher.communicate(timeout=30)[1]
        eventually(lambda: not status(self.rank))
        return errors


@pytest.fixture
def start(tmp_path):
    runs = []
    yield lambda timeout=60: runs.append(Run(tmp_path, timeout)) or runs[-1]
    for run in runs:
        run.launcher.kill()


def test_a_killed_rank_is_named(start):
    run = start()
    os.kill(run.rank, signal.SIGKILL)
    assert "rank 2 step 0 (recv of chunk 0 from rank 0) was killed by signal 9" in run.outcome()


def test_a_stopped_rank_is_named(start):
    run = start(timeout=2)
    os.kill(run.rank, signal.SIGSTOP)
    assert "rank 2 step 0 (recv of chunk 0 from rank 0) does not answer" in run.outcome()


def test_a_killed_launcher_leaves_nothing_not_even_a_stopped_rank(start):
    run = start()
    segments = [line for line in Path(f"/proc/{run.rank}/maps").read_text().splitlines() if "memfd:synth" in line]
    assert segments and all(line.endswith("(deleted)") for line in segments)
    os.kill(run.rank, signal.SIGSTOP)
    run.launcher.kill()
    assert run.outcome() == ""


def test_ctrl_c_gives_one_traceback_and_leaves_nothing(start):
    run = start()
    os.killpg(run.launcher.pid, signal.SIGINT)
    errors = run.outcome()
    assert errors.endswith("KeyboardInterrupt\n") and errors.count("Traceback") == 1


def test_a_waiting_rank_sleeps(start):
    run = start()
    ticks, before = sum(map(int, status(run.rank)[11:13])), naps(run.rank)
    eventually(lambda: naps(run.rank) >= before + 3)
    assert sum(map(int, status(run.rank)[11:13])) - ticks <= 2
    run.launcher.terminate()
    assert run.outcome() == ""


def test_a_hang_names_the_step_that_waits(start):
    assert "nothing moved for 1.5 s. rank 2 step 0 (recv of chunk 0 from rank 0) waits" in start(1.5).outcome()


def test_too_little_room_for_the_segment_is_named_before_any_process_starts():
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, 1 << 24))" + SCRIPT
    done = subprocess.run([sys.executable, "-c", script, "1"], cwd=Path(__file__).parents[2], capture_output=True)
    assert b"cannot get shared memory before step 0" in done.stderr and b"ulimit" in done.stderr
