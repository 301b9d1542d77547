import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import synth

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize(
    ("name", "shown"), [("normalise", "0.048"), ("conjugate_gradients", "4 ranks"), ("expert_dispatch", "18 tokens")]
)
def test_an_example_runs_as_a_script(name, shown):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert shown in done.stdout


def test_every_rank_gets_the_normalised_matrix():
    names = example("normalise")
    for result in synth.launch(names["normalise"], 4):
        np.testing.assert_array_equal(result, names["MATRIX"] / names["MATRIX"].sum(axis=1, keepdims=True))


def test_residuals_are_bit_identical_on_any_number_of_ranks_but_not_with_a_plain_sum():
    names = example("conjugate_gradients")
    results = [result for ranks in (2, 3, 4) for result in synth.launch(names["solve"], ranks)]
    assert len({(x.tobytes(), *norms) for x, norms in results}) == 1
    (x, norms), size = results[0], names["UNKNOWNS"]
    matrix = names["DIAGONAL"] * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
    np.testing.assert_allclose(matrix @ x, names["RIGHT_SIDE"], atol=1e-9)
    assert 0 < norms[-1] < 1e-9

    def plain(comm, terms):
        return comm.allreduce(terms.sum())

    assert synth.launch(names["solve"], 2, plain)[0][1] != synth.launch(names["solve"], 3, plain)[0][1]


def test_each_token_comes_back_from_its_own_expert():
    names = example("expert_dispatch")
    for tokens, outputs in synth.launch(names["layer"], names["EXPERTS"]):
        expected = [np.tanh(token @ names["WEIGHTS"][(token @ names["GATE"]).argmax()]) for token in tokens]
        np.testing.assert_allclose(outputs, expected, atol=1e-12)
