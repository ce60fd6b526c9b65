import itertools
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.analysis.explain.background import summary_rows
from netwright.analysis.explain.shapley import Shapley
from netwright.core.models.profile import Profile

QUICK = {"hidden": (6,), "trainer": "lm:epochs=25", "random_state": 0, "n_jobs": 1}


def by_definition(function, row, background):
    """The mean gain over every order of the columns."""
    width, total = len(row), 0

    def worth(columns):
        return function(np.where(np.isin(range(width), columns), row, background)).mean(axis=0)

    sets = (s for size in range(width + 1) for s in itertools.combinations(range(width), size))
    worths = {frozenset(each): worth(each) for each in sets}
    for order in itertools.permutations(range(width)):
        path = np.array([worths[frozenset(order[:step])] for step in range(width + 1)])
        total = total + np.diff(path, axis=0)[np.argsort(order)]
    return total / math.factorial(width)


def tangled(x):
    first = np.sin(x[:, 0] * x[:, 1]) + x[:, 2] * np.tanh(x[:, 0] + x[:, 3]) + x[:, 1] + x[:, 4]
    return np.c_[first, np.maximum(x[:, :4].sum(axis=1), 0)]


@pytest.mark.parametrize(("n_rows", "tolerance"), [(1, 1e-12), (40, 1e-12), (600, 0.06)])
def test_values_are_shapleys(n_rows, tolerance):
    rng = np.random.default_rng(1)
    background, rows = rng.normal(size=(n_rows, 6)), rng.normal(size=(8, 6))
    explainer = Shapley(tangled, background, 76)
    values = explainer.values(rows)
    truth = np.array([by_definition(tangled, row, background) for row in rows])
    assert explainer.is_exact == (tolerance < 0.01)
    assert np.linalg.norm(values - truth) < tolerance * np.linalg.norm(truth)
    assert not values[:, 5].any()
    np.testing.assert_allclose(explainer.base + values.sum(axis=1), tangled(rows), atol=1e-12)


def test_separate_effects_are_exact_however_wide_and_sparse():
    rng = np.random.default_rng(2)
    table = rng.normal(size=(310, 90)) * (rng.random((310, 90)) < 0.3)
    effects = np.cos(table * np.arange(90))
    explainer = Shapley(lambda x: np.cos(x * np.arange(90)).sum(1)[:, None], table[:300], 4)
    expected = effects[300:] - effects[:300].mean(axis=0)
    np.testing.assert_allclose(explainer.values(table[300:])[..., 0], expected, atol=1e-10)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    hours, size = rng.integers(0, 24 * 200, n), rng.lognormal(size=n)
    kind = rng.choice(["a", "=b", "c"], n, p=[0.6, 0.3, 0.1])
    X = pl.DataFrame(
        {
            "when": np.datetime64("2024-01-01", "ms") + hours * 3_600_000,
            "size": size,
            "constant": np.ones(n),
            "kind": kind,
            "gappy": np.where(rng.random(n) < 0.25, np.nan, np.log(size) + rng.normal(size=n)),
        }
    )
    y = (
        2 * np.sin(hours * np.pi / 12)
        + (kind == "c")
        + np.log(size)
        + X["gappy"].is_nan().to_numpy()
    )
    return X, y + 0.1 * rng.normal(size=n)


@pytest.fixture(scope="module")
def model(table):
    return nw.NetRegressor(random_state=0, n_jobs=1, effort=0.1).fit(*table)


def test_a_raw_table_is_split_by_its_own_columns(model, table, tmp_path):
    X, _ = table
    assert model.model_.schema.columns[0].cycles
    found, predictions = nw.explain.contributions(model, X[:60]), model.predict(X)
    assert found.inputs == X.columns
    assert not found.values[:, 2].any()
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), predictions[:60], atol=1e-9)
    real = nw.explain.contributions(model, X[:60], background=X)
    assert real.base == pytest.approx(predictions.mean())
    assert np.linalg.norm(found.values - real.values) < 0.12 * np.linalg.norm(real.values)
    daily = 2 * np.sin(X["when"].dt.hour().to_numpy()[:60] * np.pi / 12)
    assert np.corrcoef(found.values[:, 0], daily)[0, 1] > 0.98

    model.save(tmp_path / "model.nw")
    alone = nw.explain.contributions(nw.load(tmp_path / "model.nw"), X[17:18, ::-1])
    assert np.array_equal(alone.values[0], found.values[17])
    assert alone.base == found.base


