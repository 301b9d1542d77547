import json

import numpy as np
import pytest

import synth
from synth.cli import main
from synth.model.collective.standard import NAMES
from synth.runtime.comm.bench import bench


def test_every_collective_is_timed_and_right():
    def measure(comm):
        return [bench(comm, name, [8, 50_000], np.dtype("float32"), "sum", name < "g") for name in NAMES]

    for rows in synth.launch(measure, 3)[0]:
        assert [row.wrong for row in rows] == [0, 0]
        assert all(row.algorithm_bandwidth == pytest.approx(row.size / row.seconds) for row in rows)


def test_wrong_elements_are_counted():
    def measure(comm):
        def faulty(x, out):
            type(comm).alltoall(comm, x, out=out)[[0, -1]] = -1

        comm.alltoall = faulty
        return bench(comm, "alltoall", [50_000], np.dtype("float32"), "sum", False)

    assert synth.launch(measure, 3)[0][0].wrong == 6


def test_the_command(capsys):
    assert main(["bench", "all_gather", "-n", "3", "--min-size", "12", "--max-size", "96", "--json"]) == 0
    assert [row["size"] for row in json.loads(capsys.readouterr().out)["measured"]] == [12, 96]
    assert main(["bench", "--min-size", "1G", "--max-size", "1M"]) == 2
