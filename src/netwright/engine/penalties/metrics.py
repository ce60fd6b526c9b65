"""Each penalty's Gauss-Newton matrix, by the weights.

It only shapes Levenberg-Marquardt's steps, while the exact gradient says where they lead. So a
sample of rows and differences of the network's Jacobian are enough.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.layers import UNITS, Dense
from netwright.core.networks.network import Network
from netwright.engine.kernels import penalties
from netwright.engine.kernels.penalties import CURVATURE_STEP, Term, TermKernel
from netwright.engine.penalties.mixture import MixtureLayer

_RESIDUALS_PER_WEIGHT, _MIN_RESIDUALS, _BLOCK = 8, 1024, 512
_SLOPE_STEP = 1e-6


def metric(
    network: Network,
    kind: TermKernel,
    term: Term,
    chosen: np.ndarray,
    inputs: np.ndarray,
    sample_weight: np.ndarray,
) -> Doubles:
    """For a network in float64, and its rows with their weights."""
    first, size = network.layers[0], len(network.weights)
    if isinstance(first, MixtureLayer) and kind is penalties.mixture:
        return first.metric(network)
    matrix = np.zeros((size, size))
    if kind is penalties.first_weights:
        place = next(place for layer, _, place in network.placed() if isinstance(layer, Dense))
        rows = np.arange(size)[place].reshape(network.n_inputs + 1, -1)[chosen]
        matrix[rows, rows] = _costs(network.weights[rows], term)[:, None]
        return matrix
    by_unit = kind is penalties.bends
    width = max(sum(network.sizes[1:-1]), 1) if by_unit else network.n_outputs
    n_pairs = len(inputs) * max(len(chosen), 1)  # Of a row and an input.
    count = min(n_pairs, max(_RESIDUALS_PER_WEIGHT * size, _MIN_RESIDUALS) // min(width, 4))
    sample = np.random.default_rng(0).choice(n_pairs, count, replace=False)
    for pairs in np.array_split(sample, -(-count * width // _BLOCK)):
        features, rows = np.divmod(pairs, len(inputs))
        points, roots = inputs[rows].astype(np.float64), np.sqrt(sample_weight[rows])[:, None, None]
        if by_unit:
            jacobians = list(_of_units(network, points))
        else:
            jacobians = [_of_outputs(network, kind, term, points, chosen[features])]
        for jacobian in jacobians:
            flat = (roots * jacobian).reshape(-1, jacobian.shape[2])
            matrix[: flat.shape[1], : flat.shape[1]] += flat.T @ flat
    return matrix * n_pairs / (count * len(inputs))


def _costs(slopes: Doubles, term: Term) -> np.ndarray:
    """Which rows of slopes lie where the penalty is switched on."""
    lengths = np.linalg.norm(slopes, axis=1)
    return (lengths >= term["high"]) | (lengths < term["low"])


def _of_outputs(
    network: Network, kind: TermKernel, term: Term, points: Doubles, features: np.ndarray
) -> Doubles:
    is_slope = kind is penalties.slopes
    steps = np.zeros_like(points)
    steps[np.arange(len(points)), features] = _SLOPE_STEP if is_slope else CURVATURE_STEP
    ahead, behind = network.jacobian(points + steps), network.jacobian(points - steps)
    if not is_slope:
        return (ahead + behind - 2 * network.jacobian(points)) / CURVATURE_STEP**2
    ahead -= behind
    slopes = (network.outputs(points + steps) - network.outputs(points - steps)) / (2 * _SLOPE_STEP)
    if term["centring"]:
        ahead -= ahead.mean(axis=1, keepdims=True)
        slopes -= slopes.mean(axis=1, keepdims=True)
    ahead *= _costs(slopes, term)[:, None, None] / (2 * _SLOPE_STEP)
    return ahead


def _of_units(network: Network, points: Doubles) -> Iterator[Doubles]:
    """∂φ″/∂w = φ‴·∂v/∂w for each hidden layer, by the weights before it."""
    for at, (layer, width, place) in enumerate(list(network.placed())[:-1]):
        if at and isinstance(layer, UNITS):
            before = network.weights[: place.start]
            front = replace(network, layers=network.layers[:at], weights=before, param_index=None)
            around = front.outputs(points).reshape(-1, 1) + CURVATURE_STEP * np.arange(-1, 2)
            slopes = Network(1, (layer,), before[:0]).input_gradients(around.reshape(-1, 1))
            thirds = slopes.reshape(-1, width, 3) @ [1, -2, 1] / CURVATURE_STEP**2
            yield thirds[..., None] * front.jacobian(points)
