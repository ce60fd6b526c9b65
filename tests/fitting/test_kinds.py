"""The default fit on tables that each need one of its parts."""

import functools

import numpy as np
import pandas as pd
import pytest
from c_programs import Program
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

import netwright as nw
from netwright.core.networks.layers import Embedding, Piecewise
from netwright.fitting.knots import Knots
from netwright.fitting.stacking import non_negative_minimum


def fit(X, y, **arguments):
    return nw.NetRegressor(random_state=0, **arguments).fit(X, y)


def error(model, X, truth):
    return root_mean_squared_error(truth, model.predict(X))


def tariff(n_rows, seed):
    """Thresholds in a skewed input, and a straight line in another."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(0, 1.5, n_rows), rng.normal(size=(n_rows, 2))])
    truth = np.array([0, 2, -1, 3, 0.5])[np.digitize(X[:, 0], [0.2, 0.6, 1.5, 6])]
    truth += 1.5 * X[:, 1] + (X[:, 2] > 0.3)
    return X, truth + rng.normal(0, 0.3, n_rows), truth


def shops(n_levels, n_rows, seed):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=n_levels)
    level, x = rng.permutation(np.arange(n_rows) % n_levels), rng.normal(size=n_rows)
    X = pd.DataFrame({"x": x, "article": np.char.add("a", level.astype(str))})
    return X, np.sin(2 * x) + effects[level] + rng.normal(0, 0.3, n_rows)


@functools.cache
def tariff_model():
    return fit(*tariff(3000, seed=0)[:2])


@functools.cache
def shops_model():
    X, y = shops(300, 3000, seed=0)
    X.loc[::20, "article"] = None
    return fit(X, y)


def test_thresholds_are_learnt_as_well_as_boosted_trees_learn_them():
    (X, y, _), (X_new, _, truth) = tariff(3000, seed=0), tariff(5000, seed=1)
    trees = HistGradientBoostingRegressor(random_state=0).fit(X, y)
    assert error(tariff_model(), X_new, truth) < error(trees, X_new, truth)


def test_collinear_inputs_are_learnt_better_than_by_partial_least_squares():
    rng, bands = np.random.default_rng(0), np.linspace(0, 1, 100)
    amounts = rng.normal(size=(1150, 6))
    peaks = np.exp(-(((bands - np.linspace(0.3, 0.7, 6)[:, None]) / 0.25) ** 2))
    X = amounts @ peaks + rng.normal(0, 1e-4, (1150, 100))
    y = amounts[:, 2] + 0.5 * amounts[:, 3] ** 2
    rival = PLSRegression(6).fit(X[:150], y[:150])
    assert error(fit(X[:150], y[:150]), X[150:], y[150:]) < 0.3 * error(rival, X[150:], y[150:])


@pytest.mark.parametrize("n_rows", [150, 2000])
@pytest.mark.parametrize("seed", range(2))
def test_a_linear_input_keeps_its_slope_beside_curved_ones(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 3))
    y = -0.8 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + rng.normal(0, 0.1, n_rows)
    model, far = fit(X, y), X[:50].copy()
    assert model.graph_.linear_path.features.tolist() == [0]
    for distance in -1000, -5, 5, 1000:
        far[:, 0] = distance
        slopes = (model.predict(far) - y[:50]) / (distance - X[:50, 0])
        assert np.median(slopes) == pytest.approx(-0.8, rel=0.1)


def test_thousands_of_levels_with_six_rows_each_are_learnt():
    model, (X, y) = fit(*shops(2000, 12_000, seed=0)), shops(2000, 6000, seed=1)
    assert all(isinstance(member.layers[0], Embedding) for member in model.graph_.members)
    assert model.score(X, y) > 0.9  # The noise leaves 0.93.
    assert model.validation_score_ == pytest.approx(model.score(X, y), abs=0.03)


def test_an_unknown_level_is_answered_as_an_average_one():
    X = shops(300, 300, seed=1)[0].assign(x=0.4)
    with pytest.warns(nw.DataWarning, match="unseen"):
        unknown = shops_model().predict(X.assign(article="new"))
    assert_allclose(unknown, shops_model().predict(X).mean(), atol=0.2)  # Levels differ by 1.


def test_the_new_layers_survive_a_file_and_every_export(tmp_path):
    import onnxruntime

    X = tariff(200, seed=2)[0]
    X[:20, 1] *= 4  # Onto the linear path.
    model, graph = tariff_model(), tariff_model().graph_
    assert graph.linear_path and graph.encoding.outside(X).any()
    assert any(isinstance(layer, Piecewise) for each in graph.members for layer in each.layers)
    expected, spread = model.predict(X), graph.scales[0]
    model.save(tmp_path / "model.nw")
    np.testing.assert_array_equal(nw.load(tmp_path / "model.nw").predict(X), expected)
    nw.export.to_c(model, tmp_path)
    assert_allclose(Program(tmp_path, ["-O1"]).run(X)[0][:, 0], expected, atol=1e-4 * spread)
    (file,) = nw.export.to_onnx(model, tmp_path).files
    session = onnxruntime.InferenceSession(file)
    found = session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})[0]
    assert_allclose(found.ravel(), expected, atol=1e-4 * spread)
    assert error(nw.export.quantize(model), X[20:], expected[20:]) < 0.01 * spread


def test_an_embedding_survives_a_file_and_c(tmp_path):
    model, X = shops_model(), shops(300, 100, seed=1)[0]
    X.loc[::7, "article"] = None
    model.save(tmp_path / "model.nw")
    np.testing.assert_array_equal(nw.load(tmp_path / "model.nw").predict(X), model.predict(X))
    nw.export.to_c(model, tmp_path)
    codes = pd.Categorical(X["article"], model.model_.schema.columns[1].categories).codes
    values = np.column_stack([X["x"], np.where(codes < 0, np.nan, codes)])
    assert_allclose(Program(tmp_path, ["-O1"]).run(values)[0][:, 0], model.predict(X), atol=2e-4)
    assert error(nw.export.quantize(model), X, model.predict(X)) < 0.01


def test_fine_steps_do_not_swamp_the_sensitivities():
    rng = np.random.default_rng(0)
    X, days = rng.uniform(size=(4000, 2)), rng.normal(0, 0.2, 60)
    y = 3 * X[:, 0] + days[(60 * X[:, 1]).astype(int)] + rng.normal(0, 0.05, 4000)
    model = fit(X, y)
    assert model.validation_score_ > 0.97  # Without the steps, 0.95.
    strong, rough = nw.explain.sensitivity(model, X).importance
    assert strong > 2 * rough


def test_the_race_drops_a_loser_and_the_score_stays_honest():
    X, y, _ = tariff(3000, seed=0)
    seen = []
    model = fit(X, y, callbacks=[seen.append], n_jobs=1)
    np.testing.assert_array_equal(model.predict(X), tariff_model().predict(X))
    assert len({each.member for each in seen}) < 3 * 4  # Three kinds, on four folds.
    fractions = [each.fraction for each in seen]
    assert fractions == sorted(fractions) and fractions[-1] == pytest.approx(1)
    fresh = model.score(*tariff(20_000, seed=1)[:2])
    assert fresh - 0.02 < model.validation_score_ < fresh + 0.01


def test_effort_trades_size_for_accuracy():
    (X, y, _), (X_new, _, truth) = tariff(600, seed=0), tariff(5000, seed=1)
    quick, usual, thorough = (fit(X, y, effort=effort) for effort in (0.2, 1, 10))
    assert quick.n_weights_ < usual.n_weights_ < thorough.n_weights_
    assert error(thorough, X_new, truth) < error(quick, X_new, truth)
    assert quick.validation_score_ > 0.9


def test_knots_rise_and_are_not_all_spent_on_one_common_value():
    rng = np.random.default_rng(0)
    mostly_zero = np.where(rng.random(2000) < 0.95, 0, rng.uniform(1, 3, 2000))
    numbers = np.column_stack([mostly_zero, np.ones(2000), rng.integers(2, size=2000)])
    spiked, constant, switch = Knots.of(numbers, count=30).draw(rng)
    assert len(spiked) > 10 and len(constant) == 2 and (switch[0], switch[-1]) == (0, 1)
    assert all((np.diff(each) > 0).all() for each in (spiked, constant, switch))


@pytest.mark.parametrize("seed", range(30))
def test_stacking_weights_are_those_of_scipy(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(40, 1)) + rng.normal(0, 0.3, (40, rng.integers(1, 16)))
    targets = columns[:, 0] * rng.normal() + rng.normal(0, 0.3, 40)
    found = non_negative_minimum(columns.T @ columns, columns.T @ targets)
    assert_allclose(found, nnls(columns, targets)[0], atol=1e-9)
