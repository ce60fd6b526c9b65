"""The compiled time loop and its derivatives, against plain loops and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import CELLS, random_cell, run_cell
from reference import differences
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import expit

import netwright as nw
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic.by_hand import cell_from
from netwright.fitting.dynamic.classical import classical
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.objective import SequenceObjective, SettledObjective
from netwright.fitting.dynamic.recordings import Recordings, Span
from netwright.trainers.loop import run_training


def recordings(inputs, outputs):
    return Recordings(np.array(inputs, float), np.array(outputs, float), (Span(0, 0, len(inputs)),))


def random_objective(name, free_starts=False):
    rng = np.random.default_rng(0)
    cell, data = random_cell(name, rng), recordings(*rng.normal(size=(2, 47, 2)))
    data.outputs[rng.random((47, 2)) < 0.1] = np.nan
    segments = data.segments(13, 2)
    starts = rng.normal(0, 0.3, (len(segments), len(cell.state)))
    return SequenceObjective(cell, data, segments, starts, 0.01, free_starts=free_starts)


@pytest.mark.parametrize("name", CELLS)
def test_a_run_agrees_with_a_plain_loop(name):
    rng = np.random.default_rng(1)
    cell, inputs = random_cell(name, rng), rng.normal(size=(30, 2))
    state = rng.normal(size=len(cell.state))
    assert_allclose(
        FilteredCell.untrained(cell).run(inputs, state), run_cell(cell, inputs, state), atol=1e-9
    )


@pytest.mark.parametrize("pole", [0.5, 0.97, 0.999, 1.0])
def test_a_long_run_is_exact_however_long_the_model_remembers(pole):
    model = nw.RecurrentNet.from_weights([[[1]]], [[[pole]]], activations="linear")
    u = np.random.default_rng(0).normal(size=70_001)
    assert_allclose(model.simulate(u), lfilter([1], [1, -pole], u), rtol=0, atol=1e-10)


def test_a_long_run_keeps_a_latch_that_was_set_long_ago():
    model = nw.RecurrentNet.from_weights([[[5]]], [[[3]]])
    u = np.zeros(9000)
    u[[700, 5000]] = -1, 1
    assert_allclose(np.sign(model.simulate(u)), np.repeat([0, -1, 1], [700, 4300, 4000]))


@pytest.mark.parametrize("free_starts", [False, True])
@pytest.mark.parametrize("name", CELLS)
def test_gradients_through_time_and_forward_agree_with_differences(name, free_starts):
    objective = random_objective(name, free_starts)
    point = objective.parameters
    expected = differences(objective.value, point)
    assert_allclose(objective.value_and_gradient(point)[1], expected, atol=1e-7)
    assert_allclose(objective.gauss_newton(point)[1], expected, atol=1e-7)


@pytest.mark.parametrize("name", CELLS)
def test_the_gauss_newton_matrix_is_that_of_the_outputs_slopes(name):
    rng = np.random.default_rng(2)
    cell, data = random_cell(name, rng), recordings(*rng.normal(size=(2, 40, 2)))
    start = np.zeros((1, len(cell.state)))

    def outputs(parameters):
        return (
            FilteredCell.untrained(cell.with_parameters(parameters))
            .run(data.inputs, start[0])
            .ravel()
        )

    steps = 1e-6 * np.eye(len(cell.parameters))
    slopes = np.array([outputs(cell.parameters + h) - outputs(cell.parameters - h) for h in steps])
    matrix = SequenceObjective(cell, data, data.segments(40), start).gauss_newton(cell.parameters)[
        2
    ]
    assert_allclose(np.tril(matrix), np.tril(slopes @ slopes.T) / 4e-12 / 80, atol=1e-6)


def test_a_self_loop_halves_an_impulse_and_unfolds_as_on_paper():
    model = nw.RecurrentNet.from_weights([[[1]]], [[[0.5]]], activations="linear")
    assert_allclose(model.simulate([1, 0, 0]), [1, 0.5, 0.25])
    trace = model.trace([1, 0, 0], [np.nan, np.nan, 0])
    assert_allclose(trace.gradient[:2], [0.0625, 0.25])
    assert "w[1,1′]" in repr(trace)


def test_a_trace_has_the_gradient_of_the_compiled_loop():
    rng = np.random.default_rng(3)
    weights = [rng.normal(size=(3, 2)), rng.normal(size=(1, 3))]
    model = nw.RecurrentNet.from_weights(
        weights, [rng.normal(size=(3, 3)), None], [np.ones(3), [0]]
    )
    u, y = rng.normal(size=(6, 2)), rng.normal(size=(6, 1))
    trace, data = model.trace(u, y, learning_rate=1e-3), recordings(u, y)
    objective = SequenceObjective(trace.cell, data, data.segments(6), np.zeros((1, 3)))
    assert_allclose(trace.gradient, 6 * objective.value_and_gradient(objective.parameters)[1])
    assert trace.new_error < trace.error


def test_a_network_without_feedback_is_a_plain_one():
    rng = np.random.default_rng(4)
    weights, u = [rng.normal(size=(3, 2)), rng.normal(size=(2, 3))], rng.normal(size=(9, 2))
    model = nw.RecurrentNet.from_weights(weights, [np.zeros((3, 3)), np.zeros((2, 2))])
    assert_allclose(model.simulate(u), np.tanh(np.tanh(u @ weights[0].T) @ weights[1].T), atol=1e-9)


def test_jordans_context_tends_to_twice_a_constant_output():
    cell = classical(Design("jordan", (2,)), 1, 1, np.random.default_rng(0)).cell
    parameters = np.zeros(len(cell.parameters))
    parameters[-1] = 0.7
    member = FilteredCell.untrained(cell.with_parameters(parameters))
    state = member.filter(np.zeros((60, 1)), np.full((60, 1), np.nan)).estimate.values
    assert_allclose(state, [1.4, 0.7])


@pytest.mark.parametrize(("solver", "tolerance"), [("euler", 1e-2), ("rk4", 1e-9)])
def test_continuous_units_decay_with_their_time_constant(solver, tolerance):
    design = Design("continuous", (1,), time_constant=100, solver=solver)
    cell = classical(design, 1, 1, np.random.default_rng(0)).cell
    parameters = np.zeros(len(cell.parameters))
    parameters[-2] = 1
    outputs = FilteredCell.untrained(cell.with_parameters(parameters)).run(
        np.zeros((100, 1)), np.ones(1)
    )
    assert_allclose(np.arctanh(outputs[:, 0]), np.exp(-np.arange(1, 101) / 100), rtol=tolerance)


def test_recurrent_back_propagation_has_the_slope_of_a_known_fixed_point():
    cell = cell_from([[[0]]], [[[1]]], None, "logistic")
    y = brentq(lambda y: expit(y) - y, 0, 1)
    assert_allclose(cell.loop.settled(np.zeros((1, 1)), np.zeros(1)), y, atol=1e-9)
    gradient = SettledObjective(cell, recordings([[0]], [[0]]), 61, 0.0).value_and_gradient(
        cell.parameters
    )[1]
    assert_allclose([y, gradient[1] / y], [0.659046, 0.191012], atol=1e-6)


@pytest.mark.parametrize("name", ["full", "jordan", "continuous"])
def test_gradients_at_fixed_points_agree_with_differences(name):
    rng = np.random.default_rng(5)
    cell = random_cell(name, rng)
    objective = SettledObjective(cell, recordings(*rng.normal(size=(2, 11, 2))), 1009, 0.01)
    expected = differences(objective.value, cell.parameters)
    assert_allclose(objective.value_and_gradient(cell.parameters)[1], expected, atol=1e-6)
    assert_allclose(objective.gauss_newton(cell.parameters)[1], expected, atol=1e-6)


def test_a_network_that_oscillates_is_said_not_to_settle():
    model = nw.RecurrentNet.from_weights([[[1]]], [[[-3]]])
    with pytest.raises(nw.DivergenceError, match="does not settle on row 1"):
        model.settle([30, 0.1])
    cell = model.system_.members[0].cell
    assert (
        SettledObjective(cell, recordings([[0.1]], [[0]]), 61, 0.0).value(cell.parameters) == np.inf
    )


@pytest.mark.parametrize("free_starts", [False, True])
@pytest.mark.parametrize("name", CELLS)
def test_compiled_steps_are_those_of_the_trainer_however_they_are_sliced(name, free_starts):
    trainer, rng = nw.trainers.LevenbergMarquardt(epochs=6), np.random.default_rng(0)
    objective = random_objective(name, free_starts)
    expected = trainer.start(objective, objective.parameters, rng)
    run_training(expected, 6)
    whole, sliced = (random_objective(name, free_starts).marquardt(trainer, rng) for _ in range(2))
    whole.advance(6)
    for epoch in range(1, 7):
        sliced.advance(epoch)
    assert_allclose(whole.losses, expected.losses, rtol=1e-7)
    assert_allclose(whole.parameters, expected.parameters, atol=1e-6)
    assert sliced.losses == whole.losses
