import subprocess
import sys

import pytest

PROGRAM = """
import sys, synth
comm = synth.connect()
comm.barrier()
if comm.rank == 1:
    print(comm.size, *sys.argv[1:])
    sys.exit(3 * ("fail" in sys.argv))
"""


def launch(folder, *arguments):
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "synth", "launch", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("start", [[], ["--", sys.executable]])
def test_arguments_reach_the_program(tmp_path, start):
    done = launch(tmp_path, "-n", "2", *start, "program.py", "--json", "-n", "a b")
    assert (done.returncode, done.stdout) == (0, "2 --json -n a b\n"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["2", "program.py", "fail"], 1, "rank 1 failed with exit status 3"),
        (["2", "absent.py"], 2, "cannot launch absent.py"),
        (["2"], 2, "no program"),
        (["0", "program.py"], 2, "number of ranks"),
    ],
)
def test_failures(tmp_path, arguments, status, message):
    done = launch(tmp_path, "-n", *arguments)
    assert done.returncode == status
    assert message in done.stderr
    assert "Traceback" not in done.stderr
