"""Specifications that are met with confidence, fronts, and rough models."""

import warnings

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.cli.main import main
from netwright.core.errors import DataWarning
from netwright.core.networks.layers import Piecewise
from netwright.design import suggest

NOISE = 0.05


@pytest.fixture(scope="module")
def study():
    """The front of gain against cost is gain = cost², which no weighted sum can trace."""
    rng = np.random.default_rng(0)
    cost, trim = rng.random((2, 800))
    X = pl.DataFrame({"cost": cost, "trim": trim})
    y = pl.DataFrame({"gain": cost**2 - (trim - 0.4) ** 2, "wear": cost + trim})
    y = pl.DataFrame(y.to_numpy() + NOISE * rng.normal(size=(800, 2)), y.columns)
    return nw.NetRegressor((8,), "tanh", "lm", random_state=0, n_members=4).fit(X, y), X


@pytest.mark.parametrize(("confidence", "z"), [("auto", 1.645), (0.8, 0.842), (None, 0)])
def test_a_specification_keeps_the_margin_that_the_noise_calls_for(study, confidence, z):
    best = suggest(*study, minimize="cost", constraints="gain >= 0.4", confidence=confidence)[0]
    truth = (best["cost"] ** 2 - (best["trim"] - 0.4) ** 2).item()
    assert truth == pytest.approx(0.4 + z * NOISE, abs=0.02)
    if confidence == "auto":
        assert 0.4 <= best["gain_low"].item() < 0.401


def test_each_prediction_in_a_formula_stands_at_its_worse_end(study):
    found = suggest(*study, maximize="trim", constraints=["wear - gain <= 1", "0.1 <= gain <= 0.6"])
    assert (found["wear_high"] - found["gain_low"]).max() == pytest.approx(1, abs=2e-3)
    assert found["gain_low"].min() >= 0.1 and found["gain_high"].max() <= 0.6


def test_a_tight_specification_is_met_as_surely_as_it_can_be(study):
    tight = {"minimize": "cost", "constraints": "0.35 <= gain <= 0.45"}
    with pytest.warns(DataWarning, match="with 95% confidence. These hold with 75%"):
        assert suggest(*study, **tight)["gain"].min() > 0.37
    with pytest.raises(nw.NetwrightError, match=r"0\.45'.* 95% confidence"):
        suggest(*study, **tight, confidence=0.95)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"constraints": ["trim <= 0.9", "cost >= 3"]}, "'cost >= 3': the closest misses by 2"),
        ({"constraints": ["gain >= 0.6", "cost <= 0.3"]}, "'gain >= 0.6'.*'cost <= 0.3' at once"),
        ({"constraints": "cost <= 0.3", "confidence": 0.9}, "on a predicted quantity"),
        ({"constraints": "gain >= 0", "confidence": 95}, "from 0.5 to"),
        ({"constraints": "gain >= 0", "confidence": 0.9999}, "held-out rows"),
        ({"maximize": "gian"}, "gian"),
    ],
)
def test_the_cause_of_a_refusal_is_named(study, given, words):
    with pytest.raises(nw.NetwrightError, match=words):
        suggest(*study, minimize="trim", **given)


def test_a_hollow_front_is_traced_evenly(study):
    front = suggest(*study, maximize="gain", minimize="cost").sort("cost")
    assert len(front) >= 10
    assert (np.diff(front["gain"]) > 0).all()
    assert np.diff([0, *front["cost"], 1]).max() < 0.25
    np.testing.assert_allclose(front["gain"], front["cost"] ** 2, atol=0.04)


def test_no_setting_on_a_grid_beats_a_front_of_three_objectives(study):
    model, X = study
    front = suggest(model, X, maximize=["gain", "trim"], minimize="wear", n=20)
    steps = np.linspace(0.02, 0.98, 60)
    grid = pl.DataFrame({"cost": steps.repeat(60), "trim": np.tile(steps, 60)})
    others = np.c_[model.predict(grid) * [1, -1], grid["trim"]]
    assert len(front) == 20
    for own in front["gain", "wear", "trim"].to_numpy() * [1, -1, 1]:
        assert not (others > own + 0.005).all(axis=1).any()
    assert len(nw.views.front(front, ["gain", "trim"], "wear")) == 3


def test_the_top_of_a_rough_model_is_found():
    rng = np.random.default_rng(0)
    X = rng.random((700, 3))
    y = np.floor(6 * X[:, 0]) / 6 + (X[:, 1] > 0.3) * (1 - X[:, 1]) - abs(X[:, 2] - 0.5)
    model = nw.NetRegressor(random_state=0, n_jobs=1).fit(X, y + 0.02 * rng.normal(size=700))
    assert any(isinstance(x, Piecewise) for m in model.model_.graph.members for x in m.layers)
    sampled = model.predict(rng.uniform(X.min(axis=0), X.max(axis=0), (100_000, 3)))
    assert suggest(model, X, maximize="y", reach=np.inf)["y"][0] >= sampled.max() - 0.002


def test_the_command_draws_a_front_and_notes_a_lower_confidence(
    study, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    study[0].save("model.nw")
    study[1].write_csv("rows.csv")
    line = (
        "suggest model.nw rows.csv --minimize cost --figure front.html --constraint .35<=gain<=.45"
    )
    assert main(line.split()) != 0
    assert "two or more objectives" in capsys.readouterr().err
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert main([*line.split(), "--maximize", "gain"]) == 0
    assert "These hold with 75%" in capsys.readouterr().err
    assert "Pareto front" in (tmp_path / "front.html").read_text("utf-8")
