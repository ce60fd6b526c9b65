"""Orders, skipping and noise."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from netwright import Network, NetwrightError
from netwright.core.networks.layers import Dense
from netwright.engine.objectives.losses import SQUARED, CrossEntropy
from netwright.engine.objectives.rows import RowObjective
from netwright.trainers import Backprop, from_text
from netwright.trainers.sampling import ORDERS, RowSampler, emphasis, interleaved, most_different


@pytest.fixture
def classes(curve):
    table = replace(curve, targets=(curve.inputs[:, :1] > 0.7).astype(float))
    network = Network.random(2, [Dense(2)], 0)
    return RowObjective(network, table, CrossEntropy(), np.arange(1, 150, 2))


def sampler_for(objective, **settings):
    return RowSampler(Backprop(**settings), objective, np.random.default_rng(0))


def true_losses(objective):
    outputs = reference.outputs(objective.network, objective.table.inputs)
    return reference.row_losses(objective.loss, outputs, objective.table.targets)


@pytest.mark.parametrize(("given", "expected"), [("AAABBB", "ABABAB"), ("AAAABB", "ABAABA")])
def test_interleaving(given, expected):
    order = interleaved(np.array([ord(c) - 65 for c in given]), np.random.default_rng(0))
    assert "".join(given[place] for place in order) == expected
    assert sorted(order) == list(range(6))


@pytest.mark.parametrize("seed", range(5))
def test_each_most_different_row_is_farthest_from_all_before_it(seed):
    points = 1e4 + np.random.default_rng(seed).integers(5, size=(40, 3)).astype(float)
    order, distances = most_different(points), cdist(points, points)
    assert sorted(order) == list(range(40))
    for count in range(1, 40):
        nearest = distances[order[:count]].min(axis=0)
        assert nearest[order[count]] == pytest.approx(nearest.max())


def test_emphasis(classes):
    assert_allclose(emphasis(np.array([1.0, 3.0])), [0.375, 0.625])
    assert_allclose(emphasis(np.zeros(4, np.float32)), 0.25)
    sampler, losses = sampler_for(classes, order="emphasised"), true_losses(classes)
    drawn = np.concatenate([sampler.rows(classes.network.parameters) for _ in range(200)])
    own = losses[classes.rows]
    expected = 0.5 * own.mean() + 0.5 * own @ own / own.sum()
    assert losses[drawn].mean() == pytest.approx(expected, rel=0.02)


def test_worst_first(classes):
    rows = sampler_for(classes, order="worst-first").rows(classes.network.parameters)
    assert_allclose(true_losses(classes)[rows], np.sort(true_losses(classes)[classes.rows])[::-1])


@pytest.mark.parametrize("order", ORDERS)
def test_every_order_keeps_to_its_rows_and_ignores_slices(order, classes, finish, monkeypatch):
    rows = sampler_for(classes, order=order).rows(classes.network.parameters)
    assert len(rows) == 75
    assert set(rows) <= set(classes.rows) if order == "emphasised" else {*rows} == {*classes.rows}
    trainer = Backprop(order=order, epochs=5, skip_below=0.2, input_noise=0.1, weight_noise=0.1)
    whole = finish(trainer, classes)
    monkeypatch.setattr("netwright.trainers.minibatch_runs.SLICE_WORK", 30_000)
    assert_array_equal(finish(trainer, classes).parameters, whole.parameters)
    trained = classes.network.with_parameters(whole.parameters)
    assert whole.losses[-1] == pytest.approx(classes.value(trained.parameters))


def test_skipping_leaves_out_the_rows_that_are_learnt(classes):
    parameters, losses = classes.network.parameters, true_losses(classes)[classes.rows]
    assert_array_equal(
        sampler_for(classes, skip_below=0.5).rows(parameters), classes.rows[losses >= 0.5]
    )
    wrong = classes.rows[losses > np.log(2)]
    assert_array_equal(sampler_for(classes, skip_correct=True).rows(parameters), wrong)


def test_skipping_nothing_and_skipping_everything(objective, finish):
    plain, none, everything = (
        finish(Backprop(order="given", epochs=4, skip_below=level), objective)
        for level in (0, 1e-300, np.inf)
    )
    assert_array_equal(none.parameters, plain.parameters)
    assert_array_equal(everything.parameters, objective.network.parameters)
    assert everything.stop_reason == "every row is learnt"


@pytest.mark.parametrize("kind", ["input", "target"])
def test_noise_has_its_variance_and_fades(kind, curve, finish):
    # The network is the identity on the first input, and so is the target.
    x = np.random.default_rng(0).normal(0, 3, (20_000, 2))
    table = replace(curve, inputs=x.copy(), targets=x[:, :1].copy(), sample_weight=np.ones(len(x)))
    objective = RowObjective(Network(2, (Dense(1),), np.array([1.0, 0, 0])), table, SQUARED)
    trainer = from_text(f"backprop:{kind}_noise=0.1,noise_decay=0.5,learning_rate=1e-300,epochs=3")
    deviations = np.sqrt(2 * np.array(finish(trainer, objective).losses))
    assert_allclose(deviations, [0.3, 0.15, 0.075], rtol=0.03)
    assert_array_equal(table.inputs, x)


def test_weight_noise_is_a_share_of_the_weights_spread(objective):
    weights = np.random.default_rng(1).normal(0, 4, 10_000)
    shaken = weights.copy()
    sampler_for(objective, weight_noise=0.05, noise_decay=0.5).add_weight_noise(shaken, epoch=1)
    assert np.std(shaken - weights) == pytest.approx(0.1, rel=0.03)


def test_mistaken_pairings(objective, classes):
    with pytest.raises(NetwrightError, match="Only classes"):
        Backprop(order="interleaved").require(objective.offers)
    with pytest.raises(NetwrightError, match="skip_below"):
        Backprop(skip_correct=True).require(objective.offers)
    with pytest.raises(NetwrightError, match="input_noise"):
        Backprop(target_noise=0.1).require(classes.offers)
