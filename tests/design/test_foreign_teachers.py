"""Shrinking the fitted predictors of other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import netwright as nw

QUICK = {"max_weights": 80, "effort": 0.05}
pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


def noisy_table(n_rows, seed):
    """A third of the target's variance is noise. The index is not in order."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), rng.permutation(n_rows), ["heat", "dose"])
    X["oil"] = rng.choice(["olive", "palm", "rape"], n_rows)
    X["line"] = rng.choice([10, 20, 40], n_rows)
    y = np.sin(2 * X.heat) + 0.5 * X.dose + (X.oil == "palm") + rng.normal(0, 0.7, n_rows)
    X.loc[rng.random(n_rows) < 0.05, "dose"] = np.nan
    return X, y.rename("strength")


def encoded(last):
    """It raises an error for any label or line that it has not seen."""
    columns = (OneHotEncoder(), ["oil", "line"]), (SimpleImputer(), ["heat", "dose"])
    return make_pipeline(make_column_transformer(*columns), last)


(X, Y), (NEW_X, NEW_Y) = noisy_table(500, seed=0), noisy_table(4000, seed=1)


@pytest.fixture(scope="module")
def forest():
    """Its copies have no seed."""
    fitted = encoded(ExtraTreesRegressor(20, random_state=0)).fit(X, Y)
    return fitted.set_params(extratreesregressor__random_state=None)


def test_a_forest_that_knows_its_rows_by_heart_gets_an_honest_score(forest, tmp_path):
    assert forest.score(X, Y) > 0.999
    before, state = forest.predict(NEW_X), np.random.get_state()[1].copy()  # noqa: NPY002
    small = nw.design.shrink(forest, X[X.columns[::-1]].assign(extra=Y), Y, effort=0.1)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    np.testing.assert_array_equal(forest.predict(NEW_X), before)
    truth = small.score(NEW_X, NEW_Y)
    assert (
        truth > forest.score(NEW_X, NEW_Y) - 0.03 and "distilled from a Pipeline" in small.recipe_
    )
    assert small.validation_score_ == pytest.approx(truth, abs=0.07)
    assert small.score(X, Y) > small.validation_score_ + 0.1
    low, high = small.predict_interval(NEW_X, 0.9)
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) == pytest.approx(0.9, abs=0.04)
    assert nw.export.to_fixed_c(small, tmp_path).flash_bytes < 2048
    assert nw.export.to_fixed_c(small, tmp_path, interval=0.9).flash_bytes < 5000
    small.save(tmp_path / "small.nw")
    np.testing.assert_array_equal(nw.load(tmp_path / "small.nw").predict(X), small.predict(X))


class OnlyPredicts:
    def __init__(self, predict):
        self.predict = predict


class FitsNothing(BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.function(X)


@pytest.mark.parametrize("kind", ["frozen", "no fit", "idle fit"])
def test_a_model_that_cannot_forget_the_rows_is_scored_only_on_others(forest, kind):
    teacher = {
        "frozen": FrozenEstimator(forest),
        "no fit": OnlyPredicts(forest.predict),
        "idle fit": FitsNothing(lambda rows: forest.predict(rows)),
    }[kind]
    small = nw.design.shrink(teacher, X, Y, **QUICK)
    assert small.validation_score_ is None and "`X_val=`" in " ".join(small.notes_)
    assert small.score(NEW_X, NEW_Y) > 0.4
    small = nw.design.shrink(teacher, X, Y, **QUICK, X_val=NEW_X, y_val=NEW_Y)
    assert small.validation_score_ == pytest.approx(small.score(NEW_X, NEW_Y))


def grades(y):
    return np.array(["poor", "fair", "good"])[np.digitize(y, [-0.3, 0.9])]


@pytest.mark.parametrize("last", [RandomForestClassifier(20, random_state=0), RidgeClassifier()])
def test_a_classifier_keeps_its_labels_and_gets_calibrated_probabilities(last):
    teacher = encoded(last).fit(X, grades(Y))
    small = nw.design.shrink(teacher, X, grades(Y), **QUICK)
    accuracy = small.score(NEW_X, grades(NEW_Y))
    assert accuracy > teacher.score(NEW_X, grades(NEW_Y)) - 0.03
    assert small.validation_score_ == pytest.approx(accuracy, abs=0.06)
    assert log_loss(grades(NEW_Y), small.predict_proba(NEW_X)) < np.log(3) - 0.05


def test_a_frozen_part_is_not_taken_for_a_new_fit():
    inputs, labels = X[["heat"]], Y > 0
    frozen = FrozenEstimator(RandomForestClassifier(5, random_state=0).fit(inputs, labels))
    teacher = CalibratedClassifierCV(frozen).fit(inputs, labels)
    assert nw.design.shrink(teacher, inputs, labels, **QUICK).validation_score_ is None


def test_a_threshold_of_the_models_own_is_kept():
    inputs, labels = pl.from_pandas(X[["heat"]]), (X.heat + Y / 2 > 0).to_numpy()
    teacher = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(inputs, labels)
    small = nw.design.shrink(teacher, inputs, labels, **QUICK)
    assert np.mean(small.predict(inputs) == teacher.predict(inputs)) > 0.97


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_several_weighted_targets_in_any_table_and_an_unfitted_model(form):
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(200, 3)), np.arange(200) % 2
    targets = inputs @ [[1, 0], [2, 0], [0, 50]] + rng.normal(0, 0.01, (200, 2))
    spoilt = targets + 100 * (1 - weights[:, None])
    teacher = make_pipeline(SimpleImputer(), LinearRegression())
    small = nw.design.shrink(teacher, form(inputs), spoilt, 8, effort=0.1, sample_weight=weights)
    assert small.score(inputs, targets) > 0.999 and small.validation_score_ > 0.999


def test_what_does_not_match_the_model_is_named(forest):
    with pytest.raises(nw.NetwrightError, match="X lacks 'oil'"):
        nw.design.shrink(forest, X.drop(columns="oil"), Y)
    with pytest.raises(nw.NetwrightError, match=r"could not predict.*unknown categories"):
        nw.design.shrink(forest, X.assign(oil="nut"), Y)
    with pytest.raises(nw.NetwrightError, match="gives 1 numbers for a row, and y has 2"):
        nw.design.shrink(forest, X, np.c_[Y, Y], **QUICK)
    numbered = encoded(RidgeClassifier()).fit(X, np.digitize(Y, [-0.3, 0.9]))
    with pytest.raises(nw.NetwrightError, match="which y lacks"):
        nw.design.shrink(numbered, X, grades(Y), **QUICK)


@pytest.mark.parametrize("in_fit", [True, False])
def test_catboost_is_copied_in_silence_with_its_categories(in_fit, tmp_path, capfd):
    catboost = pytest.importorskip("catboost")
    categories = {"cat_features": ["oil", "line"]}
    own, of_fit = ({}, categories) if in_fit else (categories, {})
    teacher = catboost.CatBoostRegressor(60, train_dir=str(tmp_path), thread_count=1, **own)
    teacher.fit(X, Y, verbose=False, **of_fit)
    piped = make_pipeline(FunctionTransformer().fit(X), "passthrough", teacher)
    rows = X[X.columns[::-1]] if in_fit else X
    capfd.readouterr()
    small = nw.design.shrink(teacher if in_fit else piped, rows, Y, **QUICK)
    assert small.validation_score_ == pytest.approx(small.score(NEW_X, NEW_Y), abs=0.07)
    assert capfd.readouterr() == ("", "")
