"""The plain data that every printer reads, beside the model that it comes from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netwright.export.writing import _export_model


def bounds_from_bands(exported, vectors):
    """The formula in the docstring of `IntervalBand`."""
    values, predictions = vectors.values, exported.expected(vectors)
    offsets, low, high = np.array([port.offset for port in exported.outputs]), np.inf, -np.inf
    for band in exported.bands:
        logarithms = band.spread.graph.outputs(np.hstack([values, predictions]))
        spreads = np.exp(logarithms.clip(*band.limits))
        ends = predictions - band.below * spreads, predictions + band.above * spreads
        if band.power < 1:
            centres = np.maximum(predictions + offsets, 0) ** band.power
            ends = np.maximum(centres - band.below * spreads, 0), centres + band.above * spreads
            ends = [end ** (1 / band.power) - offsets for end in ends]
        applies = np.ones((len(values), 1), bool)
        if band.unless_in is not None:
            columns, lows, highs = band.unless_in
            cells = values[:, None, columns]
            inside = (lows <= cells) & (cells <= highs) | np.isnan(lows) & np.isnan(cells)
            applies = ~inside.all(axis=2).any(axis=1, keepdims=True)
        low = np.where(applies, np.minimum(low, ends[0]), low)
        high = np.where(applies, np.maximum(high, ends[1]), high)
    floors = exported.bound_floors
    return low if floors is None else np.maximum(low, floors), high


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["committee", "counts", "stores", "exposure"])
def test_bands_give_the_models_intervals(zoo, name):
    model, X, _ = zoo(name)
    exported = _export_model(model, interval=0.8)
    found = bounds_from_bands(exported, exported.read(X))
    assert_allclose(np.squeeze(found), model.predict_interval(X, 0.8), rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["committee", "stores"])
def test_trusted_ranges_flag_the_rows_that_python_flags(zoo, name):
    model, X, _ = zoo(name)
    X = X.assign(heat=X.heat * 1.2)
    X.loc[1, "colour"] = "mauve"
    exported = _export_model(model)
    values, (lows, highs) = exported.read(X).values, exported.trusted_ranges
    is_outside = ((values < lows) | (values > highs)).any(axis=1)
    assert 0 < is_outside.sum() < len(X)
    assert_array_equal(is_outside, model.outside_range(X))
