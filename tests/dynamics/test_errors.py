"""Stability from far starts, and errors and bands that hold on fresh recordings."""

from dataclasses import replace

import numpy as np
import plants
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import netwright as nw
from netwright.core.models.bands import ErrorGrowth
from netwright.core.models.model import read_model
from netwright.core.networks.cell import Builder, Link, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Activation
from netwright.fitting.dynamic import linear_path, stability
from netwright.fitting.dynamic.arguments import NARXArguments
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.fit import fit_dynamic
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.dynamic.recordings import Recordings, Span
from netwright.fitting.dynamic.selection import ScoredDesign, StageResult
from netwright.fitting.dynamic.training import HorizonCurriculum

DATA = Measurements.of(*plants.linear(300, 0)).scaled


def disturbed(n, seed, pole, plant_pole=0.8):
    """A lag with a disturbance whose steps have a standard deviation of 0.02."""
    rng = np.random.default_rng(seed)
    u = plants.held_noise(n, rng)
    return u, lfilter([0, 0.2], [1, -plant_pole], u) + lfilter(
        [0.02], [1, -pole], rng.normal(size=n)
    )


def servo(n, seed):
    rng = np.random.default_rng(seed)
    u, speed, y = plants.held_noise(n, rng, 12), 0.0, np.zeros(n + 1)
    for t in range(n):
        speed += 0.1 * u[t] - 0.05 * speed - 0.02 * np.tanh(30 * speed)
        y[t + 1] = y[t] + 0.1 * speed
    return u, y[:-1] + rng.normal(0, 0.01, n)


@pytest.mark.parametrize("estimator", [nw.NARX, nw.RecurrentNet])
@pytest.mark.parametrize("seed", range(2))
def test_a_run_comes_back_from_any_start(estimator, seed):
    u, y = nw.data.tank(250, rng=seed)
    model, rng = estimator(random_state=seed).fit(u, y), np.random.default_rng(seed)
    inputs = np.tile(u, 12)
    for size in 3, 30, 1e4:
        for start in size * np.ones(20), -size * np.ones(20), rng.normal(0, size, 20):
            assert np.abs(model.simulate(inputs, start * y.max())[-250:]).max() < 10 * y.max()


def test_a_cell_that_is_stable_only_near_its_data_is_found_out():
    def is_stable(slope, unit):
        # y = slope·y′ - 0.8·unit(y′) + ..., whose slope at zero is under 1.
        builder = Builder(1)
        units = builder.add([Link(2, 1)], np.array([[1.0], [0]]), Activation(unit))
        matrix = np.array([[-0.8], [slope], [0.01], [0]])
        outputs = builder.add([*lagged(units, 0), Link(2, 1), Link(0, 0)], matrix)
        return stability.is_stable(builder.finish(outputs).cell, Design(hidden=(1,)), DATA)

    assert is_stable(0.95, "tanh") and is_stable(0.95, "silu")
    assert not is_stable(1.0001, "tanh")
    assert not is_stable(1.02, "silu")  # Only from far below.


def test_a_held_path_has_its_poles_shrunk_and_fixed():
    design = Design(hidden=(3,), order=3, dead_times=(0,))
    cell = linear_path.narx(
        design, Measurements.of(*nw.data.tank(200)).scaled, np.random.default_rng(0)
    ).cell
    held, is_free = linear_path.with_poles_scaled(cell, design, shrink=0.5)
    assert (~is_free).sum() == 3
    for each in held, held.with_parameters(held.parameters + 1):
        assert stability.path_radius(each) == pytest.approx(0.5 * stability.path_radius(cell))


@pytest.mark.parametrize(
    ("hidden", "unit"), [("auto", "auto"), ((), "auto"), (4, "auto"), (4, "relu")]
)
def test_a_growing_season_can_be_given_thirteen_lags(hidden, unit):
    t, rng = np.arange(144), np.random.default_rng(0)
    y = np.exp(0.01 * t + 0.2 * np.sin(t * np.pi / 6) + rng.normal(0, 0.02, 144))
    model = fit_dynamic(
        NARXArguments(hidden, output_lags=13, activation=unit, random_state=0), None, y[:132]
    )
    run = model.simulate(3000, y[:132])
    assert plants.rmse(run[132:144], y[132:]) < (0.3 if unit == "relu" else 0.15) * y[132:].mean()
    assert np.abs(run).max() < 100 * y.max()


@pytest.mark.parametrize("pole", [0.0, 0.9])
def test_bands_cover_what_they_claim(pole):
    model = nw.NARX((), random_state=0).fit(*disturbed(1500, 0, pole)).model_
    u, y = disturbed(8000, 1, pole)
    for coverage in 0.5, 0.9, 0.99:
        low, high = model.simulate_interval(u, y[:50], coverage)
        assert np.mean(((low <= y) & (y <= high))[50:]) == pytest.approx(coverage, abs=0.05)
    assert_array_equal([low[:50], high[:50]], [y[:50], y[:50]])
    assert (np.diff((high - low)[50:]) > -1e-12).all()


def test_an_integrators_bands_and_error_grow_with_the_run():
    model = nw.NARX((), increments=True, random_state=0).fit(*disturbed(1200, 0, 1, 1)).model_
    fresh = [disturbed(1200, seed, 1, 1) for seed in range(1, 30)]
    errors = [model.free_run(u, y).rmse[0] for u, y in fresh]
    assert 0.5 < model.report.validation_rmse[0] / np.sqrt(np.mean(np.square(errors))) < 2
    assert "carried on to a run of 1,200" in model.report.validation.method
    widths = np.diff(model.simulate_interval(fresh[0][0], fresh[0][1][:50]), axis=0)[0]
    assert widths[-1] > 2 * widths[150] > 4 * widths[52]


