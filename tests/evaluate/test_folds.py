"""Cross-validation: what the folds hold, and whether the scores are honest."""

import json
import threading
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import netwright as nw
from netwright.core.parallel import run_all, stop_if_cancelled
from netwright.evaluate import cross_validate, learning_curve, overfitting, split

SMALL = nw.NetRegressor((6,), "tanh", "lm:epochs=25", n_jobs=1)
GREEDY = nw.NetRegressor((20,), "tanh", "lm:epochs=40", validation=None, n_jobs=1)
LINEAR = nw.NetClassifier((), trainer="lbfgs", n_jobs=1)
MEMORY = KNeighborsRegressor(1)


def wave(n_rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, np.sin(X[:, 0]) + X[:, 1] ** 2 / 2 + rng.normal(0, noise, n_rows)


def test_leaving_one_out_of_three():
    result = cross_validate(DummyRegressor(), np.zeros((3, 1)), [1, 2, 3], cv="leave-one-out")
    assert result.scores.mse == result.mean["mse"] == 1.5
    assert result.predictions.ravel().tolist() == [2.5, 2, 1.5]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 10),
        ({"cv": "rotating", "folds": 4}, 4),
        ({"cv": "leave-one-out"}, 30),
        ({"leave_out": 4}, 8),
    ],
)
def test_each_row_is_tested_once(options, count):
    folds = split(SMALL, *wave(30), **options)
    assert len(folds) == count
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(30))
    for fold, before in zip(folds, np.roll(folds, 1), strict=True):
        assert sorted([*fold.train, *fold.dev, *fold.test]) == list(range(30))
        assert list(fold.dev) == (list(before.test) if options.get("cv") == "rotating" else [])


def test_classes_are_dealt_evenly_and_groups_whole():
    X, y, groups = wave(60)[0], np.arange(60) % 6 == 0, np.arange(60) // 4
    assert [y[fold.test].sum() for fold in split(LINEAR, X, y, folds=5)] == [2] * 5
    folds = split(LINEAR, X, y, groups=groups, cv="leave-one-out")
    assert sorted(tuple(groups[fold.test]) for fold in folds) == [(n,) * 4 for n in range(15)]


def test_by_time_only_the_past_trains():
    X, y = wave(90)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(90) * 7 % 30, "D")
    frame = pd.DataFrame({"a": X[:, 0], "day": days})
    for clock in "day", days, days.strftime("%Y-%m-%d"):
        folds = split(SMALL, frame, y, time=clock)
        assert len(folds) == 5
        assert all(days[fold.train].max() < days[fold.test].min() for fold in folds)


def test_scores_agree_with_scikit_learn_on_its_folds():
    (X, y), folds = wave(80), KFold(4, shuffle=True, random_state=1)
    model = make_pipeline(StandardScaler(), Ridge())
    result = cross_validate(model, X, y, cv=folds)
    errors = -cross_val_score(model, X, y, cv=folds, scoring="neg_mean_squared_error")
    assert result.predictions[:, 0] == pytest.approx(cross_val_predict(model, X, y, cv=folds))
    assert result.folds["mse"] == pytest.approx(errors)
    assert result.spread["mse"] == pytest.approx(errors.std(ddof=1))
    assert result.mean["r2"] == pytest.approx(result.scores.r2)


@pytest.mark.parametrize("cv", ["k-fold", "rotating"])
def test_a_tested_row_has_no_say_in_its_own_folds_model(cv):
    X, y = wave(60)
    fold = split(SMALL, X, y, cv=cv, folds=3)[0]
    before = cross_validate(SMALL, X, y, cv=cv, folds=3)
    # Folds are stratified by rank, so each tested target moves only half way to the next.
    y[fold.test] += np.diff(np.sort(y), append=y.max() + 100)[y.argsort().argsort()][fold.test] / 2
    after = cross_validate(SMALL, X, y, cv=cv, folds=3)
    assert np.array_equal(before.predictions[fold.test], after.predictions[fold.test])
    assert not np.allclose(before.predictions, after.predictions)