@pytest.mark.parametrize("case", ["targets", "classes", "votes", "rates", "totals"])
@pytest.mark.parametrize("n_background", [None, 5])
def test_every_kind_of_prediction_adds_up(table, case, n_background):
    X, y = table[0].drop("when")[:200], table[1][:200]
    days, given = np.arange(200) % 5 + 1.0, {}
    if case == "targets":
        model = nw.NetRegressor(**QUICK, n_members=2).fit(X, np.c_[y, 1e6 + y**2])
    elif case in ("classes", "votes"):
        how = {"trainer": "adam:epochs=5", "combine": "vote" if case == "votes" else "mean"}
        model = nw.NetClassifier(**QUICK | how, n_members=3).fit(X, np.digitize(y, [0, 2]))
    else:
        model = nw.NetRegressor(**QUICK | {"trainer": "adam:epochs=5"}, loss="poisson")
        model.fit(X, np.round(np.exp(y / 3) * days), exposure=days)
        given = {"exposure": days} if case == "totals" else {}
    predict = model.predict_proba if case in ("classes", "votes") else model.predict
    expected, background = predict(X, **given), n_background and X[:n_background]
    found = nw.explain.contributions(model, X, background=background, **given)
    assert found.values.shape == (200, 4, *expected.shape[1:])
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), expected, 1e-12, 1e-10)
    steps = found.waterfall(3)
    assert steps.levels()[-1] == pytest.approx(steps.prediction)
    assert steps.prediction in np.atleast_1d(expected[3])


@pytest.mark.parametrize("has_profile", [True, False])
def test_summaries_give_rows_like_the_training_table(model, table, has_profile):
    fitted = model.model_ if has_profile else replace(model.model_, profile=None)
    columns = [column.name for column in fitted.schema.columns]
    rows, X = dict(zip(columns, summary_rows(fitted, 1024).T, strict=True)), table[0]
    assert rows["size"].mean() == pytest.approx(X["size"].mean(), rel=0.05)
    assert np.isnan(rows["gappy"]).mean() == pytest.approx(X["gappy"].is_nan().mean(), abs=0.01)
    assert len(np.unique(np.rint(rows["when"] * 24) % 24)) == 24
    known = ~np.isnan(rows["gappy"])
    correlation = np.corrcoef(rows["size"][known], rows["gappy"][known])[0, 1]
    real = X.drop_nans().select(pl.corr("size", "gappy")).item()
    assert correlation == pytest.approx(real * has_profile, abs=0.1)


@pytest.mark.parametrize("n_rows", [5, 15, 131, 1000])
def test_a_profile_holds_no_cell(n_rows):
    values = np.random.default_rng(0).lognormal(size=(n_rows, 3)) * [1, 1e-200, 1e200]
    profile = Profile.of(values)
    assert not np.isin(profile.slices, values).any()
    np.testing.assert_allclose(profile.slices.mean(axis=1), values.mean(axis=0))


def test_a_steep_ripple_does_not_outrank_a_large_effect():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 3))
    y = X[:, 0] + 0.4 * np.sin(7 * X[:, 1])
    model = nw.NetRegressor((12,), "tanh", "lm", random_state=0, n_members=2).fit(X, y)
    by_slope, ranking = nw.explain.sensitivity(model, X), nw.explain.importance(model, X)
    assert by_slope.importance.argmax() == 1
    np.testing.assert_allclose(ranking.effects[0], [0.5, 0.4 * 2 / np.pi, 0], atol=0.03)
    np.testing.assert_allclose(ranking.member_importance - ranking.importance, 0, atol=0.05)
    assert nw.explain.importance(model, X[:1]).importance[:2].all()


def test_mistakes_are_named(model, table):
    X, _ = table
    for given, words in [
        ({"background": X.drop("kind")}, "kind"),
        ({"background": X[:0]}, "rows|sample"),
        ({"effort": 0}, "effort"),
        ({"exposure": 2}, "without `exposure=`"),
    ]:
        with pytest.raises(nw.NetwrightError, match=words):
            nw.explain.contributions(model, X[:2], **given)
    with pytest.raises(nw.NetwrightError, match="from 0 to 1"):
        nw.explain.contributions(model, X[:2]).waterfall(2)
