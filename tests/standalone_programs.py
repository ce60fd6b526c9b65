"""Exported Python, JavaScript, MATLAB and workbooks, each run by its own program."""

import datetime
import json
import runpy
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
from c_programs import call
from numpy.testing import assert_allclose, assert_array_equal

COVERAGE = 0.8


def trying_rows(X):
    """Some of the rows, with an unknown label, gaps where training had none, and wild numbers."""
    X = X[-24:].copy()
    if isinstance(X, pd.DataFrame):
        X = X.reset_index(drop=True)
        numbers = X.select_dtypes(float).columns.difference(["clock"])
        X.loc[1, "colour"], X.loc[3, "colour"] = "mauve", " RED "
        X.loc[2, numbers] = np.nan
        X.loc[4, numbers] *= 3
    else:
        X[2, ::3] = np.nan
        X[4] *= 3
    return X


def interval_for(model):
    return COVERAGE if model.model_.intervals else None


def assert_agreement(model, X, outputs, outside, bounds=None, labels=None):
    """That these results are the model's own."""
    shape = len(X), -1
    assert_array_equal(np.ravel(outside), model.outside_range(X))
    if model.model_.classifies:
        assert_allclose(np.reshape(outputs, shape), model.predict_proba(X), atol=1e-5)
        assert_array_equal(labels, model.predict(X))
        return
    truth, spreads = [model.predict(X)], np.maximum(model.graph_.scales, 1e-2)
    truth += model.predict_interval(X, COVERAGE) if interval_for(model) else []
    for found, wanted in zip([outputs, *(bounds or [])], truth, strict=True):
        assert_allclose((np.reshape(found, shape) - wanted.reshape(shape)) / spreads, 0, atol=1e-4)


def plain_rows(X):
    """Lists of numbers, text and None, with dates as ISO text."""
    table = pd.DataFrame(X).astype(object)
    return [
        [
            None if pd.isna(cell) else str(cell) if isinstance(cell, datetime.date) else cell
            for cell in row
        ]
        for row in table.to_numpy().tolist()
    ]


def python_module(folder, name="model"):
    return SimpleNamespace(**runpy.run_path(str(folder / f"{name}.py")))


def in_node(folder, expression, given=None):
    """The value of an expression of the module `model` and of `given`."""
    script = f"""
        import * as model from "./model.mjs";
        import {{ readFileSync }} from "node:fs";
        const given = JSON.parse(readFileSync(0, "utf8"));
        console.log(JSON.stringify({expression}));
    """
    arguments = "--input-type=module", "-e", script
    return json.loads(call("node", *arguments, folder=folder, given=json.dumps(given).encode()))


def in_octave(folder, script, given=None):
    """The value that a script leaves in `result`."""
    (folder / "given.json").write_text(json.dumps(given, ensure_ascii=False), encoding="utf-8")
    whole = f"""
        given = jsondecode(fileread('given.json'));
        {script}
        puts(jsonencode(result));
    """
    return json.loads(call("octave-cli", "--norc", "--quiet", "--eval", whole, folder=folder))


def octave_cells(rows):
    """An expression for rows of numbers, text and None, as a cell array."""

    def cell(value):
        if isinstance(value, str):
            return f"char({list(value.encode())})"
        return "NaN" if value is None else repr(float(value))

    return "{" + "; ".join(", ".join(map(cell, row)) for row in rows) + "}"


def recalculated(paths_and_rows, folder):
    """For each workbook, its first sheet once the rows are typed in and LibreOffice has run."""
    typed = [folder / f"typed_{number}.xlsx" for number in range(len(paths_and_rows))]
    for (path, rows), target in zip(paths_and_rows, typed, strict=True):
        book = openpyxl.load_workbook(path)
        for number, row in enumerate(rows, start=2):
            for column, value in enumerate(row, start=1):
                book.worksheets[0].cell(number, column).value = value
                if isinstance(value, str) and value.startswith("="):
                    book.worksheets[0].cell(number, column).data_type = "s"
        book.save(target)
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    options = "--headless", "--convert-to", "xlsx", "--outdir", "done"
    call("soffice", profile, *options, *(each.name for each in typed), folder=folder)
    return [first_sheet(folder / "done" / each.name) for each in typed]


def first_sheet(path):
    """The values that the file holds, as a frame."""
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        names, *rows = book.worksheets[0].iter_rows(values_only=True)
    return pd.DataFrame(np.array(rows, object), columns=names)
