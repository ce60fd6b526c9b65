"""What columns are taken to mean, in training and afterwards."""

import datetime as dt
import json
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from netwright import DataError, ModelFileError
from netwright.core.models.schema import UNSEEN, Column, Schema
from netwright.data.limits import MAX_CATEGORIES
from netwright.data.parsing.columns import describe, extract

NAN = np.nan


def learn(cells, name="c", **options):
    """The column (None if it is left out), its values and the notes, beside a plain column."""
    frame = pl.DataFrame({name: cells, "x": np.linspace(0, 1, len(cells))})
    schema, values, notes = describe(frame, **options)
    return (schema.columns[0] if len(schema.columns) == 2 else None), values[:, 0], " ".join(notes)


def read(column, cells):
    return extract(Schema(("c",), (column,), True), pl.DataFrame({"c": cells}))[:, 0]


def days(*moment):
    return dt.datetime(*moment, tzinfo=dt.UTC).timestamp() / 86_400


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_array_passes_through_whole(dtype):
    X = np.array([[0, NAN, 1], [1, NAN, 1]], dtype)
    schema, values, notes = describe(X)
    assert values is X
    assert extract(schema, X) is X
    assert (len(schema.columns), schema.named, notes) == (3, False, [])


def test_arrays_need_no_polars_and_pandas_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
from netwright.data.parsing.columns import describe, extract
extract(describe([[1, 2]])[0], [[3, 4]])
assert "polars" not in sys.modules
import pandas as pd
frame = pd.DataFrame({"s": ["a", "b", None] * 2, "i": pd.array([1, None, 3] * 2, dtype="Int64")})
print(describe(frame.assign(c=frame.s.astype("category")))[1][:3].tolist())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[[0.0, 1.0, 0.0], [1.0, nan, 1.0], [nan, 3.0, nan]]\n", result.stderr


def test_a_numeric_frame_is_copied_once():
    frame = pd.DataFrame(np.ones((20_000, 20))).rename(columns=str)
    describe(frame.head())
    tracemalloc.start()
    values = describe(frame)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * values.nbytes


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_every_type_of_frame_column(convert):
    frame = pd.DataFrame(
        {
            "large": [1e9 + 0.25, 1e9, NAN, 1e9],
            "nullable": pd.array([1, None, 3, 4], dtype="Int64"),
            "flag": pd.array([True, None, False, True]),
            "money": [Decimal("1.5"), None, Decimal(2), Decimal(3)],
            "coded": pd.Categorical(["7", "9", None, "7"]),
            "label": ["b", "a", "a", None],
            "digits": ["1", " 2.5", "n/a", None],
            "zoned": pd.to_datetime(["2024-01-01 01:00", None] * 2).tz_localize("CET"),
            "day": [dt.date(1970, 1, 3), None] * 2,
            "lasted": pd.to_timedelta([1, 2, None, 4], unit="min"),
        }
    )
    schema, values, _ = describe(convert(frame))
    expected = [
        [1e9 + 0.25, 1e9, NAN, 1e9],
        [1, NAN, 3, 4],
        [1, NAN, 0, 1],
        [1.5, NAN, 2, 3],
        [0, UNSEEN, NAN, 0],
        [UNSEEN, 0, 0, NAN],
        [1, 2.5, NAN, NAN],
        [days(2024, 1, 1) + 1 / 24, NAN] * 2,  # CET changes its clocks, so the time is local.
        [2, NAN] * 2,
        [60, 120, NAN, 240],
    ]
    assert_array_equal(values.T, expected)
    assert values.flags.c_contiguous
    assert_array_equal(extract(schema, convert(frame.iloc[:, ::-1].assign(extra=[[]] * 4))), values)
    assert_array_equal(extract(schema, frame.to_numpy()), values)


@pytest.mark.parametrize("library", [pd, pl])
def test_only_frames_of_float32_stay_float32(library):
    single = np.ones(3, np.float32)
    assert describe(library.DataFrame({"a": single, "b": single}))[1].dtype == np.float32
    mixed = describe(library.DataFrame({"a": single, "b": [2**30 + 1] * 3}))[1]
    assert mixed[0, 1] == 2**30 + 1


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "2D array"),
        (np.ones((0, 2)), ValueError, "0 sample"),
        (np.ones((2, 2), complex), ValueError, "Complex"),
        (scipy.sparse.eye(2, format="csr"), TypeError, "[Ss]parse"),
        (np.array([[{}, 1], [2, 3]]), TypeError, "argument must be a string.* number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), DataError, "duplicate name 'a'"),
        (pd.DataFrame({"a": []}), DataError, "no rows"),
        (pd.DataFrame({"a": [1, np.inf]}), DataError, "row 1 .*column 'a': infinity"),
        (pl.DataFrame({"a": [[1], [2]]}), DataError, "holds lists"),
        (pl.DataFrame({"a": ["p", "q", "r"]}), DataError, "no input column.*identifiers"),
    ],
)
def test_unusable_inputs_are_refused(X, error, message):
    with pytest.raises(error, match=message) as caught:
        describe(X)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_columns_are_matched_by_name_or_else_by_position():
    schema = describe(pl.DataFrame({"t": [1], "T": [2], "flow_rate": [3], "z": [4]}), ignore="z")[0]
    assert extract(schema, pl.DataFrame({"Flow Rate ": 3, "T": 2, "t": 1})).tolist() == [[1, 2, 3]]
    assert extract(schema, np.array([[1.0, 2, 3, 4]])).tolist() == [[1, 2, 3]]
    with pytest.raises(DataError, match="no column 't'"):
        extract(schema, pl.DataFrame({"T": 2, "flow_rate": 3}))
    with pytest.raises(DataError, match="Did you mean 'flowrat'"):
        extract(schema, pl.DataFrame({"t": 1, "T": 2, "flowrat": 3}))
    with pytest.raises(DataError, match=r"X has 3 features, but \w+ is expecting 4"):
        extract(schema, np.ones((1, 3)))


