import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc

import netwright as nw
from netwright.analysis.design.planning import posterior
from netwright.analysis.design.planning.acquisition import choose_batch
from netwright.analysis.design.planning.domain import find_mixtures
from netwright.core.errors import DataError, DataWarning, NetwrightError

plan = nw.design.plan
SETTINGS = ["a", "b", "c"]
BOX = dict.fromkeys(SETTINGS, (0, 1))


def hill(X):
    X = np.asarray(X[SETTINGS], float)
    return 100 * np.exp(-4 * ((X - [0.7, 0.25, 0.6]) ** 2).sum(axis=1))


def runs(n=12, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 3)), columns=SETTINGS)
    return X, pd.Series(hill(X) + noise * rng.standard_normal(n), name="yield")


def test_a_campaign_finds_the_top_of_a_hill_far_sooner_than_chance():
    for seed in range(2):
        X, y = runs(6, seed)
        for _ in range(4):
            new = plan(X, y, maximize="yield", bounds=BOX, rng=seed)[SETTINGS]
            X = pd.concat([X, new], ignore_index=True)
            y = pd.Series([*y, *hill(new)], name="yield")
        assert hill(X).max() > 96  # One random run in 230 is so good.


def test_a_batch_is_new_varied_rounded_and_explained():
    X, y = runs()
    table = plan(X, y, maximize="yield", n=6)
    assert list(table) == [*SETTINGS, "yield_predicted", "yield_low", "yield_high", "why"]
    settings, ranges = table[SETTINGS], X.max() - X.min()
    assert pdist(settings / ranges).min() >= 0.1 and cdist(settings, X).min() > 0.005
    assert (settings >= X.min()).all().all() and (settings <= X.max()).all().all()
    assert (
        ((settings == settings.round(3)) | (settings == X.min()) | (settings == X.max()))
        .all()
        .all()
    )
    assert (table["yield_low"] < table["yield_predicted"]).all()
    assert (table["yield_predicted"] < table["yield_high"]).all()
    assert table["why"].str.contains(r"\d+% likely to beat every run so far").all()
    assert table.equals(plan(X, y, maximize="yield", n=6))


def test_units_and_the_direction_do_not_matter():
    X, y = runs()
    pool = runs(200, 1)[0]
    usual = plan(X, y, maximize="yield", candidates=pool)["candidate"]
    far = plan(X * 1e6 - 3e7, y * 1e-9 + 1e-3, maximize="yield", candidates=pool * 1e6 - 3e7)
    assert list(far["candidate"]) == list(usual)
    turned = plan(X, -y, minimize="yield", candidates=pool)["candidate"]
    assert hill(pool.iloc[turned]).mean() > 1.5 * hill(pool).mean()


def test_intervals_cover_and_chances_come_true():
    covered, chances, beaten = [], [], []
    for seed in range(24):
        X, y = runs(15, seed, noise=5)
        table = plan(X, y, maximize="yield", candidates=runs(60, 100 + seed)[0], rng=seed)
        measured = hill(table) + 5 * np.random.default_rng(seed).standard_normal(4)
        covered += list(table["yield_low"].le(measured) & table["yield_high"].ge(measured))
        chances += list(table["why"].str.extract(r"(\d+)%")[0].astype(float) / 100)
        beaten += list(hill(table) > hill(X).max())
    assert 0.8 < np.mean(covered) < 0.99
    assert np.mean(chances) == pytest.approx(np.mean(beaten), abs=0.12)


def test_output_weights_follow_the_closed_form_of_bayesian_regression(monkeypatch):
    monkeypatch.setattr(posterior, "_DRAWS_EACH", 40_000)
    rng = np.random.default_rng(0)
    units, targets, noise = rng.standard_normal((5, 8)), rng.standard_normal(5), 0.3
    draws = posterior._fit_output_layer(units, targets, noise, rng).weights
    covariance = np.linalg.inv(units.T @ units / noise + np.eye(8))
    assert draws.mean(axis=1) == pytest.approx(covariance @ units.T @ targets / noise)
    assert np.cov(draws) == pytest.approx(covariance, abs=0.03)


def test_many_runs_give_the_true_noise():
    X, y = runs(600, noise=3)
    table = plan(X, y, maximize="yield", n=2)
    assert hill(table).max() > 97
    half_widths = (table["yield_high"] - table["yield_low"]) / 2
    assert half_widths[0] == pytest.approx(1.645 * 3, rel=0.45)


def test_the_batch_is_that_of_plain_greedy_search():
    rng = np.random.default_rng(0)
    gains = (
        (rng.standard_normal((300, posterior.N_DRAWS)) * rng.random((300, 1))).clip(0).astype("f")
    )
    expected, reached = [], 0
    for _ in range(10):
        expected.append(np.maximum(gains, reached).mean(axis=1).argmax())
        reached = np.maximum(reached, gains[expected[-1]])
    gaps = np.full(300, np.inf)
    chosen = choose_batch(gains, np.zeros(300), gaps, lambda _: gaps, 10, 0.1)
    assert chosen.tolist() == expected


