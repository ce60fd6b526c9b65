"""A quadratic response surface, fitted as a linear model of products and written as a network.

A pair of SiLU units can form both a line and a parabola: silu(z) - silu(-z) = z, and silu(z) +
silu(-z) ≈ z²/2 for small z. So one pair along each principal axis of the surface is enough. Far
outside the data the network continues in straight lines, where a polynomial would grow much faster.
"""

import numpy as np

from netwright.core.networks.layers import Activation, Dense
from netwright.core.networks.network import Network
from netwright.engine.objectives.rows import EncodedData

_GAIN = 0.1  # Keeps z so small that the parabola is right to 0.3% at two standard deviations.


def with_products(n_numbers: int, data: EncodedData) -> EncodedData:
    """The features, and then the products of the first ones with each other."""
    first, second = np.triu_indices(n_numbers)
    products = data.inputs[:, first] * data.inputs[:, second]
    inputs = np.ascontiguousarray(np.hstack([data.inputs, products]))
    return EncodedData(inputs, data.targets, data.sample_weight)


def as_network(n_features: int, n_numbers: int, surface: Network) -> Network:
    """The same function of the features alone. `surface` is linear in them and their products."""
    (matrix,) = surface.matrices()
    n_outputs, n_axes = matrix.shape[1], n_numbers + 1
    first = np.zeros((n_features + 1, n_outputs, 2, n_axes))
    second = np.zeros((n_outputs, 2, n_axes, n_outputs))
    for output, coefficients in enumerate(matrix.T.astype(np.float64)):
        form = np.zeros((n_numbers, n_numbers))
        form[np.triu_indices(n_numbers)] = coefficients[n_features:-1]
        curvatures, axes = np.linalg.eigh((form + form.T) / 2)
        signs = np.array([1, -1])
        first[:n_numbers, output, :, :-1] = _GAIN * signs[:, None] * axes[:, None]
        first[:-1, output, :, -1] = coefficients[:n_features, None] * signs
        second[output, :, :-1, output] = 2 * curvatures / _GAIN**2
        second[output, :, -1, output] = signs
    layers = (Dense(2 * n_outputs * n_axes), Activation("silu"), *surface.layers)
    weights = np.concatenate([first, second, matrix[-1]], axis=None, dtype=matrix.dtype)
    return Network(n_features, layers, weights)
