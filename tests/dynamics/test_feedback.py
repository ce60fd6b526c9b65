"""Plants that were recorded under feedback, against the equations that made the recordings."""

import numpy as np
import plants
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import chirp, lfilter, max_len_seq

import netwright as nw
from netwright.fitting.dynamic.design import Design, NoiseModel
from netwright.fitting.dynamic.feedback import Feedback, find_feedback
from netwright.fitting.dynamic.innovations import linear_start
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.plant_search import PlantSearch

# b, a, and the gains of a PID controller.
LOOPS = {
    "lag": ([0, 0.2], [1, -0.8], (1.5, 0.2, 0)),
    "falling, with a dead time": ([0, 0, 0, 0, -0.3], [1, -0.85], (-0.4, -0.05, 0)),
    "resonance": ([0, 0.06, 0.05], [1, -1.7, 0.81], (0.6, 0.1, 3)),
    "integrator": ([0, 0.05], [1, -1], (4, 0, 0)),
    "unstable": ([0, 0.1], [1, -1.06], (2.5, 0.1, 0)),
}


def record(name, seed=0, n=700, swing=1.0, valve=lambda u: u):
    """u, y and the set-point, with a slow load and a noisy sensor."""
    (b, a, (p, i, d)), rng = LOOPS[name], np.random.default_rng(seed)
    wanted = swing * np.repeat(rng.uniform(-1, 1, n), rng.integers(15, 60, n))[:n]
    load = lfilter([0.02 * p], [1, -0.95], rng.normal(size=n))
    u, y, state, total = np.zeros(n), np.zeros(n), np.zeros(max(len(a), len(b)) - 1), 0
    for t in range(n):
        y[t] = state[0] + rng.normal(0, 0.01)
        total += wanted[t] - y[t]
        u[t] = p * (wanted[t] - y[t]) + i * total - d * (y[t] - y[t - 1])
        _, state = lfilter(b, a, [valve(u[t]) + load[t]], zi=state)
    return u, y, wanted


def miss(model, name, size=0.5, valve=lambda u: u):
    u = np.repeat([0, size], [30, 20])
    truth = lfilter(*LOOPS[name][:2], valve(u))
    return np.abs(model.simulate(u, np.zeros(30)) - truth).max() / np.abs(truth).max()


def found_in(u, y):
    return find_feedback(Measurements.of(u, y).scaled)


@pytest.mark.parametrize("name", LOOPS)
def test_the_step_response_is_the_plants_and_not_the_controllers(name):
    model = nw.identify(*record(name)[:2], rng=0)
    assert miss(model, name) < 0.1
    assert "Recorded under feedback" in model.notes_[0]
    assert model.model_.report.is_unstable == (name == "unstable")
    assert_array_equal(model.linearize(model.initial_state(), 0.0).D, 0)


def servo_under_control(seed, n=1500):
    rng = np.random.default_rng(seed)
    wanted = np.repeat(rng.uniform(-1, 1, n), rng.integers(30, 90, n))[:n]
    u, y, speed, position = np.zeros(n), np.zeros(n), 0.0, 0.0
    for t in range(n):
        y[t] = position + rng.normal(0, 0.001)
        u[t] = 0.5 * (wanted[t] - y[t]) - 3 * (y[t] - y[t - 1])
        speed += 0.1 * u[t] - 0.05 * speed - 0.004 * np.tanh(100 * speed)
        position += 0.1 * speed
    return u, y, wanted


def test_friction_is_modelled_even_if_a_linear_model_wins_one_step_ahead(monkeypatch):
    best_network = PlantSearch.best_network

    def unlucky(search, linear):
        best_network(search, linear)
        return linear

    monkeypatch.setattr(PlantSearch, "best_network", unlucky)
    model = nw.identify(*servo_under_control(0)[:2], rng=0)
    assert "friction" in model.recipe_
    assert model.free_run(*servo_under_control(1)[:2]).rmse[0] < 0.005 < model.linear_rmse_[0]


def test_friction_is_modelled_beside_a_logged_set_point():
    (u, y, wanted), (u_new, y_new, wanted_new) = map(servo_under_control, (0, 1))
    model = nw.identify(np.c_[wanted, u], y, rng=0)
    assert model.free_run(np.c_[wanted_new, u_new], y_new).rmse[0] < 0.005


