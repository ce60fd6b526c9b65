"""The piecewise op, which looks values up among its knots, against NumPy's interpolation."""

import numpy as np
import pytest
import reference
from engine_checks import assert_passes_match
from numpy.testing import assert_allclose, assert_array_equal

from netwright.core.networks.layers import BroadPiecewise, Dense, Piecewise, Slope
from netwright.core.networks.network import Network


def uneven_knots(rng, count):
    """Some crowd together, so that one cell of the look-up grid holds several."""
    gaps = rng.choice([1 / 128, 1 / 8, 1], count, p=[0.7, 0.25, 0.05])
    knots = np.r_[0, np.cumsum(gaps)]
    return knots - knots[count // 2]


@pytest.mark.parametrize("seed", range(12))
def test_every_pass_for_any_number_of_knots(seed):
    rng = np.random.default_rng(seed)
    knots = [uneven_knots(rng, count) for count in rng.choice([1, 2, 9, 130], 3)]
    layers = (Slope(), Piecewise(knots, int(rng.integers(1, 4))), Dense(2))
    assert_passes_match(Network.random(4, layers, rng), int(rng.choice([1, 2, 33, 270])), rng)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_beside_and_far_beyond_the_knots(dtype):
    rng = np.random.default_rng(0)
    knots = uneven_knots(rng, 100).astype(dtype)
    network = Network.random(1, (Piecewise([knots], 2),), rng)
    network = network.with_parameters(network.weights.astype(dtype))
    x = np.r_[knots, np.nextafter(knots, -np.inf), np.nextafter(knots, np.inf), -1e9, 1e9][:, None]
    found = network.outputs(x.astype(dtype))
    assert_allclose(found, reference.outputs(network, x), atol=1e3 * np.finfo(dtype).eps)
    alone = [network.outputs(row[None].astype(dtype))[0] for row in x]
    assert_array_equal(alone, found)


def test_a_diverged_value_stays_nan():
    network = Network(1, (Slope(), Piecewise([(0, 1, 2)], 1)), np.array([np.nan, 1, 1]))
    assert np.isnan(network.outputs(np.ones((3, 1)))).all()


def test_a_broad_slope_spreads_each_ramps_rise_over_the_reach():
    knots, weights = (-2, 0, 0.1), np.array([1.0, 3.0])
    network = Network(1, (BroadPiecewise([knots], 1),), weights)
    x = np.array([[-2.1], [-1], [-0.2], [0.05], [0.3], [0.4]])
    wide, narrow = 2 * 1 / 2, 2 * 3 / (2 * BroadPiecewise.reach)
    expected = [0, wide, wide + narrow, narrow, narrow, 0]
    assert_allclose(network.input_gradients(x)[:, 0, 0], expected)
