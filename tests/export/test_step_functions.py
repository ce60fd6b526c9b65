"""Dynamic models as Python, JavaScript and MATLAB, and exported Python on CasADi's symbols."""

import functools
import re

import casadi
import numpy as np
import pandas as pd
import pytest
from made_up_series import growing
from numpy.testing import assert_allclose, assert_array_equal
from standalone_programs import in_node, in_octave, plain_rows, python_module

import netwright as nw
from netwright.cli.main import main
from netwright.data.model_inputs import read_inputs

QUICK = {"trainer": "lm:epochs=15", "validation": None, "random_state": 0, "n_jobs": 1}
KINDS = ["narx", "increments", "state-space", "elman", "continuous", "labels", "forecaster"]


@functools.cache
def fitted(kind):
    """A model, and its inputs and outputs as matrices."""
    rng = np.random.default_rng(0)
    u, x = np.repeat(rng.uniform(-1, 1, (60, 2)), 5, axis=0), np.zeros((300, 2))
    for t in range(1, 300):
        x[t] = 0.8 * x[t - 1, ::-1] * [1, -0.5] + np.tanh(u[t - 1] + x[t - 1, 0] / 4)
        x[t] += rng.normal(0, 0.03, 2)
    u, y = 40 * u + 7, x + rng.normal(0, 0.02, x.shape) + [1e6, 3]
    if kind == "forecaster":
        y = growing(96)[0][:, None]
        model = nw.identify(None, y[:, 0], random_state=0, n_jobs=1)
        return model, np.empty((len(y), 0)), y
    if kind in ("narx", "increments"):
        model = nw.NARX((4,), 2, 2, 0, increments=kind == "increments", n_members=2, **QUICK)
    else:
        model = nw.RecurrentNet(kind.replace("labels", "elman"), (4,), n_members=1, **QUICK)
    return model.fit(u, np.where(y[:, 1] > 3, "full", "empty") if kind == "labels" else y), u, y


def free_run(model, u):
    """For a model of labels, the scores of its classes."""
    system = model.model_.system
    return system.run(system.rest, u)


def run_in_python(model, u, measured, folder):
    nw.export.to_python(model, folder)
    module, outputs = python_module(folder), []
    state = module.initial_state()
    for inputs, known in zip(u, measured, strict=True):
        output, state = module.step(state, inputs, known)
        outputs.append(output)
    return np.array(outputs)


def run_in_javascript(model, u, measured, folder):
    nw.export.to_javascript(model, folder)
    run = """(() => {
        let state = model.initialState(), outputs;
        return given.map(([u, y]) => ([outputs, state] = model.step(state, u, y), outputs));
    })()"""
    return np.array(in_node(folder, run, list(zip(u.tolist(), plain_rows(measured), strict=True))))


def run_in_matlab(model, u, measured, folder):
    nw.export.to_matlab(model, folder)
    np.savetxt(folder / "rows.txt", np.hstack([u, measured]))
    script = f"""
        rows = load('rows.txt'); state = model_init(); result = [];
        for t = 1:size(rows, 1)
            u = rows(t, 1:{u.shape[1]}).';
            [y, state] = model_step(state, u, rows(t, numel(u) + 1:end));
            result(t, :) = y;
        end
    """
    return np.reshape(in_octave(folder, script), (len(u), -1))


RUNS = [run_in_python, run_in_javascript, run_in_matlab]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("kind", KINDS)
def test_steps_are_the_models_free_run(kind, run, tmp_path):
    model, u, _ = fitted(kind)
    truth = free_run(model, u[:100])
    found = run(model, u[:100], np.full(truth.shape, np.nan), tmp_path)
    assert_allclose((found - truth) / model.model_.system.output_scales, 0, atol=1e-8)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("kind", ["narx", "state-space"])
def test_measurements_bring_the_state_to_that_of_the_models_filter(kind, run, tmp_path):
    model, u, y = fitted(kind)
    u, y, measured = u[102:202], y[102:202], y[102:202].copy()
    measured[80:, 0] = np.nan  # One gap is enough to skip a correction.
    truth = model.simulate(u[80:], state=model.initial_state(u[:80], y[:80]))
    assert_allclose(run(model, u, measured, tmp_path)[80:], truth, rtol=0, atol=3e-3)
    assert abs(free_run(model, u)[80:] - truth).max() > 1e-2