def test_an_unstable_plant_is_scored_a_few_steps_ahead(tmp_path):
    nw.identify(*record("unstable")[:2], rng=0).save(tmp_path / "m.nw")
    model, (u, y, _) = nw.load(tmp_path / "m.nw"), record("unstable", seed=1)
    assert "5 steps ahead" in model.validation_method_
    assert any("unstable, with a pole of size 1.06" in note for note in model.notes_)
    fresh = plants.rmse(model.predict(u, y, steps=5)[50:], y[50:])
    assert 0.7 < model.validation_rmse_[0] / fresh < 1.4
    assert model.score(u, y) == pytest.approx(1 - fresh**2 / y[50:].var())
    low, high = model.model_.simulate_interval(u[:150], y[:50])
    assert (high - low)[-1] > 100 * (high - low)[55]


def test_a_valve_that_saturates_is_learnt_under_feedback():
    model = nw.identify(*record("lag", swing=0.9, valve=np.tanh)[:2], rng=0)
    assert max(miss(model, "lag", size, np.tanh) for size in (-1.5, 0.4, 1.5)) < 0.1


def test_dropouts_and_several_recordings_under_feedback():
    us, ys, _ = zip(record("unstable", 0, 400), record("unstable", 1, 400), strict=True)
    ys[0][np.random.default_rng(0).random(400) < 0.15] = np.nan
    ys[1][150:220] = np.nan
    assert miss(nw.identify(list(us), list(ys), rng=0), "unstable") < 0.1


def test_two_loops_that_stir_each_other():
    rng, a, b = np.random.default_rng(0), np.diag([0.9, 0.7]), np.array([[0.1, 0.04], [-0.1, 0.3]])
    wanted = np.repeat(rng.uniform(-1, 1, (2, 30)), [13, 47] * 15, axis=1).T
    wanted[:, 1] = np.roll(wanted[:, 1], 23)
    u, y, x, load, total = np.zeros((900, 2)), np.zeros((900, 2)), np.zeros(2), 0, 0
    for t in range(900):
        y[t], load = x + rng.normal(0, 0.01, 2), 0.95 * load + rng.normal(0, 0.02, 2)
        total += 0.15 * (wanted[t] - y[t])
        u[t] = wanted[t] - y[t] + total
        x = a @ x + b @ (u[t] + load)
    model = nw.identify(u, y, rng=0)
    gains = (model.settle(np.eye(2)) - model.settle(np.zeros((1, 2)))).T
    assert_allclose(gains, np.linalg.solve(np.eye(2) - a, b), atol=0.1)


def test_a_logged_set_point_is_not_taken_for_a_cause():
    u, y, wanted = record("lag")
    model = nw.identify(np.c_[wanted, u], y, rng=0)
    assert "'u0' acts only through the controller" in model.notes_[1]
    assert_allclose(np.diff(model.settle([[0, 0], [1, 0], [1, 1]])), [0, 1], atol=0.08)


@pytest.mark.parametrize("name", ["lag", "integrator", "unstable"])
def test_a_loop_that_nothing_stirs_is_said_not_to_identify_the_plant(name):
    model = nw.identify(*record(name, swing=0)[:2], rng=0)
    assert any("cannot identify the plant" in note for note in model.notes_)


def test_a_slow_controller_is_found():
    rng, x, load, total, u, y = np.random.default_rng(0), 0, 0, 0, [0], []
    for t, wanted in enumerate(np.repeat(rng.uniform(-1, 1, 20), 60)):
        y.append(x + rng.normal(0, 0.01))
        total += 0.4 * (wanted - y[-1]) * (t % 4 == 0)
        u.append(u[-1] if t % 4 else 1.5 * (wanted - y[-1]) + total)
        load = 0.97 * load + rng.normal(0, 0.05)
        x = 0.9 * x + 0.1 * (u[-1] + load)
    assert found_in(np.array(u[1:]), np.array(y)).controlled == (0,)


