"""Exported workbooks, with rows typed in and recalculated by LibreOffice."""

import re
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from models_with import with_graph
from numpy.testing import assert_allclose
from standalone_programs import (
    assert_agreement,
    first_sheet,
    interval_for,
    plain_rows,
    recalculated,
    trying_rows,
)

import netwright as nw
from netwright.core.networks.layers import Piecewise
from netwright.core.networks.linear_path import LinearPath
from netwright.core.networks.network import Network, dense_layers

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")
NAMES = ["pruned", "every layer", "committee", "constant", "only categories", "votes", "costs"]
NAMES += ["counts", "surface", "rare class", "stores"]
# All are in Excel 2007 and later, and in LibreOffice.
FUNCTIONS = {
    *("ABS", "AND", "COS", "COUNTBLANK", "COUNTIF", "EXACT", "EXP", "FIND", "IF", "IFERROR"),
    *("INDEX", "INT", "ISERROR", "ISLOGICAL", "ISNA", "ISNUMBER", "LOWER", "MATCH", "MAX", "MID"),
    *("MMULT", "NA", "NOT", "SIGN", "SQRT", "SUBSTITUTE", "SUM", "TANH", "TRIM", "VALUE"),
}
DAY = pd.Timestamp("2024-05-06 12:00").to_pydatetime()
# Rows of heat, colour, clock, day, same and tiny, and the check that each should get.
TYPED = [
    ([50, "red", 1.7e9 + 500, DAY, 7, 5e-7], None),
    ([50, " Red", 1.7e9 + 500, "2024-05-06T12:00", 7, 5e-7], None),
    ([None] * 6, None),
    (["n/a", None, 1.7e9 + 500, DAY, 7, 5e-7], "Missing: heat and 1 more."),
    (
        ["#N/A", "r*", 1.7e9 + 500, DAY, 7, 5e-7],
        "Outside the training range: colour. Missing: heat.",
    ),
    ([1e12, "red", 0, DAY, 7, 5e-7], "Outside the training range: heat and 1 more."),
    (["50 C", "red", 1.7e9 + 500, DAY, 7, 5e-7], "Cannot be read: heat."),
    ([50, "#DIV/0!", 1.7e9 + 500, "05/06/2024", 7, 5e-7], "Cannot be read: colour and 1 more."),
]


def wide_ramps(n_columns=45):
    """A piecewise layer on so many columns that it is written in blocks."""
    X = np.random.default_rng(0).normal(size=(60, n_columns))
    model = nw.NetRegressor((), validation=None, random_state=0, n_jobs=1).fit(X, X[:, 0])
    ramps = Piecewise([np.linspace(-2, 2, 3 + at % 5) for at in range(n_columns)], width=2)
    member = Network.random(n_columns, (ramps, *dense_layers((4,), 1, "relu")), rng=0)
    graph = replace(model.graph_, members=(member,), ensemble_weights=np.ones(1))
    return with_graph(model, graph), X[:8]


@pytest.fixture(scope="module")
def models(zoo):
    """By name, each with rows to try."""
    found = {name: (zoo(name)[0], trying_rows(zoo(name)[1])) for name in NAMES}
    model, X = found["pruned"]
    path = LinearPath(np.array([1, 4]), np.array([[-0.5, -1], [1, 0.5]]), np.array([[2.0], [-1]]))
    found["linear path"] = with_graph(model, replace(model.graph_, linear_path=path)), X
    return found | {"wide ramps": wide_ramps()}


@pytest.fixture(scope="module")
def sheets(models, tmp_path_factory):
    """By name, the file as it was written, and its first sheet with the rows in it."""
    folder, jobs = tmp_path_factory.mktemp("workbooks"), {}
    for name, (model, X) in models.items():
        report = nw.export.to_excel(model, folder / name, interval=interval_for(model), rows=len(X))
        jobs[name] = report.files[0], plain_rows(X)
    jobs["typed"] = jobs["committee"][0], [row for row, _ in TYPED]
    jobs["example"] = jobs["costs"][0], []
    results = recalculated(list(jobs.values()), folder)
    return {name: (jobs[name][0], sheet) for name, sheet in zip(jobs, results, strict=True)}