def test_pending_runs_are_not_planned_again():
    X, y = runs()
    first = plan(X, y, maximize="yield")
    both = pd.concat([X.assign(**{"yield": y}), first], ignore_index=True)
    second = plan(both.drop(columns="yield"), both["yield"], maximize="yield")
    assert list(second) == list(first)
    assert cdist(first[SETTINGS], second[SETTINGS]).min() > 0.08


def test_candidates_may_bring_labels_that_no_run_has():
    effects = dict(zip("ABCDEFGHIJKL", np.linspace(0, 5, 12), strict=True))
    pool = pd.DataFrame([(k, t) for k in effects for t in (20, 40, 60)], columns=["ligand", "T"])
    done = pool.iloc[[0, 4, 8, 10, 12, 17]]
    y = (done["ligand"].map(effects) + done["T"] / 10).rename("y")
    table = plan(done, y, maximize="y", candidates=pool[["T", "ligand"]].set_axis(range(100, 136)))
    assert table[["ligand", "T"]].values.tolist() == pool.iloc[table["candidate"]].values.tolist()
    assert not set(table["candidate"]) & set(done.index) and table["T"][0] == 60
    assert set(table["ligand"]) - set(done["ligand"])
    with pytest.warns(DataWarning, match="Only 2 settings are left"):
        few = plan(done, y, maximize="y", candidates=pool, bounds={"ligand": ["A"]})
    assert sorted(few["candidate"]) == [1, 2]


def test_a_mixture_keeps_its_total_and_whole_numbers_stay_whole():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(100 * rng.dirichlet([1, 1, 1], 9), columns=SETTINGS).round(1)
    X = X.assign(
        layers=rng.integers(1, 9, 9), kiln=list("xyzxyzxyz"), heat=rng.uniform(500, 900, 9)
    )
    y = (X["a"] * X["b"] / 100 + X["layers"]).rename("y")
    with pytest.warns(DataWarning, match="'a', 'b', 'c' add up to 100"):
        table = plan(X, y, maximize="y", fixed={"heat": 640}, constraints="a <= 2 * c", n=8)
    assert table[SETTINGS].sum(axis=1).tolist() == pytest.approx([100] * 8, abs=1e-9)
    assert table["layers"].dtype == np.int64 and set(table["heat"]) == {640}
    assert (table["a"] <= 2 * table["c"] + 1e-9).all() and set(table["kiln"]) <= set("xyz")
    other = plan(X, y, maximize="y", constraints="a + b + c == 90")
    assert other[SETTINGS].sum(axis=1).tolist() == pytest.approx([90] * 4)


def test_no_mixture_is_found_among_free_settings():
    for seed in range(200):
        rows = np.random.default_rng(seed).random((6, 6))
        assert not find_mixtures(rows, np.arange(6))


def test_a_constraint_on_a_response_is_respected():
    X, y = runs(25)
    both = pd.DataFrame({"yield": y, "impurity": 10 * X["a"] + X["c"]})
    both.loc[:4, "impurity"] = np.nan
    table = plan(X, both, maximize="yield", constraints="impurity <= 4")
    assert (10 * table["a"] + table["c"]).max() < 4.4 and hill(table).max() > 50


def test_two_aims_spread_along_their_front_and_a_target_is_approached():
    X, y = runs(30)
    table = plan(X, y, maximize="yield", minimize="a", n=6)
    assert np.ptp(table["a"]) > 0.3 and table["why"].str.contains("extend the front").all()
    assert np.median(hill(table) / hill(table.assign(b=0.25, c=0.6))) > 0.8
    assert np.median(abs(hill(plan(X, y, target={"yield": 40})) - 40)) < 6


def test_pass_and_fail_are_planned_for_by_their_probability():
    X, y = runs(40)
    verdicts = pd.Series(np.where(y > 40, "pass", "fail"), name="result")
    verdicts[0] = None
    table = plan(X, verdicts, maximize="pass")
    assert table["p_pass_predicted"].between(0, 1).all() and np.median(hill(table)) > 40


def test_settings_that_span_decades_are_searched_by_ratios():
    X = pd.DataFrame({"rate": np.logspace(-6, 0, 7)})
    table = plan(X, -((np.log10(X["rate"]) + 4.5) ** 2).rename("y"), maximize="y", n=1)
    assert 1e-5 < table["rate"][0] < 1e-4


