"""Evaluations ask the same question of a study as its fit does."""

import numpy as np
import pytest
import studies
from sklearn.linear_model import Ridge
from sklearn.metrics import d2_pinball_score, mean_pinball_loss, r2_score

import netwright as nw
from netwright import design, evaluate, explain


def regressor(hidden=(6,), **arguments):
    return nw.NetRegressor(hidden, random_state=0, **arguments)


def test_every_measured_cell_counts():
    X, y = studies.responses(300)
    y[:30, 1] = np.nan  # So that some rows are empty, and the targets differ in number.
    model, (X_new, y_new) = regressor().fit(X, y), studies.responses(301, seed=1)
    on_new = evaluate.score(model, X_new, y_new, X_train=X, y_train=y)
    by_folds = evaluate.cross_validate(model, X, y, folds=3)
    assert (on_new.n_rows, by_folds.n_rows) == (301, 285)
    assert 0.8 < on_new.coverage < 0.98
    for result in on_new, by_folds:
        known = ~np.isnan(result.truth)
        pairs = zip(result.truth.T, result.predictions.T, known.T, strict=True)
        expected = [r2_score(truth[at], guess[at]) for truth, guess, at in pairs]
        assert [each.r2 for each in result.scores.by_target] == pytest.approx(expected)
        assert result.overfitting.errors.held_out == pytest.approx(1 - np.mean(expected))
        assert result.learnt and "nan" not in str(result)
    assert evaluate.regression_scores(y_new, model.predict(X_new)) == on_new.scores


def test_folds_that_lack_a_response():
    X, y = studies.responses(24)
    result = evaluate.cross_validate(regressor(()), X, y, cv="leave-one-out")
    assert np.isfinite([*result.mean.values(), *result.spread.values()]).all()


@pytest.mark.parametrize("model", [regressor(), Ridge()])
def test_an_identifier_makes_the_folds(model):
    X, y = studies.patients(40)
    for fold in evaluate.split(model, X, y, folds=4):
        assert not set(X.patient_id[fold.train]) & set(X.patient_id[fold.test])
    result = evaluate.cross_validate(model, X, y, folds=4)
    assert result.scores.r2 < 0.1 and not result.learnt
    assert "'patient_id' groups" in result.method


@pytest.mark.parametrize("copies", [1, 3])
def test_a_replicated_design_is_scored_by_its_runs(copies):
    X, y = studies.cells(6)
    rows = np.tile(np.arange(len(y)), copies)
    X, y = X.iloc[rows], y[rows]
    model = regressor("auto").fit(X, y)
    result = evaluate.cross_validate(model, X, y, folds=6)
    assert result.scores.r2 == pytest.approx(model.validation_score_, abs=0.01)
    assert "a repeat of the design's own settings" in result.notes[0]
    for fold in evaluate.split(model, X, y, folds=6):
        assert not set(y[fold.train]) & set(y[fold.test])  # A copy is no replicate.


def test_totals_are_scored_with_their_exposure():
    (X, y), (X_new, y_new) = studies.claims(400), studies.claims(2000, seed=1)
    model = regressor().fit(X, y, exposure="years")
    result = evaluate.score(model, X_new, y_new, X_train=X, y_train=y)
    assert result.scores.r2 == pytest.approx(r2_score(y_new, model.predict(X_new) * X_new.years))
    assert 0.85 < result.coverage < 0.97
    by_name = evaluate.cross_validate(model, X, y, folds=3, rivals=True)
    by_value = evaluate.cross_validate(regressor(), X[["a", "b"]], y, exposure=X.years, folds=3)
    for each in by_name, by_value:
        assert each.scores.r2 == pytest.approx(result.scores.r2, abs=0.06)
    with pytest.raises(ValueError, match="needs each row's exposure"):
        evaluate.score(model, X_new[["a", "b"]], y_new)
    with pytest.raises(ValueError, match="Ridge takes no `exposure=`"):
        evaluate.cross_validate(Ridge(), X, y, exposure="years")


def test_too_few_rows_for_intervals_give_no_coverage():
    model = regressor(()).fit(*studies.counts(20))
    assert evaluate.score(model, *studies.counts(50, seed=1)).coverage is None


def test_a_quantile_is_judged_as_one():
    (X, y), (X_new, y_new) = studies.counts(500), studies.counts(2000, seed=1)
    model = regressor(loss="quantile:0.9").fit(X, y)
    result, guesses = evaluate.score(model, X_new, y_new), model.predict(X_new)
    assert result.scores.r2 is None and result.learnt and "R²" not in str(result)
    assert result.scores.d2 == pytest.approx(d2_pinball_score(y_new, guesses, alpha=0.9))
    assert result.scores.pinball == pytest.approx(mean_pinball_loss(y_new, guesses, alpha=0.9))
    assert result.scores.below == pytest.approx(np.mean(y_new <= guesses))
    by_folds = evaluate.cross_validate(model, X, y, folds=3, rivals=True)
    assert by_folds.scores.d2 == pytest.approx(result.scores.d2, abs=0.1)
    assert evaluate.learning_curve(model, X, y, sizes=[0.5, 1], folds=2).metric == "d2"


@pytest.mark.parametrize("tool", [design.select_inputs, explain.train_on_significant])
@pytest.mark.parametrize(
    ("study", "exposure"),
    [(studies.counts, None), (studies.claims, "years"), (studies.responses, None)],
)
def test_refitting_tools_keep_the_kind_of_model(tool, study, exposure):
    (X, y), test = study(600), study(2000, seed=1)
    model = regressor("auto").fit(X, y, exposure=exposure)
    new = tool(model, X, y, **{"share": 0.8} if tool is explain.train_on_significant else {})
    assert new.model_.non_negative == model.model_.non_negative
    assert new.model_.exposure == exposure
    assert new.score(*test, exposure=exposure) > model.score(*test, exposure=exposure) - 0.1


def test_selecting_inputs_keeps_the_groups():
    X, y = studies.patients(40)
    new = design.select_inputs(regressor(), X, y)
    assert new.model_.group_column == "patient_id" and new.validation_score_ < 0.1
