"""Every pass of a network against NumPy and finite differences, along a few random directions."""

import numpy as np
import reference
from numpy.testing import assert_allclose

from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import RowObjective


def along(directions, function, point):
    return reference.differences(
        lambda t: function(point + np.tensordot(t, directions, 1)), np.zeros(len(directions)), 1e-7
    )


def assert_passes_match(network, n_rows, rng):
    table = reference.random_table(network, SQUARED, n_rows, rng)
    x, weights = table.inputs, network.weights
    assert_allclose(network.outputs(x), reference.outputs(network, x), atol=1e-12)
    moves = rng.normal(size=(3, network.n_inputs))
    expected = along(moves, lambda moved: reference.outputs(network, moved), x)
    assert_allclose(network.input_gradients(x) @ moves.T, expected, atol=1e-6)

    moves = rng.normal(size=(3, len(weights)))
    expected = along(moves, lambda w: reference.outputs(network.with_parameters(w), x), weights)
    assert_allclose(network.jacobian(x) @ moves.T, expected, atol=1e-6)
    expected = along(
        moves, lambda w: reference.mean_loss(network.with_parameters(w), table, SQUARED), weights
    )
    for dtype, tolerance in (np.float64, 1e-6), (np.float32, 1e-4):
        gradient = RowObjective(network, table.astype(dtype), SQUARED).value_and_gradient(weights)[
            1
        ]
        assert_allclose(moves @ gradient, expected, atol=tolerance)