def test_what_is_no_setting_is_left_out():
    X, y = runs()
    log = X.assign(
        Run=range(1, 13),
        day=pd.date_range("2024-03-01", periods=12),
        label=[f"R{n}" for n in range(12)],
        remark=["spilt", "spilt", *[None] * 10],
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = plan(log, y, maximize="yield")
    assert table.equals(plan(X, y, maximize="yield")) and len(caught) == 4


@pytest.mark.parametrize("n_columns", [1, 2, 5, 12])
def test_a_first_design_is_more_even_than_a_random_one(n_columns):
    bounds = {f"x{at}": (0, 1) for at in range(n_columns)}
    design = plan(bounds=bounds, n=20).drop("why").to_numpy()
    random = np.random.default_rng(0).random((50, 20, n_columns))
    assert qmc.discrepancy(design) < 0.8 * np.median([qmc.discrepancy(each) for each in random])
    assert pdist(design).min() > np.quantile([pdist(each).min() for each in random], 0.9)


def test_a_first_design_keeps_to_constraints_and_balances_categories():
    bounds = {**BOX, "layers": (1, 4), "metal": ["Pd", "Ni", "Cu"]}
    rules = ["a + b + c == 1", "a >= 0.2"]
    table = plan(bounds=bounds, constraints=rules, whole="layers", fixed={"T": 25}, n=12)
    assert table[SETTINGS].sum_horizontal().to_list() == pytest.approx([1] * 12, abs=1e-12)
    assert table["a"].min() >= 0.2 and table["layers"].dtype == pl.Int64 and set(table["T"]) == {25}
    assert table["metal"].value_counts()["count"].min() >= 3 and table["layers"].n_unique() == 4
    assert (table[SETTINGS].min_horizontal() > 0.02).sum() >= 4


def test_too_few_runs_go_on_filling_the_space():
    X, y = runs(4)
    table = plan(X, y, maximize="yield", bounds=BOX)
    assert "yield_predicted" not in table and cdist(table[SETTINGS], X).min() > 0.2
    assert len(set(plan(candidates=runs(50)[0], n=5)["candidate"])) == 5


def test_a_response_that_never_varied_explores():
    X, y = runs()
    with pytest.warns(DataWarning, match="only explores"):
        table = plan(X, 0 * y, maximize="yield")
    assert np.isfinite(table.drop(columns="why")).all().all() and pdist(table[SETTINGS]).min() > 0.3


def test_arrays_are_planned_for_by_position():
    X, y = runs()
    table = plan(X.to_numpy(), y.to_numpy(), maximize="y", fixed={0: 0.5})
    assert table.columns[:4] == ["x0", "x1", "x2", "y_predicted"] and set(table["x0"]) == {0.5}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"maximize": None}, "Give an objective"),
        ({"maximize": "yeild"}, "Did you mean 'yield'"),
        ({"constraints": "a + b >= 5"}, r"meets 'a \+ b >= 5': the closest misses by 3"),
        ({"constraints": ["a >= b + 0.2", "b >= a"]}, "at once"),
        ({"candidates": runs()[0][["a", "c"]]}, "candidates lack 'b'"),
        ({"candidates": runs()[0]}, "has been run"),
        ({"candidates": runs(9, 1)[0], "fixed": {"a": 7}}, "No candidate is within"),
        ({"bounds": {"d": (0, 1)}}, "no column 'd'"),
        ({"y": None}, "needs the responses"),
        ({"y": runs()[1][:5]}, "inconsistent numbers"),
        ({"y": runs()[1].astype(object).where(lambda y: y.index != 3, "spilt")}, "'spilt'"),
        ({"y": runs()[1].where(lambda y: y.index != 3, np.inf)}, "infini"),
        ({"n": 5000}, "n must"),
        ({"X": None, "y": None}, "With no runs"),
        ({"X": None, "y": None, "bounds": {"a": (0, None)}}, "both of its bounds"),
    ],
)
def test_bad_input_is_named(given, message):
    X, y = runs()
    with pytest.raises((NetwrightError, DataError), match=message):
        plan(**{"X": X, "y": y, "maximize": "yield"} | given)


def test_one_failed_run_does_not_spoil_the_plan():
    X, y = runs(20)
    y[y.idxmin()] = -1e6
    table = plan(X, y, maximize="yield")
    assert hill(table).max() > 70 and table["yield_predicted"].between(0, 300).all()


def test_a_setting_that_divides_by_zero_is_not_chosen():
    X, y = runs()
    assert plan(X, y, maximize="yield / a", bounds=BOX)["a"].min() > 0


def test_runs_whose_parts_were_rounded_are_still_there_to_beat():
    X = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 25), columns=SETTINGS).round(2)
    X.loc[len(X)] = 0.33
    y = (X["a"] * X["b"] * X["c"]).rename("y")  # The last run is the best there is.
    table = plan(X, y, maximize="y", constraints="a + b + c == 1", candidates=X.round(1))
    assert not table["why"].str.startswith("Predicted to do well").any()
    thirds = pd.DataFrame([[0.333] * 3, [0.5] * 3], columns=SETTINGS)
    assert plan(candidates=thirds, constraints="a + b + c == 1", n=1)["candidate"][0] == 0
