import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize

import netwright as nw
from netwright.analysis.design.suggesting.formulas import FormulaParser
from netwright.fitting.projected_descent import Landscape

RNG = np.random.default_rng(0)
X = pl.DataFrame(
    {
        "a": RNG.uniform(0, 10, 600),
        "flow rate": RNG.uniform(100, 200, 600),
        "passes": RNG.integers(1, 9, 600),
        "kind": RNG.choice(["p", "q", "r"], 600),
    }
)


def truth(table):
    a, flow, passes = (np.asarray(table[name], float) for name in X.columns[:3])
    bonus = (np.asarray(table["kind"]) == "q") * 10
    gain = 50 - (a - 6) ** 2 - ((flow - 140) / 10) ** 2 - (passes - 4.8) ** 2 + bonus
    return pl.DataFrame({"gain": gain, "cost": 2 * a + passes})


@pytest.fixture(scope="module")
def model():
    return nw.NetRegressor((12,), trainer="lm:epochs=120", random_state=0).fit(X, truth(X))


def test_it_finds_the_peak_with_its_category_and_whole_number(model):
    table = nw.design.suggest(model, X, maximize="gain")
    best = table.row(0, named=True)
    assert (best["kind"], best["passes"], table["passes"].dtype) == ("q", 5, pl.Int64)
    assert (best["a"], best["flow rate"] / 10) == pytest.approx((6, 14), abs=0.15)
    assert table.height == 5 and table["gain"].is_sorted(descending=True)
    np.testing.assert_array_equal(model.predict(table), table["gain", "cost"])
    np.testing.assert_allclose(model.predict_interval(table)[0], table["gain_low", "cost_low"])
    points = np.column_stack(
        [table[n] / X[n].std() for n in X.columns[:3]] + [table["kind"] == "q"]
    )
    assert np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(5, 1)].min() > 0.49
    assert table.equals(nw.design.suggest(model, X, maximize="gain"))


def test_settings_have_no_more_digits_than_matter(model):
    best = nw.design.suggest(model, X, maximize="gain", constraints="a <= 4.5").row(0, named=True)
    assert best["a"] == 4.5 and best["flow rate"] == round(best["flow rate"], 1)


def test_fixed_inputs_bounds_and_constraints_all_hold_at_the_true_optimum(model):
    table = nw.design.suggest(
        model,
        X,
        maximize="gain",
        fixed={"passes": 3},
        bounds={"kind": ["p", "r"], "Flow Rate": (150, None)},
        constraints=["cost <= 13", "10 * a + flow rate = 210"],
    )
    assert set(table["kind"]) <= {"p", "r"} and set(table["passes"]) == {3}
    assert table["cost"].max() <= 13 and table["flow rate"].min() >= 150
    np.testing.assert_allclose(10 * table["a"] + table["flow rate"], 210, atol=1e-3)
    assert table["a"][0] == pytest.approx(5, abs=0.05)


def test_a_target_is_met_at_least_cost_or_else_approached(model):
    table = nw.design.suggest(model, X, minimize="cost", target={"gain": 45})
    np.testing.assert_allclose(table["gain"], 45, atol=1e-3)
    assert table["cost"][0] == pytest.approx(8 + 2 * (6 - (15 - 0.64) ** 0.5) - 4, abs=0.4)
    np.testing.assert_allclose(
        nw.design.suggest(model, X, target={"gain": 30})["gain"], 30, atol=0.01
    )
    assert nw.design.suggest(model, X, target={"gain": 99})["gain"][0] == pytest.approx(60, abs=0.5)


def test_a_formula_can_be_the_objective(model):
    table = nw.design.suggest(model, X.to_pandas(), maximize="gain - 4*a", n=2, whole=[])
    assert isinstance(table, pd.DataFrame)
    assert (table["a"][0], table["passes"][0]) == pytest.approx((4, 4.8), abs=0.15)
    np.testing.assert_allclose(table["gain - 4*a"], table["gain"] - 4 * table["a"])


@pytest.mark.parametrize("name", ["p_good", "good"])
def test_a_class_probability_can_be_raised_or_constrained(name):
    labels = np.where(truth(X)["gain"] > 45, "good", "poor")
    model = nw.NetClassifier((12,), trainer="lm:epochs=30", random_state=0).fit(X, labels)
    table = nw.design.suggest(model, X, maximize=name)
    assert truth(table)["gain"].min() > 45
    np.testing.assert_allclose(model.predict_proba(table), table["p_good", "p_poor"], atol=1e-9)
    frugal = nw.design.suggest(model, X, minimize="a", constraints="p_good >= 0.8")
    assert frugal["p_good"].min() >= 0.8 and frugal["a"][0] < 3.5


@pytest.mark.parametrize("whole", [False, True])
def test_a_mixture_keeps_its_total_unless_reach_lets_go(whole):
    parts = RNG.multinomial(100, RNG.dirichlet([3] * 5, 300)) * 1.0
    parts = parts if whole else parts * RNG.uniform(0.98, 1.02, (300, 1))
    model = nw.NetRegressor((), random_state=0).fit(parts, parts @ [3, 2, 1, 1, 0.5])
    totals = nw.design.suggest(model, parts, maximize="y")[:, :5].to_numpy().sum(axis=1)
    np.testing.assert_allclose(totals, 100, atol=0 if whole else 2.1)
    assert nw.design.suggest(model, parts, maximize="y", reach=np.inf)[0, :5].to_numpy().sum() > 110


