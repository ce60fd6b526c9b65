"""Scores and intervals on ordinary studies, checked against fresh rows of each kind."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import PolynomialFeatures

import netwright as nw

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


def fit(X, y, seed=0, **given):
    return nw.NetRegressor(random_state=seed).fit(X, y, **given)


def coverage(model, X, y, **given):
    low, high = model.predict_interval(X, **given)
    return np.mean((low <= y) & (y <= high))


def scores(model):
    report = model.model_.report
    return {each.describes: each.score for each in (report.validation, *report.other_validations)}


def visits(rng, traits, levels, names, each):
    who = rng.permutation(np.repeat(np.arange(len(levels)), each))
    X = pd.DataFrame({"age": traits[who], "dose": rng.normal(size=len(who)), "who": names[who]})
    return X, X.dose + levels[who] + 0.2 * rng.normal(size=len(who))


@pytest.mark.parametrize(
    ("name", "as_text"), [("patient_id", False), ("Subject", True), ("storeID", True)]
)
def test_known_and_new_groups_each_get_their_score_and_interval(name, as_text, tmp_path):
    rng = np.random.default_rng(0)
    traits, levels = rng.normal(size=(2, 1060))
    names = np.char.add("p", np.arange(1060).astype(str)) if as_text else np.arange(1060) * 7

    def draw(which, each):
        X, y = visits(rng, traits[which], levels[which], names[which], each)
        return X.rename(columns={"who": name}), y

    fit(*draw(slice(60), 8)).save(tmp_path / "m.nw")
    model, known, new = nw.load(tmp_path / "m.nw"), draw(slice(60), 30), draw(slice(60, None), 2)
    cautious, hopeful = scores(model).values()
    assert model.validation_score_ == cautious == pytest.approx(model.score(*new), abs=0.15)
    assert hopeful == pytest.approx(model.score(*known), abs=0.02) and hopeful > 0.95
    assert 0.84 < coverage(model, *new) < 0.97 and 0.86 < coverage(model, *known) < 0.95
    assert np.ptp(model.predict_interval(known[0]), axis=0).mean() < 1
    assert any(f"For new '{name}' groups" in note for note in model.notes_)


def test_an_identifier_that_does_not_help_is_no_input_and_is_not_stored(tmp_path):
    rng = np.random.default_rng(0)
    names = np.char.add("secret", np.arange(40).astype(str))
    X, y = visits(rng, rng.normal(size=40), np.zeros(40), names, 8)
    model = fit(X.rename(columns={"who": "patient"}), y)
    model.save(tmp_path / "m.nw")
    assert b"secret" not in (tmp_path / "m.nw").read_bytes()
    assert model.score(X[["age", "dose"]], y) > 0.9
    kept = nw.NetRegressor(categorical=["patient"]).fit(X.rename(columns={"who": "patient"}), y)
    assert kept.schema_.columns[-1].name == "patient"


def test_a_classifier_knows_groups_from_new_ones():
    rng = np.random.default_rng(0)
    traits, levels = rng.normal(size=(2, 1050))
    names = np.arange(1050)
    (X, y), (X_new, y_new) = (
        visits(rng, traits[at], 2 * levels[at], names[at], each)
        for at, each in ((slice(50), 12), (slice(50, None), 2))
    )
    X, X_new = (each.rename(columns={"who": "animal"}) for each in (X, X_new))
    model = nw.NetClassifier(random_state=0).fit(X, y > 0)
    cautious, hopeful = scores(model).values()
    assert cautious == pytest.approx(model.score(X_new, y_new > 0), abs=0.1) and hopeful > 0.85


def test_given_groups_that_inputs_give_away_get_both_scores():
    rng = np.random.default_rng(0)
    X, y = visits(rng, np.zeros(24), 2 * rng.normal(size=24), np.arange(24), 15)
    X = X.assign(ward=[f"w{who}" for who in X.who])
    new, known = scores(fit(X[["ward", "dose"]], y, groups=X.who // 2)).items()
    assert new[0] == "new groups" and new[1] < 0.5 < known[1]


def test_groups_on_one_schedule_stay_apart_and_copies_of_a_group_do_not():
    rng = np.random.default_rng(0)
    animal, day = np.divmod(np.arange(300), 10)
    X, y = np.c_[day, animal % 3], 40 + day * (8 + rng.normal(size=30)[animal])
    assert "8 folds" in fit(X, y, groups=animal).validation_method_
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    twice = fit(np.tile(X, (2, 1)), np.tile(y, 2), groups=np.arange(400) // 2)
    assert twice.validation_score_ < 0.05


def test_a_replicated_design_is_scored_on_repeats_with_its_pure_error():
    rng, cell = np.random.default_rng(0), np.repeat(np.arange(6), 12)
    X = pd.DataFrame({"spray": np.array([*"abcdef"])[cell]})
    y = np.array([14, 15, 3, 5, 4, 17.0])[cell] + rng.normal(size=72)
    model = fit(X, y)
    press = cross_val_predict(LinearRegression(), np.eye(6)[cell], y, cv=LeaveOneOut())
    assert model.validation_score_ == pytest.approx(r2_score(y, press), abs=0.01)
    assert np.ptp(model.predict_interval(X), axis=0).mean() == pytest.approx(3.4, abs=0.5)
    pure_error = np.sqrt(y.reshape(6, 12).var(axis=1, ddof=1).mean())
    assert f"Replicates show a pure error of {pure_error:.3g}, and no lack of fit." in model.notes_


def test_a_line_through_a_curve_lacks_fit():
    dose = np.repeat(np.arange(6.0), 5)
    y = (dose - 2) ** 2 + np.random.default_rng(0).normal(0, 0.3, 30)
    model = nw.NetRegressor(hidden=(), random_state=0).fit(dose[:, None], y)
    assert any("lacks fit" in note for note in model.notes_)


def test_a_new_setting_of_a_design_gets_a_wider_interval():
    rng = np.random.default_rng(0)
    cells = np.array(list(itertools.product(range(4), repeat=2)), float)
    y = np.repeat(rng.normal(0, 5, 16), 5) + rng.normal(0, 0.3, 80)
    model = fit(np.repeat(cells, 5, axis=0), y)
    repeat, new = scores(model).values()
    assert model.validation_score_ == repeat > 0.9 and new < 0.3
    own, between = (np.ptp(model.predict_interval(x), axis=0).mean() for x in (cells, cells + 0.5))
    assert between > 4 * own


@pytest.mark.parametrize("copies", [1, 4])
def test_copies_of_a_design_are_no_replicates(copies):
    rng = np.random.default_rng(0)
    cells = np.array(list(itertools.product(range(3), repeat=3)), float)
    X, y = np.vstack([cells, cells[:3]]), rng.normal(size=30)
    # Scored on its own copies, this noise would get nearly 1.
    assert fit(np.tile(X, (copies, 1)), np.tile(y, copies)).validation_score_ < 0.25


def test_classes_in_a_replicated_design_are_scored_on_repeats():
    rng, cell = np.random.default_rng(0), np.repeat(np.arange(6), 25)
    survives = rng.random(150) < np.array([0.9, 0.1, 0.85, 0.15, 0.1, 0.9])[cell]
    X = pd.DataFrame({"treatment": np.array([*"abcdef"])[cell]})
    assert 0.8 < nw.NetClassifier(random_state=0).fit(X, survives).validation_score_ < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_composite_design_gets_the_statisticians_surface(seed):
    axes = 1.41 * np.vstack([np.eye(2), -np.eye(2)])
    coded = np.vstack([list(itertools.product((-1, 1), repeat=2)), axes, np.zeros((5, 2))])
    a, b = coded.T
    y = (
        80
        - 1.4 * (a - 0.4) ** 2
        - b**2
        + 0.5 * a * b
        + np.random.default_rng(seed).normal(0, 0.2, 13)
    )
    model, terms = (
        fit(coded * [5, 0.1] + [175, 2], y, seed),
        PolynomialFeatures(2).fit_transform(coded),
    )
    press = cross_val_predict(LinearRegression(), terms, y, cv=LeaveOneOut())
    assert model.recipe_ == "a quadratic surface"
    assert model.validation_score_ == pytest.approx(r2_score(y, press), abs=0.05)
    least_squares = LinearRegression().fit(terms, y).predict(terms)
    assert_allclose(model.predict(coded * [5, 0.1] + [175, 2]), least_squares, atol=0.15)


def test_errors_that_follow_each_other_get_blocks_and_a_sorted_table_does_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    drifting = 2 * X[:, 0] + lfilter([1], [1, -0.6], rng.normal(size=400))
    assert "blocks" in fit(X, drifting).validation_method_
    y = 2 * X[:, 0] + rng.normal(size=400)
    for order in np.argsort(y), np.argsort(X[:, 0]):
        assert "blocks" not in fit(X[order], y[order]).validation_method_


def test_a_date_is_judged_forwards_and_later_rows_get_wider_intervals():
    rng = np.random.default_rng(0)
    day, x = rng.permutation(700), rng.normal(size=700)
    X = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x})
    y, past = x + 2 * np.sin(day / 40) + 0.2 * rng.normal(size=700), day < 600
    model = fit(X[past], y[past])
    assert list(scores(model)) == ["later rows", "rows from the same period"]
    assert model.validation_score_ < 0.5 < 0.9 < scores(model)["rows from the same period"]
    assert coverage(model, X[~past], y[~past]) > 0.75
    assert np.ptp(model.predict_interval(X[past]), axis=0).mean() < 1


@pytest.mark.parametrize(("count", "scatter"), [(15, 0), (2, 0), (2, 500)])
def test_rare_values_that_repeat_or_are_explained_are_data(count, scatter):
    rng = np.random.default_rng(0)
    is_total, size = np.arange(600) % (600 // count) == 0, rng.normal(size=600)
    y = np.where(is_total, 50_000 + scatter * size, 1000 + 200 * size + rng.normal(0, 30, 600))
    model = fit(np.c_[is_total, size], y)
    assert not len(model.wild_rows_)
    assert count == 2 or model.predict([[1, 0]]) == pytest.approx(50_000, rel=0.02)


def test_an_outlier_is_scored_too_and_can_be_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = 10 + X[:, 0] + 0.1 * rng.normal(size=200)
    y[np.argmin(abs(X).sum(axis=1))] *= 10
    model = fit(X, y)
    with_it = model.model_.report.validation.score_with_outliers
    assert with_it == pytest.approx(model.score(X, y), abs=0.01) and model.validation_score_ > 0.98
    assert f"With the outliers counted too: R² {with_it:.3f}." in model.notes_
    assert not len(nw.NetRegressor(outliers="keep").fit(X, y).wild_rows_)


@pytest.mark.parametrize("seed", range(8))
def test_no_model_scores_below_the_linear_one(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3))
    model = fit(X, X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + 0.6 * rng.normal(size=40))
    assert model.validation_score_ >= model.linear_score_
    assert model.recipe_ != "a linear model" or model.validation_score_ == model.linear_score_


@pytest.mark.parametrize("kind", ["counts", "costs", "claims"])
def test_targets_with_a_floor_get_a_link_and_miss_on_both_sides(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    means = np.exp(1 + 0.6 * X[:, 0] + 0.3 * np.sin(2 * X[:, 1]))
    counts = rng.poisson(means).astype(float)
    y = {"counts": counts, "costs": means * rng.lognormal(size=6000), "claims": rng.gamma(counts)}[
        kind
    ]
    model = fit(X[:1500], y[:1500])
    low, high = model.predict_interval(X[1500:])
    assert model.predict(10 * X).min() >= 0 and model.predict(X).min() > 0 and low.min() >= 0
    assert 0.03 < np.mean(y[1500:] < low) < 0.07 and 0.03 < np.mean(y[1500:] > high) < 0.07
    assert model.predict(X[:1500]).mean() == pytest.approx(y[:1500].mean(), rel=0.01)


def test_a_quantity_that_merely_is_positive_goes_on_below_zero():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 20, (200, 1))
    assert fit(x, x[:, 0] + rng.uniform(-0.5, 0.5, 200)).predict([[-10]]) == pytest.approx(
        -10, abs=1
    )


def test_effects_that_add_up_are_not_forced_through_the_link():
    X = np.random.default_rng(0).exponential(size=(400, 2))
    model = fit(X, X @ [3, 1])
    assert model.predict([[12, 12], [-9, -9]]) == pytest.approx([48, 0], abs=0.5)


@pytest.mark.parametrize("by_name", [False, True])
def test_exposure_gives_rates_and_totals(by_name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "years": rng.uniform(0.05, 8, 4000)})
    rates = np.exp(0.5 * X.x)
    y = rng.poisson(rates * X.years)

    def given(rows):
        return (X[rows], "years") if by_name else (X[rows][["x"]], X.years[rows])

    (train, exposure), (test, later) = given(slice(1000)), given(slice(1000, None))
    model = fit(train, y[:1000], exposure=exposure)
    assert np.median(abs(model.predict(test) / rates[1000:] - 1)) < 0.04
    assert_array_equal(model.predict(test, later), model.predict(test) * X.years[1000:])
    assert 0.86 < coverage(model, test, y[1000:], exposure=later) < 0.94
    true_score = model.score(test, y[1000:], exposure=later)
    assert model.validation_score_ == pytest.approx(true_score, abs=0.06)


@pytest.mark.parametrize("level", [0.1, 0.9])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_quantile_lies_where_it_should_and_is_scored_as_one(level, is_skewed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = 0.7 * X[:, 0] + np.exp(0.3 * X[:, 1]) * 0.5 * rng.normal(size=6000)
    y = np.exp(y) if is_skewed else y
    model = nw.NetRegressor(loss=f"quantile:{level}", random_state=0).fit(X[:1200], y[:1200])
    predictions = model.predict(X[1200:])
    assert np.mean(y[1200:] < predictions) == pytest.approx(level, abs=0.03)
    true_score = d2_pinball_score(y[1200:], predictions, alpha=level)
    assert model.validation_score_ == pytest.approx(true_score, abs=0.08)


def test_every_measured_cell_counts_and_each_response_has_its_score():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 2))
    Y = np.c_[np.sin(3 * X[:, 0]), 100 * X[:, 1]] + rng.normal(size=(3000, 2)) * [0.1, 25]
    gaps = pd.DataFrame(np.where(np.arange(400)[:, None] % 2 == [0, 1], np.nan, Y[:400]))
    model = fit(X[:400], gaps)
    true_scores = r2_score(Y[400:], model.predict(X[400:]), multioutput="raw_values")
    assert_allclose(model.model_.report.validation.target_scores, true_scores, atol=0.08)
    assert true_scores[0] > 0.95 and 0.85 < coverage(model, X[400:], Y[400:]) < 0.95
    halves = [
        r2_score(Y[1 - at : 400 : 2, at], model.predict(X[1 - at : 400 : 2])[:, at])
        for at in (0, 1)
    ]
    assert model.score(X[:400], gaps) == pytest.approx(np.mean(halves))
    with pytest.raises(nw.DataError, match="empty in every row"):
        fit(X[:400], gaps.assign(third=np.nan))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_average_the_base_rate(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 4))
    risk = X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=2500) / 2
    y = np.searchsorted([1.8, 2.5, 3.2][: n_classes - 1], risk)
    model = nw.NetClassifier(random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.005)


def test_a_count_under_the_name_of_a_subject_stays_a_number():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"school": rng.binomial(20, 0.6, 400), "hospital": rng.poisson(0.8, 400)})
    model = fit(X, X.school - X.hospital + rng.normal(size=400))
    assert [column.kind for column in model.schema_.columns] == ["number", "number"]


def test_cases_before_controls_are_no_log():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = rng.poisson(np.exp(X[:, 0] - 1.5))
    order = np.argsort(y == 0, kind="stable")
    assert "blocks" not in fit(X[order], y[order]).validation_method_


def test_rounded_replicates_that_agree_count_and_pasted_rows_do_not():
    rng, cell = np.random.default_rng(0), np.repeat(np.arange(6), 12)[:, None]
    y = 20 + 3 * cell[:, 0] + rng.normal(0, 3, 72)
    assert "72 rows" in fit(cell, y.round()).validation_method_
    assert "72 rows" in fit(np.r_[cell, cell[:30]], np.r_[y, y[:30]].round(2)).validation_method_


def test_callbacks_watch_the_network_that_a_design_leaves():
    dose = np.repeat(np.arange(4.0), 6)[:, None]
    y = dose[:, 0] ** 2 + np.random.default_rng(0).normal(size=24)
    stopped = nw.NetRegressor(
        hidden=3, trainer="lm", callbacks=[lambda at: at.epoch >= 2], random_state=0
    )
    assert "(lm, 2 epochs)" in stopped.fit(dose, y).recipe_ and stopped.validation_score_ > 0.5


@pytest.mark.parametrize("kind", [nw.NetRegressor, nw.NetClassifier])
def test_a_wandering_level_is_held_where_it_was_last_seen(kind):
    rng = np.random.default_rng(0)
    day, x = rng.permutation(900), rng.normal(size=900)
    X = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x})
    y = x + 2 * np.sin(day / 30) + 0.2 * rng.normal(size=900)
    model = kind(random_state=0).fit(X, y if kind is nw.NetRegressor else y > 0)
    answer = model.predict if kind is nw.NetRegressor else lambda X: model.predict_proba(X)[:, 1]
    last, later = (answer(X.assign(date=X.date.max() + pd.Timedelta(n, "D"))) for n in (0, 200))
    assert any("holds the trend" in note for note in model.notes_)
    assert np.mean(abs(later - last)) < 0.5 * last.std()


def test_a_steady_trend_goes_on():
    rng = np.random.default_rng(0)
    day, x = rng.permutation(800), rng.normal(size=800)
    X = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x})
    y, past = day / 50 + np.sin(2 * x) + 0.1 * rng.normal(size=800), day < 700
    assert fit(X[past], y[past]).score(X[~past], y[~past]) > 0.85