def test_bands_are_saved_and_need_a_score(tmp_path):
    u, y = disturbed(200, 0, 0.5)
    model = nw.NARX((), 1, 1).fit(u, y).model_
    model.save(tmp_path / "m.nw")
    loaded = read_model(tmp_path / "m.nw")
    assert_array_equal(loaded.simulate_interval(u, y[:9]), model.simulate_interval(u, y[:9]))
    with pytest.raises(nw.NetwrightError, match="coverage"):
        model.simulate_interval(u, y[:9], 90)
    with pytest.raises(nw.NetwrightError, match="validation"):
        nw.NARX((), 1, 1, validation=None).fit(u, y).model_.simulate_interval(u, y[:9])


def test_growth_goes_on_by_its_power_and_ratio():
    growth = ErrorGrowth(np.array([1.0, 4.0]), np.array([[1.0], [2.0]]), power=0.5, ratio=1.1)
    assert_allclose(growth.sizes(16)[[0, 3, 15], 0], [1, 2, 4 * 1.1**12])
    assert_allclose([growth.half_widths(1, c)[0, 0] for c in (0.9, 0.99)], [1.645, 2.576], 1e-3)


def test_a_servo_with_friction_is_followed_and_scored_truly():
    model = nw.identify(*servo(1000, 0), rng=0)
    fresh = np.sqrt(np.mean([model.free_run(*servo(1000, seed)).rmse ** 2 for seed in range(1, 6)]))
    assert fresh < 0.03 < model.linear_rmse_[0] / 3
    assert 0.5 < model.validation_rmse_[0] / fresh < 2


@pytest.mark.parametrize("seed", range(6))
def test_the_linear_model_is_returned_just_when_it_is_within_a_tenth(seed):
    rng = np.random.default_rng(seed)
    u = plants.held_noise(90, rng)
    y = lfilter([0, 0.3], [1, -0.7], u + 0.06 * seed * u**2) + rng.normal(0, 0.03, 90)
    model = nw.identify(u, y, rng=seed)
    is_within_a_tenth = model.linear_rmse_[0] ** 2 <= 1.1 * model.validation_rmse_[0] ** 2
    assert ("(linear" in model.recipe_) == is_within_a_tenth
    assert model.validation_score_ >= model.linear_score_
    assert any("linear model is as good" in note for note in model.notes_) == is_within_a_tenth


def test_a_fold_that_went_wild_is_no_member_while_others_can_be():
    tame = StageResult(None, True, np.zeros(2), errors=np.log([0.01, 0.02]))
    wild = StageResult("wild", True, np.zeros(2), errors=np.log([0.01, 40.0]))
    assert ScoredDesign((wild, tame, tame)).models == (None, None)
    assert ScoredDesign((wild, wild)).models == ("wild", "wild")


def test_the_error_given_is_no_less_than_that_on_the_whole_recording():
    u, y = plants.linear(4000, 0, 0.01)
    y[1000:2400] += np.random.default_rng(0).normal(0, 0.2, 1400)  # None of it is held out.
    model = nw.NARX(()).fit(u, y)
    assert model.validation_rmse_ == pytest.approx(model.free_run(u, y).rmse, rel=0.02)
    assert "errs more on the whole recording" in model.validation_method_


def test_a_last_training_that_does_harm_is_undone(monkeypatch):
    train = HorizonCurriculum.train_stage

    def harmful(self, trained, horizon, n_steps):
        trained = train(self, trained, horizon, n_steps)
        if self._data.n_samples < 300:
            return trained
        cell = trained.member.cell.with_parameters(0.9 * trained.member.cell.parameters)
        return replace(trained, member=replace(trained.member, cell=cell))

    monkeypatch.setattr(HorizonCurriculum, "train_stage", harmful)
    u, y = plants.linear(300, 0, 0.01)
    assert nw.NARX(()).fit(u, y).free_run(u, y).rmse < 0.012


def test_a_false_mode_that_only_some_starts_reach_counts_as_error():
    def error(rest):
        # y = ½y′ + u/10 + 3·(a step at y′ = 3), which also rests at 6. The filter does nothing.
        builder = Builder(1)
        units = builder.add([Link(2, 1)], np.array([[10.0], [-30]]), Activation("tanh"))
        matrix = np.array([[1.5], [0.5], [0.1], [1.5]])
        cell = builder.finish(builder.add([*lagged(units, 0), Link(2, 1), Link(0, 0)], matrix)).cell
        none = np.zeros((1, 1))
        member = FilteredCell(cell, np.array([rest]), none, none, np.ones(1), np.ones(3))
        inputs = np.random.default_rng(0).normal(size=(2000, 1))
        inputs[:5] = -50  # This takes the recording itself to the true mode.
        data = Recordings(inputs, member.run(inputs, np.zeros(1)), (Span(0, 0, 2000),))
        return stability.error_of_false_starts(member, data)

    assert error(rest=0.0) == 0
    assert error(rest=6.0) == pytest.approx(6**2, rel=0.1)


def test_an_input_that_repeats_within_ten_samples_is_noted():
    u = np.tile([1.0, 1, 1, -1, -1, -1], 50)
    y = lfilter([0, 0.2], [1, -0.8], u) + np.random.default_rng(0).normal(0, 0.01, 300)
    assert "repeat every 6 samples" in nw.NARX(()).fit(u, y).notes_[-1]
