"""Studies with subjects, counts and gaps, fitted by default through the command line."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


def plane(n_rows=120):
    rng = np.random.default_rng(0)
    return rng, *rng.normal(size=(2, n_rows)).round(3)


def fit(run, options="", **columns):
    """The summary of a fit on these columns, and the table."""
    table = pl.DataFrame(columns).fill_nan(None)
    table.write_csv("data.csv")
    result = run(f"fit data.csv -t y -o model.nw --jobs 1 {options}", quick=False)
    assert result.status == 0, result.err
    return result.out, table


def assert_as_in_python(X, y, arguments=None, **rows):
    own = nw.NetRegressor(random_state=0, n_jobs=1, **arguments or {}).fit(X, y, **rows)
    saved = nw.load("model.nw")
    assert_array_equal(saved.predict(X), own.predict(X))
    assert saved.model_.notes == own.model_.notes
    return saved


def report_text(run):
    result = run("report model.nw data.csv -o page.html")
    assert result.status == 0, result.err
    page = re.sub("(?s)<script.*?</script>", "", Path("page.html").read_text("utf-8"))
    return html.unescape(
        re.sub("(<[^>]+>)+", "|", page[page.index("<h1") : page.index("</footer>")])
    )


def claims(run, options=""):
    rng, a, b = plane()
    years = rng.uniform(0.5, 6, len(a)).round(2)
    y = rng.poisson(years * np.exp(a / 2) / 2)
    assert len(set(y)) <= 20  # So few that it would take --task, but for the exposure.
    return fit(run, f"--exposure years {options}", a=a, years=years, b=b, y=y)


def stores(run, options="", effect=1.0):
    rng, price, noise = plane(160)
    store = rng.integers(5, 21, 160)
    y = (effect * np.sin(7.0 * store) + price + 0.05 * noise).round(3)
    return fit(run, options, store_id=store, price=price, y=y)


def test_an_exposure_gives_totals_where_the_file_has_it_and_rates_elsewhere(run):
    summary, table = claims(run)
    assert "a total over years" in summary
    model = assert_as_in_python(table.drop("y"), table["y"], exposure="years")
    totals = run("predict model.nw data.csv --interval 0.9")
    assert "total" in totals.err
    truth = model.predict(table) * table["years"].to_numpy()
    bounds = model.predict_interval(table, exposure="years")
    assert_allclose(totals.table.cast(float), np.column_stack([truth, *bounds]), rtol=1e-6)
    scores = json.loads(run("evaluate model.nw data.csv --json").out)["scores"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((table["y"].to_numpy() - truth) ** 2)))
    assert f"Typical error on training rows|{scores['rmse']:.4g}|" in report_text(run)

    table.drop("years").write_csv("bare.csv")
    rates = run("predict model.nw bare.csv")
    assert_allclose(rates.table["y"].cast(float), model.predict(table), rtol=1e-6)
    for result in rates, run("evaluate model.nw bare.csv"), run("report model.nw bare.csv"):
        assert result.status == 0
        assert "a rate" in result.err
    for line in "shrink model.nw bare.csv -o new.nw", "evaluate model.nw bare.csv --folds 3":
        assert "no such column" in run(line).err


def test_other_commands_keep_the_exposure(run):
    _, table = claims(run, "--report first.html --validation-data data.csv")
    rate = table["y"].sum() / table["years"].sum()
    for line in (
        "shrink model.nw data.csv --max-weights 12 --effort 0.2 -o new.nw",
        "fit data.csv -t y --from model.nw -o new.nw",
        "explain model.nw data.csv --select new.nw",
    ):
        result = run(line, quick=False)
        assert result.status == 0, result.err
        assert nw.load("new.nw").model_.exposure == "years"
        assert nw.load("new.nw").predict(table).mean() == pytest.approx(rate, rel=0.25)
    for line in "model.nw data.csv", "data.csv -t y --exposure years":
        assert json.loads(run(f"evaluate {line} --folds 3 --json").out)["scores"]["r2"] > 0.2


@pytest.mark.parametrize("cell", ["", "-1"])
def test_a_faulty_exposure_is_traced_to_its_row(run, cell):
    _, table = claims(run, "--hidden 0")
    table.with_columns(table["years"].cast(str).scatter(4, cell or None)).write_csv("bad.csv")
    for line in "predict model.nw bad.csv", "fit bad.csv -t y --exposure years -o new.nw":
        assert re.search("row 6.*years.*not below 0", run(line).err)
    assert "not also a target" in run("fit data.csv -t y --exposure y -o new.nw").err


def test_every_measured_cell_is_used_and_each_response_is_scored(run):
    rng, a, b = plane()
    is_odd = np.arange(len(a)) % 2
    y = np.where(is_odd, np.nan, a + rng.normal(0, 0.1, len(a)))
    z = np.where(is_odd, 100 * b + rng.normal(0, 50, len(a)), np.nan)
    summary, table = fit(run, "-t z", a=a, b=b, y=y, z=z)
    assert "120 rows" in summary
    assert_as_in_python(table["a", "b"], table["y", "z"])
    errors = dict(re.findall(r"(\w): typical error ([\d.]+), R²", summary))
    assert_allclose([float(errors["y"]), float(errors["z"])], [0.1, 50], rtol=0.3)
    text = report_text(run)
    assert f"|z|{errors['z']}|" in text
    assert not re.search(r"\bnan\b", text, re.IGNORECASE)
    assert "Error:" in run("export model.nw --to c-fixed -o c --data data.csv").out


def test_an_identifier_has_two_answers_each_given_once(run):
    summary, table = stores(run)
    assert_as_in_python(table.drop("y"), table["y"])
    new, known = json.loads(run("info model.nw --json").out)["scores"]
    assert new["rmse"][0] > 5 * known["rmse"][0]
    for text in summary, run("info model.nw").out:
        assert re.search(rf"Score +typical error {new['rmse'][0]:.4g}, R² .* for new 'store", text)
        assert text.count("further rows of known") == text.count(f"{known['rmse'][0]:.4g}") == 1
    text = report_text(run)
    assert (
        text.index(f"{new['rmse'][0]:.4g}")
        < text.index(f"{known['rmse'][0]:.4g}")
        < text.index("Warn")
    )


def test_an_identifier_that_is_no_input_is_not_needed_unless_the_user_made_it_one(run):
    summary, table = stores(run, effect=0)
    assert "Inputs  price\n" in summary
    table.drop("store_id").write_csv("bare.csv")
    assert run("predict model.nw bare.csv").table.equals(run("predict model.nw data.csv").table)
    assert run("evaluate model.nw bare.csv").status == 0
    assert "Inputs  store_id" in stores(run, "--categorical store_id", effect=0)[0]
    assert_as_in_python(table.drop("y"), table["y"], {"categorical": ["store_id"]})


def test_groups_and_dates_are_as_in_python(run):
    _, table = stores(run, "--group store_id")
    assert_as_in_python(table.select("price"), table["y"], groups=table["store_id"])
    _, a, b = plane()
    days = (np.datetime64("2020-01-01") + np.arange(len(a))).astype(str)
    summary, table = fit(run, a=a, when=days, y=a + np.arange(len(a)) / 50 + b / 5)
    assert "for later rows" in summary
    assert_as_in_python(table.drop("y"), table["y"])


def test_outliers_are_scored_too_or_kept_and_a_line_is_not_its_own_rival(run):
    _, a, b = plane()
    y = np.where(np.arange(len(a)) == 7, 900, a + b / 5)
    summary, _ = fit(run, a=a, y=y)
    assert "Model   a linear model" in summary
    for text in summary, report_text(run):
        assert text.count("the outliers counted too") == 1
        assert "linear model scores" not in text
    assert "outlier" not in fit(run, "--outliers keep", a=a, y=y)[0]


def test_a_quantile_has_d2_and_costs_come_first(run):
    _, a, b = plane()
    summary, _ = fit(run, "--loss quantile:0.9", a=a, y=a + b / 2)
    assert "quantile 0.9" in summary
    for text in summary, report_text(run):
        assert "D²" in text
        assert "R²" not in text
    summary, _ = fit(run, "--cost-matrix 0,5/1,0", a=a, y=np.where(a + b > 1, "bad", "good"))
    (answer,) = json.loads(run("info model.nw --json").out)["scores"]
    assert f"Score   cost {answer['cost']:.4g} a row, accuracy" in summary
    first_scores = rf"\|Cost a row out of sample\|{answer['cost']:.4g}\|[^|]*\|Accuracy out of"
    assert re.search(first_scores, report_text(run))


def test_a_file_from_before_typical_errors_has_its_score_alone(run):
    stored = Path(__file__).parents[1] / "models/stored/format-1-regressor.nw"
    assert re.search(r"Score +R² [\d.]+ out of sample", run(f"info '{stored}'").out)
    assert json.loads(run(f"info '{stored}' --json").out)["scores"][0]["rmse"] is None


def test_suggest_is_for_a_new_store_and_refuses_noise(run):
    stores(run)
    result = run("suggest model.nw data.csv --maximize y -n 1")
    assert result.table["store_id"].to_list() == ["(new)"]
    assert "for a new 'store_id'" in result.err
    _, a, b = plane()
    fit(run, a=a, y=b)
    result = run("suggest model.nw data.csv --maximize y")
    assert (result.status, result.out) == (1, "")
    assert "learnt nothing" in result.err
