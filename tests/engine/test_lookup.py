"""Embeddings by look-up, and the linear path, against their plain NumPy meanings."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Embedding
from netwright.core.networks.linear_path import LinearPath
from netwright.core.networks.lookup import as_embedding, as_lookup
from netwright.core.networks.network import Network, dense_layers
from netwright.engine.objectives.losses import SQUARED
from netwright.engine.objectives.rows import EncodedData, RowObjective
from netwright.fitting.differentiator import Differentiator
from netwright.fitting.preprocessing import learn_encoding

N_CODES = np.array([0, 7, 0, 3, 40])


def table(n_rows, rng):
    """Gaps in a number and in two of the three categories."""
    values = np.where(
        N_CODES, np.floor(rng.random((n_rows, 5)) * N_CODES), rng.normal(size=(n_rows, 5))
    )
    values[:, [0, 1, 4]] = np.where(rng.random((n_rows, 3)) < 0.2, np.nan, values[:, [0, 1, 4]])
    return values


@pytest.fixture(scope="module")
def encoding():
    return learn_encoding(table(300, np.random.default_rng(0)), N_CODES, np.arange(300), "standard")


def embedded(encoding, width, seed=0):
    layers = (Embedding(encoding.n_numbers, width), *dense_layers((6,), 2, "tanh"))
    network = Network.random(encoding.n_features, layers, seed)
    return replace(
        network, weights=np.random.default_rng(seed).normal(0, 0.4, len(network.weights))
    )


def both_forms(encoding, values):
    rows = np.arange(len(values))
    return [encoding.encode(values, rows, float, by_index=each) for each in (False, True)]


@pytest.mark.parametrize("n_rows", [1, 70, 300])
@pytest.mark.parametrize("width", [1, 8, 19])
def test_a_look_up_gives_what_one_hot_features_give(encoding, width, n_rows):
    network, values = embedded(encoding, width), table(n_rows, np.random.default_rng(1))
    values[::3, 3] = -1  # Unknown.
    one_hot, indices = both_forms(encoding, values)
    expected = reference.outputs(network, one_hot)
    assert_allclose(as_lookup(network, encoding).outputs(indices), expected, atol=1e-12)
    graph = Graph(encoding, (network,), np.ones(1), np.zeros(2), np.ones(2))
    assert_allclose(graph.outputs(values), expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 70, 300])
@pytest.mark.parametrize("width", [1, 19])
def test_a_trained_look_up_has_its_gradient_and_keeps_its_outputs(encoding, width, n_rows):
    rng = np.random.default_rng(2)
    network = as_lookup(embedded(encoding, width), encoding)
    network = replace(network, weights=rng.normal(0, 0.4, len(network.weights)))
    one_hot, indices = both_forms(encoding, table(n_rows, rng))
    dense = as_embedding(network, encoding)
    assert_allclose(reference.outputs(dense, one_hot), network.outputs(indices), atol=1e-12)
    data = EncodedData(indices, rng.normal(size=(n_rows, 2)), np.ones(n_rows))
    objective = RowObjective(network, data, SQUARED)
    expected = reference.differences(objective.value, network.weights)
    assert_allclose(objective.value_and_gradient(network.weights)[1], expected, atol=1e-7)


def test_a_linear_path_goes_on_from_the_edge_with_its_own_slopes(encoding):
    members = embedded(encoding, 4), embedded(encoding, 5, seed=1)
    plain = Graph(encoding, members, np.array([0.3, 0.7]), np.ones(2), np.array([2.0, 3.0]))
    path = LinearPath(np.array([1]), np.array([[-0.5], [1.0]]), np.array([[4.0, -1.0]]))
    graph, values = replace(plain, linear_path=path), table(100, np.random.default_rng(3))
    gain, clamped = encoding.gains[2], values.copy()
    clamped[:, 2] = np.clip(values[:, 2], *(encoding.centres[2] + path.bounds[:, 0] / gain))
    excess, slopes = values[:, [2]] - clamped[:, [2]], path.slopes * plain.scales * gain
    assert_allclose(graph.outputs(values), plain.outputs(clamped) + excess * slopes, atol=1e-12)
    expected = np.where(excess, slopes, Differentiator(plain).jacobian(clamped)[..., 2])
    assert_allclose(Differentiator(graph).jacobian(values)[..., 2], expected, atol=1e-12)
