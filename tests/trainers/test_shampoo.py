"""Shampoo's compiled rule against linear algebra, and against Adam where whitening should pay."""

import numpy as np
import pytest

from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import EncodedData, RowObjective
from netwright.trainers.adam import Adam
from netwright.trainers.loop import run_training
from netwright.trainers.shampoo import Shampoo


def trained(trainer, objective):
    run = trainer.begin(objective, objective.network.parameters, np.random.default_rng(0))
    run_training(run, trainer.epochs)
    return run.parameters


@pytest.mark.parametrize(("n_inputs", "width"), [(4, 19), (33, 6)])
def test_the_first_step_is_the_gradient_with_its_singular_values_levelled(n_inputs, width):
    rng = np.random.default_rng(0)
    network = Network.random(n_inputs, dense_layers((width,), 8, "tanh"), rng)
    data = EncodedData(rng.normal(size=(50, n_inputs)), rng.normal(size=(50, 8)), np.ones(50))
    objective = RowObjective(network, data, SQUARED)
    trainer = Shampoo(learning_rate=0.1, batch_size=None, epochs=1, whitening=8)
    before = network.matrices()[0]
    step = before - network.with_parameters(trained(trainer, objective)).matrices()[0]
    gradient = objective.value_and_gradient(network.weights)[1][: before.size]
    left, _, right = np.linalg.svd(gradient.reshape(before.shape), full_matrices=False)
    sizes = np.diag(left.T @ step @ right.T)
    np.testing.assert_allclose((left * sizes) @ right, step, atol=1e-9)
    assert sizes.min() > 0.45 * sizes.max()
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.1 / 4)


def test_it_learns_from_correlated_inputs_far_sooner_than_adam():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(1000, 6))
    inputs = causes[:, :1] + 0.03 * causes
    data = EncodedData(inputs, np.sin(causes[:, 1:2]), np.ones(1000)).astype(np.float32)
    objective = RowObjective(Network.random(6, dense_layers((16, 16), 1, "silu"), 0), data, SQUARED)
    settings = {"learning_rate": 0.04, "batch_size": 200, "epochs": 30, "schedule": "linear"}
    own, adam = (objective.value(trained(kind(**settings), objective)) for kind in (Shampoo, Adam))
    assert own < 0.3 * adam
