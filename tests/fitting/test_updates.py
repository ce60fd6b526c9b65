"""A model that is trained further ends with a score and intervals that can be trusted."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

import netwright as nw
from netwright.core.networks.linear_path import LinearPath

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3000, 6))
Y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * RNG.normal(size=3000)
TEST = slice(1000, None)
UPDATES = {
    "old and new": slice(440),
    "many more": slice(900),
    "old": slice(300),
    "a few old": slice(100),
    "new": slice(300, 600),
    "a few new": slice(300, 400),
}


@pytest.fixture(scope="module")
def first():
    model = nw.NetRegressor(random_state=0, n_jobs=1, effort=0.3, warm_start=True)
    return model.fit(X[:300], Y[:300])


@pytest.fixture(scope="module")
def memoriser():
    """Its errors on its own rows are far below the noise."""
    model = nw.NetRegressor((24,), "tanh", "lm:epochs=40", random_state=0, validation=None)
    model.fit(X[:300], Y[:300])
    assert np.std(model.predict(X[:300]) - Y[:300]) < 0.2
    return model.set_params(warm_start=True, validation="auto")


def judged(model, shift=0):
    """The claimed error over the real one, and the real coverage."""
    low, high = model.predict_interval(X[TEST])
    truth = Y[TEST] + shift
    error = np.sqrt(np.mean((model.predict(X[TEST]) - truth) ** 2))
    return model.model_.report.validation.rmse[0] / error, np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("rows", UPDATES)
def test_the_claims_hold_whether_or_not_the_rows_are_new(first, rows):
    ratio, coverage = judged(copy.deepcopy(first).fit(X[UPDATES[rows]], Y[UPDATES[rows]]))
    assert 0.85 < ratio < 1.3
    assert 0.84 < coverage < 0.98


def test_the_claims_follow_a_shift(first):
    ratio, coverage = judged(copy.deepcopy(first).fit(X[300:420], Y[300:420] + 2), shift=2)
    assert 0.8 < ratio < 1.3 and coverage > 0.84


def test_far_more_rows_are_fitted_afresh(first):
    model = copy.deepcopy(first).fit(X[:900], Y[:900])
    assert any("afresh" in note for note in model.notes_)
    assert model.score(X[TEST], Y[TEST]) > first.score(X[TEST], Y[TEST]) + 0.01


def test_rows_known_by_heart_earn_no_score(memoriser):
    model = copy.deepcopy(memoriser).fit(X[:300], Y[:300])
    validation = model.model_.report.validation
    assert validation.rmse[0] > 0.3
    assert "trained afresh" in validation.method


@pytest.mark.parametrize("n_classes_left", [3, 2, 1])
def test_a_classifier_is_scored_unless_one_class_is_left(n_classes_left):
    labels = np.digitize(Y, [-0.5, 0.5])
    model = nw.NetClassifier(random_state=0, n_jobs=1, effort=0.3, warm_start=True)
    before = log_loss(labels[TEST], model.fit(X[:300], labels[:300]).predict_proba(X[TEST]))
    rows = np.flatnonzero(labels[:440] < n_classes_left)
    model.fit(X[rows], labels[rows])
    if n_classes_left == 1:
        assert model.validation_score_ is None
        return
    like = 1000 + np.flatnonzero(labels[TEST] < n_classes_left)
    assert model.validation_score_ == pytest.approx(model.score(X[like], labels[like]), abs=0.05)
    assert log_loss(labels[like], model.predict_proba(X[like]), labels=[0, 1, 2]) < before


def test_a_linear_path_goes_on_from_the_wider_range(first):
    graph = first.model_.graph
    gain, scale = graph.encoding.gains[3], graph.scales[0]
    path = LinearPath(
        np.array([3]), np.array([[-1.0], [1.0]]) * gain, np.array([[1 / gain / scale]])
    )
    model = first.with_model(replace(first.model_, graph=replace(graph, linear_path=path)))
    wider = X[300:400] + np.eye(6)[3]
    model.fit(wider, Y[300:400] + 1)
    far = model.predict(np.outer([1.9, 2, 12, 22], np.eye(6)[3]))
    assert far[1] == pytest.approx(2, abs=0.5)
    assert far[3] - far[2] == pytest.approx(10, rel=1e-3)


def test_an_update_with_old_rows_keeps_the_earlier_score_and_says_so():
    model = nw.NetRegressor((24,), "tanh", "lm:epochs=40", random_state=0, warm_start=True)
    before = model.fit(X[:300], Y[:300]).model_.report.validation
    for _ in range(2):  # Nothing piles up from one update to the next.
        assert model.fit(X[:100], Y[:100]).model_.report.validation == before
        assert sum("from before the update" in note for note in model.notes_) == 1
