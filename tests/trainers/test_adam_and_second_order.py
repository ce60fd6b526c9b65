"""Adam, L-BFGS and Levenberg-Marquardt against a NumPy version or a closed form."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import BayesianRidge, LogisticRegression

from netwright.core.networks.layers import Dense, Dropout
from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.losses import SQUARED, CrossEntropy
from netwright.engine.objectives.rows import EncodedData, RowObjective
from netwright.trainers import LBFGS, Adam, BayesianLM, LevenbergMarquardt


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 5))
    return EncodedData(x, x @ rng.normal(size=(5, 1)) + rng.normal(size=(60, 1)), np.ones(60))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine", "exponential"])
def test_adam_matches_its_formula(schedule, shared, curve, network, finish):
    if shared:
        network = replace(network, param_index=np.arange(len(network.weights)) // 2)
    objective = RowObjective(network, curve, SQUARED, weight_decay=0.01)
    trainer = Adam(learning_rate=0.02, batch_size=999, epochs=8, decay=0.1, schedule=schedule)
    done = (np.arange(8) + 0.5) / 8
    shapes = {
        "linear": 1 - done,
        "cosine": np.cos(np.pi * done / 2) ** 2,
        "exponential": 0.01**done,
    }
    w, mean, square, losses = network.parameters, 0, 0, []
    for step, rate in enumerate(0.02 * shapes.get(schedule, np.ones(8)), 1):
        loss, gradient = objective.value_and_gradient(w)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        w = w - rate * (move + 0.1 * objective.decayed * w)
        losses.append(loss)
    run = finish(trainer, objective)
    assert_allclose(run.parameters, w, atol=1e-10)
    assert_allclose(run.losses, losses, atol=1e-10)


@pytest.mark.parametrize("batch_size", [1, 7, 64, 149])
def test_an_epoch_visits_every_row_once(batch_size, curve, network, finish):
    run = finish(
        Adam(learning_rate=1e-300, batch_size=batch_size, epochs=3),
        RowObjective(network, curve, SQUARED),
    )
    assert_allclose(run.losses, [reference.mean_loss(network, curve, SQUARED)] * 3, rtol=1e-12)


def test_slices_do_not_change_the_result(curve, monkeypatch, finish):
    network = Network.random(2, dense_layers((9,), 1, "relu", dropout=0.2), rng=0)
    trainer = Adam(batch_size=16, epochs=6, schedule="cosine", warmup=0.1)
    whole = finish(trainer, RowObjective(network, curve, SQUARED))
    monkeypatch.setattr("netwright.trainers.minibatch_runs.SLICE_WORK", 50_000)
    sliced = finish(trainer, RowObjective(network, curve, SQUARED), stride=2)
    assert_array_equal(sliced.parameters, whole.parameters)
    assert sliced.losses == whole.losses
    assert finish(trainer, RowObjective(network, curve, SQUARED), seed=1).losses != whole.losses


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_has_the_variance_of_independent_units(rate, finish):
    # The mean of n units of one, each dropped at this rate, varies by rate / (1 - rate) / n.
    network = Network(20, (Dropout(rate), Dense(1)), np.append(np.full(20, 1 / 20), 0))
    table = EncodedData(np.ones((5000, 20)), np.ones((5000, 1)), np.ones(5000))
    run = finish(Adam(learning_rate=1e-300, epochs=4), RowObjective(network, table, SQUARED))
    assert 2 * np.mean(run.losses) == pytest.approx(rate / (1 - rate) / 20, rel=0.04)


@pytest.mark.parametrize("trainer", [LBFGS(), LevenbergMarquardt()], ids=repr)
def test_weight_decay_on_a_linear_network_is_ridge_regression(trainer, line, finish):
    objective = RowObjective(Network.random(5, [Dense(1)], 0), line, SQUARED, weight_decay=0.3)
    x = np.column_stack([line.inputs, np.ones(60)])
    expected = np.linalg.solve(x.T @ x / 60 + np.diag([0.3] * 5 + [0]), x.T @ line.targets / 60)
    run = finish(trainer, objective)
    assert_allclose(run.parameters, expected.ravel(), atol=1e-4)
    assert run.stop_reason


@pytest.mark.parametrize("trainer", [LBFGS(), LevenbergMarquardt()], ids=repr)
def test_a_linear_classifier_is_logistic_regression(trainer, line, finish):
    labels = np.digitize(line.targets, [-1, 1])
    network = Network.random(5, [Dense(3)], 0)
    table = replace(line, targets=labels)
    run = finish(trainer, RowObjective(network, table, CrossEntropy(), weight_decay=1 / 60))
    expected = LogisticRegression(tol=1e-10, max_iter=999).fit(line.inputs, labels.ravel())
    assert_allclose(run.parameters[:15].reshape(5, 3).T, expected.coef_, atol=1e-3)


def test_the_evidence_on_a_linear_network_is_bayesian_ridge(line, finish):
    objective = RowObjective(Network.random(5, [Dense(1)], 0), line, SQUARED)
    x = np.column_stack([line.inputs, np.ones(60)])
    expected = BayesianRidge(fit_intercept=False, tol=1e-9).fit(x, line.targets.ravel()).coef_
    least_squares = np.linalg.lstsq(x, line.targets.ravel())[0]
    error = np.abs(finish(BayesianLM(prior="single"), objective).parameters - expected).max()
    assert error < 0.1 * np.abs(least_squares - expected).max()


def test_levenberg_marquardt_recovers_a_teacher_to_many_digits(curve, finish):
    teacher = Network.random(2, dense_layers((2,), 1, "tanh"), rng=3)
    table = replace(curve, targets=teacher.outputs(curve.inputs))
    student = teacher.with_parameters(teacher.weights + 0.1)
    assert finish(LevenbergMarquardt(), RowObjective(student, table, SQUARED)).losses[-1] < 1e-20


def test_relevance_priors_mute_inputs_that_do_not_help(curve, finish):
    rng = np.random.default_rng(1)
    inputs = np.column_stack([curve.inputs, rng.normal(size=(150, 4))])
    table = EncodedData(inputs, curve.targets + rng.normal(0, 0.1, (150, 1)), curve.sample_weight)
    network, slopes = Network.random(6, dense_layers((8,), 1, "tanh"), rng=0), {}
    for prior in "inputs", "single":
        run = finish(BayesianLM(prior=prior), RowObjective(network, table, SQUARED))
        gradients = network.with_parameters(run.parameters).input_gradients(inputs)
        slopes[prior] = np.abs(gradients[..., 2:]).mean()
    assert slopes["inputs"] < 0.5 * slopes["single"]
