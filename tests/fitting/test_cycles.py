"""Dates give the hour, weekday and season where the target follows them, and nowhere else."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from c_programs import Program
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import netwright as nw
from netwright.cli.main import main
from netwright.data.parsing.columns import extract
from netwright.engine.objectives.losses import SQUARED
from netwright.fitting.cycles import _chi_squared_tail, find_cycles
from netwright.fitting.dataset import Dataset
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")
QUICK = {"hidden": (16,), "trainer": "lm:epochs=30", "random_state": 0, "n_jobs": 1}


def shop(start="2021-01-01", n_days=1100, seed=0):
    """Busy at weekends and in summer."""
    rng, dates = np.random.default_rng(seed), pd.date_range(start, periods=n_days)
    X = pd.DataFrame({"price": rng.normal(size=n_days), "day": dates})
    truth = (
        2.0 * (dates.day_of_week >= 5)
        - np.cos(dates.day_of_year / 365.25 * 2 * np.pi)
        - X.price / 2
    )
    return X, truth.to_numpy() + rng.normal(0, 0.2, n_days)


def traffic(start="2023-01-01", n_days=330, zone="America/New_York", seed=0):
    """Busy from 8 to 10 by the local clocks."""
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(0, 24 * n_days, 1500), unit="h")
    times = (pd.Timestamp(start, tz="UTC") + hours).tz_convert(zone)
    X = pd.DataFrame({"time": times, "road": rng.choice(["a", "b"], 1500)})
    return X, 3.0 * times.hour.isin([8, 9]) + (X.road == "a") + rng.normal(0, 0.1, 1500)


def cycles_of(model):
    return [name for column in model.schema_.columns for name, _ in column.cycles]


@pytest.fixture(scope="module")
def daily():
    return nw.NetRegressor(random_state=0, n_jobs=1).fit(*shop())


@pytest.fixture(scope="module")
def hourly():
    return nw.NetRegressor(**QUICK).fit(*traffic())


def test_later_years_get_their_weekdays_and_seasons(daily):
    assert cycles_of(daily) == ["weekday", "season"]
    assert "'day' also gives the weekday and the season, which the target follows." in daily.notes_
    true_score = daily.score(*shop("2024-01-06", 400, seed=1))
    assert true_score > 0.93 and abs(daily.validation_score_ - true_score) < 0.04
    assert daily.score(*shop("2027-03-01", 400, seed=1)) > 0.8


def test_classes_follow_the_weekday():
    X, _ = shop(n_days=300)
    model = nw.NetClassifier(hidden=(8,), random_state=0).fit(X, X.day.dt.day_of_week == 2)
    later = shop("2021-11-01", 60)[0]
    assert model.score(later, later.day.dt.day_of_week == 2) == 1


def test_a_wandering_level_is_held_while_the_weekdays_go_on():
    X, _ = shop(n_days=420)
    rng, weekend = np.random.default_rng(0), 3.0 * (X.day.dt.day_of_week >= 5)
    level = np.interp(
        np.arange(420), [0, 190, 215, 255, 285, 325, 355, 400, 420], [0, 0, 2, 2, 0, 0, 2, 2, 1]
    )
    model = nw.NetRegressor(random_state=0, n_jobs=1).fit(
        X, weekend + level + rng.normal(0, 0.2, 420)
    )
    assert any("holds the trend" in note for note in model.notes_)
    later = shop("2022-05-01", 200)[0]
    errors = model.predict(later) - 3.0 * (later.day.dt.day_of_week >= 5) - level[-1]
    assert np.sqrt(np.mean(errors**2)) < 0.5


@pytest.mark.parametrize("kind", ["white", "walk", "another period", "repeated days", "explained"])
def test_chance_and_other_inputs_give_no_cycle(kind):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(20):
        days, other, y = 19_000 + np.arange(900.0), *rng.normal(size=(2, 900))
        if kind == "walk":
            y += rng.normal(size=900).cumsum()
        elif kind == "another period":
            y += 5 * np.sin(days / rng.choice([27, 31, 50, 66]))
        elif kind == "repeated days":
            days, y = rng.choice(days, 30).repeat(30), 0.3 * y + rng.normal(size=30).repeat(30)
        elif kind == "explained":
            other = 1.0 * (days % 7 < 2)
            y += 2 * other
        data = Dataset(np.c_[days, other], np.zeros(2, np.intp), y[:, None], np.ones(900))
        n_found += any(find_cycles(data, [0]))
    assert n_found <= 1


@pytest.mark.parametrize("freedom", [1, 2, 6, 12])
def test_the_tail_is_near_that_of_scipy(freedom):
    assert _chi_squared_tail(chi2.isf(1e-3, freedom), freedom) == pytest.approx(1e-3, rel=0.25)


def test_a_date_without_cycles_gives_the_model_of_its_count_of_days():
    X, _ = shop(n_days=800)
    y = X.price + np.random.default_rng(1).normal(0, 0.2, 800)
    days = X.assign(day=(X.day - pd.Timestamp(0)).dt.days.astype(float))
    dated, counted = (nw.NetRegressor(**QUICK).fit(each, y) for each in (X, days))
    assert_array_equal(dated.predict(X), counted.predict(days))


def test_a_monotone_date_gets_none():
    assert not cycles_of(nw.NetRegressor(**QUICK, monotone={"day": 1}).fit(*shop()))
    assert cycles_of(nw.NetRegressor(**QUICK, monotone={"price": -1}).fit(*shop()))


def test_the_hour_is_local_in_summer_and_winter(hourly):
    assert (
        cycles_of(hourly) == ["hour"] and hourly.score(*traffic("2023-12-01", 200, seed=1)) > 0.95
    )


def test_one_moment_gets_one_answer_however_it_is_written(hourly):
    X = traffic("2024-01-01", seed=1)[0][:200]
    tokyo = X.assign(time=X.time.dt.tz_convert("Asia/Tokyo"))
    forms = [
        tokyo,
        pl.from_pandas(tokyo),
        tokyo.assign(time=tokyo.time.astype(str)),
        X.assign(time=X.time.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
        X.assign(time=X.time.dt.tz_localize(None)),
        X.assign(time=X.time.dt.strftime("%d %b %Y %H:%M")),
        X.assign(time=X.time.astype(object)),
    ]
    for form in forms:
        assert_allclose(hourly.predict(form), hourly.predict(X), atol=1e-4)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.parquet --stream yes"])
def test_files_show_their_zone_too(name, tmp_path, monkeypatch, hourly):
    monkeypatch.chdir(tmp_path)
    X, y = traffic()
    X.assign(y=y).to_csv("rows.csv", index=False)
    X.assign(y=y).to_parquet("rows.parquet")
    assert main(f"fit {name} -t y -o m.nw --hidden 16 --trainer lm:epochs=30".split()) == 0
    model, later = nw.load("m.nw"), traffic("2024-06-01", 20, seed=1)
    assert model.schema_.columns[0].zone == "America/New_York"
    assert model.score(*later) > 0.9
    later[0].to_csv("later.csv", index=False)
    read = nw.data.read_table("later.csv")
    assert_allclose(model.predict(read), model.predict(later[0]), atol=1e-4)


def test_saved_and_further_trained_models_keep_them(daily, tmp_path):
    daily.save(tmp_path / "m.nw")
    model, (X, y) = nw.load(tmp_path / "m.nw"), shop("2024-01-06", 200, seed=1)
    X.loc[3, "day"] = None
    assert_array_equal(model.predict(X), daily.predict(X))
    assert model.partial_fit(X, y).score(X, y) > 0.9


def test_derivatives_go_through_the_waves(hourly):
    X, step = traffic(seed=1)[0][:40], pd.Timedelta(seconds=30)
    ahead, behind = (hourly.predict(X.assign(time=X.time + each)) for each in (step, -step))
    slopes = nw.explain.derivatives(hourly, X)
    assert slopes.shape == (40, 1, 2)
    assert_allclose(slopes[:, 0, 0], (ahead - behind) * 1440, rtol=0.02, atol=0.05)


def test_explanations_are_by_the_users_column(daily, hourly, tmp_path):
    X, y = shop()
    ranking = nw.explain.sensitivity(daily, X)
    assert ranking.ranking == ["day", "price"] and ranking.importance[1] < 3
    curves = nw.explain.response_curves(daily, X)
    assert list(curves) == ["price", "day"]
    weekday, season = curves["day"].cycles.values()
    assert weekday.points[5] == "Saturday" and season.points[6] == "Jul"
    assert_allclose(weekday.mean[:, 0] - weekday.mean[0], [0, 0, 0, 0, 0, 2, 2], atol=0.15)
    assert season.mean[6] - season.mean[0] == pytest.approx(1.93, abs=0.2)
    assert np.ptp(curves["day"].mean) < 2.4  # The weekdays are averaged out.
    hour = nw.explain.response_curves(hourly, traffic()[0])["time"].cycles["hour"]
    assert np.flatnonzero(hour.mean[:, 0] > 2).tolist() == [8, 9]
    nw.report(daily, X, y).save(tmp_path / "report.html")
    assert "day: weekday" in (tmp_path / "report.html").read_text("utf-8")


def test_suggest_finds_a_summer_weekend(daily):
    best = nw.design.suggest(daily, shop()[0], maximize="y", fixed={"price": 0}, n=1)
    day = best["day"][0]
    assert day.day_of_week >= 5 and day.month in (6, 7) and day == day.normalize()


def test_a_shrunk_model_keeps_them(daily):
    student = nw.design.shrink(daily, *shop(), max_weights=80, effort=0.1, rng=0)
    assert student.score(*shop("2024-01-06", 100, seed=1)) > 0.9


@pytest.mark.parametrize("name", ["daily", "hourly"])
def test_exports_work_out_the_waves_for_later_dates(name, request, tmp_path):
    model, is_daily = request.getfixturevalue(name), name == "daily"
    X = shop("2023-09-01", 300)[0] if is_daily else traffic("2023-10-01", 90)[0]
    values = extract(model.schema_, X)
    values[5, int(is_daily)] = np.nan
    expected = model.graph_.outputs(values)
    quantized = nw.export.quantize(model)
    rows = values - [port.offset for port in quantized.exported.inputs]

    for precision in "single", "double":
        nw.export.to_c(model, tmp_path, precision=precision)
        assert_allclose(Program(tmp_path).run(rows)[0], expected, atol=2e-3)
    nw.export.to_fixed_c(model, tmp_path)
    program, whole = Program(tmp_path), quantized.whole(rows).astype(np.int32)
    assert_allclose(program.run(rows)[0], expected, atol=0.06)
    assert_array_equal(program.run(whole)[0], quantized.predict_q(whole))

    runtime = pytest.importorskip("onnxruntime")
    nw.export.to_onnx(model, tmp_path)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    given = [rows.astype(np.float32)] if is_daily else [rows[:, :1].astype(np.float32), X.road]
    feed = {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), given, strict=True)}
    assert_allclose(session.run(None, feed)[0], expected, atol=2e-3)


def test_parquet_files_in_several_zones_are_read_in_utc(tmp_path):
    X = traffic()[0][:10]
    X.to_parquet(tmp_path / "1.parquet")
    X.assign(time=X.time.dt.tz_convert("Europe/Paris")).to_parquet(tmp_path / "2.parquet")
    times = nw.data.read_table(tmp_path)["time"]
    assert times.dtype.time_zone == "UTC" and times[:10].equals(times[10:])


def test_waves_come_before_categories_that_are_looked_up():
    values = np.c_[[0, 1, np.nan], [19_000.25, 19_003.5, np.nan]]
    data = Dataset(
        values, np.array([2, 0]), np.ones((3, 1)), np.ones(3), cycles=[(), [("hour", 1)]]
    )
    rows = np.arange(3)
    encoding = Preprocessor.learn(data, rows, Settings(SQUARED)).encoding
    dense, indexed = (encoding.encode(values, rows, float, by_index=each) for each in (False, True))
    assert_allclose(dense[:, 1:3], [[0, 1], [-1, 0], [0, 0]], atol=1e-9)
    assert_array_equal(indexed[:, :3], dense[:, :3])
    assert indexed[:, 3:].tolist() == [[-1, -1, 3], [-1, -1, 4], [0, 1, 2]]
