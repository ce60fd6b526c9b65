"""Every pass of the engine against NumPy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.layers import (
    Activation,
    Clamp,
    CustomActivation,
    Dense,
    Embedding,
    Periodic,
    Piecewise,
    Slope,
)
from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.losses import SQUARED, CrossEntropy, Huber
from netwright.engine.objectives.rows import EncodedData, RowObjective

SQUARE = CustomActivation(lambda v: v**2, lambda v: 2 * v)
CHAINS = {
    **{name: dense_layers((5, 4), 3, name) for name in ACTIVATIONS},
    "one output": dense_layers((8, 5), 1, "relu"),
    "a waist of one": dense_layers((4, 1), 3, "tanh"),
    "no hidden layer": (Dense(3),),
    "callback": dense_layers((4,), 2, SQUARE),
    "dropout, off": dense_layers((6,), 2, "tanh", dropout=0.5),
    "embedded": (Activation("softclip"), Slope(), Periodic(2, 3), *dense_layers((7,), 3, "silu")),
    "piecewise": (Slope(), Piecewise(((-1, 0, 0.3, 2), (-0.5, 0.5)), 2), Dense(3)),
    "clamped": (Clamp((2, 0), (-0.5, -1.0), (0.2, 1.0)), *dense_layers((4,), 2, "tanh")),
    "categories": (Embedding(1, 5), *dense_layers((4,), 2, "tanh")),
}
LOSSES = [SQUARED, Huber(0.5), CrossEntropy(), CrossEntropy(0.1)]


@pytest.mark.parametrize("n_rows", [1, 19])
@pytest.mark.parametrize("chain", CHAINS)
def test_outputs_input_gradients_and_jacobian(chain, n_rows):
    network = Network.random(3, CHAINS[chain], rng=0)
    x = np.random.default_rng(1).normal(size=(n_rows, 3))
    assert_allclose(network.outputs(x), reference.outputs(network, x), atol=1e-13)
    by_input = reference.differences(lambda move: reference.outputs(network, x + move), np.zeros(3))
    assert_allclose(network.input_gradients(x), by_input, atol=1e-6)
    by_weight = reference.differences(
        lambda w: reference.outputs(network.with_parameters(w), x), network.weights
    )
    assert_allclose(network.jacobian(x), by_weight, atol=1e-6)


def assert_gradient_matches(network, table, loss, weight_decay=0.0):
    objective = RowObjective(network, table, loss, weight_decay=weight_decay)

    def expected(parameters):
        penalty = 0.5 * weight_decay * np.sum(parameters[objective.decayed] ** 2)
        return reference.mean_loss(network.with_parameters(parameters), table, loss) + penalty

    value, gradient = objective.value_and_gradient(network.parameters)
    assert value == pytest.approx(expected(network.parameters), rel=1e-12)
    assert objective.value(network.parameters) == pytest.approx(value, rel=1e-12)
    assert_allclose(gradient, reference.differences(expected, network.parameters), atol=1e-6)


@pytest.mark.parametrize("n_rows", [1, 2, 65, 150])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("chain", CHAINS)
def test_weight_gradient(chain, loss, n_rows):
    network = Network.random(3, CHAINS[chain], rng=0)
    table = reference.random_table(network, loss, n_rows, np.random.default_rng(2))
    assert_gradient_matches(network, table, loss, weight_decay=0.01)


def test_gradient_of_masked_and_shared_weights():
    rng = np.random.default_rng(0)
    network = Network.random(3, CHAINS["tanh"], rng)
    param_index = np.arange(len(network.weights)) // 2
    network = replace(network, param_index=param_index).masked(rng.random(len(param_index)) > 0.3)
    network = network.with_parameters(network.parameters)
    assert len(network.parameters) < len(network.weights) / 2 + 1
    assert_gradient_matches(network, reference.random_table(network, SQUARED, 40, rng), SQUARED)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(40))
def test_any_width_and_row_count(seed, dtype):
    rng = np.random.default_rng(seed)
    n_inputs, *hidden, n_outputs = (int(w) for w in np.exp(rng.uniform(0, 5, rng.integers(2, 6))))
    network = Network.random(n_inputs, dense_layers(hidden, n_outputs, "tanh"), rng)
    table = reference.random_table(network, SQUARED, int(np.exp(rng.uniform(0, 6))), rng)
    objective = RowObjective(network, table.astype(dtype), SQUARED)
    value, gradient = objective.value_and_gradient(network.weights)
    tolerance = 1e-4 if dtype is np.float32 else 1e-6
    assert value == pytest.approx(reference.mean_loss(network, table, SQUARED), rel=tolerance)
    directions = rng.normal(size=(4, len(gradient)))
    expected = reference.differences(
        lambda t: reference.mean_loss(
            network.with_parameters(network.weights + t @ directions), table, SQUARED
        ),
        np.zeros(4),
    )
    assert_allclose(directions @ gradient, expected, atol=tolerance * np.linalg.norm(gradient))


@pytest.mark.parametrize("n_rows", [1, 129, 300])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("loss", [SQUARED, Huber(0.5), CrossEntropy()], ids=repr)
def test_gauss_newton_matrix(loss, masked, n_rows):
    rng = np.random.default_rng(0)
    network = Network.random(3, CHAINS["embedded"], rng)
    keep = rng.random(len(network.weights)) > 0.4 * masked
    network = network.masked(keep) if masked else network
    table = reference.random_table(network, loss, n_rows, rng)
    out, jacobian = network.outputs(table.inputs), network.jacobian(table.inputs)[..., keep]
    if isinstance(loss, CrossEntropy):
        p = softmax(out, axis=1)
        curvature = p[:, :, None] * (np.eye(3) - p[:, None, :])
    else:
        curvature = np.minimum(1, loss.threshold / abs(out - table.targets))[..., None] * np.eye(3)
    curvature *= table.sample_weight[:, None, None] / n_rows
    objective = RowObjective(network, table, loss, weight_decay=0.1)
    expected = np.einsum("rip,riq->pq", jacobian, curvature @ jacobian)
    expected += np.diag(0.1 * objective.decayed)

    value, gradient, matrix = objective.gauss_newton(network.parameters)
    assert_allclose(np.tril(matrix), np.tril(expected), atol=1e-11)
    plain_value, plain_gradient = objective.value_and_gradient(network.parameters)
    assert_allclose([value, *gradient], [plain_value, *plain_gradient], atol=1e-12)


@pytest.mark.parametrize("chain", CHAINS)
def test_a_row_gives_the_same_bits_alone_or_in_any_batch(chain):
    network = Network.random(3, CHAINS[chain], rng=0)
    network = network.with_parameters(network.weights.astype(np.float32))
    x = np.random.default_rng(1).normal(size=(70, 3))
    together = network.outputs(x)
    for size in 1, 3, 17:
        parts = [network.outputs(x[start : start + size]) for start in range(0, 70, size)]
        assert_array_equal(np.vstack(parts), together)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_accurate_from_tiny_to_huge(name, dtype):
    sizes = np.geomspace(1e-12, 1e12, 2000)
    v = np.concatenate([-sizes, [0], sizes]).astype(dtype)[:, None]
    network = Network(1, (Activation(name),), np.empty(0, dtype))
    expected = reference.ACTIVATIONS[name](v.astype(float))
    assert_allclose(network.outputs(v), expected, rtol=40 * np.finfo(dtype).eps, atol=1e-21)
    assert np.isnan(network.outputs([[np.nan]]))


def test_softmax_of_one_two_three():
    network = Network(1, (Dense(3),), np.array([0.0, 0, 0, 1, 2, 3]))
    table = EncodedData(np.zeros((1, 1)), np.array([[2.0]]), np.ones(1))
    objective = RowObjective(network, table, CrossEntropy())
    value, gradient = objective.value_and_gradient(network.weights)
    assert value == pytest.approx(0.407606, abs=1e-6)
    assert_allclose(gradient[3:], [0.090031, 0.244728, 0.665241 - 1], atol=1e-6)


def test_row_losses_follow_the_rows_given():
    rng = np.random.default_rng(0)
    network = Network.random(3, CHAINS["relu"], rng)
    table, rows = reference.random_table(network, SQUARED, 90, rng), rng.permutation(90)[:70]
    expected = reference.row_losses(SQUARED, network.outputs(table.inputs), table.targets)[rows]
    assert_allclose(
        RowObjective(network, table, SQUARED, rows).row_losses(network.weights), expected
    )


def test_an_error_in_a_callback_reaches_the_caller():
    network = Network.random(1, dense_layers((2,), 1, CustomActivation(lambda v: 1 // 0, abs)))
    with pytest.raises(ZeroDivisionError):
        network.outputs([[1.0]])