@pytest.mark.parametrize("name", [*NAMES, "linear path", "wide ramps"])
def test_formulas_agree_with_the_model(name, models, sheets):
    (model, X), sheet = models[name], sheets[name][1]
    n_inputs, n_outputs = len(model.schema_.names), len(model.model_.output_names)
    assert tuple(sheet.columns[:n_inputs]) == model.schema_.names
    results = sheet.iloc[: len(X), n_inputs : sheet.columns.get_loc("check")]
    outputs, rest = results.iloc[:, :n_outputs].to_numpy(float), results.iloc[:, n_outputs:]
    outside = [str(text).startswith("Outside") for text in sheet["check"][: len(X)]]
    if model.model_.classifies:
        assert_agreement(model, X, outputs, outside, labels=rest.iloc[:, 0])
    else:
        bounds = np.hsplit(rest.to_numpy(float), 2) if interval_for(model) else None
        assert_agreement(model, X, outputs, outside, bounds)


def test_cells_as_people_type_them_get_a_prediction_or_a_reason(models, sheets):
    model, sheet = models["committee"][0], sheets["typed"][1][: len(TYPED)]
    assert [None if pd.isna(each) else each for each in sheet["check"]] == [c for _, c in TYPED]
    clean = pd.DataFrame([TYPED[0][0]] * 5, columns=model.schema_.names)
    clean.loc[2:3, "heat"], clean.loc[2:3, "colour"] = np.nan, [None, "r*"]
    clean.loc[4, ["heat", "clock"]] = 1e12, 0
    found = sheet["strength"].to_numpy(float)
    assert_allclose(found[[0, 1, 3, 4, 5]], model.predict(clean), rtol=1e-4)
    assert np.isnan(found[[2, 6, 7]]).all()


def test_before_any_recalculation_the_example_shows_its_results_and_other_rows_nothing(sheets):
    path, recalculated_sheet = sheets["example"]
    stored = first_sheet(path).loc[:, "p_high":"check"]
    fresh = recalculated_sheet.loc[0, "p_high":"check"]
    assert_allclose(stored.iloc[0, :3].astype(float), fresh[:3].astype(float), atol=1e-6)
    assert stored.iloc[0, 3] == fresh.iloc[3]
    assert pd.isna(fresh["check"])
    assert not "".join(stored[1:-1].to_numpy().ravel()).strip()


def formulas_of(path):
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    return [
        each.replace("&lt;", "<").replace("&gt;", ">")
        for each in re.findall(r"<f\b[^>]*>(.*?)</f>", sheet)
    ]


def test_formulas_keep_within_excels_limits(zoo, with_members, sheets, tmp_path):
    model, X, _ = zoo("plain")
    names = ["piecewise-sigmoid", "exp", "silu", "softclip", "linear"]
    chains = [dense_layers((2,) * 40, 1, name) for name in names] + [
        dense_layers((3,), 1, "tanh")
    ] * 200
    (large,) = nw.export.to_excel(with_members(model, chains, X), tmp_path, rows=1).files
    for path in large, *(path for path, _ in sheets.values()):
        for formula in formulas_of(path):
            assert set(re.findall(r"([A-Za-z_.]+)\(", formula)) <= FUNCTIONS
            assert len(formula) < 8000
            assert np.cumsum([(sign == "(") - (sign == ")") for sign in formula]).max() <= 64


def test_categories_are_chosen_from_lists_and_stay_text(sheets):
    book = openpyxl.load_workbook(sheets["stores"][0])
    rules = {str(rule.sqref)[0]: rule for rule in book.active.data_validations.dataValidation}
    ((title, cells),) = book.defined_names[rules["B"].formula1].destinations
    assert [cell.value for cell in book[title][cells][0]] == ["blue", "green", "red"]
    assert book.active.column_dimensions["B"].number_format == "@"
    assert rules["A"].prompt.startswith("trained on 28.4")


def test_what_a_workbook_cannot_hold_is_refused_with_a_way_out(zoo, with_members, tmp_path):
    model, X, _ = zoo("plain")
    wide = with_members(model, [dense_layers((1500, 1500), 1, "tanh")], X[:2])
    for refused, words in (zoo("images")[0], "convolutional"), (wide, "too large"):
        with pytest.raises(nw.NetwrightError, match=f"{words}.*netwright shrink MODEL DATA"):
            nw.export.to_excel(refused, tmp_path / "out")
    with pytest.raises(nw.NetwrightError, match="at most"):
        nw.export.to_excel(model, tmp_path / "out", rows=10**6)
    assert not (tmp_path / "out").exists()


def test_a_workbook_that_someone_has_saved_is_not_replaced(zoo, tmp_path):
    model = zoo("pruned")[0]
    for _ in range(2):
        (path,) = nw.export.to_excel(model, tmp_path, rows=2).files
    openpyxl.load_workbook(path).save(path)
    with pytest.raises(nw.NetwrightError, match="would be lost"):
        nw.export.to_excel(model, tmp_path, rows=2)
