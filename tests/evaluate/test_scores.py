"""Scores against worked examples and scikit-learn, and decisions of least cost."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import netwright as nw
from netwright.evaluate import class_scores, overfits, regression_scores


def test_the_worked_confusion_table():
    truth, given = np.repeat([1, 0, 0], [10, 50, 40]), np.repeat([1, 1, 0], [10, 50, 40])
    scores = class_scores(truth, given, cost_matrix=1 - np.eye(2))
    assert (scores.accuracy, scores.precision, scores.recall) == pytest.approx((0.5, 1 / 6, 1))
    assert scores.f_measure == pytest.approx(2 / 7)
    assert (scores.false_alarms, scores.misses, scores.cost) == (50, 0, 50)
    assert scores.confusion.tolist() == [[40, 50], [0, 10]]
    assert class_scores(truth, given, positive=0).misses == 50


def test_a_class_that_is_never_given_has_no_precision():
    scores = class_scores(["a", "b"], ["a", "a"])
    assert (scores.precision, scores.recall, scores.f_measure) == (0, 0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_class_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, given = rng.choice(list("abcd"), (2, 50))
    weights, costs = rng.random(50), rng.random((4, 4))
    scores = class_scores(truth, given, sample_weight=weights, beta=2, cost_matrix=costs)
    confusion = metrics.confusion_matrix(truth, given, sample_weight=weights)
    expected = metrics.precision_recall_fscore_support(
        truth, given, beta=2, average="macro", sample_weight=weights
    )
    assert scores.confusion == pytest.approx(confusion)
    assert (scores.precision, scores.recall, scores.f_measure) == pytest.approx(expected[:3])
    assert scores.cost == pytest.approx(np.sum(confusion * costs))


def test_regression_scores_agree_with_scikit_learn():
    truth, given = np.random.default_rng(0).normal(size=(2, 40, 3)) * [1, 10, 100]
    weights = np.arange(40)
    scores = regression_scores(truth, given, sample_weight=weights)
    assert scores.r2 == pytest.approx(metrics.r2_score(truth, given, sample_weight=weights))
    assert scores.sse == pytest.approx(weights @ np.sum((truth - given) ** 2, axis=1))
    assert "y2" in str(scores)


def test_a_truth_that_never_varies_has_no_r2():
    scores = regression_scores([0.1] * 7, [0.2] * 7)
    assert json.loads(json.dumps(scores.to_json()))["r2"] is None
    assert scores.rmse == pytest.approx(0.1)


def test_overfitting_by_mitchells_definition():
    assert overfits((0.1, 0.5), rival=(0.2, 0.3))
    assert not overfits((0.2, 0.3), rival=(0.1, 0.5))
    assert not overfits((0.3, 0.5), rival=(0.2, 0.3))


def blurred(n_rows, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, 2)) + numbers[:, None], np.array(["a", "b", "c"])[numbers]


COSTS = np.array([[0, 1, 1], [1, 0, 1], [20, 20, 0]])
LINEAR = {"hidden": (), "trainer": "lbfgs", "random_state": 0, "n_jobs": 1}


def test_costs_change_decisions_and_not_probabilities(tmp_path):
    (X, y), (X_new, y_new) = blurred(1500, 0), blurred(3000, 1)
    plain = nw.NetClassifier(**LINEAR).fit(X, y)
    wary = nw.NetClassifier(**LINEAR, cost_matrix=COSTS).fit(X, y)
    chances = wary.predict_proba(X_new)
    assert np.array_equal(chances, plain.predict_proba(X_new))
    assert np.array_equal(wary.predict(X_new), wary.classes_[(chances @ COSTS).argmin(axis=1)])
    ours = nw.evaluate(wary, X_new, y_new).scores
    assert ours.cost < 0.5 * nw.evaluate(plain, X_new, y_new, cost_matrix=COSTS).scores.cost
    assert wary.validation_score_ == pytest.approx(ours.accuracy, abs=0.06)
    assert wary.validation_score_ < plain.validation_score_ - 0.06

    for spelling in COSTS, {("c", "a"): 20, ("c", "b"): 20}, {"c": {"a": 20, "b": 20}}:
        plain.set_params(cost_matrix=spelling).save(tmp_path / "m.nw")
        assert np.array_equal(nw.load(tmp_path / "m.nw").predict(X_new), wary.predict(X_new))


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (np.eye(2), r"shape \(2, 2\), and 3 classes need \(3, 3\).*'a', 'b', 'c'"),
        ([[0, 1], [1]], "array of real numbers"),
        (np.full((3, 3), np.nan), "finite"),
        ({("a", "z"): 2}, "names 'z'"),
        ({"a": 2}, "takes pairs"),
        (pd.DataFrame(COSTS), "cannot be a frame"),
    ],
)
def test_a_bad_cost_matrix_is_refused_before_training(costs, cause):
    with pytest.raises(nw.NetwrightError, match=cause):
        nw.NetClassifier(cost_matrix=costs, callbacks=[pytest.fail]).fit(*blurred(30, 0))
