"""A monotone response surface, fitted as a linear model and then written as a ReLU network.

It is quadratic in the unconstrained inputs. A square or a product of a constrained input would
change direction somewhere, so each of those inputs instead has two slopes of the same sign, one
below its centre and one above.
"""

import numpy as np

from netwright.core.networks.layers import Activation, Dense
from netwright.core.networks.monotone import with_signs
from netwright.core.networks.network import Network, Signs
from netwright.engine.objectives.rows import EncodedData

# A parabola is drawn as chords between these knots, in standard deviations to either side.
_SPACING = 1 / 3
_KNOTS = _SPACING * np.arange(10)


def _free_numbers(inputs: Signs, n_numbers: int) -> np.ndarray:
    return np.flatnonzero(inputs[:n_numbers] == 0)


def term_directions(inputs: Signs, n_numbers: int) -> Signs:
    """Of the terms that `with_terms` makes from features with those directions."""
    n_free = len(_free_numbers(inputs, n_numbers))
    products = np.zeros(n_free * (n_free + 1) // 2, np.int8)
    return np.concatenate([inputs, inputs[inputs != 0], products])


def with_terms(inputs: Signs, n_numbers: int, data: EncodedData) -> EncodedData:
    """The features, the parts below zero that are taken from directed ones, and the products."""
    features, free = data.inputs, _free_numbers(inputs, n_numbers)
    first, second = free[np.array(np.triu_indices(len(free)))]
    terms = [
        np.where(inputs != 0, np.maximum(features, 0), features),
        np.minimum(features[:, inputs != 0], 0),
        features[:, first] * features[:, second],
    ]
    return EncodedData(np.ascontiguousarray(np.hstack(terms)), data.targets, data.sample_weight)


def as_network(inputs: Signs, n_numbers: int, surface: Network) -> Network:
    """Nearly the same function of the features alone. `surface` is linear in the terms."""
    (matrix,), n_features = surface.matrices(), len(inputs)
    directed, free = np.flatnonzero(inputs), _free_numbers(inputs, n_numbers)
    slopes, lower, products, (biases,) = np.split(
        matrix.astype(np.float64), [n_features, n_features + len(directed), -1]
    )
    identity, outputs = np.eye(n_features + 1), np.eye(matrix.shape[1])
    # A row for each hidden unit, and the directed ones first.
    incoming, outgoing = [identity[directed], -identity[directed]], [slopes[directed], -lower]
    for output, line, coefficients in zip(outputs, slopes.T, products.T, strict=True):
        line = np.append(np.where(inputs, 0, line), 0)
        incoming.append(np.array([line, -line]))
        outgoing.append(np.array([output, -output]))
        form = np.zeros((len(free), len(free)))
        form[np.triu_indices(len(free))] = coefficients
        curvatures, axes = np.linalg.eigh((form + form.T) / 2)
        for curvature, axis in zip(curvatures, axes.T @ identity[free], strict=True):
            bends = curvature * _SPACING * np.where(_KNOTS, 2, 1)
            incoming += [side * axis - np.outer(_KNOTS, identity[-1]) for side in (1, -1)]
            outgoing += [np.outer(bends, output), np.outer(bends, output)]
        biases -= output * curvatures.sum() * _SPACING**2 / 6  # The chords' mean excess.
    first = np.vstack(incoming).T
    layers = (Dense(first.shape[1]), Activation("relu"), *surface.layers)
    weights = np.concatenate([first, *outgoing, biases], axis=None, dtype=matrix.dtype)
    units = np.zeros(first.shape[1], np.int8)
    units[: 2 * len(directed)] = np.append(inputs[directed], -inputs[directed])
    rising = np.ones(len(outputs), np.int8)
    return with_signs(Network(n_features, layers, weights), inputs, [units, rising])
