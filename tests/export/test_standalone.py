"""Table models as Python, JavaScript and MATLAB, each run for real beside the model itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from standalone_programs import (
    assert_agreement,
    in_node,
    in_octave,
    interval_for,
    octave_cells,
    plain_rows,
    python_module,
    trying_rows,
)

import netwright as nw

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


def test_python_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_python(model, tmp_path, interval=interval_for(model))
    module = python_module(tmp_path)
    for rows in X, plain_rows(X):
        bounds = module.predict_interval(rows) if interval_for(model) else None
        labels = module.classify(rows) if model.model_.classifies else None
        assert_agreement(model, X, module.predict(rows), module.outside_range(rows), bounds, labels)
    assert_allclose(module.predict(plain_rows(X)[1]), np.ravel(module.predict(X)[1]))


def test_javascript_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_javascript(model, tmp_path, interval=interval_for(model))
    each = (
        "Object.entries(model).filter(([, f]) => f.call).map(([name, f]) => [name, given.map(f)])"
    )
    found = dict(in_node(tmp_path, each, plain_rows(X)))
    bounds = list(np.swapaxes(found["predictInterval"], 0, 1)) if interval_for(model) else None
    assert_agreement(
        model, X, found["predict"], found["outsideRange"], bounds, found.get("classify")
    )


def test_matlab_agrees(case, tmp_path):
    model, X = case[0], trying_rows(case[1])
    nw.export.to_matlab(model, tmp_path, interval=interval_for(model))
    script = f"""
        result = cell(1, nargout('model_predict'));
        [result{{:}}] = model_predict({octave_cells(plain_rows(X))});
    """
    outputs, outside, *more = in_octave(tmp_path, script)
    if model.model_.classifies:
        assert_agreement(model, X, outputs, outside, labels=model.classes_[np.array(more[0]) - 1])
    else:
        assert_agreement(model, X, outputs, outside, more)
