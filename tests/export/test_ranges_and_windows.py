"""The range check and the ring buffer of exported C, beside Python."""

import re
from dataclasses import replace

import numpy as np
import pytest
from c_programs import STRICT, build_for_cortex_m0, call, for_each_row, offsets
from numpy.testing import assert_allclose, assert_array_equal
from sensor_logs import STATES, motor_log

import netwright as nw
from netwright.core.models.window_ranges import window_statistics
from netwright.data.model_inputs import read_inputs

WRITERS = [nw.export.to_c, nw.export.to_fixed_c]
LENGTH = 32
pytestmark = pytest.mark.filterwarnings("ignore::netwright.DataWarning")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("name", ["plain", "classifier"])
def test_c_flags_the_rows_that_python_flags(zoo, name, write, tmp_path):
    model, X, _ = zoo(name)
    changed = X.copy()
    if name == "plain":
        changed[:, ::4] *= 1.2
    else:
        changed["heat"] *= 1.2
        changed.loc[1, "colour"], changed.loc[2, "same"] = "mauve", 9.0
    header = write(model, tmp_path).files[0].read_text()
    rows = np.vstack([read_inputs(model.model_, each) for each in (X, changed)])
    statement = "out[0] = (float)model_outside_range(row);"
    found = for_each_row(tmp_path, statement, rows - offsets(header, "IN"), 1)[:, 0]
    assert not found[: len(X)].any() and found.any()
    assert_array_equal(found[len(X) :], model.outside_range(changed))


def windows_of(log):
    return nw.data.cut_windows(log[:, :3], log["state"], LENGTH, groups=log["recording"], step=8)


@pytest.fixture(scope="module")
def monitor():
    cut = windows_of(motor_log(STATES, 6, seed=0))
    model = nw.ConvClassifier(maps=(8,), trainer="adam:epochs=15", random_state=0, n_jobs=1)
    return model.fit(cut.X, cut.y, groups=cut.groups)


def test_the_statistics_of_a_ramp_and_of_a_spike():
    ramp, spike = 2.0 * np.arange(8), np.eye(8)[3] * 7
    found = window_statistics(np.column_stack([ramp, spike]).reshape(1, -1), n_channels=2)
    assert_allclose(found, [[[7, 2, 2, 4, 8], [7 / 8, 7, 2, 14 / 6, 7 / 4]]])


def test_a_new_fault_is_flagged_although_it_is_taken_for_idle(monitor, tmp_path):
    cut = windows_of(motor_log([*STATES, "bearing"], 8, seed=1))
    fault = cut.X.filter(cut.y == "bearing")
    monitor.save(tmp_path / "m.nw")
    model = nw.load(tmp_path / "m.nw")
    assert np.mean(model.predict(fault) == "idle") > 0.9
    assert not model.graph_.encoding.outside(fault.to_numpy()).any()
    assert model.outside_range(fault).all()
    is_right = model.predict(cut.X) == cut.y.to_numpy()
    assert is_right.mean() > 0.65 and model.outside_range(cut.X)[is_right].mean() < 0.02


def test_further_training_keeps_the_ranges_of_the_earlier_windows():
    first, later = (windows_of(motor_log(each, 2, seed=0)) for each in (STATES, STATES[:2]))
    model = nw.NetClassifier(
        (4,), trainer="adam:epochs=2", validation=None, random_state=0, warm_start=True
    )
    before = model.fit(first.X, first.y).model_.window_ranges
    after = model.fit(later.X, later.y).model_.window_ranges
    assert (after.lows <= before.lows).all() and (after.highs >= before.highs).all()


@pytest.mark.parametrize("write", WRITERS)
def test_samples_pushed_one_at_a_time_give_pythons_classes_and_flags(monitor, write, tmp_path):
    log = motor_log([*STATES, "bearing"], 1, seed=2, n_samples=150)[:, :3].to_numpy().copy()
    log[520, 1] = np.nan
    write(monitor, tmp_path)
    statements = """out[0] = (float)model_window_push(&window, row);
        out[1] = out[2] = -1;
        if (count++ % 3 == 0 && model_window_inputs(&window)) {
            out[1] = (float)model_classify(model_window_inputs(&window));
            out[2] = (float)model_outside_range(model_window_inputs(&window));
        }"""
    start = "model_window window; int count = 0; model_window_init(&window);"
    is_full, classes, flags = for_each_row(tmp_path, statements, log, 3, start).T
    assert_array_equal(is_full, np.arange(len(log)) >= LENGTH - 1)
    ends = np.flatnonzero(classes >= 0)
    assert ends.tolist() == list(range(33, len(log), 3))
    windows = np.array([log[end + 1 - LENGTH : end + 1].ravel() for end in ends])
    assert np.mean(monitor.classes_[classes[ends].astype(int)] == monitor.predict(windows)) > 0.99
    assert np.mean(flags[ends] == monitor.outside_range(windows)) > 0.99
    assert flags[ends[ends > 450 + LENGTH]].all() and not flags[ends[ends < 150]].any()


def test_each_channel_of_any_network_has_one_scale_and_one_offset(tmp_path):
    log = motor_log(STATES, 2, seed=0)
    cut = windows_of(log.with_columns(az=log["az"] * 40 + 1e8))
    model = nw.NetClassifier((4,), trainer="adam:epochs=5", validation=None, random_state=0).fit(
        cut.X, cut.y
    )
    report = nw.export.to_fixed_c(model, tmp_path)
    header = report.files[0].read_text()
    scales = dict(re.findall(r"#define MODEL_SCALE_IN_(\w+) INT32_C\((\d+)\)", header))
    ((name, offset),) = re.findall(r"#define MODEL_OFFSET_IN_(\w+) \((.+)\)", header)
    assert list(scales) == ["AX", "AY", "AZ"] and name == "AZ"
    samples = cut.X[::20].to_numpy().reshape(-1, 3) - [0, 0, float(offset)]
    statements = """if (model_window_push_q(&window, row))
        model_predict_q(model_window_inputs_q(&window), out);"""
    start = "model_window_q window; model_window_init_q(&window);"
    whole = np.rint(samples * [int(each) for each in scales.values()]).astype(int)
    found = for_each_row(tmp_path, statements, whole, 3, start)[LENGTH - 1 :: LENGTH]
    assert_allclose(found / 65536, model.predict_proba(cut.X[::20]), atol=0.02)
    flash = build_for_cortex_m0(tmp_path)[0]
    assert flash <= report.flash_bytes <= flash + 400
    flags = [*STRICT, "-Wshadow", "-fsyntax-only", "-mmcu=atmega1284p", "model.c"]
    call("avr-g++", "-std=c++11", "-x", "c++", *flags, folder=tmp_path)


def test_export_says_when_a_file_has_no_summary_of_its_windows(monitor, tmp_path):
    older = replace(monitor.model_, window_ranges=None)
    assert "Fit the model again" in str(nw.export.to_c(older, tmp_path))
    assert "Fit the model again" not in str(nw.export.to_c(monitor, tmp_path))
