"""Minimal realisations against python-control, and offset-free control in a loop."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_discrete_lyapunov
from scipy.signal import lfilter

import netwright as nw
from netwright.core.networks.system import Linearisation
from netwright.engine.linear_systems import minimal

ANGLES = np.geomspace(1e-3, 3, 40)
QUICK = {"validation": None, "random_state": 0, "n_jobs": 1}


def response(linear):
    return control.ss(*linear, True)(np.exp(1j * ANGLES), squeeze=False)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("extra", [[], [1.0], [1.0, 1.08]])
def test_copies_and_hidden_states_go_and_the_response_stays(seed, extra):
    rng = np.random.default_rng(seed)
    A = block_diag([[0.7, 0.5], [-0.5, 0.7]], np.diag([0.9, -0.3, *extra]))
    n = len(A)
    B, C, D = rng.normal(size=(n, 2)), rng.normal(size=(2, n)), rng.normal(size=(2, 2))
    mixing = np.linalg.qr(rng.normal(size=(3 * n + 1,) * 2))[0]
    large = Linearisation(
        mixing @ block_diag(A, A, A, [[0.99]]) @ mixing.T,
        mixing @ np.vstack([B, B, B, [0, 0]]),
        np.c_[C, C, C, [1, 1]] / 3 @ mixing.T,
        D,
    )
    small = minimal(large, tolerance=1e-5)
    assert_allclose(
        np.sort_complex(np.linalg.eigvals(small.A)),
        np.sort_complex(np.linalg.eigvals(A)),
        atol=1e-6,
    )
    assert_allclose(response(small), response((A, B, C, D)), rtol=1e-5, atol=1e-6)
    if not extra:
        reach = solve_discrete_lyapunov(small.A, small.B @ small.B.T)
        assert_allclose(solve_discrete_lyapunov(small.A.T, small.C.T @ small.C), reach, atol=1e-6)
        assert_allclose(reach, np.diag(np.sort(reach.diagonal())[::-1]), atol=1e-6)


def test_an_ensemble_linearises_to_a_few_states_that_python_control_takes():
    u, y = nw.data.tank(400)
    model = nw.NARX((3,), 3, 3, n_members=6, **QUICK).fit(1e3 * u, y / 50, sample_time=0.5)
    full, small = model.linearize(None, 500), model.linearize(None, 500, minimal=True)
    assert len(small.A) <= 5 < 30 < len(full.A)
    assert np.abs(response(small) - response(full)).max() < 0.01 * np.abs(response(full)).max()
    plant = control.ss(*small, model.sample_time_)
    assert plant.dcgain() == pytest.approx(np.diff(model.settle([499.5, 500.5]))[0], rel=0.011)
    gain = control.dlqr(plant, small.C.T @ small.C, 1e-9)[0]
    assert np.abs(np.linalg.eigvals(small.A - small.B @ gain)).max() < 1


def controlled(model, pole, gain, load, goal):
    """The plant's last output, when each input is what the model says will reach the goal."""
    state, level, u = model.initial_state(), 0.0, 0.0
    for _ in range(300):
        none, unit = (model.simulate(np.full(6, each), state=state)[-1] for each in (0.0, 1.0))
        u = (goal - none) / (unit - none)
        state = model.step(state, u, level)[1]
        level = pole * level + gain * (u + load)
    return level


@pytest.mark.parametrize(("pole", "increments"), [(0.8, False), (1.0, True)])
def test_a_load_and_a_wrong_gain_leave_no_offset(pole, increments, tmp_path):
    rng = np.random.default_rng(0)
    u = rng.normal(size=400)
    y = lfilter([0, 0.2], [1, -pole], u) + rng.normal(0, 0.02, 400)
    model = nw.NARX((), increments=increments, **QUICK).fit(u, y)
    model.offset_free().save(tmp_path / "m.nw")
    free = nw.load(tmp_path / "m.nw")
    assert_allclose(
        free.simulate(u, state=free.initial_state()), model.simulate(u, state=model.initial_state())
    )
    assert abs(controlled(model, pole, gain=0.25, load=0.4, goal=1.0) - 1) > 0.1
    assert controlled(free, pole, gain=0.25, load=0.4, goal=1.0) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("time_constant", [10, 40])
def test_a_network_learns_a_sensor_s_bias_in_the_time_that_was_asked(time_constant):
    u, y = nw.data.tank(400)
    model = nw.NARX((3,), 2, 2, n_members=2, **QUICK).fit(u, y).offset_free(time_constant)
    held = np.full(1000, 0.5)
    level = model.simulate(held, state=model.initial_state())[-1]
    measured = level + 0.1 * (np.arange(1000) >= 500)
    learnt = [model.simulate(held, measured[: 500 + n * time_constant])[-1] - level for n in (1, 8)]
    assert learnt == pytest.approx([0.063, 0.1], abs=0.015)
