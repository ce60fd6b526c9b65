"""Every trainer and heuristic through the estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine, make_blobs, make_moons
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import netwright as nw
from netwright.core.networks.initial import SCHEMES
from netwright.fitting import training
from netwright.fitting.preprocessing import Rotation
from netwright.fitting.settings import SCALINGS
from netwright.trainers import BY_NAME
from netwright.trainers.searches import SearchTrainer

MULTILAYER = [name for name, kind in BY_NAME.items() if not kind.is_single_layer]
WINE = load_wine(return_X_y=True)


def surface(n_rows, seed=0, noise=0.0):
    """A curved function of two inputs in very different units."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, n_rows))
    y = 50 * (np.sin(a) * b + 0.3 * a**2 + noise * rng.normal(size=n_rows))
    return np.column_stack([1e4 + 300 * a, b / 1000]), y


X, y = surface(200)


def regressor(hidden=(6,), trainer="scg:epochs=80", **more):
    return nw.NetRegressor(hidden, trainer=trainer, **{"random_state": 0, **more})


def classifier(hidden=(5,), trainer="scg:epochs=30", **more):
    return nw.NetClassifier(hidden, trainer=trainer, random_state=0, ordered=False, **more)


@pytest.fixture
def trained(monkeypatch):
    """Each network that fits train, but the baseline and the intervals', with its data and fold."""
    seen, train = [], training.train_member

    def recording(spec, start, data, fold, *more):
        member = train(spec, start, data, fold, *more)
        if not (spec.is_baseline or spec.checkpoints):
            seen.append((member, data, fold))
        return member

    monkeypatch.setattr(training, "train_member", recording)
    return seen


@pytest.mark.parametrize("name", MULTILAYER)
def test_defaults_learn_a_surface_and_real_tables(name):
    is_search = issubclass(BY_NAME[name], SearchTrainer)
    model = regressor((12,), name).fit(*surface(300))
    assert model.score(*surface(500, seed=1)) > (0.8 if is_search else 0.95)
    if not is_search:
        table = load_diabetes(return_X_y=True)
        linear = LinearRegression().fit(*table).score(*table)
        assert model.set_params(validation=None).fit(*table).score(*table) > linear
        assert classifier((12,), name).fit(*WINE).validation_score_ > 0.9


def test_a_heavy_penalty_is_not_taken_for_divergence():
    model = regressor(trainer="genetic:epochs=2", weight_decay=100, validation=None).fit(X, y)
    assert model.history_["loss"][-1] > 10


@pytest.mark.parametrize("validation", ["auto", None])
@pytest.mark.parametrize("name", ["hebb", "perceptron", "delta"])
def test_the_first_rules_separate_blobs(name, validation):
    points, labels = make_blobs(150, centers=[[0, 9], [8, -4], [-8, -4]], random_state=0)
    model = classifier("auto", name, validation=validation).fit(points * [1, 100], labels)
    assert model.layers_ == (2, 3)
    assert model.score(points * [1, 100], labels) == 1


@pytest.mark.parametrize("gate", [[0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 1, 0], [1, 0, 0, 0]])
def test_a_perceptron_that_has_stopped_makes_no_mistake(gate):
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    model = classifier((), "perceptron", validation=None).fit(corners, gate)
    assert model.predict(corners).tolist() == gate
    assert model.stop_reasons_ == ["the loss reached the goal"]


def test_hebb_on_white_inputs_is_least_squares():
    table = load_diabetes(return_X_y=True)
    model = regressor((), "hebb", scaling="whiten", validation=None).fit(*table)
    assert_allclose(
        model.predict(table[0]), LinearRegression().fit(*table).predict(table[0]), atol=0.2
    )


