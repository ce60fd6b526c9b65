"""How standalone exports read what people give them, and keep users' text as text."""

import datetime
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from standalone_programs import (
    in_node,
    in_octave,
    octave_cells,
    plain_rows,
    python_module,
    recalculated,
)

import netwright as nw
from netwright.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")
QUICK = {"hidden": (), "validation": 0.25, "random_state": 0, "n_jobs": 1}
TEXTS = [
    '=cmd|"/c calc"!A1',
    'it\'s """ */ %{',
    "</script><!--",
    "Größe 温度 😀",
    "back\\",
    "__proto__",
]
TEXTS += ["<r>x</r>", "{{ 7 }} ${x} @1", "#REF"]
NAMES = [*TEXTS[:3], "two\nlines\u2028%}", "{=1+1}"]


def in_every_language(model, rows, folder):
    """The outputs for rows of numbers, text and None, by language."""
    for write in nw.export.to_python, nw.export.to_javascript, nw.export.to_matlab:
        write(model, folder)
    (path,) = nw.export.to_excel(model, folder, rows=len(rows)).files
    (sheet,), first = recalculated([(path, rows)], folder), len(rows[0])
    found = {
        "python": python_module(folder).predict(rows),
        "javascript": in_node(folder, "given.map(model.predict)", rows),
        "matlab": in_octave(folder, f"result = model_predict({octave_cells(rows)});"),
        "excel": sheet.iloc[: len(rows), first : first + len(model.model_.output_names)],
    }
    return {
        name: np.array(each, float).reshape(len(rows), -1) for name, each in found.items()
    }, sheet


def test_users_text_stays_text(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(TEXTS, 200) for name in NAMES[:2]})
    X[NAMES[2:]] = rng.normal(size=(200, 3))
    y = pd.Series(rng.choice(TEXTS, 200), name="+SUM(1)")
    model, X = nw.NetClassifier(**QUICK | {"hidden": (5,), "validation": None}).fit(X, y), X[:30]
    found, sheet = in_every_language(model, plain_rows(X), tmp_path)
    for language, outputs in found.items():
        assert_allclose(outputs, model.predict_proba(X), atol=1e-5, err_msg=language)
    assert len(set(labels := model.predict(X).tolist())) > 3

    module, names = python_module(tmp_path), list(model.schema_.names)
    assert (module.INPUTS, module.classify(X).tolist()) == (names, labels)
    assert 'it\\\'s """ */ %{' in module.__doc__
    by_name = [dict(zip(names, row, strict=True)) for row in plain_rows(X)]
    assert in_node(tmp_path, "given.map(model.classify)", by_name) == labels
    assert not re.search("<[/!]", nw.export.javascript_text(model))
    assert (list(sheet.columns[:5]), sheet["+SUM(1)"][:30].tolist()) == (names, labels)
    book = openpyxl.load_workbook(tmp_path / "model.xlsx")
    cells = [cell for each in book for row in each.iter_rows() for cell in row]
    formulas = [cell for cell in cells if cell.data_type == "f"]
    assert all(cell.parent is book.active and cell.row > 1 and cell.column > 5 for cell in formulas)


