"""A fitted model on new rows, and whether those resemble the old."""

import numpy as np
import polars as pl
import pytest

import netwright as nw
from netwright.evaluate import resemblance, score

QUICK = {"hidden": (6,), "trainer": "lm:epochs=30", "random_state": 0, "n_jobs": 1}


def resin(n_rows, seed):
    table = nw.data.example_table(n_rows, seed)
    return table.drop("strength"), table["strength"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.nw"
    nw.NetRegressor(**QUICK).fit(*resin(400, 0)).save(path)
    return nw.load(path)


def test_new_rows_are_scored_as_the_model_scores_them(model):
    (X, y), (X_train, y_train) = resin(500, 1), resin(400, 0)
    result = nw.evaluate(model, X[::-1, ::-1], y[::-1], X_train=X_train, y_train=y_train)
    assert result.scores.r2 == pytest.approx(model.score(X, y))
    assert result.learnt and result.resemblance.resembles and not result.overfitting.overfits
    assert result.coverage == pytest.approx(0.9, abs=0.08)
    assert "folds" in nw.evaluate(model, X, y, folds=2).method


def test_one_row_has_errors_and_no_verdict(model):
    result = score(model, *resin(1, 1))
    assert result.scores.r2 is None and result.scores.rmse > 0
    assert "cannot show" in str(result)


@pytest.mark.parametrize("decimals", [1, 15])
def test_memorised_noise_is_not_passed_off_as_learning(decimals):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 5)).round(decimals), rng.normal(size=120)
    greedy = nw.NetRegressor((20,), "tanh", "lm:epochs=60", validation=None, random_state=0)
    greedy.fit(X[:60], y[:60])
    seen = score(greedy, X[59::-1], y[59::-1])
    assert seen.scores.r2 > 0.9 and seen.learnt is None and "too good" in seen.verdict
    assert score(greedy, X, y, X_train=X[:60] if decimals == 1 else None).learnt is None
    unseen = score(greedy, X[60:], y[60:], X_train=X[:60], y_train=y[:60])
    assert unseen.learnt is False and unseen.overfitting.overfits


def test_training_rows_are_known_despite_repeats_and_a_wild_one():
    X, y = resin(100, 0)
    X, y = pl.concat([X, X[:20]]), pl.concat([y, y[:20]]).scatter(50, 9999)
    fitted = nw.NetRegressor(**QUICK).fit(X, y)
    assert fitted.wild_rows_.tolist() == [50]
    assert score(fitted, X, y).learnt is None


@pytest.mark.parametrize("n_rows", [1, 10, 100, 3000])
def test_rows_from_the_same_source_resemble_the_training_data(model, n_rows):
    for seed in range(1, 6):
        assert resemblance(model, resin(n_rows, seed)[0], resin(400, 0)[0]).differences == []


def test_heavy_tails_and_rare_values_raise_no_alarm():
    def draw(seed):
        rng = np.random.default_rng(seed)
        return np.column_stack(
            [rng.lognormal(0, 1.5, 300), rng.random(300) < 0.01, rng.random(300)]
        )

    fitted = nw.NetRegressor(**QUICK, validation=None).fit(draw(0), draw(0)[:, 2])
    assert all(resemblance(fitted, draw(seed)).resembles for seed in range(1, 15))


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (pl.col("temperature") * 1.8 + 32, "outside the training range"),
        (pl.col("temperature").clip(120), "standard deviations higher"),
        (pl.lit(65).alias("minutes"), "its spread is 0 times"),
        (pl.when(pl.col("minutes") > 60).then("humidity"), "are missing, against"),
        (pl.col("filler").replace("glass", "sand"), "of an unknown category"),
        (pl.col("filler").replace("glass", "chalk"), "categories have moved"),
    ],
)
def test_a_changed_column_is_named(model, change, finding):
    found = resemblance(model, resin(300, 1)[0].with_columns(change))
    assert not found.resembles and finding in str(found)
    assert [each.name for each in found.columns if each.differences] == [change.meta.output_name()]


def test_the_training_table_shows_what_summaries_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + rng.normal(0, 0.05, (600, 2))
    fitted = nw.NetRegressor(**QUICK, validation=None).fit(X, X[:, 0])
    for new, finding in (X * [1, -1], "far from every"), (np.sign(X), "another shape"):
        assert resemblance(fitted, new).resembles
        assert finding in str(resemblance(fitted, new, X))


def test_coarse_readings_that_meet_the_training_extremes_are_still_new():
    X = np.random.default_rng(0).integers(256, size=(1030, 400))
    fitted = nw.NetRegressor((), trainer="adam:epochs=1", validation=None, random_state=0)
    fitted.fit(X[30:], X[30:, 0])
    assert score(fitted, X[:30], X[:30, 0]).learnt is not None


def test_shares_of_a_constant_s_error_are_of_the_error_that_is_shown():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(0, 0.25, 400)
    model = nw.NetRegressor((), random_state=0).fit(X[:200], y[:200])
    result = nw.evaluate.score(model, X[200:], y[200:], X_train=X[:200], y_train=y[:200])
    share = np.sqrt(np.mean((model.predict(X[200:]) - y[200:]) ** 2)) / y[200:].std()
    assert f"its error is {share:.0%} of the best constant's (RMSE" in result.verdict
    assert list(result.overfitting.lines())[1].endswith(f"{share:.1%}")