@pytest.mark.parametrize("seed", range(30))
def test_numbers_with_stray_text_never_become_categories(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(10, 400)
    numbers = rng.normal(0, 10 ** rng.uniform(0, 4), n_rows).round(rng.integers(3))
    cells = [f"{number:g}" for number in numbers]
    strays = rng.integers(n_rows, size=rng.integers(1, 2 + n_rows // 10))
    for position in strays:
        cells[position] = str(rng.choice(["#REF!", "<0.5", "approx 3", "1.2.3", "4O", "7 kg"]))
    with pytest.raises(DataError, match=f"row {strays.min()} .*is not a number"):
        learn(cells)


@pytest.mark.parametrize("seed", range(15))
def test_typing_ignores_row_order_and_training_rows_read_back_the_same(seed):
    rng = np.random.default_rng(seed)
    pools = [
        ["Steel", "steel", " Steel", "Brass", "n/a", "None", "tin", "zinc"],
        ["1", "2.5", "-3", "NA", ""],
        ["01/02/2024", "13/02/2024", "2024-03-01", "?"],
        [f"part {i}" for i in range(500)],
        ["AA", "Aa", "aa", "NA", "-"],
        ["A", "a", "NA", "Na", "n/a", "07", "7", "7.0", "b", "c", "d", "e"],
    ]
    n_rows = rng.integers(100, 300)
    shares = [rng.dirichlet(np.full(len(pool), 2)) for pool in pools]
    frame = pl.DataFrame(
        [rng.choice(pool, n_rows, p=p) for pool, p in zip(pools, shares, strict=True)]
    )
    schema, values, notes = describe(frame)
    order = rng.permutation(n_rows)
    shuffled = describe(frame[order])
    assert (shuffled[0], shuffled[2]) == (schema, notes)
    assert_array_equal(shuffled[1], values[order])
    assert (values[:, schema.categorical] == UNSEEN).sum(axis=0).max() < 5  # Too few for a pool.
    stored = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    for row in order[:10]:
        assert_array_equal(extract(stored, frame[int(row)])[0], values[row])


@pytest.mark.parametrize(
    ("counts", "categories"),
    [
        ({"Steel": 30, "steel": 1, " Steel ": 2, "STEEL": 9, "Brass": 9}, ("Brass", "Steel")),
        ({"O'Neil": 9, "O’Neil": 1, "Ｌｅｅ": 1, "Lee": 9}, ("Lee", "O'Neil")),
        ({"M": 30, "m": 1, "F": 30}, ("F", "M")),
        ({"Yes": 9, "yes": 8, "No": 9, "no": 8}, ("No", "Yes")),
        ({"caf\u00e9": 9, "cafe\u0301": 9, "tea": 9}, ("café", "tea")),
        ({"AA": 90, "Aa": 9, "aa": 2}, ("AA", "Aa", "aa")),
        ({"Co": 20, "CO": 20, "Ni": 20}, ("CO", "Co", "Ni")),
        ({"None": 9, "zinc": 30, "n/a": 3, "?": 2, "": 2, "NULL": 1}, ("None", "zinc")),
        ({"NA": 3, "EU": 30, "APAC": 30}, ("APAC", "EU", "NA")),
        ({"NA": 3, "red": 30, "blue": 30}, ("blue", "red")),
        ({"Na": 9, "K": 30, "NA": 1}, ("K", "Na")),
        ({"+": 9, "-": 9}, ("+", "-")),
        ({"2": 9, "3": 9, "4": 9, "5more": 9}, ("2", "3", "4", "5more")),
        ({"1st": 9, "2nd": 9}, ("1st", "2nd")),
        ({"<0.5": 9, "0.5-1.5": 9, ">1.5": 9}, ("0.5-1.5", "<0.5", ">1.5")),
        ({"007": 9, "012": 9}, ("007", "012")),
    ],
)
def test_which_spellings_are_categories(counts, categories):
    column, values, _ = learn([label for label, n in counts.items() for _ in range(n)])
    assert column.categories == categories
    assert set(values[~np.isnan(values)]) == set(range(len(categories)))


def test_rare_categories_share_a_code_with_new_ones():
    column, _, notes = learn(["a", "b"] * 50 + [*"pqrst"])
    assert "5 rare categories are pooled" in notes
    assert_array_equal(
        read(column, ["b", "p", "q", "z", " A", "n/a", None]), [1, 2, 2, 2, 0, NAN, NAN]
    )


def test_too_few_rare_rows_make_no_pool():
    column, _, notes = learn(["a", "b"] * 50 + ["p", "q"])
    assert "2 rare categories are read as unknown" in notes
    assert_array_equal(read(column, ["b", "p", "z"]), [1, UNSEEN, UNSEEN])


def test_numbers_as_categories_match_however_they_are_typed():
    column = learn([7, 12] * 5, categorical="c")[0]
    assert_array_equal(read(column, [12.0, 7.0, NAN, 8.0]), [0, 1, NAN, UNSEEN])
    assert_array_equal(read(column, ["12", "007"]), [0, 1])
    assert_array_equal(
        read(Column("c", "category", ("007", "07")), ["07", "007", "7"]), [1, 0, UNSEEN]
    )


def test_limits_on_categories():
    labels = [f"k{i}" for i in range(MAX_CATEGORIES + 1)]
    assert learn(labels[:1500] * 5)[0].n_codes == 1500
    assert learn(labels)[0] is None
    with pytest.raises(DataError, match="limit is 10,000"):
        learn(labels * 2)


@pytest.mark.parametrize(
    ("name", "cells", "is_kept"),
    [
        ("part", [f"P-{i}" for i in range(40)], False),
        ("remark", [f"cracked after {i} days of rain" for i in range(40)], False),
        ("sampleID", range(1000, 1400, 10), False),
        ("Run", range(1, 41), False),
        ("Unnamed: 0", range(8), False),
        ("blank", [None] * 9, False),
        ("status", ["checked"] * 9, False),
        ("flag", ["x", None] * 9, True),
        ("cycle", range(1, 41), True),
        ("acid", range(40), True),
        ("Id", np.linspace(0, 1, 40), True),
        ("ID", [10, 12, 16, 20] * 10, True),
    ],
)
def test_useless_columns_are_left_out_and_said(name, cells, is_kept):
    column, _, notes = learn(list(cells), name)
    assert (column is not None) == is_kept
    assert (f"Left out {name!r}" in notes) != is_kept


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024-02-01", "2024/2/3"], days(2024, 2, 1)),
        (["01/02/2024", "13/02/2024"], days(2024, 2, 1)),
        (["1/2/24 1:30 PM", "2/13/24"], days(2024, 1, 2, 13, 30)),
        (["01.02.2024 00:00:30,5", "29.02.2024 12:00"], days(2024, 2, 1, 0, 0, 30, 500_000)),
        (["2024-02-01T12:00:00-03:30", "2024-02-01T12:00Z"], days(2024, 2, 1, 15, 30)),
        (["1 February 2024", "02-Mar-24", "Sep 3, 2024"], days(2024, 2, 1)),
        (["12:00 AM", "18:00:00"], 0),
    ],
)
def test_dates_become_days(cells, first):
    column, values, _ = learn(cells)
    assert column.kind == "date"
    assert_allclose(values[0], first, rtol=0, atol=1e-8)


def test_the_order_of_day_and_month_is_never_guessed():
    column, _, notes = learn(["01/02/2024", "03/04/2024"])
    assert column is None
    assert "day or the month first" in notes
    day_first = learn(["13/02/2024", "03/04/2024"])[0]
    assert_array_equal(read(day_first, ["01/02/2024", "2024-02-01"]), [days(2024, 2, 1)] * 2)
    with pytest.raises(DataError, match="not a date with the day first"):
        read(day_first, ["02/13/2024"])
    with pytest.raises(DataError, match="day or the month first"):
        read(Column("c", "date"), ["01/02/2024"])
    with pytest.raises(DataError, match=r"row 2 .*'2024-02-30' is not a date"):
        learn(["2024-02-01", "2024-02-02", "2024-02-30"])


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["a", "a"]},
        {"names": ["b"]},
        {"names": "a"},
        {"named": 1},
        {"columns": []},
        {"columns": [None]},
        {
            "columns": [
                {"name": "a", "kind": "category", "categories": [], "pooled": [], "date_order": ""}
            ]
        },
        {
            "columns": [
                {"name": [], "kind": "number", "categories": [], "pooled": [], "date_order": ""}
            ]
        },
    ],
)
def test_a_damaged_schema_is_refused(change):
    with pytest.raises(ModelFileError):
        Schema.from_json(Schema(("a",), (Column("a"),), True).to_json() | change)
