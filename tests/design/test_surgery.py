import numpy as np
import pytest
from scipy.optimize import approx_fprime

import netwright as nw
from netwright.analysis.design import surgery
from netwright.analysis.design.saliency import pruned_to
from netwright.core.networks.layers import Activation, Dense, Slope
from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import EncodedData, RowObjective

X = np.random.default_rng(0).normal(size=(50, 3))
CHAINS = [
    dense_layers((4,), 2, "tanh"),
    dense_layers((4, 5), 1, "silu", dropout=0.1),
    (Slope(), Dense(4), Slope(), Activation("tanh"), Dense(2), Activation("logistic")),
]


def masked_at_random(layers, seed):
    network = Network.random(3, layers, seed)
    return network.masked(np.random.default_rng(seed).random(len(network.weights)) < 0.7)


@pytest.mark.parametrize("layers", CHAINS)
@pytest.mark.parametrize("layer", [0, -1])
def test_a_new_unit_changes_no_output_and_removing_it_undoes_it(layers, layer):
    network = masked_at_random(layers, 1)
    wider = nw.design.add_unit(network, layer, rng=0)
    assert sum(wider.sizes) == sum(network.sizes) + 1
    added = len(wider.weights) - len(network.weights)
    assert len(wider.parameters) == len(network.parameters) + added
    np.testing.assert_allclose(wider.outputs(X), network.outputs(X), atol=1e-12)
    back = nw.design.remove_units(wider, layer, [wider.sizes[1:-1][layer] - 1])
    np.testing.assert_array_equal(back.weights, network.weights)
    np.testing.assert_array_equal(back.param_index, network.param_index)


def test_a_new_unit_can_have_the_textbook_small_weights():
    wider = nw.design.add_unit(Network.random(3, CHAINS[0], 0), incoming=0.01, outgoing=0.01, rng=0)
    first, last = wider.matrices()
    new = np.append(first[:, -1], last[-2])
    assert new.all() and abs(new).max() <= 0.01


@pytest.mark.parametrize("layers", CHAINS)
@pytest.mark.parametrize("seed", range(10))
def test_cutting_loose_ends_keeps_the_function(layers, seed):
    pruned = nw.design.prune_weights(Network.random(3, layers, seed), X, 0.7)
    tidy = surgery.without_loose_ends(pruned)
    assert len(tidy.parameters) <= len(pruned.parameters)
    np.testing.assert_allclose(tidy.outputs(X), pruned.outputs(X), atol=1e-12)


def test_saliency_is_the_rise_in_error_of_a_linear_unit_at_its_optimum():
    design = np.column_stack([X, np.ones(len(X))])
    y = X @ [1, -2, 0.1] + np.random.default_rng(1).normal(size=len(X))
    best = np.linalg.lstsq(design, y)[0]
    errors = [np.mean((design @ w - y) ** 2) / 2 for w in (best, *(best * (1 - np.eye(4))))]
    found = nw.design.saliencies(Network(3, (Dense(1),), best), X)
    np.testing.assert_allclose(found, np.subtract(errors[1:], errors[0]))


def test_the_saliency_of_a_shared_weight_counts_all_its_places():
    network = Network(3, (Dense(1),), np.array([2.0, 2, 1, 0]), np.array([0, 0, 1, 2]))
    assert nw.design.saliencies(network, X)[0] == pytest.approx(2 * np.mean(X[:, :2].sum(1) ** 2))


def test_obd_sees_the_size_of_an_input_and_magnitude_does_not():
    network = Network(3, (Dense(1),), np.array([1.0, 5, 2, 0.01]))
    inputs = X * [1, 0.01, 1]
    assert nw.design.prune_weights(network, inputs, 0.3).weights.tolist() == [1, 0, 2, 0.01]
    cut = nw.design.prune_weights(network, share=0.3, method="magnitude")
    assert cut.weights.tolist() == [0, 5, 2, 0.01]
    trained = nw.trainers.LevenbergMarquardt().train(cut, X, X.sum(axis=1)).network
    assert trained.weights[0] == 0 and trained.weights[1] != 5


def test_mistakes_are_named():
    network = Network.random(3, CHAINS[0], 0)
    with pytest.raises(nw.NetwrightError, match="no hidden layer 1"):
        nw.design.add_unit(network, 1)
    for units in [0, 1, 2, 3], [0, 0], [4], [-1]:
        with pytest.raises(nw.NetwrightError, match="must leave one unit"):
            nw.design.remove_units(network, 0, units)
    with pytest.raises(nw.NetwrightError, match="needs some rows"):
        nw.design.saliencies(network)


def test_tied_weights_start_from_their_mean_and_sum_their_gradients():
    tied = nw.design.tie_weights(Network.random(3, CHAINS[0], 0), [[0, 5], [5, 17], [1, 2]])
    assert len(tied.parameters) == len(tied.weights) - 3
    assert tied.weights[0] == tied.weights[5] == tied.weights[17] != tied.weights[1]
    objective = RowObjective(tied, EncodedData(X, X[:, :2], np.ones(len(X))), SQUARED)
    numeric = approx_fprime(tied.parameters, objective.value, 1e-7)
    np.testing.assert_allclose(objective.value_and_gradient(tied.parameters)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("n_weights", [3, 10, 25, 40])
def test_pruning_to_a_count_reaches_it_without_much_overshoot(n_weights):
    network = Network.random(3, CHAINS[1], 0)
    assert n_weights - 6 <= len(pruned_to(network, X, n_weights).parameters) <= n_weights
