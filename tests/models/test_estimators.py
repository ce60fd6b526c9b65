"""What the estimators add to the scikit-learn contract."""

import signal
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1, make_moons

import netwright as nw
from netwright.trainers import Adam

X, y = make_friedman1(400, n_features=5, noise=0.5, random_state=0)
X_NEW, y_NEW = make_friedman1(400, n_features=5, noise=0.5, random_state=1)


def small(**arguments):
    return nw.NetRegressor(**{"hidden": (8,), "random_state": 0, **arguments})


@pytest.mark.parametrize("trainer", ["auto", "adam", "lbfgs", "lm", "bayesian-lm"])
def test_a_given_shape_is_the_textbook_network(trainer):
    model = small(hidden=(12,), trainer=trainer).fit(X, y)
    assert (model.layers_, model.n_weights_) == ((5, 12, 1), 6 * 12 + 13)
    assert model.score(X_NEW, y_NEW) > 0.85
    assert model.validation_score_ == pytest.approx(model.score(X_NEW, y_NEW), abs=0.06)


@pytest.mark.parametrize("hidden", [(4,), "auto"])
@pytest.mark.parametrize("validation", ["auto", None, 0.3])
@pytest.mark.parametrize("n_members", [1, 3])
def test_n_members_is_the_number_of_networks(n_members, validation, hidden):
    model = small(hidden=hidden, n_members=n_members, validation=validation).fit(X[:150], y[:150])
    assert len(model.graph_.members) == n_members


def test_no_validation_runs_every_epoch_and_claims_nothing():
    model = small(trainer=Adam(epochs=7, patience=1), validation=None).fit(X, y)
    assert model.history_["epoch"].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert model.validation_score_ is None
    with pytest.raises(nw.NetwrightError, match="no intervals"):
        model.predict_interval(X)


def test_early_stopping_restores_the_best_weights():
    trainer = Adam(learning_rate=0.02, epochs=5000, patience=40)
    model = small(hidden=(64,), trainer=trainer).fit(X[:30], y[:30], X_val=X_NEW, y_val=y_NEW)
    curve = model.history_["validation_loss"]
    assert len(curve) == np.argmin(curve) + 1 + 40
    loss = np.mean((model.predict(X_NEW) - y_NEW) ** 2) / y[:30].var() / 2
    assert loss == pytest.approx(curve.min(), rel=1e-4)
    assert "your own" in model.validation_method_
    assert "40 epochs" in model.stop_reasons_[0]


def test_choosing_the_epoch_does_not_flatter_the_score():
    # With a rate this high the held-out loss jumps about, and its lowest value is pure luck.
    gaps = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        trainer = Adam(learning_rate=0.1, batch_size=4, epochs=60, patience=None)
        model = small(trainer=trainer, random_state=seed)
        gaps.append(model.fit(rng.normal(size=(60, 8)), rng.normal(size=60)).validation_score_)
    assert np.mean(gaps) < -0.1


def test_frames_with_categories_gaps_and_several_targets():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"load": rng.uniform(0, 9, 300), "grade": rng.choice(list("abc"), 300)})
    targets = pd.DataFrame({"wear": frame.load * (frame.grade == "b"), "heat": 1e6 * frame.load})
    frame.loc[:4, "grade"] = None
    model = small().fit(frame, targets)
    assert model.target_names_ == ("wear", "heat")
    assert model.score(frame[5:], targets[5:]) > 0.98
    assert_array_equal(model.predict(frame[["grade", "load"]]), model.predict(frame))
    assert_array_equal(model.predict(pl.from_pandas(frame)), model.predict(frame))
    assert model.predict_interval(frame)[0].shape == (300, 2)


def test_huber_loss_shrugs_off_many_bad_targets():
    spoilt = y + 60 * (np.arange(400) % 10 == 0)
    squared, huber = (
        small(loss=loss, trainer="lm", validation=None).fit(X, spoilt).score(X_NEW, y_NEW)
        for loss in ("squared", "huber:0.05")
    )
    assert huber > 0.8 > 0 > squared


def test_class_weights_move_the_probabilities_as_bayes_says():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(1000, 1)), np.where(np.arange(1000) < 100, "rare", "usual")
    for class_weight, expected in (None, 0.1), ("balanced", 0.5), ({"rare": 3}, 0.25):
        model = nw.NetClassifier(hidden=(), class_weight=class_weight, random_state=0)
        stated = model.fit(noise, labels).predict_proba(noise)[:, 0].mean()
        assert stated == pytest.approx(expected, abs=0.03)


def test_callbacks_watch_without_changing_anything_and_can_stop():
    seen, trainer = [], Adam(epochs=9)
    watched = small(trainer=trainer, validation=None, callbacks=[seen.append]).fit(X, y)
    assert_array_equal(
        watched.predict(X), small(trainer=trainer, validation=None).fit(X, y).predict(X)
    )
    assert [progress.loss for progress in seen] == watched.history_["loss"].tolist()
    assert_allclose([progress.fraction for progress in seen], np.arange(1, 10) / 9)
    stopped = small(trainer=trainer, callbacks=[lambda progress: progress.epoch == 3]).fit(X, y)
    assert (len(stopped.history_["epoch"]), stopped.stop_reasons_) == (3, ["a callback asked"])


