"""The automatic recipe, with its defaults, on tables that mislead simpler ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw


def curved(n_rows, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, noise, n_rows)


def fit(X, y, seed=0, **more):
    return nw.NetRegressor(random_state=seed).fit(X, y, **more)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def coverage(model, X, y):
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def clean():
    return fit(*curved(300, 0))


def test_a_clean_table_is_learnt_and_scored_fairly(clean):
    X, y = curved(3000, 1)
    assert rmse(clean, X, y) < 0.14
    assert clean.validation_score_ == pytest.approx(clean.score(X, y), abs=0.01)
    assert clean.linear_score_ < 0.2
    assert 0.87 < coverage(clean, X, y) < 0.98  # The ensemble beats the members that were scored.
    assert not clean.notes_
    assert "networks of 3-" in clean.recipe_


@pytest.mark.parametrize(
    ("column", "value"), [("y", 9999), ("y", -1e30), ("y", 9), (0, 9999), (2, -1e300), (1, 12)]
)
def test_one_wild_value_is_named_and_does_no_harm(clean, column, value):
    X, y = curved(300, 0)
    (y if column == "y" else X[:, column])[17] = value
    model = fit(X, y)
    assert model.wild_rows_.tolist() == [17]
    assert "17" in model.notes_[0]
    assert rmse(model, *curved(3000, 1)) < 1.1 * rmse(clean, *curved(3000, 1))


@pytest.mark.parametrize("share_of_claims", [1, 0.15])
def test_a_heavy_tail_is_kept_and_its_mean_unbiased(share_of_claims):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = np.exp(0.7 * X[:, 0] + rng.normal(0, 1.4, 1500)) * (rng.random(1500) < share_of_claims)
    model = fit(X, y)
    assert not len(model.wild_rows_)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_straight_line_keeps_its_slope_beyond_the_data(noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (200, 2))
    model = fit(X, 3 * X[:, 0] - X[:, 1] + rng.normal(0, noise, 200))
    near, far = model.predict([[1, 0.5], [2, 0.5]])
    assert far - near == pytest.approx(3, rel=0.1)
    assert model.recipe_ == "a linear model"
    assert "linear model" in model.notes_[0]


def test_an_offset_changes_nothing(clean):
    X, y = curved(300, 0)
    new, _ = curved(500, 1)
    moved = fit(X + 1e9, y + 1e9)
    # The offset rounds the rows, and training magnifies that to a small part of the noise.
    assert_allclose(moved.predict(new + 1e9) - 1e9, clean.predict(new), atol=0.04)


def test_order_and_threads_change_nothing(clean):
    X, y = curved(300, 0)
    for order in np.argsort(y), np.argsort(X[:, 0]):
        model = nw.NetRegressor(random_state=0, n_jobs=1).fit(X[order], y[order])
        assert_array_equal(model.predict(X), clean.predict(X))


def test_nothing_is_learnt_from_noise():
    reported, true = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        n_rows = rng.integers(30, 100)
        model = fit(rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows), seed)
        reported.append(model.validation_score_)
        true.append(model.score(rng.normal(size=(999, 5)), rng.normal(size=999)))
        assert (model.recipe_ == "a constant") == ("Nothing was learnt" in "".join(model.notes_))
    assert np.mean(reported) <= 0.02
    assert np.mean(true) > -0.1


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_replicates_flatter_neither_score_nor_intervals(jitter):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)).repeat(4, axis=0), rng.normal(size=100).repeat(4)
    model = fit(X, y + rng.normal(0, jitter, 400))
    assert model.validation_score_ < 0.1
    assert coverage(model, rng.normal(size=(999, 4)), rng.normal(size=999)) > 0.8


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(400) % 40)
    X = rng.normal(size=(40, 4))[groups] + rng.normal(0, 0.02, (400, 4))
    y = rng.normal(size=40)[groups]
    assert fit(X, y).validation_score_ > 0.9
    grouped = fit(X, y, groups=[f"batch {number}" for number in groups])
    assert grouped.validation_score_ < 0.2
    assert "groups" in grouped.validation_method_


def test_a_drifting_log_is_held_out_in_blocks():
    walks = np.random.default_rng(0).normal(size=(600, 5)).cumsum(axis=0)
    model = fit(walks[:, :4], walks[:, 4])
    assert "blocks" in model.validation_method_
    assert model.validation_score_ < 0.5
    told = nw.NetRegressor(ordered=False, random_state=0).fit(walks[:, :4], walks[:, 4])
    assert told.validation_score_ > 0.8
    widths = [np.diff(each.predict_interval(walks[:, :4]), axis=0).mean() for each in (model, told)]
    assert widths[0] > 2 * widths[1]


def test_walks_that_trend_together_by_chance_teach_nothing():
    for seed in 0, 2, 7:
        walks = np.random.default_rng(seed).normal(size=(500, 5)).cumsum(axis=0)
        model = fit(walks[:, :4], walks[:, 4])
        assert model.validation_score_ < 0
        assert model.recipe_ == "a constant"


def test_a_real_relation_in_a_log_is_learnt_despite_drifting_errors():
    walks = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=0)
    model = fit(walks[:, :2], 2 * walks[:, 0] - walks[:, 1] + 0.2 * walks[:, 2])
    assert "blocks" in model.validation_method_
    assert model.validation_score_ > 0.8


@pytest.mark.parametrize("hidden", ["auto", (5,)])
def test_two_groups_are_enough(hidden):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = nw.NetRegressor(hidden, random_state=0).fit(X, X[:, 0] ** 2, groups=np.arange(200) % 2)
    assert model.validation_score_ > 0.9


@pytest.mark.parametrize("scale", [1e-200, 1e300])
def test_the_score_does_not_depend_on_the_targets_units(clean, scale):
    X, y = curved(300, 0)
    assert fit(X, y * scale).validation_score_ == pytest.approx(clean.validation_score_, abs=2e-3)


def test_intervals_follow_the_local_error():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (6000, 2))
    y = X[:, 0] + rng.normal(size=6000) * (0.05 + X[:, 1])
    model = fit(X[:1500], y[:1500])
    for part in X[1500:, 1] < 0.3, X[1500:, 1] > 0.7:
        assert 0.84 < coverage(model, X[1500:][part], y[1500:][part]) < 0.97
    low, high = model.predict_interval([[0.5, 0.1], [0.5, 0.9]])
    assert (high - low)[1] > 3 * (high - low)[0]


@pytest.mark.parametrize("n_common", [1, 2])
def test_a_class_too_rare_to_hold_out_is_learnt_but_unscored(n_common):
    rng = np.random.default_rng(0)
    labels = np.array([*(np.arange(200) % n_common), 2, 2, 2])
    centres = np.array([[0, 0], [4, 0], [2, 6]])
    model = nw.NetClassifier(random_state=0).fit(
        centres[labels] + rng.normal(0, 0.6, (203, 2)), labels
    )
    assert model.predict(centres[[0, 2]]).tolist() == [0, 2]
    assert any("unscored: '2'" in note for note in model.notes_)


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    truth = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1] - X[:, 2]))
    model = nw.NetClassifier(random_state=0).fit(X[:1000], rng.random(1000) < truth[:1000])
    stated = model.predict_proba(X[1000:])[:, 1]
    for fifth in np.array_split(np.argsort(stated), 5):
        assert stated[fifth].mean() == pytest.approx(truth[1000:][fifth].mean(), abs=0.06)


@pytest.mark.parametrize("repeats", [1, 25])
def test_a_truth_table_is_learnt(repeats):
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (repeats, 1)), np.tile([0, 1, 1, 0], repeats)
    assert_array_equal(nw.NetClassifier(random_state=0).fit(X, y).predict(X), y)


def test_the_levels_of_a_lone_factor_are_learnt():
    rng = np.random.default_rng(0)
    levels, means = rng.integers(4, size=200), np.array([5.0, -1, 2, 9])
    frame = pd.DataFrame({"alloy": np.array(list("abcd"))[levels]})
    model = fit(frame, means[levels] + rng.normal(0, 0.5, 200))
    assert_allclose(model.predict(pd.DataFrame({"alloy": list("abcd")})), means, atol=0.25)


def test_any_finite_input_gives_a_finite_prediction(clean):
    X = np.array([[1e308, -1e308, 0], [np.nan, np.nan, np.nan], [1e-320, 1e30, -1e30]])
    assert np.isfinite([clean.predict(X), *clean.predict_interval(X)]).all()
    assert clean.outside_range(X).tolist() == [True, False, True]
