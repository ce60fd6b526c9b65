"""Every kind of table model, compiled or loaded for real, beside Python."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from c_programs import (
    STRICT,
    Program,
    build_for_cortex_m0,
    call,
    float_flash_on_cortex_m0,
    for_each_row,
    offsets,
)
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.data.model_inputs import read_inputs

FLOAT_ROUTINE = re.compile(r"__aeabi_([fd]|u?[il]2[fd])|[sd]f[23]$|__fix|__float")


def with_strangers(X):
    """The table with an unknown category, and gaps where training had none."""
    X = X.copy()
    if isinstance(X, pd.DataFrame):
        X.loc[1, "colour"] = "mauve"
        X.loc[2, X.select_dtypes(float).columns] = np.nan
    else:
        X[2, ::3] = np.nan
    return X


def expected(model, X):
    if hasattr(model, "classes_"):
        return model.predict_proba(X), np.ones(len(model.classes_))
    outputs = model.predict(X).reshape(len(X), -1)
    return outputs, np.maximum(model.graph_.scales, 1e-2)


def run_in_users_units(program, model, X):
    outputs, classes = program.run(read_inputs(model.model_, X) - offsets(program.header, "IN"))
    return outputs + offsets(program.header, "(?:OUT|CLASS)"), classes


def test_float_c_agrees_with_python(case, tmp_path):
    model, X, _ = case
    X = with_strangers(X)
    nw.export.to_c(model, tmp_path)
    outputs, classes = run_in_users_units(Program(tmp_path), model, X)
    truth, spreads = expected(model, X)
    assert_allclose((outputs - truth) / spreads, 0, atol=1e-4)
    if hasattr(model, "classes_"):
        assert_array_equal(model.classes_[classes], model.predict(X))


@pytest.mark.parametrize("name", ["every layer", "images"])
@pytest.mark.parametrize(("precision", "flags"), [("double", []), ("single", ["-U__SSE2__"])])
def test_so_does_c_in_double_or_without_vectors(zoo, name, precision, flags, tmp_path):
    model, X, _ = zoo(name)
    X = with_strangers(X)
    nw.export.to_c(model, tmp_path, precision=precision)
    outputs, _ = run_in_users_units(Program(tmp_path, flags), model, X)
    truth, spreads = expected(model, X)
    assert_allclose((outputs - truth) / spreads, 0, atol=1e-4)


def test_integer_c_is_the_simulator_bit_for_bit_and_near_python(case, tmp_path):
    model, X, _ = case
    X = with_strangers(X)
    nw.export.to_fixed_c(model, tmp_path)
    program, quantized = Program(tmp_path), nw.export.quantize(model)
    rows, rng = quantized.inputs_q(X), np.random.default_rng(0)
    wild = rng.choice([-(2**31), -(2**31) + 1, -(2**31) + 2, -1, 0, 2, 2**31 - 1], rows.shape)
    for inputs in rows, wild, rows + rng.integers(-40_000, 40_000, rows.shape) * (rows > -(2**30)):
        assert_array_equal(program.run(inputs)[0], quantized.predict_q(inputs))

    outputs, classes = run_in_users_units(program, model, X)
    truth, spreads = expected(model, X)
    assert np.mean(abs(outputs - truth) / spreads) < 2e-3
    if hasattr(model, "classes_"):
        assert_array_equal(model.classes_[classes], quantized.predict(X))
        assert np.mean(quantized.predict(X) != model.predict(X)) <= 0.005
    else:
        assert_array_equal(outputs, quantized.predict(X).reshape(outputs.shape))


def test_a_cortex_m0_needs_no_float_routine_and_the_sizes_are_as_said(case, tmp_path):
    report = nw.export.to_fixed_c(case[0], tmp_path)
    flash, ram, names = build_for_cortex_m0(tmp_path)
    assert "model_predict_q" in names
    assert not [name for name in names if FLOAT_ROUTINE.search(name)]
    # The compiler folds away much of a model that has only one op.
    assert flash <= report.flash_bytes <= flash + 400
    assert ram <= report.ram_bytes <= ram + 72


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pruned", {}),
        ("every layer", {}),
        ("classifier", {}),
        ("plain", {"precision": "double"}),
        ("counts", {"interval": 0.9}),
    ],
)
def test_the_size_of_float_code_counts_the_library_routines(zoo, name, options, tmp_path):
    report = nw.export.to_c(zoo(name)[0], tmp_path, **options)
    assert report.flash_bytes == pytest.approx(float_flash_on_cortex_m0(tmp_path), rel=0.15)


def test_the_check_for_float_routines_can_fail(zoo, tmp_path):
    nw.export.to_fixed_c(zoo("plain")[0], tmp_path)
    with (tmp_path / "model.c").open("a") as source:
        source.write("float half(float x);\nfloat half(float x) { return x / 3; }\n")
    assert any(map(FLOAT_ROUTINE.search, build_for_cortex_m0(tmp_path)[2]))


@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
def test_the_source_is_clean_as_cpp_and_for_an_arduino(case, write, tmp_path):
    write(case[0], tmp_path)
    flags = [*STRICT, "-Wshadow", "-fsyntax-only", "-DMODEL_SELF_TEST", "model.c"]
    call("g++", "-std=c++11", "-x", "c++", *flags, folder=tmp_path)
    if len((tmp_path / "model.c").read_bytes()) < 100_000:  # More would not fit on one.
        call("avr-gcc", "-std=gnu11", "-mmcu=atmega328p", *flags, folder=tmp_path)


@pytest.mark.parametrize("precision", ["auto", "double"])
def test_onnx_passes_the_checker_and_agrees_with_python(case, precision, tmp_path):
    model, X, _ = case
    X = with_strangers(X)
    (path,) = nw.export.to_onnx(model, tmp_path, precision=precision).files
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    table = pd.DataFrame(X).set_axis(model.schema_.names, axis=1)
    if "day" in table:
        table["day"] = (table.day - pd.Timestamp(0)) / pd.Timedelta(days=1)
    numbers = [table[each["name"]] - each["offset"] for each in about["inputs"]]
    given = {"inputs": np.column_stack(numbers).astype(np.float32)}
    for text in session.get_inputs()[1:]:
        given[text.name] = table[text.name].fillna("").to_numpy(object)
    *labels, outputs = session.run(None, given)
    truth, spreads = expected(model, X)
    outputs = outputs + np.array([each["offset"] for each in about["outputs"]])
    assert_allclose((outputs - truth) / spreads, 0, atol=1e-4)
    if labels:
        assert labels[0].tolist() == model.predict(X).tolist()


@pytest.fixture(scope="module")
def coded():
    """A model with codes for missing values and a pool of rare labels, and rows that have both."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(20, 5, 200), "tiny": 1e-6 * rng.random(200)})
    X["clock"], X["grade"] = 1.7e9 + 1000 * rng.random(200), rng.integers(3, size=200)
    X["oil"] = rng.choice(["olive", "palm"], 200).astype(object)
    X.loc[:19, "oil"] = [f"blend {number}" for number in range(20)]
    X.loc[20:39, "grade"] = np.arange(100, 120)
    y = X.heat / 5 + 1e6 * X.tiny + (X.clock - 1.7e9) / 1000 + 3 * (X.index < 40)
    X.loc[::9, "heat"] = X.loc[::11, "tiny"] = X.loc[::13, "clock"] = -999
    model = nw.NetRegressor((3,), "tanh", "lm:epochs=9", categorical=["grade"], random_state=0)
    model.set_params(validation=0.2).fit(X, y)
    assert [each.missing for each in model.schema_.columns[:3]] == [(-999,)] * 3
    assert all(each.has_pool for each in model.schema_.columns[3:])
    X["grade"] = X.grade.astype(float)
    X.loc[50, ["oil", "grade"]], X.loc[51, ["oil", "grade"]] = ("new", 77), (None, np.nan)
    return model, X


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("write", [nw.export.to_c, nw.export.to_fixed_c])
def test_c_reads_codes_for_missing_values_as_python_does(coded, write, tmp_path):
    model, X = coded
    write(model, tmp_path)
    program, values = Program(tmp_path), read_inputs(model.model_, X)
    values[:, :3] = X.iloc[:, :3]
    outputs = program.run(values - offsets(program.header, "IN"))[0]
    assert_allclose(outputs[:, 0], model.predict(X), atol=5e-3)
    rows = values - offsets(program.header, "IN")
    is_outside = for_each_row(tmp_path, "out[0] = (float)model_outside_range(row);", rows, 1)
    assert_array_equal(is_outside[:, 0], model.outside_range(X))
    if write is nw.export.to_fixed_c:
        quantized = nw.export.quantize(model)
        rows = quantized.inputs_q(X)
        truth, rows[::9, 0] = quantized.predict_q(rows), -999 * program.macro("SCALE_IN_HEAT")
        assert_array_equal(program.run(rows)[0], truth)
        assert_array_equal(quantized.predict_q(rows), truth)
        assert re.search(r"SCALE_IN_TINY .*\n.*pass MODEL_MISSING", program.header)
        assert not re.search(r"SCALE_IN_HEAT .*\n.*pass MODEL_MISSING", program.header)


@pytest.mark.filterwarnings("ignore")
def test_onnx_reads_codes_and_rare_labels_as_python_does(coded, tmp_path):
    model, X = coded
    session = onnxruntime.InferenceSession(nw.export.to_onnx(model, tmp_path).files[0])
    about = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    numbers = np.column_stack([X[each["name"]] - each["offset"] for each in about])
    given = {"inputs": numbers.astype(np.float32), "oil": X.oil.fillna("").to_numpy(object)}
    assert_allclose(session.run(None, given)[0][:, 0], model.predict(X), atol=1e-4)