@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_network_sees_the_scaling_and_the_model_takes_raw_rows(scaling, trained):
    raw = np.random.default_rng(0).normal(size=(80, 3)) @ [[2, 1, 0], [0, 1, 1], [1, 0, 3]] + 5
    model = regressor(scaling=scaling, validation=None).fit(raw, raw[:, 0] * raw[:, 1])
    ((member, table, _),) = trained
    low, high, standard = raw.min(0), raw.max(0), (raw - raw.mean(0)) / raw.std(0)
    expected = {
        "standard": standard,
        "robust": (raw - np.quantile(raw, 0.5, 0, method="nearest")) / raw.std(0),
        "range": (2 * raw - low - high) / (high - low),
        "centre": raw - raw.mean(0),
        "none": raw,
    }
    if scaling in expected:
        assert_allclose(table.inputs, expected[scaling], atol=1e-9)
    else:
        variances = np.linalg.eigvalsh(np.corrcoef(raw.T))[::-1] if scaling == "pca" else np.ones(3)
        assert_allclose(table.inputs.T @ table.inputs / 80, np.diag(variances), atol=1e-9)
    inner = member.at(80).outputs(table.inputs)[:, 0]
    assert_allclose(model.predict(raw), model.graph_.centres + model.graph_.scales * inner)


def test_rotation_drops_null_axes_and_keeps_the_variance_asked_for():
    features = np.random.default_rng(0).normal(size=(500, 4)) * [10, 3, 1, 0.1]
    repeated = np.column_stack([features, features.sum(axis=1), np.ones(500)])
    assert Rotation.learn(repeated, 1, whiten=True).axes.shape == (6, 4)
    kept = Rotation.learn(features, 0.95, whiten=False).apply(features)
    dropped = np.linalg.eigvalsh(np.cov(features.T, bias=True))[:2]
    assert features.var(axis=0).sum() - kept.var(axis=0).sum() == pytest.approx(dropped.sum())


@pytest.mark.parametrize(
    ("output", "limits"),
    [
        ("logistic", (0.1, 0.9)),
        ("tanh", (-0.9, 0.9)),
        ("scaled-tanh", (-1, 1)),
        ("tanh:0.5", (-0.5, 0.5)),
    ],
)
def test_targets_lie_inside_the_asymptotes_and_come_back(output, limits, trained):
    model = regressor(output_activation=output, validation=None).fit(X, y)
    targets = trained[0][1].targets[:, 0]
    assert_allclose([targets.min(), targets.max()], limits)
    assert_allclose(model.graph_.centres + model.graph_.scales * targets, y, atol=1e-9)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("trainer", ["quickprop:flat_spot=0.1", "chen-mars", "bayesian-lm"])
@pytest.mark.parametrize("loss", ["squared", "cross-entropy", "atanh"])
@pytest.mark.parametrize("output", ["logistic", "tanh"])
def test_classical_losses_classify_with_calibrated_odds(output, loss, trainer):
    inputs, labels = make_moons(900, noise=0.3, random_state=0)
    model = classifier((8,), trainer, output_activation=output, loss=loss)
    model.fit(inputs[:400], labels[:400])
    assert log_loss(labels[400:], model.predict_proba(inputs[400:])) < 0.36


@pytest.mark.parametrize("init", [*SCHEMES[:-2], "nguyen-widrow", "uniform:0.1"])
def test_every_init_learns(init):
    assert regressor(init=init, trainer="lm").fit(X, y).validation_score_ > 0.95


def test_early_stopping_restores_the_best_and_training_on_uses_all_rows(trained):
    noisy = surface(120, noise=0.5)
    stopped = regressor((20,), "scg:patience=10").fit(*noisy)
    best = int(np.argmin(stopped.history_["validation_loss"])) + 1
    assert len(stopped.history_["epoch"]) == best + 10
    assert_array_equal(stopped.graph_.members[0].weights, trained[0][0].checkpoints[best])

    further = regressor((20,), "scg:patience=10,train_on=True").fit(*noisy)
    more, _, fold = trained[-1]
    goal = stopped.history_["loss"][best - 1]
    assert_array_equal(more.start.weights, stopped.graph_.members[0].weights)
    assert len(fold.train) == 120
    assert len(more.losses) == best or more.losses[-1] <= goal
    assert min(more.losses[:-1]) > goal
    assert further.score(*noisy) > stopped.score(*noisy)
    assert further.validation_score_ == stopped.validation_score_


