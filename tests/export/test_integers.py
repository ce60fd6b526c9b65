"""The integer arithmetic: its curves, its sums, what it does beyond its range, and its verdicts."""

import functools
import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
import reference
from c_programs import Program, build_for_cortex_m0
from models_with import with_graph, with_score
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import netwright as nw
from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.layers import Activation, Dense, Periodic, Piecewise
from netwright.core.networks.network import Network
from netwright.data.model_inputs import read_inputs
from netwright.engine.kernels import integers
from netwright.export.curves import CURVES as SPECS
from netwright.export.curves import DETAILS, decay, knots
from netwright.export.quantizing import to_integers

CURVES = reference.ACTIVATIONS
SHAPES = [spec.fixed.shape for spec in SPECS.values() if spec.fixed.shape]


def by_hand(layers, weights, X):
    """A regressor that is exactly this network, on inputs as they are."""
    model = nw.NetRegressor(
        (), trainer="lm:epochs=1", validation=None, random_state=0, scaling="none"
    )
    graph = model.fit(X, X[:, 0]).graph_
    member = Network(X.shape[1], layers, np.array(weights, float))
    graph = replace(graph, members=(member,), centres=np.zeros(1), scales=np.ones(1))
    return with_graph(model, graph)


def test_with_eight_fraction_bits_three_tenths_is_77():
    assert to_integers(np.array([0.3, -0.3, np.inf]), np.array(8)).tolist() == [77, -77, 2 * 10**9]


@pytest.mark.parametrize("name", SPECS)
def test_each_curve_follows_its_formula_in_integers_and_in_floats(name, tmp_path):
    X = np.arange(-12 * 256, 12 * 256 + 1.0)[:, None] / 256
    if name == "cos":
        model, truth = by_hand((Periodic(1, 1), Dense(1)), [1, 0, 0, 1, 0], X), np.cos
    elif name == "clip":
        model = by_hand((Piecewise(((-1, 1),), 1), Dense(1)), [1, 1, 0, 0], X)
        truth = functools.partial(np.clip, a_min=-1, a_max=1)
    else:
        model, truth = by_hand((Activation(name), Dense(1)), [1, 0], X), CURVES[name]
    peak, model = abs(truth(X)).max(), with_score(model, 1.0)  # An exact model gets fine curves.
    assert_allclose(nw.export.quantize(model).predict(X), truth(X[:, 0]), atol=2e-4 + peak / 5000)
    nw.export.to_c(model, tmp_path, precision="single")
    X = np.vstack([X, [[-1e6], [-40], [40]]][: 2 - (name == "cos")])
    assert_allclose(Program(tmp_path, ["-O2"]).run(X)[0], truth(X), atol=4e-6, rtol=1e-6)


def test_more_segments_give_a_closer_curve_than_the_classic_four():
    x = np.linspace(0, 8, 4001)
    classic = np.interp(x, [0, 1, 2.375, 5], [0.5, 0.75, 0.921875, 1])
    errors = [abs(classic - expit(x)).max()]
    assert errors[0] == pytest.approx(0.01894, abs=1e-5)
    for detail in DETAILS:
        table, sizes = knots(np.tanh, detail), np.rint(x / 2 * 65536).astype(int)
        heights = np.array([integers._look_up.function(table, 0, detail, each) for each in sizes])
        errors.append(abs(0.5 + heights / 2**17 - expit(x)).max())
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 2e-5


