"""Outputs that saturate, against the equations that made the recordings."""

import numpy as np
import plants
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import netwright as nw
from netwright.fitting.dynamic.limits import with_limits
from netwright.fitting.dynamic.measurements import Measurements


def sensor(seed):
    """A linear plant, read by a sensor whose range ends at -0.5 and 0.3."""
    rng = np.random.default_rng(seed)
    u = plants.held_noise(500, rng)
    level = lfilter([0, 0.2], [1, -0.8], u)
    return u, (level + rng.normal(0, 0.01, 500)).clip(-0.5, 0.3)


def test_a_sensor_at_the_end_of_its_range_does_not_bias_the_plant(tmp_path):
    nw.NARX(()).fit(*sensor(0)).save(tmp_path / "m.nw")
    model, (u, y) = nw.load(tmp_path / "m.nw"), sensor(1)
    assert "'y' saturates at 0.3, so the model never gives more." in model.notes_
    assert_allclose(model.settle([-5, 0.2, 5]), [-0.5, 0.2, 0.3], atol=0.005)
    assert model.free_run(u, y).rmse == pytest.approx(model.validation_rmse_, rel=0.2)
    assert model.validation_rmse_ < 0.011
    low, high = model.simulate_interval(u, y[:50])
    assert (low.min(), high.max()) == (-0.5, 0.3)
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.96
    state = model.initial_state()
    for _ in range(20):
        output, state = model.step(state, 5.0)
    assert_array_equal(output, 0.3)


@pytest.mark.parametrize(
    ("b", "a"), [([0, 0.3], [1, -0.7]), ([0, 0, 0, 0, 2.0], [1]), (np.ones(8) / 8, [1])]
)
@pytest.mark.parametrize("n_levels", [2, 30])
def test_an_output_that_only_settles_at_its_largest_value_has_no_limit(b, a, n_levels):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.integers(0, n_levels, 120), rng.integers(3, 60, 120)).clip(0, 25)
    assert with_limits(Measurements.of(u, lfilter(b, a, u).round(2))).limits is None
