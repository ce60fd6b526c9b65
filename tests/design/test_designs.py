"""What every design function promises, and what each one finds."""

import copy
import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from models_with import with_graph

import netwright as nw
from netwright.analysis.design import surgery
from netwright.core.networks.network import Network, dense_layers

design = nw.design
QUICK = {
    "grow": {"max_units": 8},
    "smallest": {"hidden": [2, 6]},
    "prune": {"max_weights": 30, "share": 0.25},
    "remove_dead_units": {},
    "merge_units": {},
    "sparse_inputs": {"per_unit": 6},
    "reduce_inputs": {},
    "share_weights": {"n_values": 12},
    "soft_share": {},
    "shrink": {"max_weights": 40, "effort": 0.03},
}


def two_units(n_rows, seed=0, noise=0.1):
    """Two tanh units make the target, and the last three inputs play no part."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    y = 2 * np.tanh(2 * X[:, 0] - 1) - 2 * np.tanh(X[:, 0] + 2 * X[:, 1])
    return X, y + noise * rng.normal(size=n_rows)


def regressor(hidden, **arguments):
    return nw.NetRegressor(hidden=hidden, random_state=0, n_jobs=1, **arguments)


@functools.cache
def resin(classifies):
    table, fresh = nw.data.example_table(300), nw.data.example_table(2000, rng=1)
    parts = [(each.drop("strength"), each["strength"]) for each in (table, fresh)]
    if classifies:
        parts = [(X, np.where(y > 45, "strong", "weak")) for X, y in parts]
    kind = nw.NetClassifier if classifies else nw.NetRegressor
    return kind(hidden=(6,), random_state=0, n_jobs=1).fit(*parts[0]), *parts


@pytest.mark.parametrize("classifies", [False, True])
@pytest.mark.parametrize("name", QUICK)
def test_the_result_is_an_ordinary_model_with_a_true_score(name, classifies, tmp_path):
    model, (X, y), (X_new, y_new) = resin(classifies)
    model.predict(X)  # The first reading of rows fills caches, which a pickle holds.
    before = pickle.dumps(model)
    result = getattr(design, name)(model, X[X.columns[::-1]], y, **QUICK[name])
    assert pickle.dumps(model) == before and type(result) is type(model)
    assert result.score(X_new, y_new) > 0.85
    assert result.validation_score_ == pytest.approx(result.score(X_new, y_new), abs=0.07)
    is_same = result.graph_.members == model.graph_.members
    assert ("resizing" in result.validation_method_) != is_same
    record = result.size_history_
    assert record["n_weights"][record["chosen"] == 1] == [result.n_weights_]
    assert all(np.isfinite(column).all() for column in record.values())
    if not classifies:
        low, high = result.predict_interval(X_new)
        assert np.mean((low <= y_new.to_numpy()) & (y_new.to_numpy() <= high)) > 0.83

    result.save(tmp_path / "m.nw")
    loaded = nw.load(tmp_path / "m.nw")
    np.testing.assert_array_equal(loaded.predict(X_new), result.predict(X_new))
    np.testing.assert_equal(loaded.size_history_, record)
    loaded.set_params(warm_start=True).fit(X_new[:300], y_new[:300])
    old, new = result.graph_.members[0], loaded.graph_.members[0]
    fixed = surgery.param_index_of(old) < 0
    assert loaded.n_weights_ == result.n_weights_ and loaded.score(X, y) > 0.85
    np.testing.assert_allclose(new.weights[fixed], old.weights[fixed], rtol=1e-6)


@pytest.mark.parametrize("name", ["grow", "prune", "shrink"])
def test_pure_noise_earns_no_score_though_the_model_knows_it_by_heart(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    model = regressor((14,), trainer="lm:epochs=40", validation=None).fit(X, y)
    assert model.score(X, y) > 0.95
    options = {"grow": {"max_units": 16}, "shrink": {"max_weights": 70, "effort": 0.03}}
    assert getattr(design, name)(model, X, y, **options.get(name, {})).validation_score_ < 0.1


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(15), 8)
    X = rng.normal(size=(15, 4))[groups] + 0.01 * rng.normal(size=(120, 4))
    y, model = rng.normal(size=15)[groups], regressor((8,), ordered=False)
    assert design.smallest(model, X, y, hidden=[8]).validation_score_ > 0.9
    assert design.smallest(model, X, y, hidden=[8], groups=groups).validation_score_ < 0.3


def test_your_own_validation_rows_score_the_very_model():
    (X, y), (X_val, y_val) = two_units(200), two_units(100, seed=1)
    result = design.prune(regressor((6,)), X, y, max_weights=15, X_val=X_val, y_val=y_val)
    assert result.validation_method_.startswith("your own validation set (100")
    assert result.validation_score_ == pytest.approx(result.score(X_val, y_val), abs=1e-6)


def test_rows_without_weight_play_no_part():
    X, y = two_units(300)
    wrong, weights = np.where(np.arange(300) < 100, -y, y), np.arange(300) >= 100
    result = design.smallest(regressor((3,)), X, wrong, hidden=[3], sample_weight=weights)
    assert result.score(X, y) > 0.98


@pytest.mark.parametrize("name", ["prune", "shrink"])
def test_one_seed_gives_one_model_whatever_the_threads(name):
    model, (X, y), _ = resin(False)
    one, two = (
        getattr(design, name)(copy.copy(model).set_params(n_jobs=n_jobs), X, y, **QUICK[name])
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(one.predict_interval(X), two.predict_interval(X))


def test_occam_takes_the_smallest_within_the_tolerance():
    assert design.smallest_within([0.5, 0.102, 0.1]) == 1
    assert design.smallest_within([0.5, 0.102, 0.1], tolerance=0.01) == 2
    assert design.smallest_within([np.nan, 0.2, 0.3]) == 1


def test_growing_and_choosing_find_about_the_true_size():
    X, y = two_units(400)
    grown, chosen = design.grow(regressor((1,)), X, y), design.smallest(regressor((9,)), X, y)
    for result in grown, chosen:
        assert result.hidden in [(2,), (3,)] and result.score(*two_units(999, 1)) > 0.99
    errors = grown.size_history_["validation_error"]
    assert errors[0] > 10 * errors.min() and len(errors) < 12
    assert grown.size_history_["n_units"].tolist() == list(range(1, len(errors) + 1))


def test_a_truth_table_grows_until_it_is_learnt_and_claims_no_score():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    grown = design.grow(nw.NetClassifier(hidden=(1,), activation="tanh", random_state=0), X, y)
    assert grown.predict(X).tolist() == y and 2 <= grown.hidden[0] <= 4
    assert grown.validation_score_ is None and "not scored" in grown.validation_method_


@pytest.mark.parametrize("method", ["obd", "magnitude"])
def test_pruning_cuts_the_inputs_that_play_no_part(method):
    X, y = two_units(400)
    pruned = design.prune(regressor((8,)).fit(X, y), X, y, method=method)
    assert pruned.n_weights_ <= 16 and pruned.score(*two_units(999, 1)) > 0.99
    assert not pruned.graph_.members[0].matrices()[0][2:-1].any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_members": 3, "combine": "vote"},
        {"modular": True, "loss": "squared", "output_activation": "tanh"},
        {"restarts": {"hidden": [5, 6]}, "dropout": 0.1, "class_weight": "balanced"},
        {"scaling": "whiten", "trainer": "rprop:epochs=40"},
    ],
)
def test_textbook_heuristics_prune_to_one_network_that_trains_on(arguments):
    _, (X, y), fresh = resin(True)
    hidden = "auto" if "restarts" in arguments else (5,)
    model = nw.NetClassifier(hidden, random_state=0, n_jobs=1, **arguments).fit(X, y)
    pruned = design.prune(model, X, y, max_weights=35, share=0.4)
    assert pruned.n_weights_ <= 35 and pruned.score(*fresh) > 0.8
    assert pruned.set_params(warm_start=True).fit(X, y).score(*fresh) > 0.8


def with_spare_unit(model, incoming, outgoing):
    """The model with one more unit, whose weights come from the first matrix and the last."""
    network = design.add_unit(model.graph_.members[0])
    first, last = network.matrices()
    first[:, -1], last[-2] = incoming(first), outgoing
    changed = copy.copy(model).set_params(hidden=network.sizes[1:-1])
    return with_graph(changed, replace(model.graph_, members=(network,)))


def test_a_mirrored_unit_is_merged_and_a_saturated_one_removed_with_no_change():
    X, y = two_units(200)
    model = regressor((2,)).fit(X, y)
    mirrored = with_spare_unit(model, lambda first: -first[:, 0], 0.7)
    saturated = with_spare_unit(model, lambda _: [0.1, 0, 0, 0, 0, 20], 0.7)
    for function, padded in (design.merge_units, mirrored), (design.remove_dead_units, saturated):
        result = function(padded, X, y)
        assert result.layers_ == (5, 2, 1) and design.equivalent(result, padded, X, 1e-5)
        assert not design.equivalent(result, model, X)
    assert design.remove_dead_units(mirrored, X, y).layers_ == (5, 3, 1)


def test_a_merge_that_would_spoil_the_model_is_not_made():
    X, y = two_units(200)
    model = regressor((2,)).fit(X, y)
    assert design.merge_units(model, X, y, correlation=0.1).layers_ == (5, 2, 1)
    assert design.merge_units(model, X, y, correlation=0.1, tolerance=1e3).layers_ == (5, 1, 1)


def test_subnets_that_do_one_job_are_equivalent():
    X = two_units(50)[0]
    module = Network.random(5, dense_layers((2,), 1, "tanh"), 0)
    (first, last), zeros = module.matrices(), np.zeros(2)
    outputs = [[*last[:2, 0], *zeros], [*zeros, *-last[1::-1, 0]], [*zeros, 1, 1]]
    hidden = np.hstack([first, -first[:, ::-1]])
    biases = [hidden[-1], [last[2, 0]] * 3]
    whole = Network.from_weights([hidden[:-1].T, outputs], biases, ["tanh", "linear"])
    parts = [design.subnet(whole, output) for output in range(3)]
    assert [part.sizes for part in parts] == [(5, 2, 1)] * 3
    assert [design.equivalent(module, part, X) for part in parts] == [True, True, False]
    assert not design.equivalent(module, whole, X)


def test_each_sparse_unit_keeps_so_many_inputs_and_no_input_is_lost():
    X = np.random.default_rng(0).normal(size=(200, 8))
    result = design.sparse_inputs(regressor((6,)), X, X.sum(axis=1), per_unit=4)
    is_linked = result.graph_.members[0].matrices()[0][:-1] != 0
    assert (is_linked.sum(axis=0) == 4).all() and (is_linked.sum(axis=1) == 3).all()


def test_principal_axes_find_the_true_dimension():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(300, 2))
    X = causes @ rng.normal(size=(2, 9)) + 0.003 * rng.normal(size=(300, 9))
    y = np.sin(causes[:, 0]) + causes[:, 1] + 0.1 * rng.normal(size=300)
    for variance in "auto", 0.95:
        result = design.reduce_inputs(regressor((4,)), X, y, variance=variance)
        assert result.layers_ == (9, 2, 4, 1) and result.validation_score_ > 0.98
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    kept = (scaled @ result.graph_.members[0].matrices()[0][:-1]).var(axis=0).sum()
    dropped = np.linalg.eigvalsh(np.corrcoef(X.T))[:-2].sum()
    assert 9 - kept == pytest.approx(dropped, abs=1e-4)


def test_hard_sharing_leaves_so_many_values_in_each_layer():
    X, y = two_units(300)
    result = design.share_weights(regressor((6,)), X, y, n_values=5)
    assert all(len(np.unique(m[:-1])) <= 5 for m in result.graph_.members[0].matrices())
    assert result.n_weights_ <= 17 and result.score(X, y) > 0.98


def test_soft_sharing_gathers_the_weights():
    X, y = two_units(300)
    model = regressor((12,), trainer="adam:epochs=100").fit(X, y)
    shared = design.soft_share(model, X, y, weight=1e-3)

    def n_values(model):
        return len(np.unique(model.graph_.members[0].matrices()[0][:-1].round(1)))

    assert n_values(shared) < 0.7 * n_values(model) and shared.score(X, y) > 0.95
    assert isinstance(shared.penalties[-1], nw.penalties.SoftSharing) and not model.penalties


def test_capacity_advice():
    assert design.rows_needed(100, 0.1) == 1000 and design.vc_estimate(10, 8) == 240
    model = resin(False)[0]
    few, many = design.capacity(model, 670), design.capacity(model, 671)
    assert (few.n_weights, few.rows_needed, few.vc_estimate) == (67, 670, 140)
    assert not few.is_enough and "support about 66 weights" in str(few)
    assert many.is_enough and "Your 671 are enough" in str(many)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("grow", {"max_units": 3}, "6 hidden units already"),
        ("grow", {"tolerance": -1}, "tolerance must be"),
        ("smallest", {"hidden": 8}, "must list the shapes"),
        ("prune", {"method": "obs"}, "Did you mean 'obd'"),
        ("prune", {"max_weights": 1}, "at least 2"),
        ("prune", {"X_val": [[0]]}, "both X_val and y_val"),
        ("reduce_inputs", {"variance": 95}, "share of variance"),
        ("shrink", {"max_weights": 0}, "max_weights must be"),
        ("shrink", {"max_bytes": 50}, "The smallest takes about"),
    ],
)
def test_mistakes_are_named(name, options, message):
    model, (X, y), _ = resin(False)
    with pytest.raises(nw.NetwrightError, match=message):
        getattr(design, name)(model, X, y, **options)


def test_what_is_no_model_or_no_argument_is_refused():
    model, (X, y), _ = resin(False)
    with pytest.raises(nw.NetwrightError, match="shrink needs a NetRegressor"):
        design.shrink("model.nw", X, y)
    with pytest.raises(TypeError, match="'tolerence'"):
        design.prune(model, X, y, tolerence=0.1)
