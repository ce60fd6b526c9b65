"""Rankings, curves, dependence and significant rows, on functions that are known."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import netwright as nw
from netwright import explain

EXACT = {"hidden": (), "trainer": "lm", "validation": None, "random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "big": RNG.normal(5e4, 1000, 300),
        "id": np.arange(300),
        "colour": RNG.choice(["blue", "green", "red"], 300),
        "small": RNG.uniform(0, 0.01, 300),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(99, size=300), "D"),
    }
)
PARTS = pd.DataFrame(
    {
        "big": 0.002 * FRAME["big"],
        "id": 0.0,
        "colour": FRAME["colour"].map({"blue": 0.0, "green": 1, "red": 9}),
        "small": -100 * FRAME["small"],
        "day": 0.03 * FRAME["day"].dt.day_of_year,
    }
)


@pytest.fixture(scope="module")
def linear():
    return nw.NetRegressor(**EXACT).fit(FRAME, PARTS.sum(axis=1))


@pytest.mark.parametrize("scaling", ["standard", "range", "robust", "whiten"])
def test_a_linear_models_importances_are_its_standardised_weights(scaling):
    y = PARTS.sum(axis=1)
    found = explain.sensitivity(nw.NetRegressor(**EXACT, scaling=scaling).fit(FRAME, y), FRAME[:1])
    assert found.importance == pytest.approx(PARTS.std(ddof=0) / y.std(ddof=0), rel=1e-3)
    assert found.slopes[0] == pytest.approx([0.002, 0, np.nan, -100, 0.03], rel=1e-3, nan_ok=True)
    assert found.ranking == ["colour", "big", "day", "small", "id"]
    assert json.dumps(found.to_json(), allow_nan=False) and "(unused)" in str(found)


def test_a_committees_derivatives_are_those_of_its_probabilities():
    X = np.random.default_rng(1).normal(size=(150, 3)) * [1, 100, 1]
    y = np.digitize(X[:, 0] + X[:, 1] / 200, [-0.5, 0.5])
    model = nw.NetClassifier((5,), "tanh", "lbfgs", 3, weight_decay=0.01, random_state=0).fit(X, y)
    slopes = explain.derivatives(model, X)
    for column, step in enumerate(np.diag([1e-3, 0.1, 1e-3])):
        change = (model.predict_proba(X + step) - model.predict_proba(X - step)) / 2
        assert slopes[:, :, column] * step[column] == pytest.approx(change, abs=2e-6)
    found = explain.sensitivity(model, X)
    assert found.ranking == ["x0", "x1", "x2"] and found.member_importance.shape == (3, 3)
    assert found.spread == pytest.approx(found.member_importance.std(axis=0))
    assert explain.response_curves(model, X, 0)["x0"].mean.sum(axis=1) == pytest.approx(1)

    model.set_params(combine="vote").fit(X, y)
    assert explain.sensitivity(model, X).ranking[0] == "x0"
    with pytest.raises(nw.NetwrightError, match="changes in jumps"):
        explain.derivatives(model, X)


def test_an_input_can_matter_by_being_missing():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[::2, 1] = np.nan
    model = nw.NetRegressor(**EXACT).fit(X, np.isnan(X[:, 1]) * 1.0)
    assert explain.sensitivity(model, X).importance == pytest.approx([0, 1], abs=1e-3)


def test_curves_follow_the_parts_of_a_sum(linear):
    curves = explain.response_curves(linear, FRAME)
    assert list(curves) == ["big", "colour", "small", "day"]
    big, colour = curves["big"], curves["colour"]
    assert np.diff(big.mean[:, 0]) == pytest.approx(0.002 * np.diff(big.points), rel=1e-3)
    assert (big.low < big.mean).all() and (big.mean < big.high).all() and not big.spread.any()
    assert colour.points == ["blue", "green", "red"]
    assert colour.mean[:, 0] - colour.mean[0, 0] == pytest.approx([0, 1, 9], abs=1e-3)
    assert "2024-01" in str(curves["day"])
    alone = explain.response_curves(linear, FRAME[:1], "Big", n_points=2)["big"]
    assert alone.points == [FRAME["big"].min(), FRAME["big"].max()]


def test_a_sum_depends_on_its_terms():
    X = np.random.default_rng(0).normal(size=(300, 4)) * [1, 2, 1, 1]
    X[:, 2] = X[:, 0] + X[:, 1]
    found = explain.dependence(X, n_jobs=1)
    assert found.r2[2] == pytest.approx(1, abs=1e-4) and found.r2[3] < 0.05
    assert found.slopes[2] == pytest.approx([1, 1, 0, 0], abs=1e-2)
    assert found.dependent["x2"] == ["x1", "x0"] and "x3" not in found.dependent


def test_dependence_may_be_curved_one_way_or_on_a_category():
    x, other = np.random.default_rng(0).uniform(-1, 1, (2, 400))
    frame = pd.DataFrame({"x": x, "square": x**2, "side": np.where(other > 0, "up", "down")})
    frame = frame.assign(level=np.where(other > 0, 3.0, 7.0), fixed=1.0)
    found = explain.dependence(frame.mask(frame.isin([x[0]])), n_jobs=2)
    assert found.dependent == {"square": ["x"], "side": ["level"], "level": ["side"]}
    assert np.isnan(found.r2[-1]) and json.dumps(found.to_json(), allow_nan=False)


@pytest.mark.parametrize("by", ["sensitivity", "boundary"])
def test_one_logistic_units_significant_rows_lie_on_its_boundary(by):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    model = nw.NetClassifier(**EXACT).fit(X, X.sum(axis=1) + rng.normal(size=400) > 0)
    nearest = np.argsort(np.abs(model.predict_proba(X)[:, 1] - 0.5))
    found = explain.significant_patterns(model, X, by=by, share=0.1)
    assert set(found.rows) == set(nearest[:40]) and "top 40 of 400" in str(found)


@pytest.mark.parametrize("hidden", [(), (6,)])
def test_a_row_off_the_beaten_track_has_the_most_novel_code(hidden):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + rng.normal(0, 0.1, (200, 2))
    X[42] = 1, -1
    model = nw.NetRegressor(**EXACT | {"hidden": hidden}).fit(X, np.sin(X).sum(axis=1))
    assert explain.significant_patterns(model, X, by="hidden").rows[0] == 42


def ring(n_rows, seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 2))
    return X, np.hypot(*X.T) < 0.7


@pytest.mark.parametrize("validation", ["auto", None])
def test_training_on_significant_rows_keeps_the_boundary(validation):
    model = nw.NetClassifier((8,), "tanh", "lbfgs", validation=validation, random_state=0, n_jobs=1)
    new = explain.train_on_significant(model.fit(*ring(1000, 0)), *ring(1000, 0), by="boundary")
    n_rows = new.graph_.encoding.census[2, 0]
    assert n_rows == pytest.approx(240 if validation else 300, abs=2)
    assert (accuracy := new.score(*ring(4000, 1))) > 0.97
    assert new.validation_score_ == (validation and pytest.approx(accuracy, abs=0.03))


def test_significant_rows_of_noise_teach_nothing():
    X, y = np.split(np.random.default_rng(0).normal(size=(400, 4)), [3], axis=1)
    model = nw.NetRegressor((8,), "tanh", "lm:epochs=20", random_state=0, n_jobs=1)
    assert explain.train_on_significant(model, X, y).validation_score_ < 0.05


def test_bad_input_names_its_cause(linear):
    calls = {
        "no column 'bug'. Did you mean 'big'": lambda: explain.response_curves(
            linear, FRAME, "bug"
        ),
        "does not use 'id'": lambda: explain.response_curves(linear, FRAME, "id"),
        "no column 'small'": lambda: explain.sensitivity(linear, FRAME.drop(columns="small")),
        "no class boundary": lambda: explain.significant_patterns(linear, FRAME, by="boundary"),
        "`share=`": lambda: explain.significant_patterns(linear, FRAME, share=30),
        "needs 2 to 200": lambda: explain.dependence(np.ones((9, 201))),
        "this is a str": lambda: explain.sensitivity("model.nw", FRAME),
        "too few to train": lambda: explain.train_on_significant(linear, FRAME[:20], range(20)),
    }
    for cause, call in calls.items():
        with pytest.raises(nw.NetwrightError, match=cause):
            call()
    with pytest.raises(NotFittedError):
        explain.sensitivity(nw.NetRegressor(), FRAME)
    model = nw.NetRegressor(**EXACT).fit(np.eye(3), np.arange(3))
    with pytest.raises(nw.DataError, match=r"row 0.*'x1': infinity"):
        explain.sensitivity(model, np.array([[0, np.inf, 0]]))


def test_images_are_explained_and_judged_like_any_table():
    rng = np.random.default_rng(0)
    images, labels = rng.normal(size=(200, 6, 6)), rng.random(200) < 0.5
    images[labels, 1:3, 1:3] += 2
    model = nw.ConvClassifier(trainer="adam:epochs=10", n_members=1, augment=False, random_state=0)
    step = 1e-3 * (np.arange(36) == 8).reshape(6, 6)
    model.fit(images, labels)
    change = (model.predict_proba(images + step) - model.predict_proba(images - step)) / 2e-3
    slopes = explain.derivatives(model, images)[:, :, 8]
    assert np.median(np.abs(slopes - change)) < 0.01 * np.median(np.abs(change))
    judged = nw.evaluate(model, images, labels, folds=2, rivals=True)
    assert judged.learnt and "a linear model" in judged.overfitting.rivals
    with pytest.raises(nw.DataError, match="needs all of its inputs"):
        nw.design.select_inputs(model, images, labels)
