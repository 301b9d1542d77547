import json
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

import synth
from synth.cli import main
from synth.errors import CheckError, InputError

QUICK = {"work_limit": 0.01, "workers": 1}


def times(table, algorithm):
    return [row["time"] for row in table.rows if row["algorithm"] == algorithm]


def test_random_faults_repeat_add_up_and_never_cut_the_fabric():
    vary = {"dead-links": [0, 1, 2, 9], "algorithm": ["synth", "ring"]}
    table = synth.sweep("mesh:3x3", "allgather", "1MiB", vary=vary, seeds=2, **QUICK)
    with ThreadPoolExecutor(2) as executor:
        again = synth.sweep("mesh:3x3", "allgather", "1MiB", vary=vary, seeds=2, executor=executor, **QUICK)
    assert again.rows == table.rows
    rows = {(row["dead_links"], row["seed"]): row for row in table.rows if row["algorithm"] == "synth"}
    assert rows[2, 0]["faults"].startswith(rows[1, 0]["faults"] + "; ")
    assert rows[2, 0]["faults"] != rows[2, 1]["faults"]
    assert "cut the fabric apart" in rows[9, 0]["status"]
    damaged = synth.load_hardware("mesh:3x3", faults=rows[2, 1]["faults"].split("; "))
    schedule = synth.synthesize(damaged, "allgather", "1MiB", seed=1, **QUICK).schedule
    assert schedule.time == rows[2, 1]["time"]
    assert (schedule.made_with["seed"], schedule.made_with["version"]) == (1, rows[2, 1]["synth_version"])


@pytest.mark.parametrize(
    ("hardware", "vary", "ratio"),
    [
        ("leaf-spine:4", {"network.tiers.oversubscription": [2, 4]}, 2),
        ("dgx-a100:2", {"nodes[0].nics.bandwidth": ["10 GB/s", "5 GB/s"]}, 2),
        ("dgx-a100", {"nodes": [2, 4]}, 1.5),
        ("dgx-a100:2", {"dead_nics": [0, 1]}, 8 / 7),
        ("ring:4", {"size": ["1GiB", "4GiB"]}, 4),
        (lambda rate: {"dimensions": {"kind": "ring", "size": 4, "bandwidth": rate}}, {"rate": [2e9, 1e9]}, 2),
    ],
)
def test_a_parameter_moves_the_bound(hardware, vary, ratio):
    table = synth.sweep(hardware, "alltoall", "1GiB", vary=vary | {"algorithm": "pairwise"}, **QUICK)
    first, second = times(table, "bound")
    assert second / first == pytest.approx(ratio, rel=0.01)


def test_a_sweep_resumes_and_grows_but_replaces_no_other(tmp_path):
    path, said = tmp_path / "rows.csv", []

    def run(lengths, **more):
        vary = {"dimensions.size": lengths, "algorithm": ["ring"]}
        return synth.sweep("ring", "allgather", "1MiB", vary=vary, output=path, **QUICK, **more)

    def interrupt(line):
        if line.startswith("3 of"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run([3, 4], on_status=interrupt)
    path.write_text("\ufeff" + path.read_text().replace(",", ";"), newline="\r\n")
    resumed, text = run([3, 4, 5], on_status=said.append), path.read_text()
    assert len(said) == 4
    with pytest.raises(InputError, match="no part of this sweep"):
        run([3])
    assert path.read_text() == text
    path.unlink()
    assert run([3, 4, 5]).rows == resumed.rows


def test_a_resumed_sweep_takes_the_search_but_no_functions_times_for_its_namesakes(tmp_path):
    def run(name, *algorithms):
        vary = {"algorithm": algorithms}
        return synth.sweep("line:2", "broadcast", "1MiB", vary=vary, output=tmp_path / name, **QUICK)

    def chain(algorithm):
        algorithm.copy(0, 1, 0)

    run("grown.csv", "chain")
    assert run("grown.csv", "chain", "synth").rows == run("fresh.csv", "chain", "synth").rows
    run("own.csv", chain)
    with pytest.raises(InputError, match="no part of this sweep"):
        run("own.csv", "chain")


def test_a_sketch_forbids_the_same_link_after_random_faults():
    given = {"sketch": {"forbid": [{"link": ["chip2", "chip4"]}]}, "chunks": 1}
    vary = {"dead_links": [1], "algorithm": "pairwise"}
    row = synth.sweep("mesh:2x3", "alltoall", "1MiB", vary=vary, **given, **QUICK).rows[0]
    damaged = synth.load_hardware("mesh:2x3", faults=[row["faults"]])
    assert row["time"] == synth.synthesize(damaged, "alltoall", "1MiB", algorithm="pairwise", **given).schedule.time


def test_a_function_that_is_wrong_at_one_point_names_it():
    def pair(algorithm):
        algorithm.copy(0, 1, 0)

    with pytest.raises(CheckError, match=r"pair with hardware=line:3, seed=0: .*rank 2 ends without chunk 0"):
        synth.sweep(None, "broadcast", "1MiB", vary={"hardware": ["line:2", "line:3"], "algorithm": pair}, **QUICK)


def test_a_function_and_a_sketch_entry_can_be_swept():
    def fan(algorithm):
        for rank in range(algorithm.ranks):
            algorithm.copy(0, rank, 0)

    table = synth.sweep("line:3", "broadcast", "1MiB", vary={"algorithm": [fan, "chain"]}, chunks=1, **QUICK)
    assert times(table, "fan")[0] >= times(table, "chain")[0] >= times(table, "bound")[0]
    table = synth.sweep(
        "line:3", "broadcast", "1MiB", vary={"sketch.longest_path": [1, 2], "algorithm": "synth"}, **QUICK
    )
    assert "raise longest_path to 2" in table.rows[0]["status"] and table.rows[1]["status"] == "solved"


def test_the_command_prints_and_draws(tmp_path, capsys):
    words = ["sweep", "ring:4", "allgather", "--vary", "size=1KiB..4KiB", "--vary", "chunks=1,2", "--workers", "1"]
    words += ["--work-limit", "0.01", "-o", str(tmp_path / "rows.csv")]
    assert main([*words, "--plot", str(tmp_path / "figure.svg")]) == 0
    assert "best baseline" in capsys.readouterr().out
    figure = ElementTree.parse(tmp_path / "figure.svg").getroot()
    assert len(figure) == 2 and {"synth", "lower bound", "4 KiB"} <= set(figure.itertext())
    assert main([*words, "--json"]) == 0
    assert {row["size"] for row in json.loads(capsys.readouterr().out)["rows"]} == {1024, 4096}


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"dead_link": [1]}, "did you mean 'dead_links'"),
        ({"dimensions.bandwith": [1]}, "with dimensions.bandwith=1: .*did you mean 'bandwidth'"),
        ({"dimensions[3].size": [2]}, "has no part '3'"),
        ({"dead_nics": [0, 1]}, "has no NICs"),
        ({"nodes": [2]}, "vary `dimensions.size`"),
        ({"algorithm": ["rign"]}, "did you mean 'ring'"),
        ({"algorithm": ["ring", "baselines"]}, "two algorithms"),
        ({"seed": [1]}, "set `seeds`"),
        ({"chunks": []}, "no values"),
        ({"chunks": [1, 1]}, "twice"),
        ({"chunks": range(10**9)}, "past the limit"),
    ],
)
def test_a_wrong_parameter_is_named(vary, message):
    with pytest.raises(InputError, match=message):
        synth.sweep("ring:4", "allgather", "1MiB", vary=vary)