def test_restarts_keep_the_best_of_every_combination(trained):
    grid = {"hidden": [1, (8,)], "learning_rate": [1e-6, 0.1, 1e9], "weights": 2}
    model = regressor("auto", "momentum:epochs=40", restarts=grid, n_jobs=1).fit(X, y)
    assert len(trained) >= 8  # Those that diverge drop out.
    options = [
        (m.test_losses[at].sum(), m.at(at).weights) for m, *_ in trained for at in m.checkpoints
    ]
    assert_array_equal(model.graph_.members[0].weights, min(options, key=lambda o: o[0])[1])
    assert "the best of 12 restarts (hidden=(8,), learning_rate=0.1)" in model.recipe_


def test_restarts_without_held_out_rows_go_by_the_training_loss(trained):
    model = regressor((2,), restarts=5, validation=None).fit(X, y)
    losses = [member.losses[-1] for member, *_ in trained]
    assert len(set(losses)) == 5
    assert (1 - model.score(X, y)) / 2 == pytest.approx(min(losses))


def test_choosing_among_restarts_does_not_flatter_the_score():
    # On pure noise, the luckiest of 40 networks scores about 65% on the rows that chose it.
    scores = []
    for rng in map(np.random.default_rng, range(12)):
        model = classifier((4,), "scg:epochs=5", restarts=40, validation=0.5)
        scores.append(model.fit(rng.normal(size=(100, 8)), np.arange(100) % 2).validation_score_)
    assert np.mean(scores) < 0.55


@pytest.mark.parametrize("validation", ["auto", None])
def test_a_vote_is_the_plurality_of_the_members(validation):
    inputs, labels = make_blobs(300, centers=3, cluster_std=4, random_state=0)
    labels[:150] = 0
    model = classifier(n_members=5, combine="vote", validation=validation).fit(inputs, labels)
    features = model.graph_.encoding.encode(inputs, np.arange(300), np.float64)
    voters = [nw.Network(2, m.layers[:-1], m.weights) for m in model.graph_.members]
    votes = sum(np.eye(3)[voter.outputs(features).argmax(axis=1)] for voter in voters)
    assert (votes.max(axis=1) < 5).any()
    assert_array_equal(model.predict(inputs), votes.argmax(axis=1))


def test_the_mean_of_a_committee_is_no_worse_than_its_members(trained):
    model = regressor((2,), n_members=5, validation=None).fit(X, y)
    assert (1 - model.score(X, y)) / 2 < np.mean([member.losses[-1] for member, *_ in trained])


def test_changing_one_target_alters_only_its_subnet():
    model = regressor((4, 3), modular=True, validation=None, scaling="pca")
    first, second = (clone(model).fit(X, np.column_stack([y, other])) for other in (-y, y**2))
    assert_array_equal(first.predict(X)[:, 0], second.predict(X)[:, 0])
    assert second.score(X, np.column_stack([y, y**2])) > 0.8
    assert (second.layers_, second.n_weights_) == ((2, 8, 6, 2), 2 * (12 + 15 + 4))


def test_each_subnet_of_a_classifier_stops_by_itself():
    model = classifier((3,), "rprop:patience=5", modular=True).fit(*WINE)
    assert len(set(np.bincount(model.history_["member"].astype(int)))) > 1
    assert (model.layers_, len(model.stop_reasons_)) == ((13, 9, 3), 3)
    assert model.validation_score_ > 0.9


