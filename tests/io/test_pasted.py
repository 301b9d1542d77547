import pytest

from synth.io.pasted import read_by_label, read_pasted

TEXT = "nodes:\n  - gpus: 2\n    count: 3\n\n# size  time\n   1024  2.5\n0: 5\nnetwork: switch"
PREFIXES = {
    "Open MPI 4": "[1,0]<stdout>:",
    "Open MPI 4, timestamps": "Tue Mar  4 10:11:{n:02} 2025<stdout>:",
    "Open MPI 4, both": "Tue Mar 14 10:11:{n:02} 2025[1,0]<stdout>:",
    "Open MPI 5": "[prterun-box-77@1,0]<stdout>: ",
    "Open MPI 5, both": "[Tue Mar  4 10:11:{n:02} 2025][1,0][box:77]<stdout>: ",
    "mpiexec -l": "[0] ",
    "srun -l": "0: ",
    "srun -l, padded": "  0: ",
    "kubectl": "[pod/job-launcher-x7/main] 2025-03-04T10:11:{n:02}.123456789Z ",
    "container log": "2025-03-04T10:11:{n:02}.123456789+01:00 stdout F ",
    "pdsh": "gpu-01.example: ",
    "pdsh, no digit": "login: ",
    "torchrun": "[default0]:",
    "docker compose": "worker-1  | ",
    "Ray": "(Worker pid=77, ip=10.0.0.1) ",
    "ts": "Mar 04 10:11:{n:02} ",
    "quoted": "> ",
    "nested": "2025-03-04T10:11:{n:02}Z box7: [1,0]<stdout>:",
}


def saved(folder, text):
    (folder / "pasted").write_text(text)
    return folder / "pasted"


@pytest.mark.parametrize("launcher", PREFIXES)
def test_a_launchers_prefix_is_dropped(tmp_path, launcher):
    lines = [(PREFIXES[launcher].format(n=n) + line).rstrip() for n, line in enumerate(TEXT.split("\n"))]
    assert read_pasted(saved(tmp_path, "\n".join(["$ run", *lines])), 9999) == f"$ run\n{TEXT}"


def test_a_line_that_is_tagged_piece_by_piece_is_whole_again(tmp_path):
    assert read_pasted(saved(tmp_path, "[1,0]<stdout>:8  float[1,0]<stdout>:  26.1"), 99) == "8  float  26.1"


def test_interleaved_lines_are_told_apart(tmp_path):
    _, parts = read_by_label(saved(tmp_path, "n1: a\nn2: b\nn1: c\nn2: d\n"), 99)
    assert parts == {"n1:": "a\nc", "n2:": "b\nd"}


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "a:\n  0: 1\nb:\n  0: 2\nc:\n  0: 3",
        "faults: x\nfaults: y\nfaults: z",
        "0: 1 2\n1: 3 4",
        "[4]\n[4]\n[9]",
        "gpu0 | 0 | 5\ngpu1 | 7 | 0",
        "0 | 0 | 5\n0 | 7 | 0",
    ],
)
def test_what_only_looks_like_a_prefix_stays(tmp_path, text):
    assert read_pasted(saved(tmp_path, text), 999) == text