def test_threads_change_nothing_and_the_model_is_left_alone():
    table, done = nw.data.example_table(150), []
    X, y = table.drop("strength"), table["strength"]
    one = nw.evaluate(SMALL, X, y, folds=3, on_progress=done.append)
    two = nw.evaluate(SMALL, X.to_pandas(), y.to_pandas(), folds=3, n_jobs=2)
    assert json.dumps(one.to_json(), allow_nan=False) == json.dumps(two.to_json())
    assert one.learnt and done == pytest.approx([1 / 3, 2 / 3, 1])
    assert not hasattr(SMALL, "graph_") and SMALL.random_state is None


def test_rows_without_weight_are_left_out():
    X, y = wave(50)
    y[:10] = 1e6
    result = cross_validate(Ridge(), X, y, sample_weight=np.arange(50) >= 10)
    assert result.rows.tolist() == list(range(10, 50))
    assert result.scores.rmse < 1


def test_a_wild_target_is_pointed_out():
    X, y = wave(100)
    y[17] = 9999
    assert cross_validate(SMALL, X, y, folds=3).wild_rows == [17]


def noise(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    if kind == "repeated":
        return np.tile(X[:50], (4, 1)), np.tile(y[:50], 4), {}
    if kind == "repeated in time":
        return np.tile(X[:100], (2, 1)), np.tile(y[:100], 2), {"cv": "time"}
    if kind == "grouped":
        groups = rng.integers(10, size=200)
        return X[groups] + 0.01 * X, y[groups], {"groups": groups}
    return (X.cumsum(axis=0), y.cumsum(), {}) if kind == "log" else (X, y, {})


@pytest.mark.parametrize("kind", ["plain", "repeated", "repeated in time", "grouped", "log"])
@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_memorises_learns_nothing_from_noise(kind, seed):
    X, y, options = noise(kind, seed)
    result = cross_validate(MEMORY, X, y, n_jobs=1, **options)
    assert not result.learnt and "Nothing was learnt" in str(result)
    assert max(result.scores.r2, result.mean["r2"]) < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_high_accuracy_on_a_common_class_is_not_learning(seed):
    X, y, _ = noise("plain", seed)
    for model in LINEAR, KNeighborsClassifier(3):
        result = cross_validate(model, X, y > 1.2, folds=4, n_jobs=1)
        assert result.scores.accuracy > 0.75 and "Nothing was learnt" in result.verdict
        assert result.baseline.accuracy == np.mean(y <= 1.2)


def test_real_learning_is_recognised_in_a_log_a_rare_class_and_a_few_rows():
    X, _, _ = noise("log", 0)
    log = cross_validate(Ridge(), X, X @ [1, 2, 0], n_jobs=1)
    assert log.learnt and "blocks" in log.notes[0]
    X = wave(300)[0]
    rare = cross_validate(LogisticRegression(C=1e3), X, X[:, 0] > np.sort(X[:, 0])[-7], n_jobs=1)
    assert rare.learnt and "so there are 6 folds" in rare.notes[0]
    assert cross_validate(Ridge(1e-3), X[:8], X[:8, 0], n_jobs=1).learnt


def test_a_class_of_one_group_counts_as_missed():
    X, groups = wave(60)[0], np.arange(60) // 10
    y = np.where(groups == 0, "lone", np.where(X[:, 0] > 0, "east", "west"))
    model = nw.NetClassifier((), trainer="lbfgs", cost_matrix={("lone", "east"): 3}, n_jobs=1)
    result = cross_validate(model, X, y, groups=groups)
    assert result.scores.by_class[1].recall == 0 and "'lone'" in result.notes[0]
    assert result.scores.cost >= 10 and "recall" not in result.mean


def test_overfitting_is_found_where_it_is():
    found = overfitting(GREEDY, *wave(60, noise=0.4), folds=4)
    assert found.overfits and "a smaller network that stops early does worse" in str(found)
    assert not overfitting(SMALL, *wave(400), folds=3).overfits


def test_a_learning_curve_tells_when_rows_would_help():
    hungry = learning_curve(KNeighborsRegressor(3), *wave(200, noise=0), n_jobs=1)
    assert hungry.n_rows.tolist() == [10, 20, 40, 80, 160]
    assert (np.diff(hungry.held_out) > 0).all() and (hungry.training > hungry.held_out).all()
    assert "should help" in str(hungry)
    X, y = wave(600)
    assert "unlikely" in learning_curve(Ridge(), X, y, sizes=[200, 1], n_jobs=1).verdict
    assert "Nothing" in learning_curve(Ridge(), X, y[::-1], sizes=[200, 1], n_jobs=1).verdict
    labels = np.arange(600) % 60 == 0
    assert learning_curve(LINEAR, X, labels, sizes=[10], folds=2).metric == "accuracy"


X20, Y20 = wave(20)
RARE = np.array(["common"] * 18 + ["rare"] * 2)


@pytest.mark.parametrize(
    ("model", "y", "options", "cause"),
    [
        (SMALL, Y20, {"folds": 21}, "21 folds need at least 21 distinct rows, .* has 20"),
        (SMALL, Y20, {"folds": 3, "groups": [0, 1] * 10}, "at least 3 groups"),
        (SMALL, Y20, {"folds": 1}, "at least 2"),
        (SMALL, Y20, {"cv": 5}, "use `folds=5`"),
        (SMALL, Y20, {"cv": "kfold"}, "Did you mean 'k-fold'"),
        (SMALL, Y20, {"cv": "leave-one-out", "folds": 5}, "`folds=` goes only with"),
        (SMALL, Y20, {"leave_out": 20}, "nothing to train on"),
        (SMALL, Y20, {"time": "when"}, "no column 'when'"),
        (SMALL, Y20, {"time": ["soon", "late"] * 10}, "numbers or dates"),
        (SMALL, Y20, {"cv": "time", "groups": Y20 > 0}, "by group or by time"),
        (SMALL, Y20, {"cost_matrix": np.eye(2)}, "is for classes"),
        (SMALL, Y20[:19], {}, "X has 20 rows, and y has 19"),
        (SMALL, Y20 * np.nan, {}, "finite number"),
        (SMALL, Y20 * 1e200, {}, "Change its unit"),
        (LINEAR, Y20 < 99, {}, "only one class"),
        (GREEDY, Y20, {"cv": "rotating"}, "validation=auto"),
        (LINEAR, RARE, {"folds": 5}, "class 'rare' has only 2 distinct rows, too few to split"),
        (LINEAR, RARE, {"cv": "time"}, "on the class 'common' alone"),
        (LINEAR, RARE, {"cost_matrix": np.eye(3)}, "2 classes need"),
        (LINEAR, RARE, {"positive": "Rare"}, "the classes are 'common', 'rare'"),
        (LINEAR, Y20, {}, "look like quantities"),
        (nw.NetRegressor, Y20, {}, "the class NetRegressor itself"),
    ],
)
def test_bad_input_names_its_cause(model, y, options, cause):
    with pytest.raises(nw.NetwrightError, match=cause):
        cross_validate(model, X20, y, **options)


def test_a_log_is_not_left_out_row_by_row():
    with pytest.raises(nw.DataError, match="predicted from its neighbours"):
        cross_validate(SMALL, *noise("log", 0)[:2], cv="leave-one-out")


def test_a_failing_fold_ends_the_threads_of_the_others():
    started = threading.Event()

    def endless():
        started.set()
        for _ in range(60_000):
            stop_if_cancelled()
            time.sleep(0.001)
        outlived.append(True)

    def failing():
        started.wait()
        raise nw.DataError("a fault in one fold")

    outlived = []
    with pytest.raises(nw.DataError, match="one fold"):
        run_all([lambda: run_all([endless, endless], 2), failing], 2)
    assert not outlived
