"""Forecasts carry their dates, and dates that are skipped are missing samples."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_up_series import seasonal
from numpy.testing import assert_allclose

import netwright as nw

Y = seasonal(72, (4,))[0].round(3)
INDEXES = {
    "month starts": pd.date_range("2015-01-01", periods=75, freq="MS"),
    "month ends": pd.date_range("2014-02-28", periods=75, freq="ME"),
    "quarters": pd.date_range("2000-01-01", periods=75, freq="QS"),
    "years": pd.date_range("1940-12-31", periods=75, freq="YE"),
    "weeks": pd.date_range("2020-01-05", periods=75, freq="W"),
    "working days": pd.bdate_range("2024-01-03", periods=75),
    "hours": pd.date_range("2024-03-28 03:00", periods=75, freq="h", tz="Europe/Prague"),
    "local days": pd.date_range("2024-02-01", periods=75, tz="Europe/Prague"),
    "tenths": pd.date_range("2024-01-01", periods=75, freq="100ms"),
    "periods": pd.period_range("2001Q1", periods=75, freq="Q"),
    "durations": pd.timedelta_range("0s", periods=75, freq="5min"),
    "numbered years": pd.Index(range(1900, 1975)),
}


@pytest.fixture(scope="module")
def plain():
    return nw.identify(None, Y).simulate(75, Y)[72:]


@pytest.mark.parametrize("name", INDEXES)
def test_a_pandas_index_goes_on(name, plain):
    y = pd.Series(Y, INDEXES[name][:72], name="sales")
    table = nw.identify(None, y).forecast(y, 3)
    assert list(table.index) == list(INDEXES[name][72:])
    assert list(table) == ["sales", "sales_low", "sales_high"]
    assert_allclose(table["sales"], plain)


def test_a_column_of_dates_goes_on(plain):
    days = pl.Series("day", INDEXES["weeks"].to_numpy()).cast(pl.Date)
    y = pl.DataFrame({"day": days[:72], "sales": Y})
    table = nw.identify(None, y).forecast(y, 3, coverage=None)
    assert table["day"].equals(days[72:]) and table.columns == ["day", "sales"]
    assert_allclose(table["sales"], plain)


@pytest.mark.parametrize(
    ("index", "written", "next_one"),
    [
        ("month starts", "%Y-%m", "2021-01"),
        ("month starts", "%b %Y", "2021-01"),
        ("month starts", "%Y%m", "202101"),
        ("month starts", "%d/%m/%Y", "2021-01-01"),
        ("month ends", "%Y-%m-%d", "2020-02-29"),
        ("periods", "%Y Q%q", "2019-Q1"),
        ("years", "%Y", "2012"),
        ("weeks", "%Y%m%d", "20210523"),
        ("working days", "%m/%d/%Y", "2024-04-12"),
        ("hours", "%Y-%m-%dT%H:%M:%S%z", "2024-03-31 02:00:00Z"),
        ("local days", "%Y-%m-%d %H:%M%z", "2024-04-13"),
        ("tenths", "%H:%M:%S.%f", "00:00:07.200"),
    ],
)
def test_a_file_s_times_go_on(index, written, next_one, plain, tmp_path, capfd):
    from netwright.cli.main import main

    path, model = str(tmp_path / "sales.csv"), str(tmp_path / "m.nw")
    pd.DataFrame({"date": INDEXES[index][:72].strftime(written), "sales": Y}).to_csv(
        path, index=False
    )
    assert main(["identify", path, "--output", "sales", "-o", model]) == 0
    capfd.readouterr()
    assert main(["simulate", model, path, "--forecast", "3", "--interval", "0.8"]) == 0
    table = pl.read_csv(capfd.readouterr().out.encode(), infer_schema=False)
    assert table.columns == ["date", "sales", "sales_low", "sales_high"]
    assert table["date"][0] == next_one
    assert_allclose(table["sales"].cast(float), plain, rtol=1e-6)


@pytest.mark.parametrize("name", ["month starts", "working days", "weeks"])
def test_skipped_dates_are_dropouts_in_python_and_on_the_command_line(name, tmp_path):
    from netwright.cli.main import main

    y = pd.Series(Y, INDEXES[name][:72].rename("date"), name="sales")
    y.iloc[[9, 30, 31, 32, 50]] = np.nan
    expected, model = nw.identify(None, y).forecast(y, 3), nw.identify(None, y.dropna())
    pd.testing.assert_frame_equal(model.forecast(y.dropna(), 3), expected)
    assert "skip 5 samples in 3 gaps" in model.notes_[0]
    with pytest.raises(nw.DataError, match="skip samples"):
        model.simulate(80, y.dropna())

    y.dropna().to_csv(path := tmp_path / "sales.csv")
    assert main(["identify", str(path), "--output", "sales", "-o", str(tmp_path / "m.nw")]) == 0
    loaded = nw.load(tmp_path / "m.nw")
    assert (loaded.notes_, loaded.sample_time_) == (model.notes_, model.sample_time_)
    pd.testing.assert_frame_equal(loaded.forecast(y, 3), expected)