INPUTS = {
    "white": lambda rng: rng.normal(size=600),
    "coloured": lambda rng: lfilter([0.3], [1, -0.95], rng.normal(size=600)),
    "steps": lambda rng: plants.held_noise(600, rng),
    "square": lambda rng: np.sign(np.sin(np.arange(600) / 8 + 0.1)),
    "chirp": lambda rng: chirp(np.arange(600), 0.002, 600, 0.1),
}
PLANTS = {
    "lag": lambda u: lfilter([0, 0.1], [1, -0.9], u),
    "at once": lambda u: lfilter([0.5, 0.2], [1, -0.6], u),
    "integrator": lambda u: lfilter([0, 0.1], [1, -1], u),
    "limited": lambda u: lfilter([0.3], [1, -0.8], np.clip(u, -0.7, 0.7)),
    "inverse response": lambda u: np.tanh(lfilter([0, -0.1, 0.15], [1, -1.5, 0.55], u)),
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("signal", INPUTS)
def test_an_open_loop_is_not_taken_for_feedback(signal, plant):
    rng = np.random.default_rng(0)
    u = INPUTS[signal](rng)
    y = PLANTS[plant](u)
    white, drift = 0.05 * y.std() * rng.normal(size=(2, 600))
    assert not found_in(u, y).controlled
    assert found_in(u, y + white) == Feedback()
    assert found_in(u, y + lfilter([1], [1, -0.97], drift)) == Feedback()
    assert not found_in(u + rng.normal(0, 0.03, 600), y + white / 5).controlled


def test_the_user_may_say_whether_there_was_feedback():
    u, y, _ = record("lag")
    assert not nw.NARX((), feedback=False).fit(u, y).model_.report.under_feedback
    assert "without a noise model" in nw.NARX((), horizon=20).fit(u, y).notes_[0]
    assert nw.NARX((), feedback=True).fit(*plants.linear(200, 0, 0.05)).model_.report.under_feedback
    with pytest.raises(nw.NetwrightError, match="feedback=True"):
        nw.RecurrentNet("elman", feedback=True).fit(u, y)


def test_given_sizes_are_kept_under_feedback_and_threads_change_nothing():
    u, y, _ = record("lag")
    one, two = (nw.NARX((3,), 2, 1, random_state=0, n_jobs=n).fit(u, y) for n in (1, 2))
    assert "3 tanh units; lags 1,2 of y and 1 of u" in one.recipe_
    assert_array_equal(one.simulate(u, y[:9]), two.simulate(u, y[:9]))
    assert miss(one, "lag") < 0.1
    assert miss(nw.NARX((), 1, 1, validation=None).fit(u, y), "lag") < 0.1


@pytest.mark.parametrize("increments", [False, True])
@pytest.mark.parametrize(
    "noise", [NoiseModel(0), NoiseModel(2), NoiseModel(1, True), NoiseModel(1, at_output=True)]
)
def test_the_kept_model_filters_as_the_predictor_that_was_trained(noise, increments):
    data = Measurements.of(*record("lag")[:2]).scaled.after(5)
    design = Design(order=1, dead_times=(1,), increments=increments, noise=noise)
    plant = linear_start(design, data, np.random.default_rng(0))
    objective = plant.objective(data)
    errors = objective.errors(objective.parameters)
    predicted = plant.filtered(data, np.eye(1)).filter(data.inputs, data.outputs).predicted
    if not (increments and noise.at_output):  # Nothing there corrects where the sum began.
        assert_allclose((predicted - data.outputs)[300:], errors[300:], atol=2e-3)
    assert_allclose(np.diff(predicted - data.outputs - errors, axis=0)[600:], 0, atol=2e-3)


def thermostat(b, a, band, wanted, seed=0, load=0.0, drift=0.0, noise=0.01):
    """u and y of a plant under a relay with hysteresis."""
    rng, n = np.random.default_rng(seed), len(wanted)
    slow, white = lfilter([1], [1, -0.97], rng.normal(size=n)), rng.normal(0, noise, n)
    u, y, state, heating = np.zeros(n), np.zeros(n), np.zeros(max(len(a), len(b)) - 1), 1
    for t in range(n):
        y[t] = state[0] + white[t] + drift * slow[t]
        u[t] = heating = np.sign(wanted[t] - y[t]) if abs(wanted[t] - y[t]) > band else heating
        _, state = lfilter(b, a, [heating + load * slow[t]], zi=state)
    return u, y


def set_point_steps(seed, n=800):
    rng = np.random.default_rng([seed, 1])
    return np.repeat(rng.uniform(-0.5, 0.5, n), rng.integers(20, 80, n))[:n]


@pytest.mark.parametrize("band", [0.25, 0.1])  # With the narrow one, it switches all the time.
@pytest.mark.parametrize("swing", [0, 1])
def test_a_thermostat_does_not_bias_the_plant(swing, band):
    u, y = thermostat(*LOOPS["lag"][:2], band, swing * set_point_steps(0), load=0.05)
    model = nw.NARX(()).fit(u, y)
    assert "under feedback" in model.notes_[0]
    assert miss(model, "lag") < 0.1


@pytest.mark.parametrize(
    ("b", "a", "band", "swing", "disturbance"),
    [
        ([0, 0, 0, 0.05], [1, -1], 0.25, 1, {"load": 0.05}),  # Three switches to a step.
        ([0] * 6 + [0.15], [1, -0.85], 0.1, 1, {"drift": 0.02}),
        ([0, -0.1, 0.15], [1, -1.5, 0.55], 0.1, 1, {"drift": 0.02}),
        ([0, 0.1], [1, -0.9], 0.03, 0, {"noise": 0.03}),  # Only the noise moves the switches.
        ([0, 0.2], [1, -0.8], 0.1, 0, {"drift": 0.02}),
    ],
)
def test_a_relay_is_found_however_often_it_switches(b, a, band, swing, disturbance):
    runs = [thermostat(b, a, band, swing * set_point_steps(s), s, **disturbance) for s in range(10)]
    found = [found_in(u, y) for u, y in runs]
    assert found.count(Feedback(controlled=(0,))) >= 9
    assert found == [found_in(u < 0, 20 + y) for u, y in runs]


def test_a_relay_is_found_in_several_recordings():
    runs = [thermostat(*LOOPS["lag"][:2], 0.2, set_point_steps(s, 300), s, 0.05) for s in range(3)]
    assert found_in([u for u, _ in runs], [y for _, y in runs]).controlled == (0,)


@pytest.mark.parametrize("name", ["lag", "integrator", "unstable", "relay"])
def test_a_log_may_hold_each_output_as_measured_after_the_input_has_acted(name):
    b, a, _ = LOOPS.get(name, LOOPS["lag"])
    u, y = (
        thermostat(b, a, 0.2, set_point_steps(0), load=0.05)
        if name == "relay"
        else record(name)[:2]
    )
    model, step = nw.NARX(()).fit(u[:-1], y[1:]), np.repeat([0, 0.5], [30, 20])
    truth = lfilter(b[1:], a, step)
    assert model.model_.report.under_feedback
    assert_allclose(model.simulate(step, np.zeros(30)), truth, atol=0.1 * truth.max())


def test_a_relay_that_follows_a_quick_set_point_is_found_if_that_is_logged():
    wanted = lfilter([0.02], [1, -1.7, 0.76], np.random.default_rng(5).normal(size=800)) * 3
    u, y = thermostat(*LOOPS["lag"][:2], 0.1, wanted, load=0.05)
    assert 1 in found_in(np.c_[wanted, u], y).controlled


TWO_LEVEL_PLANTS = PLANTS | {
    "high-pass": lambda u: lfilter([1, -1], [1, -0.9], u),
    "falling high-pass": lambda u: lfilter([-1, 1], [1, -0.9], u),
    "jumps the wrong way": lambda u: lfilter([-0.1, 0.2], [1, -0.9], u),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("plant", TWO_LEVEL_PLANTS)
def test_planned_switching_is_not_taken_for_a_relay(plant, seed):
    rng, t = np.random.default_rng(seed), np.arange(600)
    for u in (
        np.repeat(max_len_seq(9, length=600)[0] - 0.5, 1 + 4 * seed)[:600],
        np.repeat((-1.0) ** t, np.repeat(rng.integers(2, 15, 300), 2))[:600],
        np.sign(chirp(t, 0.005, 600, 0.1)),
        np.sign(np.sin(t / 3.3 + 0.1)),
        np.sign(np.repeat(rng.uniform(0.2, 0.8, 10), 60) - t / 20 % 1),  # Pulse-width modulation.
    ):
        y = TWO_LEVEL_PLANTS[plant](u)
        white = rng.normal(0, 0.05 * y.std(), 600)
        assert found_in(u, y + white) == Feedback()
        assert found_in(u, y + lfilter([0.5], [1, -0.97], white)) == Feedback()


@pytest.mark.parametrize(
    ("signal", "noise", "gain"),
    [
        ("coloured", 0, 1),
        ("steps", 0.03, 1),
        ("steps", 0.03, -1),
        ("chirp", 0.03, 1),
        ("chirp", 0.03, -1),
        ("square", 0.03, -1),
    ],
)
def test_a_high_pass_plant_is_learnt_though_it_looks_like_a_controller(signal, noise, gain):
    rng = np.random.default_rng(0)
    at_input, at_output = rng.normal(0, noise, (2, 600))
    u = INPUTS[signal](rng)
    y = gain * lfilter([1, -1], [1, -0.9], u)
    model = nw.NARX(()).fit(u + at_input, y + at_output / 3)
    assert not model.model_.report.under_feedback
    assert plants.rmse(model.simulate(u, y[:30]), y) < 0.05 * y.std()
