"""Codes for "missing": which numbers are codes, and which only look like them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.data.parsing import missing
from netwright.data.parsing.columns import describe, extract

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=300)
TAILED = np.round(RNG.lognormal(8.3, 0.9, 300)).clip(0, 41_000)


def codes_in(values, extra, role="quantity"):
    column = missing.Numbers("c", np.append(values, extra).astype(np.asarray(values).dtype), role)
    return missing.find([column], "auto")[0]


def small(**arguments):
    return nw.NetRegressor(hidden=3, trainer="lm:epochs=30", random_state=0, **arguments)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (2 + 1.4 * NORMAL, [-200]),
        (1100 + 200 * NORMAL, [-200]),
        (10 * NORMAL, [-99.9]),
        ((10 * NORMAL).astype(np.float32), [-99.9]),
        (TAILED, [-999]),
        (1000 + 10 * NORMAL, [-9999, 9999]),
        (RNG.uniform(0, 360, 300), [999.9]),
        (RNG.integers(1, 6, 300), [99]),
        (RNG.integers(18, 90, 300), [998, 999]),
        (RNG.integers(0, 2, 300), [-9999, -999]),
        (RNG.integers(-500, 500, 300), [-32768]),
        (NORMAL, [9.9e37]),
    ],
)
def test_a_repeated_isolated_code_is_found(values, codes):
    assert codes_in(values, codes * 7) == tuple(codes)


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        (500 + 100 * NORMAL, [50_000] * 9),  # A total loss.
        (500 + 100 * NORMAL, [-50_000] * 9),
        (1000 + NORMAL, [0] * 200),
        (np.append(TAILED, [0] * 900), [99_999] * 9),  # A cap on a long tail.
        ([-1, 0] * 20, [1] * 20),
        ([100, 200] * 20, [999] * 20),
        ([10, 20] * 20, [999] * 20),
        ([-999, 0] * 20, [999] * 20),
        ([20, 25] * 20, [-200] * 20),
        ([0] * 50, [9999] * 5),
        (np.arange(19, 140, 10).repeat(5), [999] * 5),  # Prices.
        (RNG.integers(0, 98, 300), [99] * 9),
        (100 * NORMAL.clip(-1.9), [-200] * 9),
        (NORMAL, [-999]),  # One wild cell is not a custom.
    ],
)
def test_real_values_are_left_alone(values, extra):
    assert codes_in(values, extra) == codes_in(values, extra, "input") == ()


def test_a_doubtful_value_is_a_code_in_an_input_and_a_question_in_a_target():
    assert codes_in(50 + NORMAL / 10, [-500] * 5, "input") == (-500,)
    with pytest.raises(nw.DataError, match=r"`missing=-500`.*`missing=none`"):
        codes_in(50 + NORMAL / 10, [-500] * 5)


def test_a_code_holds_in_other_columns_where_it_cannot_be_real():
    X = np.column_stack([NORMAL, 20 + NORMAL, 500 * NORMAL])
    X[:5, 0] = -999
    given = X.copy()
    schema, values, notes = describe(X)
    assert_array_equal(X, given)
    assert np.isnan(values).sum() == 5
    assert "-999 is read as missing in 5 cells of 'x0'" in notes[0]
    assert_array_equal(extract(schema, np.full((1, 3), -999.0)), [[np.nan, np.nan, -999]])


def test_the_argument_overrides_what_is_found():
    frame = pl.DataFrame({"a": np.append(NORMAL, [-999] * 3), "b": np.append(NORMAL, [7] * 3)})

    def found(given):
        return [column.missing for column in describe(frame, missing=given)[0].columns]

    assert found("none") == [(), ()]
    assert found([7]) == [(7,), (7,)]
    assert found({"b": 7}) == [(-999,), (7,)]
    assert found({"b": 7, ...: "none"}) == [(), (7,)]
    for wrong in "never", {"c": 1}, True:
        with pytest.raises(nw.DataError):
            found(wrong)


@pytest.fixture
def coded():
    rng = np.random.default_rng(1)
    clean = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    clean["y"] = clean.a + 0.1 * clean.b + 0.05 * rng.normal(size=200)
    clean.loc[::5, "y"] = clean.loc[1::20, "b"] = np.nan
    return clean, clean.fillna(-200)


def test_a_model_treats_codes_as_empty_cells_and_remembers_them(coded, tmp_path):
    clean, table = coded
    X, known = table[["a", "b"]], clean.dropna(subset="y")
    small().fit(X, table.y).save(tmp_path / "m.nw")
    model, plain = nw.load(tmp_path / "m.nw"), small().fit(known[["a", "b"]], known.y)
    assert_allclose(model.predict(X), plain.predict(clean[["a", "b"]]), atol=1e-6)
    assert "Skipped 40 rows without a target." in model.notes_
    expected = plain.score(known, known.y)
    assert expected > 0.99
    assert model.score(X, table.y) == pytest.approx(expected)
    assert nw.evaluate.score(model, X, table.y).scores.r2 == pytest.approx(expected)
    assert nw.evaluate.cross_validate(small(), X, table.y, folds=3).scores.rmse < 0.1
    assert "160 rows" in nw.report(model, X, table.y)._repr_html_()
    # One code alone would not be found again.
    model.set_params(warm_start=True).fit(X[1:6], table.y[1:6])
    assert model.predict(X).min() > -10


def test_a_streamed_fit_finds_codes_that_lie_beyond_its_first_rows(coded, tmp_path):
    clean, table = coded
    pl.DataFrame(pd.concat([clean.dropna()] * 150).to_dict("list")).write_parquet(
        tmp_path / "1.parquet"
    )
    pl.DataFrame(table.to_dict("list")).write_parquet(tmp_path / "2.parquet")
    model = small().fit(tmp_path, "y")
    assert model.schema_.target_missing == ((-200,),)
    assert model.schema_.columns[1].missing == (-200,)
    assert model.score(table, table.y) > 0.99


def test_a_code_is_no_class():
    y = np.where(np.arange(300) % 10, NORMAL > 0, -999)
    model = nw.NetClassifier(hidden=2, random_state=0).fit(NORMAL[:, None], y)
    assert model.classes_.tolist() == [0, 1]


def test_read_table_empties_the_codes_that_it_is_given(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1,5;-200\n-200,0;2\n-99,9;3\n")
    table = nw.data.read_table(tmp_path / "t.csv", missing=[-200, -99.9])
    assert table.rows() == [(1.5, None), (None, 2), (None, 3)]


def test_a_code_in_an_input_stops_identification():
    u, y = nw.data.tank(200, rng=0)
    u[50:60] = -999
    with pytest.raises(nw.DataError, match=r"row 50 .*-999 stands for a missing.*`missing=none`"):
        nw.identify(u, y)


def test_the_windows_of_a_log_keep_its_codes():
    log = np.where(np.arange(300) % 50, NORMAL, -999)
    cut = nw.data.cut_windows(pl.DataFrame({"s": log}), np.repeat(["a", "b"], 150), 4)
    assert cut.window.channels[0].missing == (-999,)
    assert np.nanmin(cut.X.to_numpy()) > -9