@pytest.mark.parametrize(
    "model",
    [
        regressor(trainer="pso:epochs=5,topology=ring+backprop:epochs=9,layer_rates=(1,0.5)"),
        regressor(output_activation="logistic", loss="atanh", scaling="whiten:0.9", n_members=2),
        regressor("auto", restarts={"hidden": [(2,), (3, 2)]}, init="he"),
        classifier(n_members=3, combine="vote", trainer="rprop:epochs=9,train_on=True"),
        classifier(modular=True, output_activation="tanh", scaling="whiten", restarts=2),
        classifier((), "perceptron", modular=True),
    ],
)
def test_it_is_saved_whole_and_does_not_depend_on_threads(model, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_THREAD_WORK", 0)
    inputs, targets = WINE
    method = "predict_proba" if isinstance(model, nw.NetClassifier) else "predict"
    model.set_params(n_jobs=1).fit(inputs, targets).save(tmp_path / "model.nw")
    loaded, expected = nw.load(tmp_path / "model.nw"), getattr(model, method)(inputs)
    assert_array_equal(getattr(loaded, method)(inputs), expected)
    refitted = clone(loaded).set_params(n_jobs=2).fit(inputs, targets)
    assert_array_equal(getattr(refitted, method)(inputs), expected)


def test_a_trainer_object_that_follows_another_is_saved(tmp_path):
    trainer = nw.trainers.Rprop(epochs=2, after=nw.trainers.AntColony(epochs=2))
    regressor(trainer=trainer).fit(X, y).save(tmp_path / "model.nw")
    assert nw.load(tmp_path / "model.nw").trainer == trainer


def test_training_goes_on_with_bounded_outputs_and_rotated_inputs():
    model = regressor(output_activation="tanh", scaling="whiten", validation=None, warm_start=True)
    before = model.fit(X, y).predict(X)
    assert_array_equal(model.set_params(trainer="scg:epochs=0").fit(X, y).predict(X), before)
    assert "played no part" in model.notes_[0]
    with pytest.raises(nw.NetwrightError, match="other output units"):
        model.set_params(output_activation="auto").fit(X, y)


def test_partial_fit_is_offered_only_if_it_can_honour_the_settings():
    model = regressor(trainer="momentum", output_activation="logistic", scaling="range")
    losses = [model.partial_fit(X, y).history_["loss"][-1] for _ in range(30)]
    assert losses[-1] < losses[0]
    for more in (
        {"restarts": 2},
        {"scaling": "pca"},
        {"trainer": "adam:goal=0"},
        {"trainer": "pso+adam"},
    ):
        assert not hasattr(regressor(**{"trainer": "adam", **more}), "partial_fit")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (regressor(scaling="whitten"), "Did you mean 'whiten'"),
        (regressor(scaling="range:0.5"), "Only pca and whiten"),
        (regressor(scaling="pca:95"), "from 0 to 1"),
        (regressor(init="uniform:small"), "uniform:0.5"),
        (regressor(init=0.5), "init must be one of"),
        (regressor(output_activation="relu"), "logistic, tanh"),
        (regressor(output_activation="logistic:0.5"), "below 0.5"),
        (regressor(loss="atanh"), "output_activation=tanh"),
        (regressor(loss="atanh", output_activation="scaled-tanh"), "one of logistic, tanh"),
        (regressor(loss="squared:2"), "takes no number"),
        (regressor((), "perceptron"), "trainer=delta"),
        (classifier((), "perceptron", loss="squared"), "its own output units"),
        (classifier((3,), "perceptron"), r"hidden=\(\)"),
        (regressor(trainer="lm:train_on=True", validation=None), "continues after early stopping"),
        (regressor(restarts=0), "restarts must be a whole number"),
        (regressor(restarts={"hidden": [3]}), "leave hidden"),
        (regressor(restarts={"learning_rate": [1]}), "A key of restarts"),
        (regressor(restarts={"damping": 1}), "list of the values"),
        (regressor(trainer="auto", restarts={"damping": [1]}), "name a trainer"),
        (regressor(trainer="backprop:learning_rate=1e9", restarts=2), "Every restart diverged"),
        (regressor(modular="yes"), "True or False"),
        (classifier(combine="vote"), "n_members=5"),
        (classifier(combine="vote", n_members=3, modular=True), "cannot vote"),
    ],
)
def test_a_mistake_is_named(model, message):
    with pytest.raises(nw.NetwrightError, match=message):
        model.fit(*WINE)
