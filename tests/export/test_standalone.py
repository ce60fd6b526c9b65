"""Table models as Python, JavaScript and MATLAB, each run for real beside the model itself."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from standalone_programs import in_node, in_octave, octave_cells, plain_rows, python_module

import netwright as nw

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")
COVERAGE = 0.8


def trying_rows(X):
    """Some of the rows, with an unknown label, gaps where training had none, and wild numbers."""
    X = (
        pd.DataFrame(X)[-24:].reset_index(drop=True).copy()
        if isinstance(X, pd.DataFrame)
        else X[-24:].copy()
    )
    if isinstance(X, pd.DataFrame):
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


def check(model, X, outputs, outside, bounds=None, labels=None):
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


def test_python_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_python(model, tmp_path, interval=interval_for(model))
    module = python_module(tmp_path)
    for rows in X, plain_rows(X):
        bounds = module.predict_interval(rows) if interval_for(model) else None
        labels = module.classify(rows) if model.model_.classifies else None
        check(model, X, module.predict(rows), module.outside_range(rows), bounds, labels)
    assert_allclose(module.predict(plain_rows(X)[1]), np.ravel(module.predict(X)[1]))


def test_javascript_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_javascript(model, tmp_path, interval=interval_for(model))
    each = (
        "Object.entries(model).filter(([, f]) => f.call).map(([name, f]) => [name, given.map(f)])"
    )
    found = dict(in_node(tmp_path, each, plain_rows(X)))
    bounds = list(np.swapaxes(found["predictInterval"], 0, 1)) if interval_for(model) else None
    check(model, X, found["predict"], found["outsideRange"], bounds, found.get("classify"))


def test_matlab_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_matlab(model, tmp_path, interval=interval_for(model))
    rows = (
        X.assign(day=(X.day - pd.Timestamp(0)) / pd.Timedelta(days=1))
        if "day" in list(map(str, pd.DataFrame(X)))
        else X
    )
    script = f"""
        result = cell(1, nargout('model_predict'));
        [result{{:}}] = model_predict({octave_cells(plain_rows(rows))});
    """
    outputs, outside, *more = in_octave(tmp_path, script)
    if model.model_.classifies:
        check(model, X, outputs, outside, labels=model.classes_[np.array(more[0]) - 1])
    else:
        check(model, X, outputs, outside, more)
