import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

import netwright as nw
from netwright.analysis.design.distillation import SoftTargets
from netwright.analysis.design.synthetic_rows import synthetic_rows
from netwright.cli.main import main
from netwright.core.networks.network import Network, dense_layers
from netwright.data.model_inputs import read_inputs
from netwright.engine.objectives.rows import EncodedData, RowObjective

TABLE, FRESH = nw.data.example_table(400), nw.data.example_table(3000, rng=1)
X, Y = TABLE.drop("strength"), TABLE["strength"]
VALIDATION = {"X_val": FRESH.drop("strength"), "y_val": FRESH["strength"]}


@pytest.fixture(scope="module")
def committee():
    return nw.NetRegressor(random_state=0, n_jobs=1).fit(X, Y)


def rmse(model):
    return np.sqrt(
        np.mean((model.predict(VALIDATION["X_val"]) - FRESH["strength"].to_numpy()) ** 2)
    )


def test_the_soft_loss_is_the_cross_entropy_with_its_true_gradient():
    rng = np.random.default_rng(0)
    inputs, chances, shares = rng.normal(size=(37, 2)), rng.dirichlet([1] * 3, 37), rng.random(37)
    network = Network.random(2, dense_layers((4,), 3, "silu"), rng)
    objective = RowObjective(network, EncodedData(inputs, chances, shares), SoftTargets())
    value, gradient = objective.value_and_gradient(network.weights)
    losses = -np.sum(chances * log_softmax(network.outputs(inputs), axis=1), axis=1)
    assert value == pytest.approx(np.mean(shares * losses))
    np.testing.assert_allclose(gradient, approx_fprime(network.weights, objective.value), atol=1e-6)


def test_made_up_rows_are_possible_rows_and_mostly_new(committee):
    values, encoding = read_inputs(committee.model_, X), committee.graph_.encoding
    made = synthetic_rows(values, np.ones(len(values)), encoding, 3000, np.random.default_rng(0))
    assert not encoding.outside(made).any() and set(made[:, 3]) == set(values[:, 3])
    assert 0.01 < np.isnan(made[:, 4]).mean() < 0.06
    assert len(np.unique(made[:, :3], axis=0)) > 2000


def test_the_default_committee_becomes_one_small_network_that_exports(committee, tmp_path):
    shares = []
    small = nw.design.shrink(committee, X, Y, effort=0.3, progress=shares.append, **VALIDATION)
    assert len(small.graph_.members) == 1 and 270 <= small.n_weights_ <= 300
    assert np.count_nonzero(small.graph_.members[0].weights) <= 300
    assert rmse(small) < 1.1 * rmse(committee) and shares == [0.25, 0.5, 0.75, 1]
    assert small.size_history_["n_weights"][0] == committee.n_weights_
    report = nw.export.to_fixed_c(small, tmp_path)
    assert report.flash_bytes < 2048 and report.ram_bytes < 128
    assert rmse(nw.export.quantize(small)) < 1.02 * rmse(small)


@pytest.mark.parametrize("max_weights", [2, 5, 12, 60])
def test_any_budget_is_kept(committee, max_weights):
    small = nw.design.shrink(committee, X, Y, max_weights, effort=0.02, **VALIDATION)
    assert small.n_weights_ <= max_weights and small.validation_score_ > 0.1


def test_a_budget_in_bytes_is_kept_and_used(committee, tmp_path):
    small = nw.design.shrink(committee, X, Y, max_bytes=1700, effort=0.05, **VALIDATION)
    # How much of the budget is left varies with the seed and the processor's rounding.
    assert 0.8 * 1700 < nw.export.to_fixed_c(small, tmp_path).flash_bytes <= 1700
    assert small.n_weights_ > 200 and small.validation_score_ > 0.95


def test_a_wide_member_of_the_default_committee_is_pruned_on_its_answers():
    wide = nw.NetRegressor(validation=None, random_state=0).fit(X, Y)
    wide.set_params(validation="auto")
    assert min(len(each.weights) for each in wide.graph_.members) > 2000
    pruned = nw.design.prune(wide, X, Y, share=0.6, patience=1, **VALIDATION)
    assert pruned.n_weights_ < 700 and rmse(pruned) < 1.1 * rmse(wide)


