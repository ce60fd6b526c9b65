"""Mini-batch rules and their tricks, against back-propagation written out in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from netwright import DivergenceError, Network, NetwrightError
from netwright.core.networks.layers import Activation, Dense
from netwright.core.networks.network import dense_layers
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import RowObjective
from netwright.trainers import Adam, Backprop, ChenMars, Delta, Hebb, Momentum

UNITS = {
    "logistic": (expit, lambda y: y * (1 - y)),
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "relu": (lambda v: np.maximum(v, 0), lambda y: 1.0 * (y > 0)),
    "linear": (lambda v: v, np.ones_like),
}
EXACT = {"order": "given", "precision": "float64"}


def downhill(matrices, units, x, d, flat_spot=0.0, bare=None):
    """Each layer's mean δ·input."""
    signals = [x]
    for matrix, unit in zip(matrices, units, strict=True):
        signals.append(UNITS[unit][0](signals[-1] @ matrix[:-1] + matrix[-1]))
    errors, result = d - signals[-1], []
    for depth in reversed(range(len(matrices))):
        own = passed = errors * (UNITS[units[depth]][1](signals[depth + 1]) + flat_spot)
        if bare and not result:
            own, passed = errors, errors if bare == "error" else passed
        result.insert(0, np.column_stack([signals[depth], np.ones(len(x))]).T @ own / len(x))
        errors = passed @ matrices[depth][:-1].T
    return result


def by_the_book(
    network, units, x, d, batch, rates, paces=None, momenta=None, ahead=False, **tricks
):
    """`rates` and `momenta` have a number for each step."""
    matrices = [matrix.copy() for matrix in network.matrices()]
    moves, starts = [0.0] * len(matrices), range(0, len(x), batch)
    for step, rate in enumerate(rates):
        rows = slice(start := starts[step % len(starts)], start + batch)
        kept = 0 if momenta is None else momenta[step]
        for depth, pull in enumerate(downhill(matrices, units, x[rows], d[rows], **tricks)):
            push = rate * (paces[depth] if paces else 1) * pull
            moves[depth] = kept * moves[depth] + push
            matrices[depth] += kept * moves[depth] + push if ahead else moves[depth]
    return np.concatenate([matrix.ravel() for matrix in matrices])


def problem(sizes, units, n_rows=12, seed=0):
    rng = np.random.default_rng(seed)
    layers = [
        layer
        for width, unit in zip(sizes[1:], units, strict=True)
        for layer in (Dense(width), Activation(unit))
    ]
    x, d = rng.normal(size=(n_rows, sizes[0])), rng.uniform(0.1, 0.9, (n_rows, sizes[-1]))
    return Network.random(sizes[0], layers, rng), units, x, d


def assert_trains_to(trainer, case, expected, tolerance=1e-11):
    network, _, x, d = case
    assert_allclose(trainer.train(network, x, d).network.weights, expected, atol=tolerance)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(30))
def test_sequential_mode_on_random_shapes(seed, precision):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 1, 2, 3, 7, 8, 9, 15, 16, 17, 40], rng.integers(2, 6)).tolist()
    case = problem(sizes, rng.choice(list(UNITS), len(sizes) - 1).tolist(), seed=seed)
    trainer = Backprop(
        learning_rate=0.01, batch_size=1, epochs=2, order="given", precision=precision
    )
    expected = by_the_book(*case, 1, [0.01] * 24)
    assert_trains_to(trainer, case, expected, 1e-11 if precision == "float64" else 1e-5)


@pytest.mark.parametrize(("batch_size", "steps"), [(1, 36), (5, 9), (None, 3)])
class TestEveryMode:
    case = problem((4, 16, 2), ("tanh", "logistic"))

    def check(self, kind, batch_size, steps, settings, **book):
        trainer = kind(learning_rate=0.3, batch_size=batch_size, epochs=3, **EXACT, **settings)
        book = {"rates": [0.3] * steps, **book}
        assert_trains_to(trainer, self.case, by_the_book(*self.case, batch_size or 12, **book))

    def test_plain(self, batch_size, steps):
        self.check(Backprop, batch_size, steps, {})

    @pytest.mark.parametrize("nesterov", [False, True])
    def test_momentum(self, batch_size, steps, nesterov):
        settings = {"momentum": 0.7, "nesterov": nesterov}
        self.check(Momentum, batch_size, steps, settings, momenta=[0.7] * steps, ahead=nesterov)

    def test_annealed_rate_and_momentum(self, batch_size, steps):
        shares = np.repeat(
            [1, 2 / 3, 1 / 2], steps // 3
        )  # Whole at first, and half after τ epochs.
        settings = {"anneal": 2, "anneal_momentum": True}
        self.check(Momentum, batch_size, steps, settings, rates=0.3 * shares, momenta=0.9 * shares)

    @pytest.mark.parametrize(("given", "paces"), [("fan-in", (1 / 2, 1 / 4)), ((0, 2), (0, 2))])
    def test_layer_rates(self, batch_size, steps, given, paces):
        self.check(Backprop, batch_size, steps, {"layer_rates": given}, paces=paces)

    def test_flat_spot(self, batch_size, steps):
        self.check(Backprop, batch_size, steps, {"flat_spot": 0.1}, flat_spot=0.1)

    @pytest.mark.parametrize("signal", ["delta", "error"])
    def test_chen_mars(self, batch_size, steps, signal):
        settings = {"hidden_signal": signal}
        self.check(ChenMars, batch_size, steps, settings, paces=(0.1, 1), bare=signal)