@pytest.fixture(scope="module")
def survey():
    """Codes for missing values, labels that are numbers, a pool of rare ones, and an unused ID."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"id": [f"p{number}" for number in range(200)], "heat": rng.normal(20, 5, 200)}
    )
    X["grade"], X["rooms"] = rng.choice([-1, 2, 30], 200), rng.choice(["1", "2", "3+"], 200)
    X["oil"] = rng.choice(["olive", "palm", "none"], 200).astype(object)
    X.loc[:19, "oil"] = [f"blend {number}" for number in range(20)]
    y = X.heat / 5 + X.grade % 7 + X.oil.str.len() / 3 + (X.rooms == "2") + rng.normal(0, 0.1, 200)
    X.loc[::9, "heat"] = -999
    model = nw.NetRegressor(categorical=["grade"], **QUICK).fit(X, y)
    assert [column.name for column in model.schema_.columns] == ["heat", "grade", "rooms", "oil"]
    assert model.schema_.columns[0].missing and model.schema_.columns[3].has_pool
    return model, X


def test_codes_numeric_labels_and_rare_labels_are_read_as_the_model_reads_them(survey, tmp_path):
    model, X = survey
    rows = [
        ["a", -999, -1, "3+", "none"],
        ["b", 20, 30, 2, "blend 3"],
        ["c", None, 1, 0, "never seen"],
        ["d", 21, "2.0", "1", " OLIVE"],
        ["e", 22, None, "n/a", "NA"],
    ]
    texts = [
        [cell if at < 2 or cell is None else str(cell) for at, cell in enumerate(row)]
        for row in rows
    ]
    truth = model.predict(pd.DataFrame(texts, columns=X.columns))
    for language, outputs in in_every_language(model, rows, tmp_path)[0].items():
        assert_allclose(outputs[:, 0], truth, atol=1e-5, err_msg=language)
    # In a matrix, as Simulink gives it, a label goes by the number that the file lists.
    assert "'1' = 1, '2' = 2, '3+' = -101" in (tmp_path / "model_predict.m").read_text("utf-8")
    script = (
        "result = [model_predict([-999 -1 -101 0; 22 NaN NaN NaN]); model_predict([21; 2; 1; 1])];"
    )
    assert_allclose(in_octave(tmp_path, script), truth[[0, 4, 3]], atol=1e-5)


def test_python_takes_rows_in_any_usual_form(survey, tmp_path):
    model, X = survey[0], survey[1][20:26]
    nw.export.to_python(model, tmp_path)
    predict, truth = python_module(tmp_path).predict, model.predict(X)
    columns = X.to_dict("list")
    for rows in (
        X[X.columns[::-1]],
        pl.DataFrame(columns),
        columns,
        X.to_numpy(),
        plain_rows(X.iloc[:, 1:]),
    ):
        assert_allclose(predict(rows), truth, atol=1e-5)
    for row in X.iloc[0], X.iloc[0].to_dict(), tuple(X.iloc[0]):
        assert_allclose(predict(row), truth[:1], atol=1e-5)
    sweep = X.iloc[0].to_dict() | {"heat": np.arange(10, 30)}
    assert_allclose(predict(sweep), model.predict(pd.DataFrame(sweep)), atol=1e-5)
    assert predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ([20, 2, "1"], "4 inputs"),
        (["20 C", 2, "1", "palm"], "heat"),
        (["Infinity", 2, "1", "palm"], "heat"),
        ({"heat": 20, "grade": 2, "rooms": "1"}, "not given: .*oil"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(survey, row, words, tmp_path):
    nw.export.to_python(survey[0], tmp_path)
    nw.export.to_javascript(survey[0], tmp_path)
    with pytest.raises(ValueError, match=words):
        python_module(tmp_path).predict(row)
    attempt = "(() => { try { model.predict(given); } catch (error) { return error.message; } })()"
    assert re.search(words, in_node(tmp_path, attempt, row))


def test_one_moment_gets_one_answer_however_it_is_written(tmp_path):
    times = pd.date_range("2024-03-01", periods=600, freq="3h", tz="Europe/Berlin")
    X, y = pd.DataFrame({"when": times}), np.sin(times.hour / 24 * 2 * np.pi).to_numpy()
    model = nw.NetRegressor(**QUICK).fit(X, y)
    assert model.schema_.columns[0].cycles and model.schema_.columns[0].zone
    moment, local = times[500], times[500].tz_localize(None)
    (truth,) = model.predict(X[500:501])
    nw.export.to_python(model, tmp_path)
    nw.export.to_javascript(model, tmp_path)
    days = (local - pd.Timestamp(0)) / pd.Timedelta(days=1)
    forms = (
        moment,
        moment.astimezone(datetime.UTC).isoformat(),
        local.to_datetime64(),
        days,
        str(local),
    )
    assert_allclose(python_module(tmp_path).predict([[each] for each in forms]), truth, atol=1e-5)
    found = in_node(
        tmp_path, "given.map(model.predict)", [[days], [str(local)], [local.isoformat()]]
    )
    assert_allclose(found, truth, atol=1e-5)


def test_the_python_module_needs_only_numpy(survey, tmp_path):
    nw.export.to_python(survey[0], tmp_path, "resin")
    script = (
        "import sys; before = set(sys.modules); import resin; resin.predict([20, 2, '1', 'palm']);"
        "new = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(*new - sys.stdlib_module_names)"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert set(done.stdout.split()) == {b"numpy", b"resin"}
    with pytest.raises(nw.NetwrightError, match="already uses the name"):
        nw.export.to_python(survey[0], tmp_path, "random")


@pytest.mark.parametrize(
    "write", [nw.export.to_python, nw.export.to_javascript, nw.export.to_matlab]
)
def test_only_a_file_that_netwright_wrote_is_replaced(survey, write, tmp_path):
    for _ in range(2):
        (path,) = write(survey[0], tmp_path).files
    path.write_text("My own work.")
    with pytest.raises(nw.NetwrightError, match="would be lost"):
        write(survey[0], tmp_path)
    assert path.read_text() == "My own work."


def test_an_exposure_gives_totals_with_their_own_intervals(zoo, tmp_path):
    model, X, _ = zoo("exposure")
    X = X[1:6]
    rows, years = plain_rows(X), X.years.tolist()
    truth = np.array([model.predict(X, exposure=years), *model.predict_interval(X, 0.9, years)])
    assert not np.allclose(truth[2], model.predict_interval(X, 0.9)[1] * years, rtol=0.05)
    rates, sheet = in_every_language(model, [*rows, [50, "red", None], [50, "red", -1]], tmp_path)
    for language, found in rates.items():
        assert_allclose(found[:5, 0], model.predict(X), rtol=1e-5, err_msg=language)
    module = python_module(tmp_path)
    in_javascript = """given.map((row) => [
        model.predict(row, { exposure: row[2] }),
        ...model.predictInterval(row, { exposure: row[2] })
    ])"""
    in_matlab = f"""
        [y, ~, low, high] = model_predict({octave_cells(rows)}, {years});
        result = [y, low, high];
    """
    for found in (
        np.transpose([module.predict(X, years), *module.predict_interval(X, years)]),
        np.squeeze(in_node(tmp_path, in_javascript, rows)),
        in_octave(tmp_path, in_matlab),
        sheet.loc[:4, ["y", "y_low", "y_high"]].astype(float),
    ):
        assert_allclose(found, truth.T, rtol=1e-4, atol=1e-4)
    assert sheet["y_per_years"][5] > 0 and pd.isna(sheet["y"][5])
    assert sheet["check"][6] == "Cannot be read: years."


def test_the_command_writes_each_kind_and_refuses_an_option_of_another(survey, tmp_path, capsys):
    survey[0].save(tmp_path / "m.nw")

    def run(line):
        status = main(
            ["export", str(tmp_path / "m.nw"), "-o", str(tmp_path / "out"), *line.split()]
        )
        return status, capsys.readouterr().err

    for kind in "python --interval 0.5", "javascript", "matlab", "excel --rows 3":
        assert run(f"--name math_1 --to {kind}")[0] == 0
    names = {"math_1.py", "math_1.mjs", "math_1_predict.m", "math_1.xlsx"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names
    found = python_module(tmp_path / "out", "math_1").predict_interval(survey[1])
    assert_allclose(found, survey[0].predict_interval(survey[1], 0.5), atol=1e-4)
    for line, words in [
        ("--to python --rows 3", "--rows is for excel"),
        ("--to excel --precision single", "--precision is for c, onnx"),
        ("--to matlab --interval 0.999", "coverage of at most"),
    ]:
        status, message = run(line)
        assert status and words in message


def test_a_model_without_intervals_is_exported_without_them_and_says_so(tmp_path):
    X = np.arange(20.0).reshape(10, 2) ** 2
    model = nw.NetRegressor(**QUICK | {"validation": None}).fit(X, X[:, 0])
    (note,) = nw.export.to_python(model, tmp_path).notes
    assert note.startswith("No intervals") and not hasattr(
        python_module(tmp_path), "predict_interval"
    )


def test_a_sensor_window_unlike_its_class_is_flagged(tmp_path):
    rng, t = np.random.default_rng(0), np.arange(800)
    is_running = t >= 400
    waves = {name: np.sin(t / speed) * (0.2 + is_running) for name, speed in (("a", 3), ("b", 5))}
    log = pd.DataFrame(waves) + rng.normal(0, 0.02, (800, 2))
    cut = nw.data.cut_windows(log, np.where(is_running, "running", "idle"), 8, step=4)
    model = nw.NetClassifier(**QUICK | {"hidden": (6,)}).fit(cut.X, cut.y)
    X = cut.X.to_numpy()[::12].copy()
    X[::2, ::4] += 0.6 * np.sign(-X[::2, ::4])  # One channel now jumps at every sample.
    X[2, 0], X[4, 1] = np.nan, np.nan
    truth = model.outside_range(X)
    assert 3 < truth.sum() < len(X) and not model.graph_.encoding.outside(X, 0.2).any()
    rows = plain_rows(X)
    _, sheet = in_every_language(model, rows, tmp_path)
    for flags in (
        python_module(tmp_path).outside_range(X),
        in_node(tmp_path, "given.map(model.outsideRange)", rows),
        in_octave(tmp_path, f"[~, result] = model_predict({octave_cells(rows)});"),
        [str(text).startswith("Outside") for text in sheet["check"][: len(X)]],
    ):
        assert list(flags) == truth.tolist()
