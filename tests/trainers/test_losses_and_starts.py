"""The classical losses, and the schemes for first weights."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.special import rel_entr

from netwright import Network, NetwrightError
from netwright.core.networks.initial import Init
from netwright.core.networks.layers import Activation, Dense, Winner
from netwright.core.networks.network import dense_layers
from netwright.engine.objectives.losses import (
    SQUARED,
    AtanhError,
    CrossEntropy,
    OnePerClass,
    UnitEntropy,
)
from netwright.engine.objectives.rows import EncodedData, RowObjective

RANGES = {"logistic": (0, 1), "tanh": (-1, 1)}


def expected_losses(loss, y, d, unit):
    low, high = RANGES[unit]
    y, d = (y - low) / (high - low), (d - low) / (high - low)
    if isinstance(loss, UnitEntropy):
        return rel_entr(d, y) + rel_entr(1 - d, 1 - y)
    if isinstance(loss, AtanhError):
        return (high - low) * (rel_entr(1 + d - y, 1) + rel_entr(1 - d + y, 1))
    return ((high - low) * (d - y)) ** 2 / 2


def one_unit(potential, unit, target, loss, dtype=np.float64):
    """The loss, and its derivative by the potential."""
    network = Network(1, (Dense(1), Activation(unit)), np.array([0.0, potential]))
    table = EncodedData(np.zeros((1, 1)), np.array([[target]]), np.ones(1)).astype(dtype)
    value, gradient = RowObjective(network, table, loss).value_and_gradient(network.weights)
    return value, gradient[1]


@pytest.mark.parametrize("n_rows", [1, 21])
@pytest.mark.parametrize("classifies", [False, True])
@pytest.mark.parametrize("unit", RANGES)
@pytest.mark.parametrize("kind", [UnitEntropy, AtanhError, lambda unit: SQUARED])
def test_value_and_gradient(kind, unit, classifies, n_rows):
    rng, measure, layers = np.random.default_rng(0), kind(unit), dense_layers((4,), 3, "tanh")
    x, shares = rng.normal(size=(n_rows, 2)), rng.uniform(0, 2, n_rows)
    whole = Network.random(2, (*layers, Activation(unit)), rng)
    network, loss = whole, measure
    targets = desired = rng.uniform(*RANGES[unit], (n_rows, 3))
    if classifies:
        network, loss = (
            Network(2, layers, whole.weights),
            OnePerClass(measure, Activation(unit), 0, 0.9),
        )
        targets = rng.integers(3, size=(n_rows, 1))
        desired = 0.9 * np.eye(3)[targets[:, 0]]

    def expected(weights):
        y = reference.outputs(whole.with_parameters(weights), x)
        return np.mean(shares * expected_losses(measure, y, desired, unit).sum(axis=1))

    objective = RowObjective(network, EncodedData(x, targets, shares), loss)
    value, gradient = objective.value_and_gradient(network.weights)
    assert value == pytest.approx(expected(network.weights))
    assert_allclose(gradient, reference.differences(expected, network.weights), atol=1e-6)
    assert_allclose(
        objective.values(np.array([network.weights, gradient])), [value, expected(gradient)]
    )


@pytest.mark.parametrize("unit", RANGES)
@pytest.mark.parametrize("kind", [UnitEntropy, AtanhError])
def test_the_gauss_newton_matrix_is_the_hessian_at_a_perfect_fit(kind, unit):
    network = Network.random(2, (*dense_layers((3,), 2, "tanh"), Activation(unit)), 0)
    x = np.random.default_rng(0).normal(size=(9, 2))
    objective = RowObjective(network, EncodedData(x, network.outputs(x), np.ones(9)), kind(unit))
    hessian = reference.differences(lambda w: objective.value_and_gradient(w)[1], network.weights)
    value, _, matrix = objective.gauss_newton(network.weights)
    assert value == pytest.approx(0, abs=1e-12)
    assert_allclose(np.tril(matrix), np.tril(hessian), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_worked_numbers(dtype):
    assert one_unit(0, "logistic", 1, AtanhError("logistic"), dtype)[1] == pytest.approx(
        -np.log(3) / 4
    )
    assert one_unit(0, "tanh", 1, AtanhError("tanh"), dtype)[1] == pytest.approx(-np.log(3))
    assert one_unit(0, "logistic", 2, AtanhError("logistic"), dtype)[1] == -17 / 4
    # A unit that is saturated on the wrong side still gets its whole error.
    assert one_unit(-50, "tanh", 1, UnitEntropy("tanh"), dtype) == pytest.approx((100, -2))


def test_softmax_worked_numbers():
    network = Network(1, (Dense(3),), np.array([0.0, 0, 0, 1, 2, 3]))
    table = EncodedData(np.zeros((1, 1)), np.array([[2.0]]), np.ones(1))
    value, gradient = RowObjective(network, table, CrossEntropy()).value_and_gradient(
        network.weights
    )
    assert_allclose([value, *gradient[3:]], [0.407606, 0.090031, 0.244728, -0.334759], atol=1e-6)


def test_scaled_tanh_worked_numbers():
    network = Network.from_weights([1], None, "scaled-tanh")
    assert network.outputs([[1]]).item() == pytest.approx(0.999997, abs=1e-6)
    assert network.input_gradients([[0]]).item() == pytest.approx(1.14393, abs=1e-5)


@pytest.mark.parametrize("n_rows", [1, 40])
def test_the_winner_is_the_first_of_the_largest(n_rows):
    x = np.random.default_rng(0).integers(3, size=(n_rows, 5))
    assert_allclose(Network(5, (Winner(),), np.empty(0)).outputs(x), np.eye(5)[x.argmax(axis=1)])


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        (Init("lecun"), 1 / 200),
        (Init("glorot"), 2 / 500),
        (Init("he"), 2 / 200),
        (Init("uniform", 0.5), 0.25 / 3),
        (Init("zeros"), 0),
    ],
)
def test_variances_of_first_weights(init, variance):
    weights = init.network(200, [Dense(300)], 0).weights
    assert weights.var() == pytest.approx(variance, rel=0.02)
    assert np.abs(weights).max() == pytest.approx(np.sqrt(3 * variance), rel=0.01)


def test_nguyen_widrow_spreads_the_units_evenly():
    start = Init("nguyen-widrow").network(1, dense_layers((9,), 1, "tanh"), 0)
    slopes, biases = start.matrices()[0]
    assert_allclose(np.abs(slopes), 0.7 * 9)
    assert_allclose(np.sort(-biases / slopes), np.linspace(-1, 1, 9), atol=1e-12)


def test_hidden_units_may_not_start_at_zero(network):
    with pytest.raises(NetwrightError, match="stay identical"):
        Init("zeros").network(2, network.layers)