def test_flat_spot_revives_a_dead_relu():
    network = Network(1, dense_layers((1,), 1, "relu"), np.array([-1.0, -1, 1, 0]))
    trained = Backprop(learning_rate=1, epochs=1, flat_spot=0.1, **EXACT).train(network, [[1]], [1])
    assert_allclose(trained.network.weights, [-0.9, -0.9, 1, 1])


def test_chen_mars_steps_against_plain_ones():
    network = Network.from_weights([1, 2], [-1, -1])  # Both units give one half.
    plain, differential = (
        kind(learning_rate=0.5, epochs=1, **EXACT).train(network, [[1]], [1]).network.weights
        - network.weights
        for kind in (Backprop, ChenMars)
    )
    assert_allclose(differential / plain, [0.1, 0.1, 4, 4])


def test_momentum_reaches_its_terminal_speed():
    # An error this large hardly changes, so the gradient stays at -1e9.
    network = Network.from_weights([0], activations="linear")
    ends = [
        Momentum(learning_rate=1e-12, epochs=epochs, **EXACT).train(network, [[1]], [1e9]).network
        for epochs in (200, 201)
    ]
    assert ends[1].weights[0] - ends[0].weights[0] == pytest.approx(1e-3 / (1 - 0.9))


@pytest.mark.parametrize("kind", [Backprop, Momentum, ChenMars, Adam])
@pytest.mark.parametrize("batch_size", [1, 32, None])
def test_the_automatic_rate_is_stable_for_wide_and_correlated_layers(kind, batch_size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 60))
    network = Network.random(60, dense_layers((200,), 1, "tanh"), rng)
    losses = kind(batch_size=batch_size, epochs=40).train(network, x, x[:, 0], rng=0).losses
    assert losses[-1] < 0.1


def test_divergence_names_the_rate(network, curve):
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        Backprop(learning_rate=50).train(network, curve.inputs, curve.targets)


def test_mistaken_pairings(network, curve):
    with pytest.raises(NetwrightError, match="each of this network's 2 layers"):
        Backprop(layer_rates=(1, 1, 1)).train(network, curve.inputs, curve.targets)
    with pytest.raises(NetwrightError, match="no flat spots"):
        Backprop(flat_spot=0.1).train(Network.random(2, [Dense(1)]), curve.inputs, curve.targets)


@pytest.mark.parametrize(
    ("trainer", "tolerance"),
    [(Delta(batch_size=None, learning_rate=0.5, schedule="constant"), 1e-5), (Delta(), 5e-3)],
    ids=["batch", "sequential"],
)
def test_the_delta_rule_reaches_least_squares(trainer, tolerance, curve):
    x, d = curve.inputs, curve.targets[:, 0] + curve.inputs @ [1, -2]
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(150)]), d)[0]
    trained = trainer.train(Network.random(2, [Dense(1)], 0), x, d, rng=0).network
    assert_allclose(trained.weights, expected, atol=tolerance)


def test_hebb_stores_the_correlation_matrix(finish):
    x = np.random.default_rng(0).normal(size=(20, 3))
    zero = Network.from_weights([np.zeros((3, 3))], activations="linear")
    trained = Hebb(learning_rate=1 / 20, precision="float64").train(zero, x, x).network
    assert_allclose(trained.matrices()[0][:-1], x.T @ x / 20)


def test_hebb_by_default_takes_the_best_multiple_of_the_correlations(curve, finish):
    x = np.column_stack([curve.inputs, np.ones(150)])
    along = x.T @ curve.targets[:, 0]
    expected = along * (along @ along) / np.sum((x @ along) ** 2)
    objective = RowObjective(Network(2, (Dense(1),), np.zeros(3)), curve, SQUARED)
    assert_allclose(finish(Hebb(), objective).parameters, expected, rtol=1e-4)


def test_the_first_step_of_an_annealed_rate_is_whole():
    unit = Network.from_weights([[0]], None, "linear")
    trainer = Backprop(learning_rate=0.5, anneal=3, batch_size=None, epochs=1)
    assert trainer.train(unit, [[1]], [1]).network.weights[0] == 0.5