def test_a_correction_is_the_steady_gain_times_the_error(tmp_path):
    model, u, y = fitted("state-space")
    system = model.model_.system
    nw.export.to_python(model, tmp_path)
    step, start = python_module(tmp_path).step, model.initial_state(u[:50], y[:50])
    outputs, free = model.step(start, u[50])
    pull = system.members[0].gain @ ((y[50] - outputs) / system.output_scales)
    assert_allclose(step(start.values, u[50], y[50])[1], free.values + pull, atol=1e-8)


@pytest.mark.parametrize("run", RUNS)
def test_a_model_with_no_memory_has_an_empty_state(run, tmp_path):
    _, u, y = fitted("narx")
    model = nw.NARX((2,), 0, [0], 0, increments=False, n_members=1, **QUICK).fit(u, y)
    assert not len(model.initial_state().values)
    assert_allclose(run(model, u[:5], y[:5], tmp_path), free_run(model, u[:5]), rtol=1e-12)


def test_the_command_starts_a_model_after_a_recording(tmp_path, capsys, monkeypatch):
    model, u, y = fitted("narx")
    monkeypatch.chdir(tmp_path)
    model.save("m.nw")
    names = [*model.model_.inputs.names, *model.model_.output_names]
    recording = pd.DataFrame(np.hstack([u, y]), columns=names)
    line = ["export", "m.nw", "--to", "python", "-o", ".", "--start-after", "past.csv"]
    recording[names[:2]].to_csv("past.csv", index=False)
    assert main(line) and repr(names[2]) in capsys.readouterr().err
    recording.to_csv("past.csv", index=False)
    assert main(line) == 0
    assert_allclose(python_module(tmp_path).initial_state(), model.initial_state(u, y).values)


def test_a_workbook_refuses_a_dynamic_model(tmp_path):
    with pytest.raises(nw.NetwrightError, match="cannot hold a dynamic model"):
        nw.export.to_excel(fitted("narx")[0], tmp_path)


def test_a_forecaster_goes_on_from_the_state_that_it_was_given(tmp_path):
    model, _, y = fitted("forecaster")
    started = model.starting_at(model.initial_state(None, y[:, 0]))
    nw.export.to_python(started, tmp_path)
    module, found = python_module(tmp_path), []
    state = module.initial_state()
    for _ in range(12):
        output, state = module.step(state)
        found.append(output[0])
    assert_allclose(found, model.simulate(len(y) + 12, y[:, 0])[-12:], rtol=1e-8)


def test_a_step_refuses_a_gap_or_a_wrong_size_and_flags_the_range_as_the_model_does(tmp_path):
    model, u, _ = fitted("narx")
    nw.export.to_python(model, tmp_path)
    module = python_module(tmp_path)
    state = module.initial_state()
    for arguments, words in [
        ((state, [1, None]), "a number for every input"),
        ((state, [1]), "must hold 2 inputs"),
        ((state[1:], [1, 2]), "state must hold"),
        ((state, [1, 2], [3]), "measured must hold 2"),
    ]:
        with pytest.raises(ValueError, match=words):
            module.step(*arguments)
    assert 0 < model.outside_range(1.4 * u).mean() < 1
    assert_array_equal(module.outside_range(1.4 * u), model.outside_range(1.4 * u))


@pytest.mark.parametrize("symbol", [casadi.SX, casadi.MX])
@pytest.mark.parametrize("kind", ["increments", "state-space"])
def test_casadi_solves_a_step_of_predictive_control(kind, symbol, tmp_path):
    """The goal is where known inputs lead, so the least cost is zero, as the model confirms."""
    model, u, y = fitted(kind)
    nw.export.to_python(model, tmp_path)
    module, start = python_module(tmp_path), model.initial_state(u[:50], y[:50])
    goal = model.simulate(np.tile([20.0, -5.0], (8, 1)), state=start)
    moves, state, cost = symbol.sym("u", 2, 8), start.values, 0
    for t in range(8):
        outputs, state = module.step(state, moves[:, t])
        cost += casadi.sumsqr(outputs - goal[t])
    quiet = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
    solver = casadi.nlpsol("mpc", "ipopt", {"x": casadi.vec(moves), "f": cost}, quiet)
    best = solver(x0=7, lbx=-33, ubx=47)["x"].full().reshape(8, 2)
    assert solver.stats()["success"]
    assert_allclose(model.simulate(best, state=start), goal, rtol=0, atol=2e-3)
    assert abs(model.simulate(np.full((8, 2), 7.0), state=start) - goal).max() > 0.2


