"""Dynamic models in C, stepped through a recording beside Python."""

import functools
import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from c_programs import STRICT, Program, build_for_cortex_m0, call, for_each_row
from made_up_series import growing
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.cli.main import main
from netwright.core.models.report import Validation

QUICK = {"trainer": "lm:epochs=15", "validation": None, "random_state": 0, "n_jobs": 1}
MISSING = -(2**31) + 2


def plant(n_steps=300, seed=0):
    """Two inputs and two outputs, one of them too far from zero for a float."""
    rng = np.random.default_rng(seed)
    u, x = np.repeat(rng.uniform(-1, 1, (n_steps // 5, 2)), 5, axis=0), np.zeros((n_steps, 2))
    for t in range(1, n_steps):
        x[t] = 0.8 * x[t - 1, ::-1] * [1, -0.5] + np.tanh(u[t - 1] + x[t - 1, 0] / 4)
        x[t] += rng.normal(0, 0.05, 2)
    y = x + rng.normal(0, 0.02, x.shape) + [1e6, 3]
    return pd.DataFrame(40 * u + 7, columns=["pump", "valve"]), pd.DataFrame(y, columns=["p", "h"])


@functools.cache
def fitted(kind):
    u, y = plant()
    if kind == "narx":
        return nw.NARX((4,), 2, 2, 0, increments=False, n_members=2, **QUICK).fit(u, y), u, y
    if kind == "saturating":
        y = y.assign(h=y.h.clip(2.5, 3.5))
        model = nw.NARX((3,), 2, 2, 0, increments=False, n_members=2, **QUICK).fit(u, y)
        assert (model.model_.system.warps[1].floor, model.model_.system.warps[1].ceiling) == (
            2.5,
            3.5,
        )
        return model, u, y
    if kind == "increments":
        return nw.NARX((3,), 2, 2, 0, increments=True, n_members=1, **QUICK).fit(u, y), u, y
    if kind == "series":
        model = nw.NARX((3,), 3, increments=False, n_members=1, activation="relu", **QUICK)
        return model.fit(None, y[["h"]]), u[[]], y[["h"]]
    if kind == "labels":
        y = np.where(y.h > 3, "full", "empty")
    return (
        nw.RecurrentNet(kind.replace("labels", "elman"), (4,), n_members=1, **QUICK).fit(u, y),
        u,
        y,
    )


KINDS = ["narx", "increments", "series", "state-space", "saturating"]
KINDS += ["elman", "jordan", "rmlp", "full", "continuous"]


def offsets(program, y):
    return np.array([program.macro("OFFSET_OUT_P") if name == "p" else 0 for name in y])


def free_run(model, u):
    return model.simulate(u if u.shape[1] else len(u), state=model.initial_state()).reshape(
        len(u), -1
    )


@pytest.mark.parametrize("kind", KINDS)
def test_float_c_runs_as_python_does(kind, tmp_path):
    model, u, y = fitted(kind)
    nw.export.to_c(model, tmp_path)
    program = Program(tmp_path)
    outputs = program.run(np.hstack([u, y * np.nan]))[0] + offsets(program, y)
    assert_allclose((outputs - free_run(model, u)) / y.std().to_numpy(), 0, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_integer_c_is_the_simulator_bit_for_bit_and_near_python(kind, tmp_path):
    model, u, y = fitted(kind)
    report = nw.export.to_fixed_c(model, tmp_path)
    program, quantized = Program(tmp_path), nw.export.quantize(model)
    given = u if u.shape[1] else len(u)
    outputs = program.run(np.hstack([u, y * np.nan]))[0] + offsets(program, y)
    assert_array_equal(outputs, quantized.predict(given).reshape(outputs.shape))
    assert_allclose((outputs - free_run(model, u)) / y.std().to_numpy(), 0, atol=5e-3)

    inputs = quantized.inputs_q(given)
    measured = np.rint((y - offsets(program, y)).to_numpy() * quantized.output_scales).astype(int)
    measured[50:100, 0], measured[200], inputs[220], inputs[230] = (
        MISSING,
        2**31 - 1,
        -(2**31),
        MISSING,
    )
    assert_array_equal(
        program.run(np.hstack([inputs, measured]))[0], quantized.predict_q(inputs, measured)
    )

    flash, stack, names = build_for_cortex_m0(tmp_path)
    assert {name for name in names if name.startswith("__aeabi")} <= {
        "__aeabi_lasr",
        "__aeabi_lmul",
    }
    assert flash <= report.flash_bytes <= flash + 250
    assert stack < report.ram_bytes


@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
@pytest.mark.parametrize("kind", ["narx", "state-space"])
def test_measurements_bring_the_state_to_that_of_pythons_filter(kind, write, tmp_path):
    model, u, y = fitted(kind)
    u, y = u[102:], y[102:]
    write(model, tmp_path)
    program = Program(tmp_path, ["-O1"])
    outputs = program.run(np.hstack([u, y - offsets(program, y)]))[0] + offsets(program, y)
    filtered = model.predict(u, y, steps=1)
    apart = np.std(free_run(model, u)[20:] - filtered[20:])
    assert np.std(outputs[20:] - filtered[20:]) < 0.5 * apart
    flags = [*STRICT, "-Wshadow", "-fsyntax-only", "-DMODEL_SELF_TEST", "model.c"]
    call("g++", "-std=c++11", "-x", "c++", *flags, folder=tmp_path)
    if "needs a 64-bit double" not in (tmp_path / "model.h").read_text():
        call("avr-gcc", "-std=gnu11", "-mmcu=atmega328p", *flags, folder=tmp_path)


@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
def test_a_model_of_labels_gives_a_class_at_each_step(write, tmp_path):
    model, u, labels = fitted("labels")
    write(model, tmp_path)
    classes = Program(tmp_path).run(np.hstack([u, np.zeros((len(u), 2))]))[1]
    assert_array_equal(model.classes_[classes], model.simulate(u))
    errors = nw.export.to_fixed_c(model, tmp_path, X=u, y=labels).loss.errors
    assert errors[0] == pytest.approx(np.mean(model.simulate(u) != labels))


@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
def test_the_header_gives_the_sample_time_and_ranges_that_the_code_checks(write, tmp_path):
    model, u, _ = fitted("narx")
    write(model.from_model(replace(model.model_, sample_time=0.25)), tmp_path)
    header = (tmp_path / "model.h").read_text()
    assert "#define MODEL_SAMPLE_TIME 0.25\n" in header
    assert f'"pump", trained on {u.pump.min():.6g} to {u.pump.max():.6g}' in header
    wider = 1.5 * u
    found = for_each_row(tmp_path, "out[0] = (float)model_outside_range(row);", wider.to_numpy(), 1)
    assert_array_equal(found[:, 0], model.outside_range(wider))
    assert 0 < found.mean() < 1


def run_onnx(path, n_steps, **signals):
    """The results of each step, by their names, of two equal runs side by side from zeros."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    (declared,) = (each for each in session.get_inputs() if each.name == "state")
    dtype = np.float64 if "double" in declared.type else np.float32
    state, names = np.zeros((2, declared.shape[1]), dtype), [x.name for x in session.get_outputs()]
    steps = []
    for t in range(n_steps):
        given = {k: np.float32([v[t], v[t]]) for k, v in signals.items() if v.shape[1]}
        steps.append(dict(zip(names, session.run(None, given | {"state": state}), strict=True)))
        state = steps[-1]["next_state"]
    about = json.loads(session.get_modelmeta().custom_metadata_map["outputs"])
    found = {name: np.array([step[name][1] for step in steps]) for name in names}
    return found | {"offsets": np.array([each["offset"] for each in about])}


@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("kind", KINDS)
def test_onnx_steps_as_python_does(kind, precision, tmp_path):
    model, u, y = fitted(kind)
    path = nw.export.to_onnx(model, tmp_path, precision=precision).files[0]
    found = run_onnx(path, len(u), inputs=u.to_numpy())
    errors = found["outputs"] + found["offsets"] - free_run(model, u)
    assert_allclose(errors / y.std().to_numpy(), 0, atol=1e-4)


def test_onnx_gives_labels_and_is_corrected_as_c_is(tmp_path):
    model, u, _ = fitted("labels")
    (path,) = nw.export.to_onnx(model, tmp_path).files
    assert_array_equal(run_onnx(path, len(u), inputs=u.to_numpy())["label"], model.simulate(u))

    series = growing(144)[0]
    for model, u, y in fitted("narx"), (nw.identify(None, series), np.empty((144, 0)), series):
        nw.export.to_c(model, tmp_path)
        program, u, y = Program(tmp_path, []), np.array(u), np.array(y).reshape(len(u), -1)
        y[:, 0] -= program.macro("OFFSET_OUT_P") if u.shape[1] else 0
        y[50:60, 0] = np.nan
        path = nw.export.to_onnx(model, tmp_path).files[1]
        errors = run_onnx(path, len(u), inputs=u, measured=y)["outputs"]
        errors = errors - program.run(np.hstack([u, y]))[0]
        assert_allclose(errors / np.nanstd(y, axis=0), 0, atol=1e-4)


def test_24_bits_are_used_only_where_feedback_needs_them(tmp_path):
    u = np.random.default_rng(0).normal(size=4000)
    for pole, bits in (0.3, 16), (0.998, 24):
        y = np.zeros(len(u))
        for t in range(1, len(u)):
            y[t] = pole * y[t - 1] + u[t - 1]
        model = nw.NARX((), 1, 1, 0, increments=False, n_members=1, **QUICK).fit(u, y)
        report = replace(model.model_.report, validation=Validation(score=0.99))
        model = model.from_model(replace(model.model_, report=report))
        assert nw.export.quantize(model).bits == bits
        report = nw.export.to_fixed_c(model, tmp_path, X=u, y=y)
        assert report.loss.difference < 5e-4
        assert ("24 bits" in str(report)) == (bits == 24)
        Program(tmp_path).run(np.zeros((1, 2)))


def test_the_loss_in_a_percentage_is_not_shown_as_if_it_were_in_percent(tmp_path):
    model = fitted("narx")[0].model_
    units = dict(zip(model.output_names, ["%", "m"], strict=True))
    report = nw.export.to_fixed_c(replace(model, cell_units=units), tmp_path)
    assert [each.unit for each in report.loss.targets] == ["", "m"]


def test_the_command_scores_a_recording_in_free_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, u, y = fitted("narx")
    model.save("m.nw")
    y.join(u).to_csv("log.csv", index=False)
    assert main(["export", "m.nw", "--to", "c-fixed", "-o", "out", "--data", "log.csv"]) == 0
    error = np.sqrt(np.mean(((model.simulate(u, y[:50]) - y) / y.std(ddof=0))[50:].to_numpy() ** 2))
    assert f"{error:.4g} of the target's spread, now" in capsys.readouterr().out
    y.join(u.drop(7)).to_csv("gap.csv", index=False)
    assert main(["export", "m.nw", "--to", "c-fixed", "-o", "out", "--data", "gap.csv"]) == 1
    assert "gap.csv, row 9, column 'pump'" in capsys.readouterr().err
    fitted("series")[0].save("m.nw")
    assert main(["export", "m.nw", "--to", "c-fixed", "-o", "out", "--data", "log.csv"]) == 0


@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
@pytest.mark.parametrize("offset", [0, -400, 1e7])
def test_a_forecaster_goes_on_in_c_from_a_state_or_learns_it_from_measurements(
    write, offset, tmp_path
):
    y = growing(156)[0] + offset
    model, blank = nw.identify(None, y[:144]), np.full((12, 1), np.nan)
    expected = model.simulate(156, y[:144])[144:]
    for folder, start, seen, tolerance in [
        (tmp_path / "warm", 144, 144, 0.002),
        (tmp_path / "tracking", 100, 144, 0.03),
        (tmp_path / "cold", 0, 144, 0.3),
    ]:
        state = model.initial_state(None, y[:start]) if start else model.initial_state()
        write(model.starting_at(state), folder)
        program = Program(folder)
        shift = program.macro("OFFSET_OUT_Y") if offset > 0 else 0
        outputs = program.run(np.vstack([y[start:seen, None] - shift, blank]))[0][-12:, 0]
        assert np.sqrt(np.mean((outputs - (expected - shift)) ** 2)) < tolerance * y.std(), (
            folder.name
        )
