"""Intervals for later dates grow with the lead time, where errors drift."""

import numpy as np
import pandas as pd
import pytest
from c_programs import for_each_row, offsets
from numpy.testing import assert_allclose
from scipy.stats import norm
from standalone_programs import python_module

import netwright as nw
from netwright.data.model_inputs import read_inputs

pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")
DAYS, STEP, NOISE = 300, 0.1, 0.3


def on(days, x=0.0):
    return pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "x": x})


def study(seed, step=STEP):
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=DAYS), np.cumsum(rng.normal(0, step, DAYS))
    return on(np.arange(DAYS), x), x + level + rng.normal(0, NOISE, DAYS), level[-1]


def fit(X, y, **given):
    return nw.NetRegressor(effort=0.2, random_state=0, **given).fit(X, y)


def widths(model, days):
    return np.ptp(model.predict_interval(on(np.array(days))), axis=0)


@pytest.fixture(scope="module")
def wandering():
    return fit(*study(0)[:2])


def test_a_random_walk_is_covered_far_ahead():
    leads, covered = np.array([25, 150, 300]), []
    for seed in range(12):
        X, y, level = study(seed)
        bounds = fit(X, y).predict_interval(on(DAYS - 1 + leads))
        low, high = norm.cdf(bounds, level, np.sqrt(NOISE**2 + STEP**2 * leads))
        covered.append(high - low)
    assert np.mean(covered, axis=0) == pytest.approx([0.9] * 3, abs=0.09)


def test_the_width_grows_with_the_distance_from_either_end(wandering):
    for days in DAYS + np.array([50, 150, 600]), [-50, -150, -600]:
        near, middle, far = widths(wandering, days)
        assert 1.3 * near < middle < far / 2


def test_errors_that_do_not_drift_keep_their_width():
    growth = [np.divide(*widths(fit(*study(seed, step=0)[:2]), [600, 310])) for seed in range(5)]
    assert np.median(growth) < 1.1


def test_lead_times_start_again_after_an_update():
    X, y, _ = study(0)
    model = fit(X[:270], y[:270], warm_start=True)
    before = widths(model, [370])
    assert widths(model.fit(X[270:], y[270:]), [400]) == pytest.approx(before, rel=0.1)


def test_c_code_widens_alike(wandering, tmp_path):
    X = on(np.array([-100, 100, 310, 400, 550]))
    expected = np.ptp(wandering.predict_interval(X), axis=0)
    call = "model_predict_interval(row, out, out + 1, out + 2);"
    for write, tolerance in (nw.export.to_c, 1e-4), (nw.export.to_fixed_c, 0.02):
        header = write(wandering, tmp_path, interval=0.9).files[0].read_text()
        rows = read_inputs(wandering.model_, X) - offsets(header, "IN")
        _, low, high = for_each_row(tmp_path, call, rows, 3).T
        assert_allclose(high - low, expected, tolerance)


def test_saved_models_and_python_code_widen_alike(wandering, tmp_path):
    X = on(np.array([-500, 100, 310, 400, 50_000]))
    wandering.save(tmp_path / "model.nw")
    nw.export.to_python(nw.load(tmp_path / "model.nw"), tmp_path, interval=0.9)
    found = python_module(tmp_path).predict_interval(X)
    assert_allclose(np.reshape(found, (2, -1)), wandering.predict_interval(X), rtol=1e-3)
