"""Every tool honours a loss with a link, whose networks end in a positive activation."""

import numpy as np
import pytest

import netwright as nw
from netwright import design, evaluate, explain


def rate(X):
    return np.exp(1.2 * X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) - 0.5)


RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (400, 3))
COUNTS = RNG.poisson(rate(X)).astype(float)
FAR = RNG.uniform(-20, 20, (2000, 3))


def counting(hidden):
    return nw.NetRegressor(hidden, loss="poisson", random_state=0, n_jobs=1).fit(X, COUNTS)


@pytest.fixture(scope="module")
def model():
    return counting((6,))


@pytest.fixture(scope="module")
def ensemble():
    return counting("auto")


def assert_counts_well(new):
    assert new.loss == "poisson"
    assert new.predict(FAR).min() >= 0
    assert new.predict_interval(FAR)[0].min() >= 0
    assert new.score(X, rate(X)) > 0.85


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        (design.prune, {"share": 0.3}),
        (design.grow, {"max_units": 8}),
        (design.smallest, {"hidden": [(), 3]}),
        (design.merge_units, {}),
        (design.reduce_inputs, {"variance": 1.0}),
        (design.shrink, {"max_weights": 20, "effort": 0.05}),
        (design.select_inputs, {}),
        (explain.train_on_significant, {"share": 0.8}),
    ],
)
def test_a_designed_model_keeps_the_link(model, tool, options):
    assert_counts_well(tool(model, X, COUNTS, **options))


@pytest.mark.parametrize(
    ("tool", "options"), [(design.shrink, {"effort": 0.05}), (design.prune, {"share": 0.8})]
)
def test_the_student_of_an_ensemble_keeps_the_link(ensemble, tool, options):
    student = tool(ensemble, X, COUNTS, max_weights=40, **options)
    assert student.n_weights_ <= 40
    assert_counts_well(student)


def test_derivatives_pass_through_the_output_activation(ensemble):
    steps = 2e-4 * np.eye(3)
    differences = [(ensemble.predict(X + h) - ensemble.predict(X - h)) / 4e-4 for h in steps]
    found = explain.derivatives(ensemble, X)[:, 0]
    agrees = np.isclose(found, np.transpose(differences), rtol=0.02, atol=0.02)
    assert agrees.mean() > 0.99  # A few steps cross a corner of a ReLU unit or a ramp.
    assert np.argsort(-explain.sensitivity(ensemble, X).importance).tolist() == [0, 1, 2]


def test_no_suggestion_expects_a_negative_count(model):
    found = design.suggest(model, X, minimize="y")
    assert 0 <= found["y_low"].min() <= found["y"].min() < 0.15


def test_cross_validation_compares_with_a_log_linear_model(model):
    result = evaluate.cross_validate(model, X, COUNTS, folds=3, rivals=True)
    straight = evaluate.cross_validate(nw.NetRegressor((), random_state=0), X, COUNTS, folds=3)
    assert result.learnt and result.predictions.min() >= 0
    assert result.overfitting.rivals["a linear model"].held_out < 0.9 * (1 - straight.scores.r2)