def test_a_model_within_the_budget_is_left_as_it_is():
    model = nw.NetRegressor(hidden=(4,), random_state=0).fit(X, Y)
    same = nw.design.shrink(model, X, Y)
    np.testing.assert_array_equal(same.predict_interval(X), model.predict_interval(X))
    assert same.validation_score_ == model.validation_score_


def test_a_teacher_fitted_to_other_rows_does_not_borrow_its_stand_ins_score():
    model = nw.NetRegressor(hidden=(8,), random_state=0).fit(X, Y + 15)
    small = nw.design.shrink(model, X, Y, 40, effort=0.02)
    assert small.validation_score_ == pytest.approx(small.score(X, Y), abs=1e-3)
    assert small.validation_score_ < 0.7 and "fit the model to them" in small.notes_[0]


def test_several_unscaled_targets_and_bounded_outputs():
    inputs = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    targets = np.column_stack([1e6 + inputs.prod(axis=1), 1e-6 * inputs[:, 0], np.ones(500)])
    inputs = 4 * inputs + 3
    model = nw.NetRegressor((16,), scaling="none", output_activation="tanh", random_state=0)
    small = nw.design.shrink(model, inputs[:400], targets[:400], 50, effort=0.03)
    assert small.score(inputs[400:], targets[400:]) > 0.97
    assert small.output_activation == "auto"


def test_a_vote_among_many_classes_keeps_its_labels_and_costs():
    inputs = np.random.default_rng(0).normal(size=(1500, 3))
    labels = np.array(list("abcd"))[2 * (inputs[:, 0] > 0) + (inputs[:, 1] > 0)]
    costs = {("a", "b"): 2}
    model = nw.NetClassifier((16,), n_members=3, combine="vote", cost_matrix=costs, random_state=0)
    own = {"X_val": inputs[500:], "y_val": labels[500:]}
    small = nw.design.shrink(model, inputs[:500], labels[:500], 60, effort=0.05, **own)
    assert small.cost_matrix == costs and small.validation_score_ > 0.93
    assert small.validation_score_ == pytest.approx(small.score(inputs[500:], labels[500:]))


def test_a_convolutional_network_is_shrunk_and_pruned():
    rng = np.random.default_rng(0)
    labels, images = rng.integers(2, size=200), rng.normal(0, 0.3, (200, 6, 6))
    images[labels == 0, 2, :] += 1
    images[labels == 1, :, 2] += 1
    model = nw.ConvClassifier(maps=(4,), augment=False, trainer="adam:epochs=10", random_state=0)
    model.fit(images[:150], labels[:150])
    own = {"X_val": images[150:], "y_val": labels[150:]}
    small = nw.design.shrink(model, images[:150], labels[:150], 30, effort=0.02, **own)
    assert small.score(images[150:].reshape(50, -1), labels[150:]) > 0.9
    half = model.n_weights_ // 2
    pruned = nw.design.prune(model, images[:150], labels[:150], max_weights=half, share=0.5)
    assert pruned.n_weights_ <= half and pruned.score(images[150:], labels[150:]) > 0.9
    assert pruned.set_params(warm_start=True).fit(images, labels).n_weights_ <= half
    with pytest.raises(nw.NetwrightError, match="for dense networks"):
        nw.design.grow(model, images, labels)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("t.csv")
    nw.NetRegressor(hidden=(10,), random_state=0).fit(X, Y).save("big.nw")
    line = ["shrink", "big.nw", "t.csv", "--max-weights", "50", "--effort", "0.02", "-o"]
    assert main([*line, "small.nw", "--json"]) == 0
    facts, small = json.loads(capsys.readouterr().out), nw.load("small.nw")
    assert facts["n_weights"] == small.n_weights_ <= 50 < facts["n_weights_before"]
    assert facts["validation_score"] == small.validation_score_ > 0.9
    assert main([*line, "small.nw", "--validation-data", "t.csv"]) == 0
    assert "bytes of flash" in capsys.readouterr().out
    assert main([*line, "big.nw"]) == 1 and nw.load("big.nw").n_weights_ == 111
    assert main([*line, "tiny.nw", "--max-bytes", "9"]) == 1
    assert "Raise --max-bytes" in capsys.readouterr().err
