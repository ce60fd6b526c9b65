"""Dynamic models learn plants whose equations are known, and say how well."""

import numpy as np
import plants
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import rmse
from scipy.signal import lfilter

import netwright as nw

LAGS = {"output_lags": 1, "input_lags": 1, "validation": None, "random_state": 0}


def error_on(model, u, y):
    return model.free_run(u, y, 30).rmse[0]


@pytest.mark.parametrize("loop", ["open", "closed"])
def test_both_loops_recover_a_linear_equation(loop):
    u = np.random.default_rng(0).normal(size=200)
    model = nw.NARX((), loop=loop, **LAGS).fit(u, lfilter([0, 1], [1, -0.5], u))
    assert_allclose(model.simulate([1, 0, 0, 0], [0]), [0, 1, 0.5, 0.25], atol=1e-7)
    assert_allclose(model.settle([1, -3]), [2, -6], atol=1e-6)


def test_a_noisy_output_biases_the_open_loop_and_not_the_closed_one():
    u = plants.held_noise(3000, np.random.default_rng(1))
    y = lfilter([0, 0.1], [1, -0.9], u)
    noisy = y + np.random.default_rng(2).normal(0, 0.1, len(y))
    errors = [error_on(nw.NARX((), loop=k, **LAGS).fit(u, noisy), u, y) for k in ("closed", "open")]
    assert errors[0] < 0.01 < errors[1] / 3


def test_the_defaults_learn_a_short_noisy_plant_and_score_it_honestly():
    model = nw.NARX(random_state=0).fit(*plants.narendra(300, 0, noise=0.05))
    assert error_on(model, *plants.narendra(1000, 1)) < 0.08
    assert 0.05 < model.validation_rmse_[0] < 0.15 < model.linear_rmse_[0] / 2
    assert "free run" in model.validation_method_


def test_a_linear_plant_is_called_linear_and_its_dead_time_is_found():
    model = nw.NARX(random_state=0).fit(*plants.linear(400, 0, noise=0.05, dead=11))
    assert any("linear model is as good" in note for note in model.notes_)
    assert error_on(model, *plants.linear(500, 1, dead=11)) < 0.03


def test_noise_is_not_learnt():
    model = nw.NARX(random_state=0).fit(*np.random.default_rng(0).normal(size=(2, 200)))
    assert model.validation_score_ < 0.05
    assert "Nothing was learnt" in model.notes_[0]


def test_an_integrator_is_followed_far_beyond_its_training_range():
    rng = np.random.default_rng(3)
    u, fresh = plants.held_noise(500, rng), plants.held_noise(600, rng) + 0.4
    y, truth = (lfilter([0, 0.2], [1, -1.7, 0.7], each) for each in (u, fresh))
    model = nw.NARX(random_state=0).fit(u, y + rng.normal(0, 0.01, 500))
    assert error_on(model, fresh, truth) < 0.02 * np.ptp(truth) > 0.02 * 2 * np.ptp(y)


def test_a_state_space_net_learns_a_saturation_between_two_filters():
    def record(n_samples, seed):
        u = 2 * plants.held_noise(n_samples, np.random.default_rng(seed))
        return u, lfilter([0, 0.4], [1, -0.6], np.tanh(lfilter([0, 0.6], [1, -0.7], u)))

    model = nw.RecurrentNet(hidden=(4,), n_states=2, random_state=0).fit(*record(600, 0))
    assert error_on(model, *record(500, 1)) < 0.02 < model.linear_rmse_[0] / 4


def test_a_dead_zone_before_a_filter_is_learnt_by_shaping_the_input():
    def record(n_samples, seed):
        u = plants.held_noise(n_samples, np.random.default_rng(seed), 3)
        return u, lfilter([0, 0.3], [1, -0.7], u - np.clip(u, -0.4, 0.4))

    u, y = record(200, 0)
    model = nw.NARX(output_lags=1, input_lags=2, random_state=0)
    model.fit(u, y + np.random.default_rng(1).normal(0, 0.02, 200))
    assert error_on(model, *record(500, 1)) < 0.012 < model.linear_rmse_[0] / 3


def test_several_recordings_inputs_and_outputs_with_lags_by_name():
    import pandas as pd

    def record(n_samples, seed):
        u = plants.held_noise(n_samples, np.random.default_rng(seed), width=2)
        a = lfilter([0, 0, 0, 1], [1, -0.5], u[:, 0]) + 3 * seed * 0.5 ** np.arange(n_samples)
        b = lfilter([0, 1], [1, -0.8], a + u[:, 1])
        return pd.DataFrame(u, columns=["p", "q"]), pd.DataFrame({"a": a, "b": 1e6 + 1e3 * b})

    us, ys = zip(record(90, 1), record(60, 2), strict=True)
    model = nw.NARX((), 1, {"p": [3], "q": [1]}, validation=None).fit(list(us), list(ys))
    u, y = record(50, 3)
    assert_allclose(model.simulate(u[["q", "p"]], y[["b", "a"]][:5]), y, atol=1e-4)