def test_it_stays_out_of_a_hole_in_the_data():
    angles = RNG.uniform(0, 2 * np.pi, 400)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * RNG.uniform(2, 3, (400, 1))
    model = nw.NetRegressor((8,), random_state=0).fit(ring, (ring**2).sum(axis=1))
    table = nw.design.suggest(model, ring, minimize="y")
    assert np.hypot(table["x0"], table["x1"]).min() > 1.6
    assert table["distance"].max() < 0.25
    far = nw.design.suggest(model, ring, minimize="y", fixed={"x0": 5.0})
    assert far["x0"][0] == 5 and far["distance"][0] > 1


def test_gaps_dates_offsets_and_constant_columns_are_no_trouble():
    days = [
        datetime.date(2024, 1, 1) + datetime.timedelta(int(n)) for n in RNG.integers(0, 99, 600)
    ]
    table = X.with_columns(
        pl.when(pl.col("passes") > 1).then(pl.col("a") + 1e9).alias("a"),
        pl.when(pl.col("passes") < 8).then("kind").alias("kind"),
        day=pl.Series(days),
        same=1.5,
    )
    model = nw.NetRegressor((8,), random_state=0).fit(table, truth(X)["gain"])
    best = nw.design.suggest(model, table, maximize="gain", fixed={"day": "2024-02-01"}).row(
        0, named=True
    )
    assert best["a"] - 1e9 == pytest.approx(6, abs=0.5)
    assert (best["day"], best["same"], best["kind"]) == (datetime.datetime(2024, 2, 1), 1.5, "q")
    assert nw.design.suggest(model, table[:1], maximize="gain").height == 1


@pytest.mark.parametrize("seed", range(5))
def test_descent_agrees_with_slsqp_under_bounds_and_constraints(seed):
    rng = np.random.default_rng(seed)
    centre, normals = rng.normal(0, 2, 4), rng.normal(size=(2, 4))

    def measure(points, _):
        values = np.column_stack([((points - centre) ** 2).sum(axis=1), points @ normals.T])
        return values, np.array([[2 * (point - centre), *normals] for point in points])

    limits, box = np.array([[0.2, -np.inf], [0.2, 0.1]]), np.tile([[[-1.0]], [[1.0]]], (1, 1, 4))
    landscape = Landscape(measure, np.ones(4), limits, np.full(2, 1e8))
    rules = [
        {"type": "eq", "fun": lambda x: normals[0] @ x - 0.2},
        {"type": "ineq", "fun": lambda x: 0.1 - normals[1] @ x},
    ]
    expected = minimize(
        lambda x: ((x - centre) ** 2).sum(), np.zeros(4), bounds=[(-1, 1)] * 4, constraints=rules
    )
    np.testing.assert_allclose(
        landscape.descend(np.zeros((1, 4)), box, 100)[0], expected.x, atol=2e-3
    )


def test_formulas_have_exact_derivatives_and_take_awkward_names():
    formula = FormulaParser(["w/c (%)", "e", "2020"], {}).quantity(
        "-w/c (%) ^ 2 / (e - `2020`) + 1e-1*e + 2020"
    )
    value, slopes = formula(lambda at: ([3.0, 5.0, 1.0][at], np.eye(3)[at]))
    assert value == pytest.approx(-9 / 4 + 0.5 + 2020)
    np.testing.assert_allclose(slopes, [-6 / 4, 9 / 16 + 0.1, -9 / 16])
    assert FormulaParser(["a"], {}).quantity("+".join("a" * 900))(lambda _: (1.0, 1.0)) == (
        900,
        900,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"maximize": None}, "Give an objective"),
        ({"maximize": "gian"}, "Did you mean .gain"),
        ({"maximize": "kind"}, "holds categories"),
        ({"maximize": "a(1)"}, "Cannot read"),
        ({"maximize": "a ** a"}, "Cannot read"),
        ({"maximize": "3"}, "names no column"),
        ({"target": 3}, "the target is for"),
        ({"target": {"gain": "high"}}, "must be a number"),
        ({"fixed": {"kind": "z"}}, "one of"),
        ({"fixed": {"a": "much"}}, "takes a number"),
        ({"fixed": {"b": 1}}, "no column"),
        ({"fixed": ["a"]}, "must map"),
        ({"fixed": {"a": 1}, "bounds": {"a": (0, 2)}}, "both fixed and bounded"),
        ({"bounds": {"a": (3, 1)}}, "low end first"),
        ({"bounds": {"a": 3}}, "low, high"),
        ({"bounds": {"passes": (2.2, 2.8)}}, "whole numbers"),
        ({"constraints": "a + 1"}, "needs <="),
        ({"constraints": "a >= 11"}, "reach=2"),
        ({"n": 0}, "at least 1"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(nw.NetwrightError, match=message):
        nw.design.suggest(model, X, **{"maximize": "gain", **arguments})


def test_an_empty_table_is_refused(model):
    with pytest.raises(nw.NetwrightError, match="no rows"):
        nw.design.suggest(model, X.clear(), maximize="gain")
