"""The four rows of XOR are learnt, and no out-of-sample score is claimed for them."""

import json

import numpy as np
import pytest

import netwright as nw
from netwright.cli.main import main

X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


@pytest.mark.parametrize(
    "options", ["", "--hidden 2", "--task regression", "--hidden 4 --trainer backprop"]
)
def test_fit_learns_xor_from_a_file(options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "xor.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert main(["fit", "xor.csv", "-t", "y", "-o", "m.nw", "--json", *options.split()]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["validation_score"] is None and "not scored" in facts["validation_method"]
    predicted = nw.load("m.nw").predict(nw.data.read_table("xor.csv").drop("y"))
    assert predicted.astype(float) == pytest.approx(y, abs=0.05)


@pytest.mark.parametrize("kind", [nw.NetClassifier, nw.NetRegressor])
@pytest.mark.parametrize("activation", ["auto", "tanh", "logistic", "relu"])
def test_two_hidden_units_learn_xor_from_any_seed(kind, activation):
    for seed in range(3):
        model = kind(hidden=(2,), activation=activation, random_state=seed, n_jobs=1).fit(X, y)
        assert model.predict(X) == pytest.approx(y, abs=0.05)
        assert model.validation_score_ is None


def test_four_runs_of_a_measured_quantity_are_still_scored():
    model = nw.NetRegressor(hidden=(2,), random_state=0).fit(X, [1.0, 2.1, 2.9, 4.2])
    assert model.validation_score_ is not None