def test_a_series_is_forecast_without_an_input():
    wave = np.sin(np.arange(340) * 2 * np.pi / 17)
    noisy = wave[:300] + np.random.default_rng(0).normal(0, 0.05, 300)
    model = nw.NARX(random_state=0).fit(None, noisy)
    assert rmse(model.simulate(40, state=model.initial_state(None, noisy)), wave[300:]) < 0.06


@pytest.mark.parametrize("kind", ["elman", "jordan", "rmlp", "full", "continuous"])
def test_each_classical_kind_learns_the_tank(kind):
    model = nw.RecurrentNet(kind, (4,), validation=None, random_state=0).fit(*nw.data.tank(500))
    assert model.score(*nw.data.tank(400, noise=0, rng=1)) > 0.97


@pytest.mark.parametrize(
    "trainer",
    [
        "adam:epochs=150,learning_rate=0.02,batch_size=4",
        "momentum:epochs=150",
        "lbfgs",
        "rprop",
        "scg",
    ],
)
def test_other_trainers_work_through_time(trainer):
    model = nw.RecurrentNet("elman", (4,), trainer=trainer, validation=None, random_state=0)
    assert model.fit(*plants.linear(400, 0)).score(*plants.linear(200, 1)) > 0.8


def test_masked_links_stay_absent():
    mask = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]], bool)
    model = nw.RecurrentNet("full", mask=mask, delays=[[1, 2, 1], [1, 1, 3], [1, 1, 1]])
    model.set_params(validation=None, random_state=0).fit(*plants.linear(200, 0))
    by_delay = model.system_.members[0].cell.networks()[0].matrices()[0][1:-1].reshape(3, 3, 3)
    assert np.argwhere(by_delay).tolist() == [[0, 0, 0], [0, 1, 1], [0, 2, 2], [1, 0, 1], [2, 1, 2]]


def test_labels_may_be_sparse_and_need_memory():
    bits = np.random.default_rng(0).integers(0, 2, 400)
    labels = np.where(bits == np.roll(bits, 1), "same", "changed").astype(object)
    given = np.where(np.arange(400) % 2, labels, None)
    model = nw.RecurrentNet("elman", (4,), random_state=0).fit(bits[:300], given[:300])
    assert_array_equal(model.simulate(bits[300:])[1:], labels[301:])
    assert model.validation_score_ > 0.95
    assert_allclose(model.predict_proba(bits).sum(axis=1), 1)


@pytest.mark.parametrize("trainer", ["auto", "momentum:epochs=400,learning_rate=0.1"])
def test_recurrent_back_propagation_learns_xor_as_fixed_points(trainer):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 1.0, 1.0, 0.0]
    model = nw.RecurrentNet("full", (4,), trainer=trainer, regularization=0, random_state=0)
    assert_allclose(model.fit_settled(np.array(X), y).settle(np.array(X)), y, atol=0.05)


def test_an_unstable_model_is_not_returned():
    u = np.random.default_rng(0).normal(size=120)
    with pytest.raises(nw.DivergenceError, match="stable"):
        nw.NARX((), loop="open", **LAGS).fit(u, lfilter([0, 1], [1, -1.05], u))


def test_one_seed_gives_one_model_whatever_the_threads_and_callbacks():
    u, y = plants.narendra(150, 0, noise=0.05)
    seen = []
    first = nw.NARX((3,), 1, 1, random_state=1, n_jobs=1).fit(u, y)
    second = nw.NARX((3,), 1, 1, random_state=1, n_jobs=2, callbacks=seen.append).fit(u, y)
    assert_array_equal(first.simulate(u, y[:5]), second.simulate(u, y[:5]))
    assert seen and all(0 <= progress.fraction <= 1 for progress in seen)


@pytest.mark.parametrize("estimator", [nw.NARX, nw.RecurrentNet])
@pytest.mark.parametrize("gaps", ["scattered", "block", "two in three"])
def test_dropouts_are_missing_measurements(estimator, gaps):
    u, y = plants.linear(450, 0, noise=0.05)
    at = np.arange(450)
    is_lost = {
        "scattered": np.random.default_rng(0).random(450) < 0.3,
        "block": (at < 8) | ((at > 100) & (at < 240)),
        "two in three": at % 3 > 0,
    }[gaps]
    model = estimator(hidden=(), random_state=0).fit(u, np.where(is_lost, np.nan, y))
    assert f"missing in {is_lost.sum()} of 450" in model.notes_[0]
    assert 0.04 < model.validation_rmse_[0] < 0.08
    u, y = plants.linear(450, 1)
    run = model.free_run(u, np.where(is_lost, np.nan, y))
    assert run.rmse[0] < 0.03 > rmse(run.outputs[50:], y[50:])
    assert np.isfinite(run.outputs).all()


def test_a_code_in_an_output_is_a_dropout():
    u, y = plants.linear(200, 0, noise=0.05)
    is_lost = np.arange(200) % 17 == 5
    coded, plain = (nw.NARX((), **LAGS).fit(u, np.where(is_lost, v, y)) for v in (-9999, np.nan))
    assert_array_equal(coded.simulate(u, y[:5]), plain.simulate(u, y[:5]))
    assert "-9999 is read as missing" in coded.notes_[0]
