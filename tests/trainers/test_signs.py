"""Trainers keep the signs of a network's weights, and find the best weights that have them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import netwright as nw
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network

SIGNS = np.array([1, 1, -1, -1, 0, 0], np.int8)


def signed_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) + rng.normal(size=(200, 1))
    y = X @ [0.8, -0.5, -0.6, 0.4, -0.3] + 0.2 + rng.normal(0, 0.1, 200)
    return Network(5, (Dense(1),), np.zeros(6), signs=SIGNS), X, y


@pytest.mark.parametrize(
    ("trainer", "tolerance"),
    [
        ("lm", 1e-4),
        ("bayesian-lm:prior=single", 0.02),
        ("lbfgs", 1e-3),
        ("scg", 1e-3),
        ("rprop", 1e-3),
        ("pso:epochs=300", 0.02),
        ("pso:epochs=5+lm", 1e-4),
        ("adam:batch_size=200,epochs=2000,schedule=cosine", 1e-3),
        ("momentum:batch_size=200,epochs=500", 1e-3),
    ],
)
def test_a_line_with_signs_is_bounded_least_squares(trainer, tolerance):
    network, X, y = signed_line()
    bounds = np.where(SIGNS > 0, 0, -np.inf), np.where(SIGNS < 0, 0, np.inf)
    expected = lsq_linear(np.c_[X, np.ones(200)], y, bounds, method="bvls").x
    assert np.count_nonzero(expected == 0) >= 1

    found = nw.trainers.from_text(trainer).train(network, X, y, rng=0).network.weights
    assert (found * SIGNS >= 0).all()
    assert_allclose(found, expected, atol=tolerance)


def test_signs_follow_the_parameters_of_a_masked_network():
    network, X, y = signed_line()
    network = network.masked([False, True, True, True, True, True])
    found = nw.trainers.Adam(epochs=50).train(network, X, y, rng=0).network.weights
    assert found[0] == 0 and (found * SIGNS >= 0).all() and found[2] < -0.1


def test_a_trainer_that_makes_its_own_deltas_refuses():
    network, X, y = signed_line()
    with pytest.raises(nw.NetwrightError, match=r"monotone.*hebb"):
        nw.trainers.from_text("hebb").train(network, X, y)
    with pytest.raises(nw.NetwrightError, match="one entry for each weight"):
        replace(network, signs=SIGNS[1:])