def test_a_callback_can_stop_the_automatic_recipe():
    model = nw.NetRegressor(callbacks=[lambda _: True], random_state=0).fit(X, y)
    assert set(model.stop_reasons_) == {"a callback asked"}
    assert model.score(X_NEW, y_NEW) > 0.6


def test_partial_fit_learns_from_a_stream():
    inputs, labels = make_moons(600, noise=0.1, random_state=0)
    model = nw.NetClassifier(trainer=Adam(learning_rate=0.01), random_state=0)
    for _ in range(15):
        for part in np.split(np.arange(500), 5):
            model.partial_fit(inputs[part], labels[part], classes=[0, 1])
    assert model.score(inputs[500:], labels[500:]) > 0.97
    assert model.history_["epoch"][-1] == 75
    with pytest.raises(nw.DataError, match="A new class"):
        model.partial_fit(inputs[:1], [7])


def test_partial_fit_carries_adams_memory_on():
    trainer = Adam(batch_size=400, epochs=5, precision="float64")
    whole = small(trainer=trainer, validation=None, warm_start=True)
    parts = small(trainer=trainer).partial_fit(X, y)
    whole.set_params(trainer__epochs=0).fit(X, y)
    parts = parts.with_model(whole.model_)
    whole.set_params(trainer__epochs=5).fit(X, y)
    for _ in range(5):
        parts.partial_fit(X, y)
    assert_allclose(parts.predict(X), whole.predict(X), atol=1e-9)


def test_warm_start_goes_on_and_scores_on_own_rows():
    model = small(trainer=Adam(epochs=3), warm_start=True).fit(X, y)
    before = model.predict(X_NEW)
    model.set_params(trainer__epochs=0).fit(X[:50], y[:50])
    assert_array_equal(model.predict(X_NEW), before)
    model.set_params(trainer="lm").fit(X, y, X_val=X_NEW, y_val=y_NEW)
    assert model.validation_score_ == pytest.approx(model.score(X_NEW, y_NEW), abs=0.01)
    assert model.validation_score_ > 0.9
    with pytest.raises(nw.NetwrightError, match="cannot go on with hidden"):
        model.set_params(hidden=(9,)).fit(X, y)


def test_a_committee_adapts_to_shifted_field_data():
    model = nw.NetRegressor(random_state=0, warm_start=True).fit(X[:200], y[:200])
    model.fit(X[200:], y[200:] + 5)
    assert model.score(X_NEW, y_NEW + 5) > 0.9


@pytest.mark.parametrize("validation", ["auto", None])
@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_names_the_setting_and_keeps_the_old_model(rate, validation):
    model = small(hidden=(8, 8), activation="relu", validation=validation).fit(X, y)
    before = model.predict(X)
    with pytest.raises(nw.DivergenceError, match="learning_rate"):
        model.set_params(trainer=Adam(learning_rate=rate, epochs=5)).fit(X[:, :3], y)
    assert_array_equal(model.predict(X), before)


def test_the_automatic_recipe_recovers_from_divergence():
    explosive = nw.CustomActivation(lambda v: v * np.nan, lambda v: v * np.nan)
    model = nw.NetRegressor(activation=explosive, random_state=0).fit(X[:60], y[:60])
    assert "a linear model" in model.recipe_ and "network" not in model.recipe_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden": "12"}, "widths such as"),
        ({"hidden": (4, 0)}, "at least 1"),
        ({"activation": "tan"}, "Did you mean 'tanh'"),
        ({"trainer": Adam}, "trainer must be"),
        ({"validation": 5}, "below 1"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"dropout": 0.2, "trainer": "lm"}, "dropout=0"),
        ({"hidden": (10**6, 10**6)}, "GB of memory"),
        ({"hidden": (999, 999), "trainer": "lm"}, "Gauss-Newton matrix"),
    ],
)
def test_a_mistaken_argument_is_named(arguments, message):
    with pytest.raises(nw.NetwrightError, match=message):
        small(**arguments).fit(X, y)


def test_infinity_is_named_by_row_and_column():
    spoilt, model = X.copy(), small(trainer="lm:epochs=1")
    spoilt[7, 2] = np.inf
    for attempt in lambda: model.fit(spoilt, y), lambda: model.fit(X, y).predict(spoilt):
        with pytest.raises(nw.DataError, match=r"row 7 .*'x2'"):
            attempt()


def test_a_fit_is_a_good_guest(capfd):
    def state():
        threads = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
        return threads, np.random.get_state()[1].tolist(), np.geterr()  # noqa: NPY002

    before, inputs = state(), X[:80].copy()
    nw.NetRegressor().fit(inputs, y[:80])
    assert state() == before
    assert_array_equal(inputs, X[:80])
    assert capfd.readouterr() == ("", "")


def test_an_interrupt_stops_every_thread():
    calls = []

    def interrupt_once(progress):
        calls.append(progress)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)

    endless = Adam(epochs=10**9, patience=None)
    with pytest.raises(KeyboardInterrupt):
        small(trainer=endless, n_members=4, n_jobs=2, callbacks=[interrupt_once]).fit(X, y)
    count = len(calls)
    time.sleep(0.1)
    assert len(calls) == count


@pytest.mark.parametrize("seed", range(3))
def test_a_plain_network_with_no_trainer_named_learns_xor(seed):
    table, truth = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_allclose(small(random_state=seed).fit(table, truth).predict(table), truth, atol=0.05)