@pytest.mark.parametrize("symbol", [casadi.SX, casadi.MX])
@pytest.mark.parametrize("name", ["every layer", "committee", "costs", "images", "counts"])
def test_a_table_model_on_symbols_is_the_same_function(zoo, name, symbol, tmp_path):
    model, X, _ = zoo(name)
    nw.export.to_python(model, tmp_path)
    module = python_module(tmp_path)
    rows = read_inputs(model.model_, X[:20])  # With gaps, and codes for the categories.
    x = symbol.sym("x", rows.shape[1])
    found = casadi.Function("f", [x], [module.predict(x)]).map(20)(rows.T)
    truth = module.predict(X[:20]).reshape(20, -1)
    assert_allclose(found.full().T, truth, rtol=1e-9, atol=1e-9)


def test_symbols_mix_with_numbers_and_labels_and_have_the_models_slopes(zoo, tmp_path):
    model, X, _ = zoo("stores")
    nw.export.to_python(model, tmp_path)
    module, heat = python_module(tmp_path), casadi.SX.sym("heat")
    row = {"heat": heat, "colour": "red", "store_id": "s3"}
    results = module.predict(row), *module.predict_interval(row)
    values, slope = casadi.Function(
        "f", [heat], [casadi.vertcat(*results), casadi.gradient(results[0], heat)]
    )(50)
    X = pd.DataFrame(row | {"heat": [49.9, 50, 50.1]})
    truth = np.array([model.predict(X), *model.predict_interval(X, 0.9)])
    assert_allclose(values.full().ravel(), truth[:, 1], atol=1e-4)
    assert float(slope) == pytest.approx((truth[0, 2] - truth[0, 0]) / 0.2, rel=1e-2)


# Each is listed by MathWorks as fit for code generation.
CODEGEN = {
    *("abs", "all", "any", "assert", "cos", "double", "exp", "floor", "isa", "iscell", "isfinite"),
    *("isinf", "max", "min", "NaN", "numel", "repmat", "reshape", "sign", "size", "sqrt", "sum"),
    *("tanh", "zeros"),
}
ONLY_FOR_CELLS = {"input_names", "from_cells", "number_of", "days_of", "table2cell"}


@pytest.mark.parametrize("name", ["every layer", "images", "stores", "state-space"])
def test_matlab_code_keeps_to_what_a_simulink_block_takes(zoo, name, tmp_path):
    model = fitted(name)[0] if name in KINDS else zoo(name)[0]
    for path in nw.export.to_matlab(model, tmp_path).files:
        text = path.read_text(encoding="utf-8")
        assert "\n%#codegen\n" in text
        code = re.sub(r"%.*|(?<=[ (])'.*'", "", text)
        bodies = dict(re.findall(r"^function .*= (\w+)(\((?s:.*?))^end$(?=\n\n|\n?\Z)", code, re.M))
        for function, body in bodies.items():
            if function not in ONLY_FOR_CELLS:
                called = set(re.findall(r"(\w+)\(", body)) - {"x", "inputs"}
                assert called <= CODEGEN | ONLY_FOR_CELLS | set(bodies), function
            if (
                function.endswith("_of") and function not in ONLY_FOR_CELLS
            ):  # So no size ever changes.
                assigned = re.findall(r"^(\w+) = ", body, re.M)
                assert len(assigned) == len(set(assigned)) > 0
        assert len(bodies) == text.count("\nfunction ") + 1
        strict = "warning('error', 'Octave:language-extension');"
        assert in_octave(
            tmp_path, f"{strict} result = nargout('{path.stem}'); warning('off', 'all');"
        )