@pytest.mark.parametrize("shape", [decay, *SHAPES])
def test_no_segment_is_steep_and_long_enough_to_overflow(shape):
    for detail in DETAILS:
        rises = abs(np.diff(knots(shape, detail)[1:]))
        octaves = np.maximum(np.arange(len(rises)) // 2**detail - 1, 0)
        assert (rises << (16 - detail + octaves)).max() < 2**31 - 1


@pytest.mark.parametrize(("width", "sum_type"), [(40, "int32_t"), (200, "int64_t")])
def test_the_worst_sum_does_not_overflow(width, sum_type, tmp_path):
    X = np.outer([-1.0, 1], np.ones(width))
    model = by_hand((Dense(1),), [*np.ones(width), 0], X)
    model = with_score(model, -1e3)  # So poor that the narrowest sums would do.
    nw.export.to_fixed_c(model, tmp_path, tolerance=1)
    assert f"typedef {sum_type} sum_type" in (tmp_path / "model.c").read_text()
    program = Program(tmp_path)
    outputs = program.run(np.outer([-(2**31), 2**31 - 1], np.ones(width, int)))[0]
    limit = 32767 / program.macro("SCALE_IN_X0")
    expected = [-width * limit, width * limit]
    assert_allclose(outputs[:, 0] / program.macro("SCALE_OUT_Y"), expected, rtol=1e-3)


def test_inputs_saturate_at_the_limits_in_the_header(zoo, tmp_path):
    model, X, _ = zoo("plain")
    nw.export.to_fixed_c(model, tmp_path)
    program = Program(tmp_path)
    limits = np.array(re.findall(r"limits (-?\d+) to (-?\d+)", program.header), int).T
    scales = [program.macro(f"SCALE_IN_X{column}") for column in range(8)]
    span = np.ptp(X, axis=0)
    assert (limits[0] / scales <= X.min(axis=0) - span / 4).all()
    assert (limits[1] / scales >= X.max(axis=0) + span / 4).all()
    at_limits = program.run(limits)[0]
    for beyond in 1, 2**15, 2**16, 2**30:
        assert_array_equal(program.run(limits + np.array([[-beyond], [beyond]]))[0], at_limits)
    floats = program.run(np.outer([-1, 1, -np.inf, np.inf], np.full(8, 1e30)))[0]
    assert_allclose(floats, np.tile(at_limits, (2, 1)) / program.macro("SCALE_OUT_Y"), rtol=1e-6)
    by_the_header = program.run(np.rint(X * scales).astype(int))[0] / program.macro("SCALE_OUT_Y")
    assert_allclose(by_the_header[:, 0], model.predict(X), atol=5e-3)


@pytest.mark.parametrize("hidden", [(12, 12), (29,), (20, 5)])
def test_300_weights_fit_in_2_kb_of_flash_and_128_bytes_of_ram(zoo, hidden, tmp_path):
    _, X, y = zoo("plain")
    model = nw.NetRegressor(hidden, "silu", "adam:epochs=30", validation=0.2, random_state=0)
    assert 275 < model.fit(X, y).n_weights_ <= 300
    report = nw.export.to_fixed_c(model, tmp_path)
    flash, ram, _ = build_for_cortex_m0(tmp_path)
    assert flash <= report.flash_bytes <= nw.export.flash_bytes(model.graph_)
    assert flash < 2000
    assert ram < 128


def test_pruned_weights_take_no_flash(zoo):
    (pruned,), graph = zoo("pruned")[0].graph_.members, zoo("pruned")[0].graph_
    full = replace(
        graph, members=(replace(pruned, weights=pruned.weights + 0.01, param_index=None),)
    )
    assert nw.export.flash_bytes(graph) < nw.export.flash_bytes(full) - 400


def test_the_loss_on_data_is_what_the_simulator_shows(zoo, tmp_path):
    model, X, y = zoo("plain")
    report = nw.export.to_fixed_c(model, tmp_path / "with", X=X, y=y)
    before, after = model.predict(X), nw.export.quantize(model).predict(X)
    spread = model.graph_.scales[0]
    rms = [np.sqrt(np.mean(each**2)) / spread for each in (after - before, before - y, after - y)]
    assert_allclose([report.loss.difference, *report.loss.errors], rms)
    assert rms[2] < 1.02 * rms[1]
    (own,), worst = report.loss.targets, abs(after - before).argmax()
    assert_allclose([own.difference, *own.errors], np.array(rms) * spread)
    assert_allclose([own.worst, own.worst_at], [abs(after - before)[worst], before[worst]])
    assert f"at worst by {own.worst:.2g} where it is" in str(report)
    assert (report.loss.n_rows, report.checked_on) == (len(X), "data")
    probed = nw.export.to_fixed_c(model, tmp_path / "without")
    assert "probe points" in str(probed)
    assert probed.loss.difference == pytest.approx(rms[0], rel=0.5)
    assert probed.files[1].read_text() == report.files[1].read_text()

    model, X, labels = zoo("costs")
    loss = nw.export.to_fixed_c(model, tmp_path, X=X, y=labels).loss
    assert loss.errors[0] == pytest.approx(np.mean(model.predict(X) != labels))


def test_a_ruined_model_is_refused_and_nothing_is_written(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 1))
    # The difference of two nearly equal units, magnified.
    model = by_hand((Dense(2), Activation("tanh"), Dense(1)), [1, 1.0001, 0, 0, -3e4, 3e4, 0], X)
    with pytest.raises(nw.NetwrightError, match=r"would ruin.*`tolerance=") as refusal:
        nw.export.to_fixed_c(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    enough = float(re.search(r"tolerance=([\d.]+)", str(refusal.value))[1])
    assert nw.export.to_fixed_c(model, tmp_path / "out", tolerance=enough).loss.difference > 0.02

    report = nw.export.to_c(model, tmp_path / "float")
    assert "arithmetic is in double" in str(report)
    X = X.astype(np.float32)
    assert_allclose(Program(tmp_path / "float").run(X)[0][:, 0], model.predict(X), atol=1e-6)
    assert "may stray" in str(nw.export.to_c(model, tmp_path / "float", precision="single"))


def test_rows_that_saturate_are_named_as_the_cause(zoo, tmp_path):
    model, X, _ = zoo("pruned")
    with pytest.raises(nw.NetwrightError, match="rows have an input so far beyond"):
        nw.export.to_fixed_c(model, tmp_path, X=30 * X)


def test_a_fit_stores_its_peaks_and_a_changed_graph_drops_them(zoo, tmp_path):
    model, X, _ = zoo("classifier")
    (member,), (peaks,) = model.graph_.members[:1], model.graph_.peaks[:1]
    features = model.graph_.encoding.encode(
        read_inputs(model.model_, X), np.arange(len(X)), np.float64
    )
    hidden = np.maximum(features @ member.matrices()[0][:-1] + member.matrices()[0][-1], 0)
    assert hidden.max() / 1.5 < peaks[1] < hidden.max() * 1.001
    model.save(tmp_path / "model.nw")
    assert_array_equal(nw.load(tmp_path / "model.nw").graph_.peaks[0], peaks)

    bare = with_graph(model, replace(model.graph_))
    assert bare.graph_.peaks is None
    assert nw.export.to_fixed_c(bare, tmp_path, X=X).loss.difference < 2e-3


def test_peaks_from_the_fit_cover_inputs_that_move_together(tmp_path):
    X = np.outer(np.linspace(-1, 1, 100), np.ones(900))
    layers = Dense(1), Activation("relu"), Dense(1)
    model = by_hand(layers, [*np.full(900, 1 / 900), 0, 1, 0.5], X)
    with pytest.raises(nw.NetwrightError, match="ruin"):
        nw.export.to_fixed_c(model, tmp_path, X=X)
    model = with_graph(model, model.graph_.measured(X))
    assert nw.export.to_fixed_c(model, tmp_path, X=X).loss.worst < 2e-3


def test_the_simulator_takes_only_rows_of_32_bit_integers(zoo):
    quantized = nw.export.quantize(zoo("plain")[0])
    for rows in np.zeros((2, 8)), np.zeros((2, 7), int), np.zeros(8, int), np.full((1, 8), 2**31):
        with pytest.raises(nw.DataError, match="rows of 8 whole numbers"):
            quantized.predict_q(rows)
    with pytest.raises(nw.NetwrightError, match="dynamic"):
        quantized.predict_q(np.zeros((1, 8), int), np.zeros((1, 1), int))


def test_the_worked_example_reaches_a_small_chip_with_little_lost():
    found = runpy.run_module("netwright.cli.demos.microcontroller")
    errors, report = found["errors"], found["report"]
    assert errors["Shrunk"] < 1.2 * errors["Ensemble"]
    assert errors["In integers"] < 1.02 * errors["Shrunk"]
    assert report.flash_bytes < 2000
    assert report.ram_bytes < 128


def test_a_log_link_is_as_exact_for_tiny_rates_as_for_large_ones(tmp_path):
    X = np.arange(-8 * 256, 8 * 256 + 1.0)[:, None] / 256
    model = with_score(by_hand((Dense(1), Activation("exp")), [1, 0], X), 1.0)
    truth = np.where(np.log(8) > X, np.exp(X), 8 * (1 + X - np.log(8)))
    report = nw.export.to_fixed_c(model, tmp_path)
    assert_allclose(Program(tmp_path).run(X)[0], truth, rtol=1e-3, atol=1e-6)
    assert build_for_cortex_m0(tmp_path)[0] <= report.flash_bytes


@pytest.mark.parametrize("name", ["counts", "both links", "quantile", "exposure"])
def test_no_input_makes_a_count_negative(zoo, name):
    model, X, _ = zoo(name)
    quantized, rng = nw.export.quantize(model), np.random.default_rng(0)
    rows = quantized.inputs_q(X)
    for size in 2**10, 2**15, 2**29:
        moved = np.where(rows > -(2**30), rows + rng.integers(-size, size, rows.shape), rows)
        assert quantized.predict_q(moved).min() >= 0


def test_a_quadratic_surface_keeps_its_curvature(zoo):
    model, X, _ = zoo("surface")
    errors = nw.export.quantize(model).predict(X) - model.predict(X)
    assert abs(errors).max() < 2e-3 * model.graph_.scales[0]


def test_a_rate_is_called_one_and_is_compared_with_rates(zoo, tmp_path):
    model, X, y = zoo("exposure")
    for write in nw.export.to_c, nw.export.to_onnx, nw.export.to_fixed_c:
        report = write(model, tmp_path)
        assert "a rate, for each unit of 'years'" in report.notes[0]
        assert b"a rate, for each unit of 'years'" in report.files[0].read_bytes()
    error = np.sqrt(np.mean((y / X.years - model.predict(X)) ** 2)) / model.graph_.scales[0]
    assert_allclose(nw.export.to_fixed_c(model, tmp_path, X=X, y=y).loss.errors, error, rtol=1e-3)


@pytest.mark.parametrize("name", [name for name, spec in ACTIVATIONS.items() if spec.monotonic])
def test_a_rising_curve_never_steps_back_at_any_detail(name):
    X = np.linspace(-1, 1, 60_001)[:, None]
    model = by_hand((Dense(1), Activation(name)), [2.5, 0], X)
    quantized = nw.export.quantize(with_score(model, 1.0))
    for detail in DETAILS:
        coarser = replace(quantized, model=quantized.model.with_detail(detail))
        assert np.diff(coarser.predict(X)).min() >= 0
