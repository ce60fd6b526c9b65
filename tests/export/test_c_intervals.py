"""Prediction intervals in compiled C, beside Python's."""

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT, build_for_cortex_m0, call, for_each_row, offsets
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.cli.main import main
from netwright.data.model_inputs import read_inputs
from netwright.export import fixed_intervals
from netwright.export.simulator import quantize_model
from netwright.export.writing import _export_model

CALL = "model_predict_interval{}(row, out, out + MODEL_N_OUTPUTS, out + 2 * MODEL_N_OUTPUTS);"
pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


def replicated_design():
    """Its rows end with settings that were never run. One input was missing at one setting."""
    rng = np.random.default_rng(0)
    settings = np.array([(a, b) for a in (10, 20, 30, 40) for b in (0.1, 0.2, 0.3, 0.4)])
    X = pd.DataFrame(np.repeat(settings, 4, axis=0), columns=["heat", "dose"])
    y = X.heat * X.dose + np.repeat(rng.normal(0, 2, 16), 4) + rng.normal(0, 0.1, 64)
    X.loc[:3, "dose"] = np.nan
    model = nw.NetRegressor(random_state=0, n_jobs=1).fit(X, y)
    assert model.model_.novelties
    return model, pd.concat([X, X + 0.01, X.assign(heat=np.nan)]), None


@pytest.fixture(scope="module", params=["both links", "stores", "constant", "design"])
def fitted(request, zoo):
    return replicated_design() if request.param == "design" else zoo(request.param)


@pytest.mark.parametrize(
    ("write", "tolerance"), [(nw.export.to_c, 1e-4), (nw.export.to_fixed_c, 1e-2)]
)
def test_the_bounds_are_pythons(fitted, write, tolerance, tmp_path):
    model, X, _ = fitted
    header = write(model, tmp_path, interval=0.8).files[0].read_text()
    assert "#define MODEL_COVERAGE 0.8\n" in header
    rows, shift = read_inputs(model.model_, X) - offsets(header, "IN"), offsets(header, "OUT")
    found = for_each_row(tmp_path, CALL.format(""), rows, 3 * len(shift))
    found = found.reshape(len(X), 3, -1).swapaxes(0, 1) + shift
    truth = np.reshape([model.predict(X), *model.predict_interval(X, 0.8)], found.shape)
    spreads = np.maximum(truth[2].std(axis=0), np.maximum(model.graph_.scales, 1e-2))
    assert_allclose((found - truth) / spreads, 0, atol=tolerance)
    call("g++", "-x", "c++", *STRICT, "-Wshadow", "-fsyntax-only", "model.c", folder=tmp_path)


def test_integer_bounds_are_simulated_bit_for_bit_and_need_no_float(zoo, tmp_path):
    model, X, _ = zoo("counts")
    report = nw.export.to_fixed_c(model, tmp_path, interval=0.9)
    quantized = quantize_model(_export_model(model, interval=0.9))
    rows = quantized.inputs_q(X)
    wild = np.random.default_rng(0).choice([-(2**31), -(2**31) + 2, 0, 2, 2**31 - 1], rows.shape)
    rows = np.vstack([rows, wild])
    bounds = fixed_intervals.IntegerIntervals.of(quantized).bounds(rows)
    assert_array_equal(for_each_row(tmp_path, CALL.format("_q"), rows, 3)[:, 1:], np.hstack(bounds))
    flash, _, names = build_for_cortex_m0(tmp_path)
    assert not [name for name in names if name.startswith(("__aeabi_f", "__aeabi_d"))]
    assert flash <= report.flash_bytes <= flash + 700


def test_integer_logarithms_and_powers_have_seven_digits():
    values = np.unique(np.geomspace(1, 2**31 - 1, 5000).astype(np.int64))
    assert_allclose(fixed_intervals._log2(values) / 2**24, np.log2(values), atol=1e-7, rtol=0)
    powers = np.arange(-3 * 2**24, 30 * 2**24, 99_991)
    assert_allclose(fixed_intervals._exp2(powers), np.exp2(powers / 2**24), atol=0.5, rtol=1e-8)


def test_the_command_adds_intervals_only_where_it_can(zoo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    zoo("plain")[0].save("m.nw")
    zoo("classifier")[0].save("c.nw")
    for kind in "c", "c-fixed":
        assert main(["export", "m.nw", "--to", kind, "-o", kind, "--interval", "0.9"]) == 0
        assert "model_predict_interval" in (tmp_path / kind / "model.h").read_text()
    for model, kind in ("c.nw", "c"), ("m.nw", "onnx"):
        assert main(["export", model, "--to", kind, "-o", "no", "--interval", "0.9"]) == 1
        assert "--interval" in capsys.readouterr().err and not (tmp_path / "no").exists()
