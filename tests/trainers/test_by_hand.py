"""Textbook exercises, worked on paper."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.special import softmax

from netwright import CustomActivation, Network, NetwrightError
from netwright.core.networks.layers import Dense, Slope
from netwright.core.networks.network import dense_layers
from netwright.trainers import Backprop, Perceptron

SQUARE = CustomActivation(lambda v: v**2, lambda v: 2 * v)
CORNERS = [[1, 1], [0, 0], [1, 0], [0, 1]]


def test_a_chain_of_two_logistic_units():
    step = Network.from_weights([1, 1], [-2, 1]).trace(1, 1, learning_rate=1)
    found = [step.layers[0].outputs[0], step.output[0], step.error]
    assert_allclose(found, [0.268941, 0.780561, 0.024077], atol=1e-6)
    assert_allclose([layer.deltas[0] for layer in step.layers], [0.007390, 0.037587], atol=1e-6)
    assert_allclose(step.network.weights, [1.007390, -1.992610, 1.010109, 1.037587], atol=1e-6)
    for number in "-1.000000", "0.268941", "0.780561", "0.024077", "0.010109", "-1.992610":
        assert number in str(step)


@pytest.mark.parametrize("square", [SQUARE, np.square], ids=["with derivative", "without"])
def test_the_same_chain_with_a_square_and_a_reciprocal(square):
    step = Network.from_weights([1, 1], [-2, 1], [square, lambda v: 1 / v]).trace([1], [1])
    assert_allclose([step.output[0], step.error, step.new_error], [0.5, 0.125, 0.003673], atol=1e-6)
    assert_allclose(step.network.weights, [1.25, -1.75, 0.875, 0.875], atol=1e-8)


def test_squaring_units_with_no_output_bias():
    hidden, rest = np.array([[1, -2], [0.2, 0.1]]), ([[-1, 3], None], SQUARE)
    step = Network.from_weights([hidden, [2, -2]], *rest).trace([1, -1], 8, 0.9)
    first, last = step.layers
    assert_allclose([*first.potentials, *last.potentials, *step.output], [2, 3.1, -11.22, 125.8884])
    assert_allclose(first.deltas, [21163.3256, -32803.1546], atol=1e-4)
    assert_allclose(
        first.new_weights, [[19047.993, -19048.993], [-29522.639, 29522.939]], atol=1e-3
    )
    assert_allclose(first.new_biases, [19045.993, -29519.839], atol=1e-3)
    assert_allclose(last.new_weights, [[9525.497, 22878.200]], atol=1e-3)
    assert last.new_biases == [0]
    other = Network.from_weights([hidden.T, [2, -2]], *rest).trace([1, -1], 8, 0.9)
    assert_allclose(other.output, 2.3716)
    assert_allclose(other.layers[1].new_weights, [[1.375923, -14.637559]], atol=1e-6)


@pytest.mark.parametrize(
    ("start", "unit", "rate", "inputs", "targets", "after_one", "final", "updates", "epochs"),
    [
        (
            *([0, 0, 0], "step", 1, [(2, 2), (1, -2), (-2, 2), (-1, 1)], [0, 1, 0, 1]),
            *([-3, -1, 0], [-2, -3, 1], 3, 3),
        ),
        (
            *([0.75, 0.5, -0.6], "sign", 0.2),
            np.column_stack(
                [
                    [1, 9.4, 2.5, 8, 0.5, 7.9, 7, 2.8, 1.2, 7.8],
                    [1, 6.4, 2.1, 7.7, 2.2, 8.4, 7, 0.8, 3, 6.1],
                ]
            ),
            *([1, -1, 1, -1, 1, -1, -1, 1, 1, -1], [-3.33, -1.26, 0.2], [-0.69, -0.26, 3.8], 19, 6),
        ),
    ],
)
def test_perceptrons(start, unit, rate, inputs, targets, after_one, final, updates, epochs):
    network = first = Network.from_weights([start[:2]], start[2:], unit)
    mistakes = 0
    for epoch in range(epochs):
        for x, target in zip(inputs, targets, strict=True):
            step = network.trace(x, target, rate)
            network, mistakes = step.network, mistakes + (step.error > 0)
        if epoch == 0:
            assert_allclose(network.weights, after_one, atol=1e-12)
    assert_allclose(network.weights, final)
    assert mistakes == updates
    result = Perceptron(learning_rate=rate, order="given").train(first, inputs, targets)
    assert_allclose(result.network.weights, final, atol=1e-5)
    assert (len(result.losses), result.stop_reason) == (epochs, "the loss reached the goal")


def test_a_perceptron_never_learns_xor():
    start = Network.from_weights([[0, 0]], [0], "step")
    result = Perceptron(epochs=500, order="given").train(start, CORNERS, [0, 0, 1, 1])
    assert min(result.losses) > 0
    assert result.stop_reason == "reached the last epoch"


def test_xor_from_step_units():
    network = Network.from_weights([[[1, 1], [1, 1]], [-2, 1]], [[-1.5, -0.5], -0.5], "step")
    assert network.outputs(CORNERS).ravel().tolist() == [0, 0, 1, 1]


def test_xor_with_connections_that_skip_the_hidden_unit():
    network = Network.from_weights([[-7, -7], [-11]], [2.6, 7], skips={(0, 2): [-5, -4]})
    expected = [0.1192, 0.0377, 0.8661, 0.9462]
    assert_allclose(network.outputs(CORNERS).ravel(), expected, atol=1e-4)
    step = network.trace([1, 0], 1)
    assert step.output == pytest.approx(expected[2], abs=1e-4)
    assert [layer.weights.tolist() for layer in step.layers] == [[[-7, -7]], [[-11, -5, -4]]]
    assert "w[1,x2]" in str(step)
    steps = Network.from_weights([[1, 1], [-2]], [-1.5, -0.5], "step", {(0, 2): [1, 1]})
    assert steps.outputs(CORNERS).ravel().tolist() == [0, 0, 1, 1]


def test_softmax_outputs_learn_by_relative_entropy():
    network = Network.from_weights([[[1], [2], [3]]], [[0, 0, 0]], "softmax")
    step = network.trace(1, [0, 0, 1])
    assert_allclose(step.output, [0.090031, 0.244728, 0.665241], atol=1e-6)
    assert step.error == pytest.approx(0.407606, abs=1e-6)
    assert_allclose(step.layers[0].deltas, [0, 0, 1] - step.output)
    assert network.trace(1000, [1, 0, 0], 0).error == pytest.approx(2000)


@pytest.mark.parametrize("output", ["softmax", "linear"])
@pytest.mark.parametrize("seed", range(4))
def test_skips_and_softmax_follow_plain_formulas(seed, output):
    rng = np.random.default_rng(seed)
    widths = rng.integers(2, 12, 5)
    skips = [ends for ends in [(0, 2), (0, 4), (1, 3), (1, 4), (2, 4)] if rng.random() < 0.6]
    links = {(a, b): rng.normal(0, 0.5, widths[[b, a]]) for a, b in [*pairwise(range(5)), *skips]}
    biases = [rng.normal(size=width) for width in widths[1:]]
    x, targets = rng.normal(size=(37, widths[0])), rng.dirichlet(np.ones(widths[-1]), 37)

    def by_formula(links):
        signals = [x]
        for to, bias in enumerate(biases, 1):
            v = bias + sum(signals[a] @ matrix.T for (a, b), matrix in links.items() if b == to)
            signals.append(np.tanh(v))
        return softmax(v, axis=1) if output == "softmax" else v

    def first_rows_error(links):
        y, d = by_formula(links)[0], targets[0]
        return d @ np.log(d / y) if output == "softmax" else np.sum((d - y) ** 2) / 2

    chain, units = [links[ends] for ends in pairwise(range(5))], ["tanh", "tanh", "tanh", output]
    network = Network.from_weights(chain, biases, units, {ends: links[ends] for ends in skips})
    assert_allclose(network.outputs(x), by_formula(links), atol=1e-12)

    step = network.trace(x[0], targets[0], 0.3)
    assert step.error == pytest.approx(first_rows_error(links))
    for to, layer in enumerate(step.layers, 1):
        slopes = [
            reference.differences(
                lambda flat, ends=ends: first_rows_error(
                    links | {ends: flat.reshape(links[ends].shape)}
                ),
                links[ends].ravel(),
            ).reshape(links[ends].shape)
            for ends in sorted(links, reverse=True)
            if ends[1] == to
        ]
        assert_allclose(layer.weights - layer.new_weights, 0.3 * np.hstack(slopes), atol=1e-7)

    def squared_error(parameters, n_rows):
        outputs = network.with_parameters(parameters).outputs(x[:n_rows])
        return np.sum((outputs - targets[:n_rows]) ** 2) / 2 / n_rows

    for n_rows in 1, 37:  # Sequential mode has kernels of its own.
        trainer = Backprop(learning_rate=1, batch_size=n_rows, epochs=1, precision="float64")
        trained = trainer.train(network, x[:n_rows], targets[:n_rows]).network
        slopes = reference.differences(partial(squared_error, n_rows=n_rows), network.parameters)
        assert_allclose(network.parameters - trained.parameters, slopes, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_traced_step_is_the_engines_step_and_follows_finite_differences(seed):
    rng = np.random.default_rng(seed)
    network = Network.random(3, dense_layers(rng.integers(1, 20, seed % 3), 2, "tanh"), rng)
    x, target = rng.normal(size=3), rng.normal(size=2)

    def error(weights):
        return np.sum((reference.outputs(network.with_parameters(weights), [x]) - target) ** 2) / 2

    step = network.trace(x, target, 0.3)
    expected = network.weights - 0.3 * reference.differences(error, network.weights)
    assert_allclose(step.network.weights, expected, atol=1e-7)
    trainer = Backprop(learning_rate=0.3, epochs=1, precision="float64")
    assert_allclose(trainer.train(network, [x], [target]).network.weights, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Network.from_weights([]), "a matrix for each layer"),
        (lambda: Network.from_weights([[[1, 2]], [1, 2]]), r"weights\[1\] needs a row for each"),
        (lambda: Network.from_weights([[[1, 2], [3]]]), "real numbers"),
        (lambda: Network.from_weights([np.nan]), "finite"),
        (lambda: Network.from_weights([1, 1], [1]), "2 layers, but 1 biases"),
        (lambda: Network.from_weights([1], [[1, 2]]), r"biases\[0\] must be of length 1"),
        (lambda: Network.from_weights([1], None, "tahn"), "Did you mean 'tanh'"),
        (lambda: Network.from_weights([1]).trace([1, 2], 1), "x must be of length 1"),
        (lambda: Network.from_weights([1]).trace(1, 1, -1), "learning_rate"),
        (lambda: Network.from_weights([1], None, np.reciprocal).trace(0, 1), "no finite value"),
        (lambda: Network.from_weights([1, 1], None, "softmax"), "Only the last layer"),
        (lambda: Network.from_weights([1], None, "softmax").trace(1, 2), "add up to 1"),
        (lambda: Network.from_weights([1, 1], skips={(1, 2): 1}), r"allows \(0, 2\)"),
        (lambda: Network.from_weights([1, 1], skips={(0, 2): [1, 1]}), r"shape \(1, 1\)"),
        (lambda: Network.from_weights([1, 1], skips=[1]), "must map"),
        (lambda: Network.random(1, [Dense(1), Slope()]).trace(1, 1), "chain of dense layers"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_mistakes_are_named(mistake, message):
    with pytest.raises(NetwrightError, match=message):
        mistake()
