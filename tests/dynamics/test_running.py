"""A fitted dynamic model: its calls agree with one another, it is stored whole, and it checks."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import rmse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import netwright as nw

STORED = Path(__file__).parent / "stored"
U, Y = nw.data.tank(300)
MODELS = {
    "narx": nw.NARX((3,), 2, 2, n_members=3),
    "increments": nw.NARX((3,), increments=True),
    "state-space": nw.RecurrentNet(hidden=(3,), n_states=2, n_members=2),
    "elman": nw.RecurrentNet("elman", (3,)),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(validation=None, random_state=0).fit(U, Y, 0.5)


def test_simulate_starts_with_the_warm_up_and_equals_a_loop_of_steps(model):
    outputs = model.simulate(U[:60], Y[:20])
    assert_array_equal(outputs[:20], Y[:20])
    state, stepped = model.initial_state(U[:20], Y[:20]), []
    for u in U[20:60]:
        output, state = model.step(state, u)
        stepped.append(output)
    assert_allclose(stepped, outputs[20:], atol=1e-9)


def test_step_is_pure_and_a_measurement_moves_only_the_next_state(model):
    state = model.initial_state(U[:20], Y[:20])
    before = copy.deepcopy(state)
    free, corrected = model.step(state, 0.5), model.step(state, 0.5, Y[20] + 0.5)
    np.testing.assert_equal(tuple(state), tuple(before))
    assert free[0] == corrected[0]
    assert model.step(corrected[1], 0.5)[0] > model.step(free[1], 0.5)[0]


@pytest.mark.parametrize("steps", [1, 7])
def test_k_steps_ahead_is_a_free_run_from_k_samples_before(model, steps):
    ahead = model.predict(U[:80], Y[:80], steps)
    for at in 30, 79:
        assert_allclose(ahead[at], model.simulate(U[: at + 1], Y[: at + 1 - steps])[-1], atol=1e-9)


def test_linearize_agrees_with_differences(model):
    state = model.initial_state(U[:40], Y[:40])
    point = np.append(state.values, 0.6)

    def stepped(point):
        output, after = model.step(state._replace(values=point[:-1]), point[-1])
        return np.append(after.values, output)

    steps = 1e-6 * np.eye(len(point))
    slopes = np.transpose([stepped(point + h) - stepped(point - h) for h in steps]) / 2e-6
    A, B, C, D = model.linearize(state, 0.6)
    assert_allclose(np.block([[A, B], [C, D]]), slopes, atol=1e-6)


def test_the_warm_up_finds_the_state_of_a_run_that_starts_elsewhere(model):
    u, y = (each[100:200] for each in nw.data.tank(200, noise=0, rng=4))
    outputs, warmup, error = model.free_run(u, y)
    assert warmup == 20 and error == pytest.approx(rmse(outputs[20:], y[20:]))
    assert rmse(outputs[20:25], y[20:25]) < 0.05


def test_it_comes_back_whole(model, tmp_path):
    model.save(tmp_path / "m.nw")
    for other in nw.load(tmp_path / "m.nw"), pickle.loads(pickle.dumps(model)):
        assert type(other) is type(model) and other.get_params() == model.get_params()
        assert_array_equal(other.simulate(U, Y[:9]), model.simulate(U, Y[:9]))
        assert (other.sample_time_, other.recipe_) == (0.5, model.recipe_)
        assert other.outside_range([0.5, 3]).tolist() == [False, True]


@pytest.mark.parametrize("name", ["narx", "state-space", "elman"])
def test_files_of_format_1_still_open(name):
    model = nw.load(STORED / f"format-1-{name}.nw")
    u, y, expected = np.loadtxt(STORED / f"format-1-{name}.csv", delimiter=",").T
    assert_allclose(model.simulate(u, y[:10]), expected, atol=1e-7)


def with_cell(values, at, value):
    return np.where(np.arange(len(values)) == at, value, values)


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (U, np.full(len(Y), np.nan), "'y' has no measured value"),
        ([U, with_cell(U, 3, np.nan)], [Y, Y], "recording 1, row 3 .*gap"),
        (U, with_cell(Y, 9, 9999), "9999 is a spike"),
        (np.ones(300), Y, "input 'u' is constant"),
        (U, np.ones(300), "never changes"),
        (U[:299], Y, "299 samples and y has 300"),
        (U[:30], Y[:30], "too few samples"),
        (U, [Y, Y], "u must be one too"),
    ],
)
def test_a_bad_recording_is_refused_with_its_cause(u, y, message):
    with pytest.raises(nw.DataError, match=message):
        nw.NARX().fit(u, y)


def test_a_bad_run_is_refused_with_its_cause():
    with pytest.raises(NotFittedError):
        nw.NARX().free_run(U, Y)
    model = nw.NARX((), 3, 1, validation=None).fit(U, Y, sample_time=0.5)
    with pytest.raises(nw.DataError, match=r"warm-up is too short: 2 .* at least 3"):
        model.simulate(U, Y[:2])
    with pytest.raises(nw.DataError, match=r"0\.25 apart, and the model's were 0\.5"):
        model.simulate(U, Y[:3], sample_time=0.25)
    with pytest.raises(nw.NetwrightError, match="state must come from"):
        model.step(np.zeros(3), 0.5)
